"""Get many values of a smooth function from few solves.

The degree grows until the coefficients have decayed, and the result is then confirmed on fresh
solves. A box that fails is halved, and a small one is solved point by point.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from solvers.model.estimates import Estimates
from solvers.model.points import Points
from solvers.model.space import Bounds
from solvers.spec import limits
from solvers.spec.fields import Floats
from solvers.spec.status import Status
from solvers.transport.chebyshev import Axis, interpolate, node_grid

Solve = Callable[[Points, float], Estimates]

_FIRST_COUNT, _MOST_COUNT = 9, 129
_FEWEST_POINTS = 2000
_POINTS_PER_NODE = 6  # with fewer, solving every point is about as quick
_MOST_HALVINGS = 8
_CONFIRMATIONS = 256
_TAIL = 2  # an odd or even function has every other coefficient zero


@dataclass(frozen=True)
class _Halve:
    """A failed fit, and the axis along which two smaller boxes may do better."""

    position: int
    axis: Axis


def may_interpolate(points: Points, bounds: Bounds) -> bool:
    return points.size >= _FEWEST_POINTS and _affordable(_first_axes(points, bounds), points)


def solve_smooth(
    solve: Solve, points: Points, bounds: Bounds, tolerance: float, halvings: int = 0
) -> Estimates:
    fit = _fit(solve, points, bounds, tolerance) if may_interpolate(points, bounds) else None
    if isinstance(fit, Estimates):
        return fit
    if fit is None or halvings == _MOST_HALVINGS:
        return solve(points, tolerance)

    estimates = Estimates.blank(points.size)
    low = fit.axis.unit_interval(fit.axis.coordinate.values) < 0
    for half in (low, ~low):
        flat = np.arange(points.size).reshape(points.shape)
        positions = flat.compress(half, axis=fit.position if points.is_grid else 0).ravel()
        part = points.select(fit.position, half)
        estimates.put(positions, solve_smooth(solve, part, bounds, tolerance, halvings + 1))
    return estimates


def _first_axes(points: Points, bounds: Bounds) -> list[Axis]:
    return [Axis.spanning(c, bounds, _FIRST_COUNT, points.is_grid) for c in points.coordinates]


def _affordable(axes: list[Axis], points: Points) -> bool:
    counts = [min(axis.count, len(axis.coordinate.values)) for axis in axes]
    few_enough = math.prod(counts) * _POINTS_PER_NODE <= points.size
    return few_enough and max(counts) <= _MOST_COUNT and len(axes) <= limits.AXES


def _fit(
    solve: Solve, points: Points, bounds: Bounds, tolerance: float
) -> Estimates | _Halve | None:
    """Return the values, or where to halve the box, or None if halving would not help."""
    axes = _first_axes(points, bounds)
    tail_target = tolerance / (4 * sum(not axis.is_exact for axis in axes))
    while True:
        magnification = math.prod(axis.lebesgue_constant for axis in axes)
        grid = node_grid(points, axes)
        nodes = solve(grid, tolerance / (2 * magnification))
        failed = (nodes.status != Status.OK).reshape(grid.shape)
        if failed.any():
            return None if failed.all() else _halve_at_failures(failed, axes)
        table = nodes.value.reshape(grid.shape)
        spectra = {k: axis.spectrum(table, k) for k, axis in enumerate(axes) if not axis.is_exact}
        tails = {k: spectrum[-_TAIL:].sum() for k, spectrum in spectra.items()}
        short = [k for k in tails if tails[k] > tail_target]
        if not short:
            break
        for k in short:
            axes[k] = replace(axes[k], count=_count_needed(spectra[k], tail_target))
        if not _affordable(axes, points):
            worst = max(short, key=lambda k: axes[k].count)
            return _Halve(worst, axes[worst])

    values = interpolate(table, axes, points)
    sample = np.random.default_rng(0).integers(points.size, size=_CONFIRMATIONS)
    fresh = solve(points.at(sample), tolerance / 4)
    observed = np.max(np.abs(values[sample] - fresh.value) + fresh.error)
    error = np.maximum(sum(tails.values()) + magnification * nodes.error.max(), 2 * observed)
    if not error <= tolerance:
        return None
    return Estimates(values, np.full(points.size, error), np.zeros(points.size, dtype=np.int8))


def _count_needed(spectrum: Floats, target: float) -> int:
    """Extend the decay of the upper half of the spectrum, within cautious limits."""
    count, middle = len(spectrum), len(spectrum) // 2
    tail, earlier = spectrum[-_TAIL:].sum(), spectrum[middle - _TAIL : middle].sum()
    decay_per_degree = math.log(max(earlier / tail, 1.01)) / (count - middle)
    extra = 1.2 * math.log(tail / target) / decay_per_degree + 1
    return count + int(np.clip(extra, 2, 2 * count))


def _halve_at_failures(failed: np.ndarray, axes: list[Axis]) -> _Halve:
    """Choose the axis that best separates the failed nodes from the others."""

    def contrast(position: int) -> float:
        shares = np.moveaxis(failed, position, 0).reshape(failed.shape[position], -1).mean(axis=1)
        return float(np.ptp(shares))

    position = max((k for k, axis in enumerate(axes) if axis.count > 1), key=contrast)
    return _Halve(position, axes[position])
