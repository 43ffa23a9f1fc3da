"""Quantiles of many distributions, each from the logs of its density at even steps."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from solvers.inference.marginal import LANDMARKS, error_scale
from solvers.spec.fields import Floats

_POINTS, _CELLS = 8, 6  # in each interval's polynomial, and in its table
_PAD = _POINTS // 2 - 1
_SLOWEST_FALL, _MOST_STEEPENING, _NIL = 1e-3, 5.0, -80.0
_CONVERGING = 2e-3  # a larger gap between the polynomials understates their error
_NUDGE = 1e-3  # of a step


class Found(NamedTuple):
    """A row for each data set."""

    limits: Floats
    errors: Floats
    excess: Floats  # the largest multiple of its allowance that an error has. NaN for no limits.

    @staticmethod
    def blank(sets: int, levels: int) -> Found:
        limits = np.full((sets, levels), np.nan)
        return Found(limits, limits.copy(), np.full(sets, np.inf))


class Densities(NamedTuple):
    """With the steps last. Each distribution fills the start of its row."""

    logs: Floats
    lengths: np.ndarray
    deviations: Sequence[Floats]  # relative errors, whose common part changes no quantile
    bounds: Floats  # other relative errors


@np.errstate(all="ignore")
def quantiles_of(
    densities: Densities, outcome: Callable[[Floats], Floats], levels: Floats, tolerance: float
) -> Found:
    """`outcome` is an increasing function of a row of places for each, counted in steps."""
    logs, beyond = _extended(densities.logs, densities.lengths)
    windows = sliding_window_view(logs, _POINTS, axis=1)
    fine, sags = windows @ _weights(_POINTS)[:, ::2], windows @ _sags()
    # In a cell the log density is a chord, raised by the mean of its gap from the polynomial.
    rises, heights = np.diff(fine) + 1e-300, np.exp(fine[..., :-1] + 2 / 3 * sags)
    is_inside = np.arange(fine.shape[1]) < densities.lengths[:, None] - 1
    cells = heights * np.expm1(rises) / rises * is_inside[..., None] / _CELLS
    total = cells.sum(axis=(1, 2)) + beyond.sum(axis=1)
    cells, beyond = cells / total[:, None, None], beyond / total[:, None]
    below = np.cumsum(np.column_stack([beyond[:, 0], cells.reshape(len(logs), -1)]), axis=1)

    every, lanes = np.r_[levels, LANDMARKS], np.arange(len(logs))[:, None]
    cell = np.clip(count_below(below, every) - 1, 0, below.shape[1] - 2)
    mass, rise = (each.reshape(len(logs), -1)[lanes, cell] for each in (cells, rises))
    growth = np.expm1(rise) * (every - below[lanes, cell]) / mass
    places = (cell + np.log1p(growth) / rise) / _CELLS
    density = _CELLS * mass * rise / np.expm1(rise) * (1 + growth)
    values, ahead = outcome(np.stack([places, places + _NUDGE]))

    # A shorter polynomial shows the error of the long one. A cell's shape has a small one too.
    misfit = np.abs(windows @ _misfit())
    misfit = misfit * (1 + misfit / _CONVERGING) + np.abs(sags[..., _CELLS // 2]) / 10
    doubts = _doubts(densities, logs[:, _PAD:-_PAD], cells.sum(axis=2) * misfit, beyond)
    step = np.clip(np.nan_to_num(places).astype(int), 0, doubts.shape[1] - 2)
    doubt = doubts[lanes, step] + (places - step) * np.diff(doubts)[lanes, step]
    errors = doubt / density * (ahead - values) / _NUDGE

    spread = (values[:, -1:] - values[:, -3:-2]) / 2
    excess = errors / (tolerance * error_scale(values, values[:, -2:-1], spread))
    is_sound = (beyond < [every.min(), 1 - every.max()]).all(axis=1) & (excess > 0).all(axis=1)
    return Found(values[:, :-3], errors[:, :-3], np.where(is_sound, excess[:, :-3].max(1), np.nan))


def count_below(rows: Floats, levels: Floats) -> np.ndarray:
    """Search each rising row of probabilities for every level, in one call."""
    shifts = 2.0 * np.arange(len(rows))[:, None]
    found = np.searchsorted((np.fmin(rows, 1.5) + shifts).ravel(), levels + shifts)
    return np.asarray(found - rows.shape[1] * np.arange(len(rows))[:, None])


def _extended(logs: Floats, lengths: np.ndarray) -> tuple[Floats, Floats]:
    """Let each end fall on, steepening as it was, and bound the integral past it."""
    lanes, steps = np.arange(len(logs))[:, None], np.arange(-_PAD, logs.shape[1] + _PAD)
    last = lengths[:, None] - 1
    logs = logs[lanes, np.clip(steps, 0, last)]
    logs = np.maximum(logs - logs.max(axis=1, keepdims=True), _NIL)
    ends = np.stack([logs[lanes, _PAD + np.hstack([0 * last + k, last - k])] for k in range(3)])
    falls, before = np.maximum(np.diff(ends, axis=0), _SLOWEST_FALL)
    growth = np.clip(falls / before, 1, _MOST_STEEPENING)[..., None] ** np.arange(_PAD + 1)
    drops = falls[..., None] * (np.cumsum(growth, axis=-1) - 1)
    for side, past in enumerate([-steps, steps - last]):
        logs -= drops[lanes, side, np.clip(past, 0, _PAD)]
    return logs, np.exp(ends[0]) / falls


def _doubts(densities: Densities, logs: Floats, by_interval: Floats, beyond: Floats) -> Floats:
    """Return the error in the probability below each step."""
    masses = np.exp(logs) * (np.arange(logs.shape[1]) < densities.lengths[:, None])
    masses /= masses.sum(axis=1, keepdims=True)

    def split(amounts: Floats) -> tuple[Floats, Floats]:
        lower = np.cumsum(amounts, axis=-1) - amounts / 2
        return lower, amounts.sum(axis=-1, keepdims=True) - lower

    below, above = split(masses)
    lower, upper = split(masses * np.nan_to_num(densities.bounds))
    on_line = np.cumsum(np.column_stack([beyond[:, 0], by_interval, beyond[:, 1]]), axis=1)
    doubts = (lower + on_line[:, :-1]) * above + (upper + on_line[:, -1:] - on_line[:, :-1]) * below
    for rows in densities.deviations:
        lower, upper = split(masses * np.nan_to_num(rows))
        doubts += np.linalg.norm(lower * above - upper * below, axis=0)
    return np.asarray(doubts)


@cache
def _weights(points: int) -> Floats:
    """Those of a polynomial through the nearest places, at its cells' edges and middles."""
    places, at = np.arange(points) - points / 2 + 1, np.linspace(0, 1, 2 * _CELLS + 1)
    weights = np.linalg.solve(np.vander(places).T, np.vander(at, points).T)
    return np.pad(weights, [((_POINTS - points) // 2,) * 2, (0, 0)])


def _sags() -> Floats:
    weights = _weights(_POINTS)
    return np.asarray(weights[:, 1::2] - (weights[:, :-1:2] + weights[:, 2::2]) / 2)


def _misfit() -> Floats:
    return np.asarray(_weights(_POINTS) - _weights(_POINTS - 2))[:, _CELLS]
