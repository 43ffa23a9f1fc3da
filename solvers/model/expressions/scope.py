"""What the names, calls and indices of an expression mean."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solvers.model.expressions import composites, graph
from solvers.model.expressions.functions import COMPARISONS, FUNCTIONS, NAMED_NUMBERS
from solvers.model.expressions.graph import ExpressionError, Node, Op
from solvers.model.expressions.habits import RANDOM_EFFECT, respelling
from solvers.spec import limits
from solvers.spec.errors import quoted, suggestion
from solvers.spec.fields import Floats

Index = Node | tuple[Node | None, Node | None]


class Scope:
    def __init__(self, nodes: dict[str, Node], constants: Mapping[str, Floats]) -> None:
        self.nodes = nodes
        self._constants = constants
        self._operations = 0
        self._sources: dict[Node, tuple[str, int, int]] = {}
        self._with_outcomes: dict[str, Node] = {}
        self._observed: set[str] = set()
        self._composites: dict[str, composites.Composite] = {
            **composites.TABLE,
            "eye": (1, self._identity_matrix),
        }

    def hide_outcomes(self, observed: set[str]) -> None:
        """Keep the outcomes, and the definitions that use them, for the densities alone."""
        self._observed = observed
        self._with_outcomes = {name: node for name, node in self.nodes.items() if node.variables}
        self.nodes = {name: node for name, node in self.nodes.items() if not node.variables}

    @contextmanager
    def with_names(self, nodes: Mapping[str, Node]) -> Iterator[None]:
        public, self.nodes = self.nodes, {**self.nodes, **nodes}
        try:
            yield
        finally:
            self.nodes = public

    @contextmanager
    def with_outcome(self, name: str) -> Iterator[Node]:
        with self.with_names(self._with_outcomes):
            yield self.nodes[name]

    def count_operation(self) -> None:
        self._operations += 1
        if self._operations > limits.OPERATIONS:
            raise ExpressionError(
                f"The expressions pass the limit of {limits.OPERATIONS:,} operations. "
                "Use vectors and constants in place of repeated terms",
                "limit_exceeded",
            )

    def note_source(self, node: Node, text: str, start: int, stop: int) -> Node:
        """Return the node that this part of the text stands for."""
        self._sources.setdefault(node, (text, start, stop))
        return node

    def source_of(self, node: Node) -> str | None:
        """Return the text from which a node was first read. The sum inside `mean` has none."""
        text, start, stop = self._sources.get(node, ("", 0, 0))
        return text[start:stop].strip() or None

    def look_up(self, name: str) -> Node:
        if name in self.nodes:
            return self.nodes[name]
        if name in NAMED_NUMBERS:
            return graph.number(NAMED_NUMBERS[name])
        if name in self._with_outcomes:
            raise ExpressionError(f"{quoted(name)} holds an outcome, so only a density can use it")
        if name in self._observed:
            raise ExpressionError(
                f"{quoted(name)} is an observation, and the statements are independent. "
                + RANDOM_EFFECT,
                "unknown_name",
            )
        remedy = suggestion(name, self.nodes).removesuffix(".")
        raise ExpressionError(
            f"{quoted(name)} is not declared before this. {remedy}", "unknown_name"
        )

    def call(self, name: str, arguments: Sequence[Node]) -> Node:
        if name not in FUNCTIONS and name not in self._composites:
            remedy = respelling(name, [*self._composites, *FUNCTIONS]).removesuffix(".")
            raise ExpressionError(f"{quoted(name)} is not a function. {remedy}", "unknown_function")
        arity = FUNCTIONS[name].arity if name in FUNCTIONS else self._composites[name][0]
        if arity not in (None, len(arguments)):
            raise ExpressionError(f"{name} takes {arity} argument(s), and has {len(arguments)}")
        if name in self._composites:
            return self._composites[name][1](*arguments)
        first = arguments[0]
        varies = first.parameters or first.variables
        if name == "where" and varies and first.function_name not in COMPARISONS:
            raise ExpressionError("Give `where` one comparison, such as x > 0, as its condition")
        return graph.apply(FUNCTIONS[name], *arguments)

    def index(self, source: Node, indices: Sequence[Index]) -> Node:
        if len(indices) > len(source.shape):
            raise ExpressionError(
                f"This value has {len(source.shape)} dimension(s), and {len(indices)} index(es). "
                "A vector parameter needs a `size`"
            )
        selection = tuple(map(self._selection, indices, source.shape, strict=False))
        try:
            picked = np.broadcast_shapes(*(s.shape for s in selection if not isinstance(s, slice)))
        except ValueError:
            raise ExpressionError("The index vectors differ in length") from None
        ranges = zip(selection, source.shape, strict=False)
        kept = [len(range(length)[s]) for s, length in ranges if isinstance(s, slice)]
        graph.require_small((*picked, *kept, *source.shape[len(selection) :]))
        return graph.take(source, lambda positions: positions[selection])

    def _selection(self, index: Index, length: int) -> Any:
        if isinstance(index, tuple):
            ends = [None if end is None else self._whole_number(end) for end in index]
            if any(end is not None and abs(end) > length for end in ends):
                raise ExpressionError(f"This range runs past the length, {length}. Shorten it")
            return slice(*ends)
        positions = self._whole_numbers(index)
        # A negative label in a constant is a mistake or a missing value, not "from the end".
        first = -length if index.op is Op.NUMBER else 0
        outside = positions[(positions < first) | (positions >= length)]
        if outside.size:
            raise ExpressionError(
                f"The index {outside[0]} is out of range. Indices run from 0 to {length - 1}"
            )
        return positions

    def _identity_matrix(self, size: Node) -> Node:
        length = self._whole_number(size)
        if length < 1:
            raise ExpressionError("Give `eye` a size of 1 or more")
        graph.require_small((length, length))
        return graph.number(np.eye(length))

    def _whole_number(self, node: Node) -> int:
        if node.shape:
            raise ExpressionError("Give one whole number here, not a list")
        return int(self._whole_numbers(node))

    def _whole_numbers(self, node: Node) -> NDArray[np.intp]:
        if node.op in (Op.NUMBER, Op.CONSTANT):
            values = node.payload if node.op is Op.NUMBER else self._constants[node.payload]
            if np.all((values == np.round(values)) & (np.abs(values) < 2**53)):
                return np.asarray(values, dtype=np.intp)
        raise ExpressionError(
            "An index or a size must be a whole number, a list of them, or a constant's name"
        )
