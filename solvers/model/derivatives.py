"""Derivatives of a term's rows along groups of parameters, gathered into tiles."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model import tiles
from solvers.model.expressions.evaluate import Values, evaluate
from solvers.model.expressions.graph import Op, is_affine, walk
from solvers.model.metrics import add_to, as_rows
from solvers.model.space import Space
from solvers.model.structure import Group, Structure
from solvers.model.terms import Term
from solvers.model.tiles import Matrix, Vector

RowsByGroup = Callable[[Values], dict[int, Array]]
_WIDE = 8
_BRANCHLESS = {*"+-*/", "negative", "^2", "exp", "log", "code4", "smooth_abs"}


def along[Tree](function: Callable[[Values], Tree], values: Values, direction: Values) -> Tree:
    """Return the derivative in one direction. Names outside it cost nothing."""
    moving = {name: values[name] for name in direction}
    tangent = {name: jnp.broadcast_to(direction[name], moving[name].shape) for name in moving}
    return jax.jvp(lambda moved: function({**values, **moved}), (moving,), (tangent,))[1]


def along_group[Tree](function: Callable[[Values], Tree], values: Values, group: Group) -> Tree:
    """Return the derivatives along each parameter of a group, on a new first axis.

    One pass serves every block, since no row depends on two of them.
    """
    seeds, filled = {}, 0
    for name, elements in group.members:
        shape = values[name].shape[:-1]
        seed = np.zeros((group.size, math.prod(shape)))
        seed[0 if group.per_block else filled + np.arange(len(elements)), elements] = 1
        seeds[name] = seed.reshape(group.size, *shape, 1)
        filled += len(elements)
    if group.size > 1:
        return jax.vmap(lambda seed: along(function, values, seed))(seeds)
    derivative = along(function, values, {name: seed[0] for name, seed in seeds.items()})
    return jax.tree.map(lambda leaf: leaf[None], derivative)


def along_each(function: Callable[[Array], Any], theta: Array, velocities: Array) -> Any:
    """Return the derivatives of a function's first result, and its second as it is."""

    def slopes_along(velocity: Array) -> Any:
        return jax.jvp(function, (theta,), (velocity,), has_aux=True)[1:]

    if len(velocities) > 1:
        return jax.vmap(slopes_along, out_axes=(0, None))(velocities)
    slopes, other = slopes_along(velocities[0])  # vmap would trace a solver's loops once more
    return jax.tree.map(lambda slope: slope[None], slopes), other


class Rows:
    """One term as flat rows. Its arrays end in the axes (rows, points or 1)."""

    def __init__(self, term: Term, structure: Structure) -> None:
        self.term = term
        self.groups = structure.groups_in(term.parameters)
        self._structure = structure
        self._row_blocks = structure.row_blocks[term]

    def arguments(self, names: frozenset[str], values: Values) -> dict[int, Array]:
        """Return, by position, the arguments that depend on any of the names."""
        nodes = {a: node for a, node in enumerate(self.term.arguments) if node.parameters & names}
        results = zip(nodes, evaluate(list(nodes.values()), values), strict=True)
        return {a: as_rows(value, self.term.shape) for a, value in results}

    def jacobian(self, index: int, values: Values) -> dict[int, Array]:
        """Return each argument's derivatives along a group, of shape (group, rows, points)."""
        group = self._structure.groups[index]
        if all(is_affine(node) for node in self.term.arguments if node.parameters & group.names):
            # One column then serves every point, and sums over the rows become matrix products.
            values = {
                **values,
                **{name: jnp.zeros_like(values[name][..., :1]) for name in self.term.parameters},
            }
        return along_group(lambda moved: self.arguments(group.names, moved), values, group)

    def repays_reversal(self, index: int) -> bool:
        """Whether one backward pass should stand in for a forward one for each of a group.

        Backward, a branch that is not taken can turn a slope into NaN, so none may be present.
        """
        nodes = [node for node in walk(self.term.arguments) if node.parameters]
        names = {node.function_name for node in nodes if node.op is Op.APPLY}
        is_curved = not all(map(is_affine, self.term.arguments))
        return self._structure.groups[index].size > _WIDE and is_curved and names <= _BRANCHLESS

    def pulled_back(self, index: int, weights: dict[int, Array], values: Values) -> Array:
        """Return the transposed Jacobian along a group times the weights, over all the rows."""
        group, points = self._structure.groups[index], max(w.shape[-1] for w in weights.values())

        def widened(array: Array) -> Array:
            return jnp.broadcast_to(array, (*array.shape[:-1], points))

        def total(moved: Values) -> Array:
            arguments = self.arguments(group.names, {**values, **moved})
            return jnp.sum(sum(weights[a] * arguments[a] for a in arguments if a in weights))

        slopes = jax.grad(total)({name: widened(values[name]) for name in group.names})
        parts = [slopes[name].reshape(-1, points)[at.start : at.stop] for name, at in group.members]
        return jnp.concatenate(parts)[:, None]

    def gather(self, rows: Array, *groups: int) -> Array:
        """Sum (i, j, rows, points) into the tile of the groups."""
        if not self.keeps_blocks(*groups):
            return tiles.pooled(rows)
        blocks = self._structure.blocks
        if np.array_equal(self._row_blocks, np.arange(blocks)):
            return rows
        empty = jnp.zeros((*rows.shape[:2], blocks, rows.shape[3]))
        return empty.at[:, :, self._row_blocks].add(rows)

    def keeps_blocks(self, *groups: int) -> bool:
        return any(self._structure.groups[index].per_block for index in groups)

    def add_derivative(
        self, matrix: Matrix, vector: RowsByGroup, values: Values, pooled: RowsByGroup | None = None
    ) -> None:
        """Add the derivative of a vector of rows, by group, to a lower triangle.

        Tiles above the diagonal are folded onto their mirror images, which keeps the
        derivative's inner product with any symmetric matrix. Along shared parameters, the `pooled`
        vector serves if there is one: it need not keep the rows of a shared group apart.
        """
        for j in self.groups:
            moved = vector if pooled is None or self.keeps_blocks(j) else pooled
            for r, rows in along_group(moved, values, self._structure.groups[j]).items():
                tile = self.gather(rows, j, r)
                add_to(matrix, (max(j, r), min(j, r)), tile if j >= r else tiles.transposed(tile))


def by_name(vector: Vector, structure: Structure, space: Space) -> dict[str, Array]:
    """Return a vector's part for each parameter that it touches, in that parameter's shape."""
    pieces: dict[str, list[Array]] = {}
    touched = frozenset().union(*(structure.groups[index].names for index in vector))
    for index in structure.groups_in(touched):
        group, filled = structure.groups[index], 0
        tile = vector[index] if index in vector else jnp.zeros((group.size, 1))
        flat = tile.reshape(-1, tile.shape[-1])
        for name, elements in group.members:
            pieces.setdefault(name, []).append(flat[filled : filled + len(elements)])
            filled += len(elements)
    return {name: join(parts).reshape(*space.shapes[name], -1) for name, parts in pieces.items()}


def flatten(named: Values, space: Space, points: int) -> Array:
    """Lay named parts end to end, with zero for the absent ones."""
    parts = [
        named[name].reshape(len(place), -1) if name in named else jnp.zeros((len(place), 1))
        for name, place in space.places.items()
    ]
    return jnp.broadcast_to(join(parts), (space.size, points))


def join(parts: Sequence[Array]) -> Array:
    points = max(part.shape[-1] for part in parts)
    return jnp.concatenate([jnp.broadcast_to(part, (len(part), points)) for part in parts])
