"""A symmetric matrix in tiles, with what is known of its error."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model import tiles
from solvers.model.structure import Group
from solvers.model.tiles import Factorisation, Matrix, Vector
from solvers.spec.status import Status

# With less than three digits left, the matrix cannot be told from a singular one.
SINGULAR_NOISE = 1e-3


def singular_where(noise: Any, cause: Status = Status.SINGULAR_INFORMATION) -> Any:
    return noise.__array_namespace__().where(noise < SINGULAR_NOISE, Status.OK, cause)


class Inexact:
    def __init__(
        self,
        groups: Sequence[Group],
        matrix: Matrix,
        uncertainty: Vector,
        error: Matrix,
        common_noise: Array,
    ) -> None:
        self._groups, self.matrix = groups, matrix
        self._uncertainty = uncertainty  # of the diagonal, before any of its parts cancel
        self._error = error  # a bound that collinear rows do not magnify
        self._common_noise = common_noise  # relative to the whole matrix

    @cached_property
    def factorisation(self) -> Factorisation:
        return Factorisation(self.matrix, self._groups)

    @cached_property
    def inverse(self) -> Matrix:
        return self.factorisation.selected_inverse()

    @cached_property
    def variances(self) -> Vector:
        """Return the diagonal of the inverse."""
        return {index: tiles.diagonal(self.inverse[index, index]) for index in self._uncertainty}

    @cached_property
    def noise(self) -> Array:
        """Estimate the relative error of the inverse, by variance inflation factors.

        It does not depend on units, and is also the absolute error of the log determinant.
        """
        rounding = tiles.total(self.variances[i] * s for i, s in self._uncertainty.items())
        error = tiles.total(
            (1 + (i != j)) * self.inverse[i, j] * tile
            for (i, j), tile in self._error.items()
            if (i, j) in self.inverse
        )
        return rounding + jnp.abs(error) + self._common_noise

    @property
    def entry_noise(self) -> Array:
        """Estimate the relative error of the matrix's own entries."""
        noise = jnp.zeros(1)
        for index, error in self._uncertainty.items():
            if (index, index) in self._error:
                error += tiles.diagonal(self._error[index, index])
            ratios = error / jnp.abs(tiles.diagonal(self.matrix[index, index]))
            noise = jnp.maximum(noise, jnp.where(error > 0, ratios, 0).max(axis=(0, 1, 2)))
        return noise + self._common_noise

    def restricted(self, keep: Sequence[np.ndarray]) -> Inexact:
        """Return a principal submatrix, from flags of shape (group, blocks or 1) for each group.

        A group that is kept in part keeps its shape, with the identity in place of the rest.
        """
        kept = [index for index, flags in enumerate(keep) if flags.any()]
        renamed = {old: new for new, old in enumerate(kept)}

        def masked(tile: Array, flags: np.ndarray, filling: np.ndarray | float = 0.0) -> Array:
            return tile if flags.all() else jnp.where(flags[..., None], tile, filling)

        def part(matrix: Matrix, diagonal: float) -> Matrix:
            return {
                (renamed[i], renamed[j]): masked(
                    tile,
                    keep[i][:, None] & keep[j][None],
                    diagonal * (i == j) * np.eye(len(tile), tile.shape[1])[..., None, None],
                )
                for (i, j), tile in matrix.items()
                if i in renamed and j in renamed
            }

        uncertainty = {
            renamed[i]: masked(tile, keep[i][:, None])
            for i, tile in self._uncertainty.items()
            if i in renamed
        }
        groups = [self._groups[index] for index in kept]
        parts = part(self.matrix, 1.0), uncertainty, part(self._error, 0.0)
        return Inexact(groups, *parts, self._common_noise)

    def by_block(self, blocks: int, points: int) -> Inexact:
        """Where every group is per block, give each block's matrix as if it were another point."""

        def apart(tile: Array) -> Array:
            whole = jnp.broadcast_to(tile, (*tile.shape[:-2], blocks, points))
            return whole.reshape(*tile.shape[:-2], 1, -1)

        return Inexact(
            self._groups,
            {key: apart(tile) for key, tile in self.matrix.items()},
            {key: apart(tile) for key, tile in self._uncertainty.items()},
            {key: apart(tile) for key, tile in self._error.items()},
            apart(self._common_noise[None])[0],
        )
