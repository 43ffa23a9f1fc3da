"""Linear algebra on a symmetric matrix held as sparse tiles, for many points at once.

A tile couples two groups, and has shape (rows, columns, blocks or 1, points or 1). A vector is
a column of tiles. Absent tiles are zero. Most tiles are 1 x 1, so the algebra unrolls into
elementwise operations. Batched LAPACK is avoided: it is slow at these sizes, and can deadlock.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
from jax import Array

from solvers.model.metrics import add_to
from solvers.model.structure import Group

Vector = dict[int, Array]
Matrix = dict[tuple[int, int], Array]  # the lower triangle
# XLA does not vectorise a short reduction on a CPU, but it does a sum written out.
_LONGEST_UNROLLED_SUM = 16


def transposed(tile: Array) -> Array:
    return tile if tile.shape[:2] == (1, 1) else tile.swapaxes(0, 1)


def diagonal(tile: Array) -> Array:
    return tile if len(tile) == 1 else jnp.einsum("iibz->ibz", tile)[:, None]


def pooled(tile: Array) -> Array:
    """Sum over the blocks."""
    if tile.shape[2] > _LONGEST_UNROLLED_SUM:
        return tile.sum(axis=2, keepdims=True)
    return reduce(jax.lax.add, jax.lax.split(tile, [1] * tile.shape[2], axis=2))


def total(parts: Iterable[Array]) -> Array:
    """Sum tiles over everything but the points, with one reduction for each shape."""
    by_shape: dict[tuple[int, ...], Array] = {}
    for tile in parts:
        add_to(by_shape, tile.shape[:3], tile)
    sums = [pooled(tile).sum(axis=(0, 1, 2)) for tile in by_shape.values()]
    return reduce(jnp.add, sums) if sums else jnp.zeros(1)


def dot(left: Vector, right: Vector) -> Array:
    return total(left[index] * right[index] for index in left if index in right)


def product(left: Array, right: Array, pool: bool = False) -> Array:
    """Multiply tiles block by block, and with `pool` sum over the blocks."""
    if pool and left.shape[0] > 1 and right.shape[1] > 1:
        return jnp.einsum("ikbz,kjbz->ijz", left, right)[:, :, None]
    result = left * right if left.shape[1] == 1 else jnp.einsum("ikbz,kjbz->ijbz", left, right)
    return pooled(result) if pool else result


class Factorisation:
    """L D L' by groups. The blocks go first, so the cost is linear in their number."""

    def __init__(self, matrix: Matrix, groups: Sequence[Group]) -> None:
        self._groups = groups
        self._columns: list[Vector] = []
        self._inverse_pivots: list[Array] = []
        self._pivots: list[Array] = []
        remainder = dict(matrix)
        for k in range(len(groups)):
            inverse, pivots = invert(remainder[k, k])
            below = [j for j in range(k + 1, len(groups)) if (j, k) in remainder]
            column = {j: product(remainder[j, k], inverse) for j in below}
            for j, i in combinations_with_replacement(below, 2):
                update = product(column[i], transposed(remainder[j, k]), self._pools(k, j))
                add_to(remainder, (i, j), -update)
            self._columns.append(column)
            self._inverse_pivots.append(inverse)
            self._pivots.append(pivots)

    def _pools(self, source: int, target: int) -> bool:
        return self._groups[source].per_block and not self._groups[target].per_block

    def log_determinant(self) -> Array:
        return total(map(jnp.log, self._pivots))

    @property
    def last_pivot(self) -> Array:
        """The Schur complement of the last parameter, if its group is that parameter alone."""
        return self._pivots[-1]

    def is_positive_definite(self) -> Array:
        positive = jnp.array([True])
        for pivots in self._pivots:
            positive &= (pivots > 0).all(axis=(0, 1, 2))
        return positive

    def solve(self, vector: Vector) -> Vector:
        forward = dict(vector)
        for k, column in enumerate(self._columns):
            for j in column if k in forward else ():
                add_to(forward, j, -product(column[j], forward[k], self._pools(k, j)))
        solution: Vector = {}
        for k, column in reversed(list(enumerate(self._columns))):
            if k in forward:
                solution[k] = product(self._inverse_pivots[k], forward[k])
            for j in sorted(column.keys() & solution.keys()):
                add_to(solution, k, -product(transposed(column[j]), solution[j]))
        return solution

    def selected_inverse(self) -> Matrix:
        """Return the inverse wherever the factor has a tile (Takahashi's recurrence)."""
        inverse: Matrix = {}
        for k, column in reversed(list(enumerate(self._columns))):
            inverse[k, k] = self._inverse_pivots[k]
            for j in column:
                for i in column:
                    tile = inverse[j, i] if j >= i else transposed(inverse[i, j])
                    add_to(inverse, (j, k), -product(tile, column[i]))
                inverse[k, k] -= product(transposed(column[j]), inverse[j, k])
        return inverse


def invert(tile: Array) -> tuple[Array, Array]:
    """Return the inverse of a symmetric tile and its pivots, by the sweep operator."""
    size = len(tile)
    if size == 1:
        return 1 / tile, tile

    def sweep(matrix: Array, k: Array) -> tuple[Array, Array]:
        row, pivot = matrix[k], matrix[k, k]
        is_k = (jnp.arange(size) == k)[:, None, None]
        edge = jnp.where(is_k, -1, row) / pivot
        swept = jnp.where(is_k[:, None], edge, matrix - row[:, None] * edge)
        return jnp.where(is_k, edge[:, None], swept), pivot

    swept, pivots = jax.lax.scan(sweep, tile, jnp.arange(size))
    return -swept, pivots[:, None]
