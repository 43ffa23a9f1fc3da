"""Read the sparsity of the information from the model.

The information is a dense border of shared parameters plus independent blocks. Vector
parameters of one length form the blocks when no row of any term mixes two of their indices:
block k then holds element k of each. Or vectors of any lengths are laid end to end, where no row
holds two of their elements. A dense model is the case with no blocks.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from solvers.model.expressions.graph import Node, Op, fold
from solvers.model.space import Space
from solvers.model.terms import Term
from solvers.spec import limits

# Past these sizes, arrays compile several times faster than scalar algebra written out.
_LONGEST_UNROLLED_VECTOR = 3
_MOST_UNROLLED_GROUPS = 4
_MOST_PARAMETERS_PER_BLOCK = 8
_WORTH_JOINING = 8  # more parameters in the blocks
_NOWHERE = -(2**31)

Spans = NDArray[np.int64]  # [..., 0] is the last block used, and [..., 1] minus the first


@dataclass(frozen=True)
class Group:
    """Parameters that are eliminated together: one row of tiles in the information."""

    members: tuple[tuple[str, range], ...]  # each name, with the elements of it that belong
    per_block: bool = False

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.members)

    @property
    def size(self) -> int:
        return 1 if self.per_block else sum(len(elements) for _, elements in self.members)


@dataclass(frozen=True)
class Structure:
    groups: tuple[Group, ...]  # in order of elimination, those of the blocks first
    blocks: int
    row_blocks: dict[Term, NDArray[np.int64]]  # the block of each row of each term

    def groups_in(self, parameters: frozenset[str]) -> list[int]:
        return [index for index, group in enumerate(self.groups) if group.names & parameters]

    @property
    def working_numbers(self) -> int:
        """Roughly how many numbers one point needs at once."""
        shared = sum(group.size for group in self.groups if not group.per_block)
        total = shared**2 + self.blocks * shared
        for term in self.row_blocks:
            width = sum(self.groups[index].size for index in self.groups_in(term.parameters))
            total += math.prod(term.shape) * width**2
            total += term.metric.working_numbers if term.metric else 0
        return total


def read_structure(space: Space, terms: Sequence[Term], names: Sequence[str]) -> Structure:
    """Return the structure of the information about `names`, the rest being held fixed."""
    local = _block_parameters(space, terms, names)
    chains, starts = [[name] for name in local], dict.fromkeys(local, 0)
    if len(others := _end_to_end(space, terms, names)) > 1:
        sizes = (sum(len(space.places[name]) for name in each) for each in (others, local))
        if next(sizes) >= next(sizes) + _WORTH_JOINING:
            chains, starts = [list(others)], others
    shared = [name for name in names if name not in starts]
    limits.require_within(
        sum(len(space.places[name]) for name in shared),
        limits.SHARED_PARAMETERS,
        "parameters outside independent blocks",
        "Declare per-channel parameters as vectors, and use them element by element.",
        "/model/parameters",
    )
    groups = [Group(tuple(_whole(space, name) for name in c), per_block=True) for c in chains]
    structure = Structure(
        groups=(*groups, *_shared_groups(space, terms, shared)),
        blocks=sum(len(space.places[name]) for name in chains[0]) if chains else 1,
        row_blocks={term: np.maximum(_spans(term, starts)[:, 0], 0) for term in terms},
    )
    limits.require_within(
        structure.working_numbers,
        limits.WORKING_NUMBERS,
        "numbers per point (rows times parameters squared)",
        "Merge identical rows with `count`, or use fewer parameters.",
        "/model",
    )
    return structure


def structure_within(space: Space, terms: Sequence[Term], names: Sequence[str]) -> Structure:
    """Likewise, and leave out the terms that hold none of the names."""
    return read_structure(space, [t for t in terms if not t.parameters.isdisjoint(names)], names)


def _whole(space: Space, name: str) -> tuple[str, range]:
    return name, range(len(space.places[name]))


def _shared_groups(space: Space, terms: Sequence[Term], names: Sequence[str]) -> list[Group]:
    groups = []
    # Eliminating the least connected parameters first keeps a sparse border sparse.
    for name in sorted(names, key=lambda name: sum(name in term.parameters for term in terms)):
        size = len(space.places[name])
        if size > _LONGEST_UNROLLED_VECTOR:
            groups.append(Group((_whole(space, name),)))
        else:
            groups += [Group(((name, range(i, i + 1)),)) for i in range(size)]
    widest = max(sum(bool(group.names & term.parameters) for group in groups) for term in terms)
    if widest > _MOST_UNROLLED_GROUPS:
        return [Group(tuple(_whole(space, name) for name in names))]
    return groups


def _block_parameters(space: Space, terms: Sequence[Term], names: Sequence[str]) -> list[str]:
    by_length: dict[int, list[str]] = defaultdict(list)
    for name in names:
        length = len(space.places[name])
        has_room = length > 1 and len(by_length[length]) < _MOST_PARAMETERS_PER_BLOCK
        starts = dict.fromkeys([*by_length[length], name], 0)
        if has_room and _keeps_blocks_apart(terms, name, starts):
            by_length[length].append(name)
    return max(by_length.items(), key=lambda item: item[0] * len(item[1]), default=(0, []))[1]


def _end_to_end(space: Space, terms: Sequence[Term], names: Sequence[str]) -> dict[str, int]:
    """Return vectors whose elements can each be a block, with the first block of each."""
    starts, filled = dict[str, int](), 0
    for name in sorted(names, key=lambda name: -len(space.places[name])):
        if space.shapes[name] and _keeps_blocks_apart(terms, name, starts | {name: filled}):
            starts[name], filled = filled, filled + len(space.places[name])
    return starts


def _keeps_blocks_apart(terms: Sequence[Term], added: str, starts: Mapping[str, int]) -> bool:
    spans = (_spans(term, starts) for term in terms if added in term.parameters)
    return all((span.sum(axis=-1) <= 0).all() for span in spans)


def _spans(term: Term, local: Mapping[str, int]) -> Spans:
    """Return the range of blocks that each row of a term depends on, given each vector's first."""

    def rule(node: Node, inputs: list[Spans]) -> Spans:
        if node.parameters.isdisjoint(local):
            return np.broadcast_to(_NOWHERE, (*node.shape, 2))
        match node.op:
            case Op.PARAMETER:
                return (local[node.payload] + np.arange(node.size))[:, None] * np.array([1, -1])
            case Op.STACK:
                return np.stack(inputs)
            case Op.TAKE:
                return inputs[0].reshape(-1, 2)[node.payload]
            case Op.MATMUL:
                rows = inputs[0].max(axis=-2).reshape(-1, 1, 2)
                return np.maximum(rows, inputs[1].max(axis=0)).reshape(*node.shape, 2)
            case Op.SUM | Op.PRODUCT:
                return inputs[0].reshape(-1, 2).max(axis=0)
        return reduce(np.maximum, inputs)

    spans = np.broadcast_to(reduce(np.maximum, fold(term.arguments, rule)), (*term.shape, 2))
    spans = spans.max(axis=tuple(range(-1 - term.coupled_axes, -1)), keepdims=True)
    for context in fold(term.metric.context if term.metric else (), rule):
        spans = np.maximum(spans, context.reshape(-1, 2).max(axis=0))
    return np.broadcast_to(spans, (*term.shape, 2)).reshape(-1, 2)
