"""A table of the prior: Chebyshev series on boxes that are halved until each is in tolerance.

A posterior seldom fills its box, and the prior may have no value in a corner. Given data, such a
part is left out if the posterior is negligible there.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from solvers.export.box import Box, Cell, trial_units
from solvers.export.refusals import LOCAL_OFFER, gap_refusal
from solvers.model.estimates import Estimates
from solvers.model.points import Points, scattered
from solvers.priors.prior import Prior
from solvers.spec import limits
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.transport.chebyshev import coefficients_of
from solvers.transport.interpolation import Table, converged_table

_MOST_TERMS = 40  # along one parameter, in one patch
_MOST_TRIALS, _MOST_SOLVES = 400, 1_000_000
_NARROWEST = 2.0**-9
# Shares of the posterior: too small to try for, too small to halve for, and the most in all holes.
_UNSEEN, _NEGLIGIBLE, _MOST_LOST = 1e-11, 1e-6, 1e-4
_DROPPED = 0.1  # of the tolerance, in trailing coefficients


class Patches(NamedTuple):
    """With the patches first."""

    cells: Floats  # (patches, 2, parameters), in the unit cube
    coefficients: Floats
    error: float
    lost: float  # the share of the posterior in the holes

    @property
    def has_holes(self) -> bool:
        return bool(np.diff(self.cells, axis=1).prod(axis=-1).sum() < 1)


class _Patch(NamedTuple):
    cell: Cell
    coefficients: Floats
    error: float


class Tabulation:
    def __init__(self, prior: Prior, box: Box, tolerance: float) -> None:
        self._prior, self._box, self._tolerance = prior, box, tolerance
        self._solves = 0
        self._gap: Refusal | None = None  # in the last cell that was tried

    def patches(self, share_in: Callable[[Cell], float] | None) -> Patches:
        size = len(self._box.low)
        waiting, found, lost = [np.repeat([[0.0], [1.0]], size, axis=1)], list[_Patch](), 0.0
        for _ in range(_MOST_TRIALS):
            if not waiting:
                return _stacked(found, lost)
            share = share_in(waiting[-1]) if share_in and np.diff(waiting[-1].T).min() < 1 else 1
            cell = waiting.pop()
            fit = self._fit(cell) if share > _UNSEEN else None
            if isinstance(fit, _Patch):
                found.append(fit)
            elif share > _NEGLIGIBLE and (halves := _halves(cell, fit)):
                waiting += halves
            else:
                lost += share
            if self._gap and (not share_in or lost > _MOST_LOST):
                raise self._gap
            if lost > _MOST_LOST or self._solves > _MOST_SOLVES:
                break
        raise self._gap or _too_large()

    def _solve(self, points: Points, aim: float, /, at_nodes: bool = False) -> Estimates:
        found = self._prior.evaluate_scattered(points, aim)
        self._solves += points.size
        if found.status.any():
            self._gap = gap_refusal(self._prior, points.theta(), found.status)
        return found

    def _fit(self, cell: Cell) -> _Patch | int | None:
        """Return the patch, or else the axis along which to halve it, if one is to blame."""
        units, self._gap, tolerance = trial_units(len(cell.T)), None, self._tolerance
        points = scattered(self._box.within(cell, units), self._prior.model.space)
        axes = self._box.axes(points, cell)
        table = converged_table(self._solve, points, axes, tolerance, _is_affordable)
        if not isinstance(table, Table):
            return table.position if table else None
        kept = _shortened(coefficients_of(table.values, table.axes), tolerance)
        fresh = self._solve(points, tolerance / 4)
        misfit = np.abs(_series(kept, 2 * units - 1) - fresh.value) + fresh.error
        error = float(np.maximum(2 * misfit.max(), table.error))
        if error <= tolerance:
            return _Patch(cell, kept, error)
        return None if self._gap else int(np.argmax(kept.shape))


def _is_affordable(counts: list[int]) -> bool:
    return math.prod(counts) <= limits.EXPORTED_NUMBERS and max(counts) <= _MOST_TERMS


def _halves(cell: Cell, axis: int | None) -> list[Cell]:
    widths = cell[1] - cell[0]
    # A sliver would follow a slanting edge for ever.
    axis = int(widths.argmax()) if axis is None or 16 * widths[axis] < widths.max() else axis
    first, second = cell.copy(), cell.copy()
    first[1, axis] = second[0, axis] = cell[:, axis].mean()
    return [first, second] if widths[axis] > _NARROWEST else []


def _stacked(found: list[_Patch], lost: float) -> Patches:
    if not found:
        detail = "The region holds next to none of the posterior. Move it, or leave it out."
        raise Refusal("invalid_region", detail, "/region")
    shape = np.max([patch.coefficients.shape for patch in found], axis=0)
    if len(found) * shape.prod() > limits.EXPORTED_NUMBERS:
        raise _too_large()
    table = np.zeros((len(found), *shape))
    for whole, patch in zip(table, found, strict=True):
        whole[*map(slice, patch.coefficients.shape)] = patch.coefficients
    return Patches(np.array([p.cell for p in found]), table, max(p.error for p in found), lost)


def _too_large() -> Refusal:
    detail = (
        f"No table of up to {limits.EXPORTED_NUMBERS:,} numbers is within `tolerance` over the "
        f"region. Narrow it, or raise that. {LOCAL_OFFER}"
    )
    return Refusal("too_large_to_tabulate", detail, "/region")


def _shortened(coefficients: Floats, tolerance: float) -> Floats:
    """Drop the terms and the digits that change nothing. The check sees what is left."""
    allowed = _DROPPED * tolerance / coefficients.ndim
    for axis in range(coefficients.ndim):
        sizes = np.abs(np.moveaxis(coefficients, axis, 0)).reshape(coefficients.shape[axis], -1)
        needed = int(np.count_nonzero(sizes.sum(axis=1)[::-1].cumsum() > allowed))
        coefficients = coefficients.take(range(max(needed, 2)), axis)
    digits = math.ceil(math.log10(math.sqrt(coefficients.size) / (_DROPPED * tolerance)))
    return coefficients.round(digits) + 0.0


def _series(coefficients: Floats, places: Floats) -> Floats:
    sums = coefficients[..., None]
    for count, place in zip(coefficients.shape, places, strict=True):
        sums = np.einsum("k...z,zk->...z", sums, chebvander(place, count - 1), optimize=True)
    return sums
