"""Get many values of a smooth function from few solves.

The degree grows until the coefficients have decayed, and the result is then confirmed on fresh
solves. A box that fails is halved, and a small one is solved point by point.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from solvers.model.estimates import Estimates
from solvers.model.points import Coordinate, Points
from solvers.model.programs import with_one_blas_thread
from solvers.model.space import Bounds
from solvers.spec import limits
from solvers.spec.fields import Floats
from solvers.spec.status import Status
from solvers.transport.chebyshev import Axis, interpolate, node_grid


class Solve(Protocol):
    def __call__(self, points: Points, tolerance: float, /, at_nodes: bool = False) -> Estimates:
        """At the nodes, it may skip a check whose failure would show in the fit or after it."""


FIRST_COUNT, _MOST_COUNT = 9, 129
_MOST_HALVINGS = 8
_MOST_CONFIRMATIONS = 256
_NEAR_SHARE = 300  # one value in this many counts as next to a bound
_LOOSE = 1e-2
_TAIL = 2  # an odd or even function has every other coefficient zero


class Economy(NamedTuple):
    """With fewer points than these, solving every one is about as quick."""

    points: int = 2000
    points_per_node: int = 6
    confirmations: int = _MOST_CONFIRMATIONS  # at least, and otherwise one for each node


_USUAL = Economy()


@dataclass(frozen=True)
class _Halve:
    """A failed fit, and the axis along which two smaller boxes may do better."""

    position: int
    axis: Axis


class Table(NamedTuple):
    axes: list[Axis]
    values: Floats  # at the nodes
    tails: dict[int, float]  # the last coefficients along each axis that is not exact
    error: float


def may_interpolate(points: Points, economy: Economy = _USUAL) -> bool:
    if points.size < economy.points:
        return False
    counts = [_first_count(coordinate) for coordinate in points.coordinates]
    return len(counts) <= limits.AXES and _affordable(counts, points, economy)


def solve_smooth(
    solve: Solve,
    points: Points,
    bounds: Bounds,
    tolerance: float,
    economy: Economy = _USUAL,
    halvings: int = 0,
) -> Estimates:
    is_worth_it = may_interpolate(points, economy)
    fit = _fit(solve, points, bounds, tolerance, economy) if is_worth_it else None
    if isinstance(fit, Estimates):
        return fit
    if fit is None or halvings == _MOST_HALVINGS:
        return solve(points, tolerance)

    estimates = Estimates.blank(points.size)
    values = fit.axis.coordinate.values
    low = (fit.axis.unit_interval(values) < 0) & (values < values.max())
    flat = np.arange(points.size).reshape(points.shape)
    for half in (low, ~low):
        positions = flat.compress(half, axis=fit.position if points.is_grid else 0).ravel()
        part = points.select(fit.position, half)
        estimates.put(
            positions, solve_smooth(solve, part, bounds, tolerance, economy, halvings + 1)
        )
    return estimates


def _first_count(coordinate: Coordinate) -> int:
    return FIRST_COUNT if np.ptp(coordinate.values) > 0 else 1


def _affordable(counts: list[int], points: Points, economy: Economy) -> bool:
    used = [min(count, len(c.values)) for count, c in zip(counts, points.coordinates, strict=True)]
    return math.prod(used) * economy.points_per_node <= points.size and max(used) <= _MOST_COUNT


def _first_axis(solve: Solve, points: Points, position: int, bounds: Bounds) -> Axis:
    """Span a coordinate, in the logarithm of its distance from each bound.

    A bound on which the function is regular is first moved out, or the logarithm would spend
    most of the nodes on the few values next to it.
    """
    coordinate = points.coordinates[position]
    values, row = coordinate.values, coordinate.rows[0]
    ends = (values.min(), values.max())

    def margin(bound: float) -> float:
        if not np.isfinite(bound) or ends[0] == ends[1]:
            return 0.0
        distances = np.abs(values - bound)
        apart = distances[distances > 0]
        near = np.partition(apart, len(apart) // _NEAR_SHARE)[len(apart) // _NEAR_SHARE]
        if distances.min() > near / 4:
            return 0.0
        if distances.min() == 0:
            return near
        one = points.at(np.array([points.size // 2]))
        moved = [*one.coordinates]
        moved[position] = replace(coordinate, values=np.array([bound]))
        regular = solve(replace(one, coordinates=tuple(moved)), _LOOSE).status[0] == Status.OK
        return near if regular else 0.0

    lower, upper = bounds.lower[row], bounds.upper[row]
    own = Bounds(lower - margin(lower[0]), upper + margin(upper[0]))
    return Axis(coordinate, own, ends, _first_count(coordinate), points.is_grid)


@with_one_blas_thread
def _fit(
    solve: Solve, points: Points, bounds: Bounds, tolerance: float, economy: Economy
) -> Estimates | _Halve | None:
    """Return the values, or where to halve the box, or None if halving would not help."""
    axes = [_first_axis(solve, points, k, bounds) for k in range(len(points.coordinates))]
    table = converged_table(
        solve, points, axes, tolerance, lambda counts: _affordable(counts, points, economy)
    )
    if not isinstance(table, Table):
        return table
    axes, tails = table.axes, table.tails
    values = interpolate(table.values, axes, points)
    count = np.clip(table.values.size, economy.confirmations, _MOST_CONFIRMATIONS)
    sample = np.random.default_rng(0).integers(points.size, size=count)
    fresh = solve(points.at(sample), tolerance / 4)
    observed = np.max(np.abs(values[sample] - fresh.value) + fresh.error)
    error = np.maximum(table.error, 2 * observed)
    if not error <= tolerance:
        # Coefficients that decay slowly understate the error, and a smaller box cures that.
        is_misfit = bool(tails) and observed > 2 * fresh.error.max()
        worst = max(tails, key=lambda k: axes[k].count, default=0)
        return _Halve(worst, axes[worst]) if is_misfit else None
    return Estimates(values, np.full(points.size, error), np.zeros(points.size, dtype=np.int8))


def converged_table(
    solve: Solve,
    points: Points,
    axes: list[Axis],
    tolerance: float,
    is_affordable: Callable[[list[int]], bool],
) -> Table | _Halve | None:
    """Add nodes along each axis until its coefficients have decayed."""
    tail_target = tolerance / (3 * max(1, sum(not axis.is_exact for axis in axes)))
    axes, is_first = list(axes), True
    while True:
        # The Lebesgue constant is reached only if every node's error has the worst sign.
        magnification = math.sqrt(math.prod(axis.lebesgue_constant for axis in axes))
        grid = node_grid(points, axes)
        nodes = solve(grid, tolerance / (1.5 * magnification), at_nodes=True)
        failed = (nodes.status != Status.OK).reshape(grid.shape)
        if failed.any():
            return None if failed.all() else _halve_at_failures(failed, axes)
        table = nodes.value.reshape(grid.shape)
        spectra = {k: axis.spectrum(table, k) for k, axis in enumerate(axes) if not axis.is_exact}
        tails = {k: float(spectrum[-_TAIL:].sum()) for k, spectrum in spectra.items()}
        short = [k for k in tails if tails[k] > tail_target]
        if not short:
            return Table(
                axes, table, tails, sum(tails.values()) + magnification * nodes.error.max()
            )
        for k in short:
            axes[k] = replace(axes[k], count=_count_needed(spectra[k], tail_target))
        # Only once, so that no axis shrinks and grows for ever.
        for k in tails.keys() - short if is_first else ():
            last = int(np.flatnonzero(spectra[k] > tail_target / 10).max(initial=0))
            axes[k] = replace(axes[k], count=min(axes[k].count, last + 1 + _TAIL))
        is_first = False
        if not is_affordable([axis.count for axis in axes]):
            worst = max(short, key=lambda k: axes[k].count)
            return _Halve(worst, axes[worst])


def _count_needed(spectrum: Floats, target: float) -> int:
    """Extend the decay of the upper half of the spectrum, within cautious limits."""
    count, middle = len(spectrum), len(spectrum) // 2
    if count < FIRST_COUNT:  # it had been cut short
        return FIRST_COUNT
    tail, earlier = spectrum[-_TAIL:].sum(), spectrum[middle - _TAIL : middle].sum()
    decay_per_degree = math.log(max(earlier / tail, 1.01)) / (count - middle)
    extra = 1.4 * math.log(tail / target) / decay_per_degree + 1
    return count + int(np.clip(extra, 2, 2 * count))


def _halve_at_failures(failed: np.ndarray, axes: list[Axis]) -> _Halve:
    """Choose the axis that best separates the failed nodes from the others."""

    def contrast(position: int) -> float:
        shares = np.moveaxis(failed, position, 0).reshape(failed.shape[position], -1).mean(axis=1)
        return float(np.ptp(shares))

    position = max((k for k, axis in enumerate(axes) if axis.count > 1), key=contrast)
    return _Halve(position, axes[position])
