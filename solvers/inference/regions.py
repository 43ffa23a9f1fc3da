"""Regions of highest density on a line."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from solvers.inference.curve import Curve, Tabulated
from solvers.inference.marginal import GAP, Source, error_scale, log_stretch
from solvers.spec.fields import Floats

_FLAT = 1e-6  # in probability, between the regions just above and below the threshold


class Region(NamedTuple):
    ends: Floats  # (intervals, 2)
    errors: Floats


@np.errstate(all="ignore")
def highest_density(
    source: Source, curve: Curve, probability: float, spread: float, tolerance: float
) -> Region | None:
    """Return it if its ends are within tolerance, as judged by those of perturbed densities."""
    heights = source.heights

    def ends_of(table: Tabulated) -> Floats:
        return _ends(source, table, probability)

    def shift(other: Floats) -> Floats:
        if other.shape != ends.shape:
            return np.full(ends.shape, np.inf)
        return np.where(other == ends, 0, np.abs(other - ends))

    ends = ends_of(curve.table)
    errors, fixed = shift(ends_of(curve.rough)), np.zeros(ends.shape)
    for cause, rows in heights.deviations.items():
        moved = [shift(ends_of(curve.tilted(np.nan_to_num(row)))) for row in rows if row.any()]
        total = fixed if cause == GAP else errors
        total += np.sqrt(sum((each**2 for each in moved), np.zeros(ends.shape)))
    (median,) = source.outcome(curve.table.quantile(np.array([0.5])))
    allowed = tolerance * error_scale(ends, median, spread) + fixed
    is_known = ends.size and np.isfinite(fixed).all() and (errors <= allowed).all()
    return Region(ends, errors + fixed) if is_known else None


def _ends(source: Source, table: Tabulated, probability: float) -> Floats:
    logs = table.logs - log_stretch(source, table.places)
    is_known = np.isfinite(logs) & (table.logs > -1e3)
    places, logs = table.places[is_known], logs[is_known]
    if not len(places):
        return np.zeros((0, 2))

    def crossings(threshold: float) -> Floats:
        is_inside = logs > threshold
        at = np.flatnonzero(is_inside[1:] != is_inside[:-1])
        share = (threshold - logs[at]) / (logs[at + 1] - logs[at])
        inner = places[at] + share * (places[at + 1] - places[at])
        return np.r_[[-np.inf] * int(is_inside[0]), inner, [np.inf] * int(is_inside[-1])].reshape(
            -1, 2
        )

    def excess(threshold: float) -> float:
        ends = crossings(threshold)
        return (
            float(np.diff(np.where(np.isinf(ends), ends > 0, table.below(ends))).sum())
            - probability
        )

    threshold = brentq(excess, logs.min() - 1, logs.max() + 1, xtol=1e-10)
    if abs(excess(threshold)) > _FLAT:
        return np.zeros((0, 2))
    found = crossings(threshold)
    # An end with nothing beyond it is the edge of the support, whether or not that is declared.
    bounds = source.outcome(found.ravel()).reshape(-1, 2)
    last = source.outcome(np.clip(found.ravel(), places[0], places[-1])).reshape(-1, 2)
    return np.where(np.isfinite(bounds), bounds, last)


def likeliest_counts(counts: Floats, masses: Floats, doubts: Floats, probability: float) -> Region:
    """Return the fewest counts that hold at least the probability."""

    def runs(probability: float) -> Floats:
        order = np.argsort(-masses, kind="stable")
        taken = np.sort(order[: np.searchsorted(np.cumsum(masses[order]), probability) + 1])
        breaks = np.flatnonzero(np.diff(taken) > 1)
        return np.asarray(
            counts[np.column_stack([taken[np.r_[0, breaks + 1]], taken[np.r_[breaks, -1]]])]
        )

    ends, margin = runs(probability), doubts.sum() * np.sqrt(probability * (1 - probability))
    is_sure = all(np.array_equal(ends, runs(probability + sign * margin)) for sign in (-1, 1))
    return Region(ends, np.full(ends.shape, 0.0 if is_sure else 1.0))
