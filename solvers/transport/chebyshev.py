"""Tensor Chebyshev interpolation over the box that a set of points spans."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jax import Array
from numpy.polynomial.chebyshev import chebpts2, chebvander

from solvers.model.points import Coordinate, Points
from solvers.model.programs import in_parallel
from solvers.model.space import Bounds
from solvers.spec.fields import Floats

_PARTIAL_SUMS_PER_PASS = 2**20


@dataclass(frozen=True)
class Axis:
    """`count` Chebyshev nodes over a coordinate's range, in its unconstrained form."""

    coordinate: Coordinate
    bounds: Bounds  # of this coordinate alone, and strictly outside its ends
    ends: tuple[float, float]
    count: int
    # A grid's own values are the best nodes, when there are no more of them than are needed.
    may_use_own_values: bool

    @property
    def is_exact(self) -> bool:
        return self.count == 1 or self._uses_own_values

    @property
    def _uses_own_values(self) -> bool:
        return self.may_use_own_values and len(self.coordinate.values) <= self.count

    @cached_property
    def _free_ends(self) -> Floats:
        return self.bounds.unconstrain(np.array(self.ends))

    @cached_property
    def nodes(self) -> Floats:
        if self.is_exact:
            return self.coordinate.values if self._uses_own_values else self.coordinate.values[:1]
        low, high = self._free_ends
        nodes = self.bounds.constrain(low + (high - low) * (chebpts2(self.count) + 1) / 2)
        nodes[[0, -1]] = self.ends
        return np.clip(nodes, *self.ends)

    def unit_interval[ArrayT: (Array, Floats)](self, values: ArrayT) -> ArrayT:
        low, high = self._free_ends
        # Ends a rounding error apart can have the same logarithm.
        return 2 * (self.bounds.unconstrain(values) - low) / (high - low or 1) - 1

    @cached_property
    def to_coefficients(self) -> Floats:
        if self.is_exact:
            return np.eye(len(self.nodes))
        return np.asarray(np.linalg.inv(chebvander(chebpts2(self.count), self.count - 1)), float)

    def basis(self, part: slice = slice(None)) -> Floats:
        """Return the basis functions at the coordinate's values, as (nodes, values)."""
        values = self.coordinate.values[part]
        if self.is_exact:
            return np.eye(len(values)) if self._uses_own_values else np.ones((1, len(values)))
        return np.asarray(chebvander(self.unit_interval(values), self.count - 1), float).T

    @property
    def lebesgue_constant(self) -> float:
        """Bound the factor by which interpolation magnifies errors at the nodes."""
        return 1.0 if self.is_exact else 1 + 2 / math.pi * math.log(self.count)

    def spectrum(self, table: Floats, position: int) -> Floats:
        """Return each degree's largest coefficient, over the table's lines along this axis."""
        coefficients = np.tensordot(self.to_coefficients, table, (1, position))
        return np.abs(coefficients).reshape(len(coefficients), -1).max(axis=1)


def node_grid(points: Points, axes: list[Axis]) -> Points:
    coordinates = tuple(replace(axis.coordinate, values=axis.nodes) for axis in axes)
    return Points(points.fixed, coordinates, is_grid=True)


def coefficients_of(table: Floats, axes: list[Axis]) -> Floats:
    for axis in axes:
        # Each contraction moves its axis to the end, so a full round restores the order.
        table = np.tensordot(table, axis.to_coefficients, (0, 1))
    return table


def interpolate(table: Floats, axes: list[Axis], points: Points) -> Floats:
    """Return the interpolant of a table of values at the nodes, at the points, in flat order."""
    table = coefficients_of(table, axes)
    if points.is_grid:
        for axis in axes:
            table = table.reshape(len(axis.nodes), -1).T @ axis.basis()
        return table.ravel()

    longest = int(np.argmax(table.shape))
    others = axes[:longest] + axes[longest + 1 :]
    matrix = np.moveaxis(table, longest, -1).reshape(-1, table.shape[longest])
    stride = max(1024, _PARTIAL_SUMS_PER_PASS // len(matrix))

    def one_pass(start: int) -> Floats:
        part = slice(start, start + stride)
        sums = matrix @ axes[longest].basis(part)
        for axis in others:
            basis = axis.basis(part)
            sums = np.einsum("kmn,kn->mn", sums.reshape(len(basis), -1, sums.shape[-1]), basis)
        return sums[0]

    return np.concatenate(in_parallel(one_pass, range(0, points.size, stride)))
