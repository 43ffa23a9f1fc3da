"""Refine a distribution on a line until its quantiles are within tolerance."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtr

from solvers.inference.curve import Curve
from solvers.inference.nodes import Unreliable
from solvers.spec.fields import Floats

SPACING = 0.45  # of the first places, in the stretched coordinate
LANDMARKS = ndtr(np.array([-1.0, 0.0, 1.0]))
GAP, PRIOR = "gap", "prior"  # errors that no finer rule reduces
_FAR = 5.0  # spreads from the median, beyond which the tolerance is relative to that distance
_MOST_ROUNDS, _MOST_PLACES = 60, 3000
_GAP_LENIENCE = 3
_MANY_NODES = 100_000
_DIVERGENT = 0.5
_HOPELESS = 20  # an excess that three refinements have not halved
_TOO_HEAVY = "a tail runs beyond floating point, or where the prior has no value"
_NARROWEST = 1e-11
_STEPS, _RESOLVED = (1e-4, 3e-3, 0.1), 1e-11
_HALVINGS, _GRID_POINTS = 40, 201
_DENSITY_SHARE = 0.3  # of the tolerance, for the probability in any one interval
_CUT_SHARE = 0.01  # of a level's allowance, for what lies past the last place


class Heights(NamedTuple):
    places: Floats  # in rising order
    logs: Floats
    # Relative errors, by cause. Rows are deviations, whose common part changes no quantile.
    deviations: Mapping[str, Floats]
    bounds: Mapping[str, Floats]


class Source(Protocol):
    @property
    def heights(self) -> Heights: ...

    @property
    def size(self) -> int:
        """How many nodes it has."""

    def outcome(self, places: Floats) -> Floats:
        """An increasing function."""

    def add(self, places: Floats) -> None: ...

    def refine(self, cause: str, excesses: Floats) -> bool:
        """Reduce a cause of error, given each place's multiple of the allowance, if it can be."""


class Quantiles(NamedTuple):
    values: Floats
    errors: Floats
    spread: float


def scales(values: Floats, landmarks: Floats) -> tuple[float, Floats]:
    """Return the spread, and the size that each quantile's error is measured against."""
    spread = float(landmarks[2] - landmarks[0]) / 2
    return spread, np.maximum(spread, np.abs(values - landmarks[1]) / _FAR)


def with_neighbours(levels: Floats) -> tuple[Floats, Floats]:
    """Add the landmarks, and return rows just below, at and above, with the gap between them."""
    every = np.r_[levels, LANDMARKS]
    gap = 0.02 * np.minimum(every, 1 - every)
    return every + np.array([[-1], [0], [1]]) * gap, gap


@np.errstate(all="ignore")
def settle(source: Source, levels: Floats, tolerance: float) -> tuple[Quantiles, Curve]:
    around, gap = with_neighbours(levels)
    every, smallest = around[1], float(np.minimum(levels, 1 - levels).min())
    history: dict[str, list[float]] = {}
    for _ in range(_MOST_ROUNDS):
        heights = source.heights
        if np.isfinite(heights.logs).sum() < 2:
            raise Unreliable("its density could not be computed")
        curve = Curve(heights.places, heights.logs, smallest)
        places = curve.table.quantile(around.ravel())
        low, values, high = source.outcome(places).reshape(3, -1)
        spread, scale = scales(values, values[-3:])
        slope = (high - low) / (2 * gap)
        allowed = np.where(slope > 0, tolerance * scale / slope, np.inf)  # in probability
        allowed[-3:] *= 10

        reach = _reaches(heights.places, places.reshape(3, -1)[1], every)
        by_interval = curve.interval_errors[:, None] * np.maximum(reach[1:], reach[:-1])
        by_end = curve.end_errors[:, None] * reach[[0, -1]]
        if (curve.table.outside > [around.min(), 1 - around.max()]).any():
            raise Unreliable(_TOO_HEAVY)
        doubts = doubts_of(heights, curve.masses)
        errors = {cause: doubt @ reach for cause, doubt in doubts.items()}
        gaps = errors.pop(GAP, 0 * every)
        fixed = gaps + errors.pop(PRIOR, 0)
        on_line = by_interval.sum(axis=0) + by_end.sum(axis=0)
        total = on_line + sum(errors.values())
        # Across the edge of a gap no rule converges quickly, and the gap's own error is as large.
        allowed += _GAP_LENIENCE * gaps + fixed

        is_short = (by_end > _CUT_SHARE * allowed).any(axis=1) & ~curve.is_cut_off
        is_coarse = curve.interval_errors > _DENSITY_SHARE * tolerance
        is_met = bool((total <= allowed).all())
        if not is_met and (on_line > allowed / 3).any():
            is_coarse |= (
                by_interval > allowed / (3 * np.count_nonzero(curve.masses > 1e-4) + 3)
            ).any(axis=1)
        added = _new_places(heights.places, is_coarse, is_short, curve)
        if is_met and not len(added):
            if not (np.isfinite(values).all() and np.isfinite(slope).all() and spread > 0):
                raise Unreliable(
                    "its quantiles lie beyond the range or the digits of floating point"
                )
            found = Quantiles(values[:-3], ((total + fixed) * slope)[:-3], spread)
            return found, curve
        if (
            not is_met
            and (by_end[curve.is_cut_off] > allowed).any()
            and not curve.is_edge[is_coarse].any()
        ):
            break
        excesses = {cause: float((error / allowed).max()) for cause, error in errors.items()}
        worst = max(excesses, key=excesses.__getitem__, default=None)
        # Noise in the heights looks like a coarse line, and must be removed first.
        if (
            not (is_met or is_short.any())
            and worst
            and excesses[worst] > (1 if len(added) else 0.1)
        ):
            blame = doubts[worst] * (reach / allowed).max(axis=1)
            history.setdefault(worst, []).append(excesses[worst])
            is_stalled = excesses[worst] > max(_HOPELESS, ([np.inf] * 3 + history[worst])[-4] / 2)
            if not (is_stalled and source.size > _MANY_NODES) and source.refine(
                worst, 1.5 * excesses[worst] * blame / blame.sum()
            ):
                continue
            added = added[:0]
        if not len(added) or len(heights.places) > _MOST_PLACES:
            break
        source.add(added)
    if (by_end > allowed / 3).any():
        raise Unreliable(_TOO_HEAVY)
    raise Unreliable(unmet(tolerance * float((total / allowed).max())))


def unmet(reached: float) -> str:
    if not reached < _DIVERGENT:
        return "the sums did not settle, as happens when it is improper or nearly so"
    return f"the error stayed at about {reached:.1g} of the spread"


@np.errstate(all="ignore")
def log_stretch(source: Source, places: Floats) -> Floats:
    """Return the log of the outcome's derivative, and NaN where rounding hides it."""
    logs, lost = np.full(len(places), np.nan), np.arange(len(places))
    for step in _STEPS:
        ahead, behind = source.outcome(np.r_[places[lost] + step, places[lost] - step]).reshape(
            2, -1
        )
        is_resolved = ahead - behind > _RESOLVED * np.abs(ahead)
        logs[lost[is_resolved]] = np.log((ahead - behind)[is_resolved] / (2 * step))
        if not len(lost := lost[~is_resolved]):
            break
    return logs


def density_of(source: Source, curve: Curve, at: Floats | None) -> tuple[Floats, Floats]:
    """Return the outcome's density at some values, or else on a grid that covers its bulk."""
    if at is None:
        first, last = curve.table.quantile(np.array([5e-4, 1 - 5e-4]))
        places = np.linspace(first, last, _GRID_POINTS)
        at = source.outcome(places)
    else:
        low, high = (np.full(len(at), end) for end in curve.known_range)
        is_known = (source.outcome(low) <= at) & (at <= source.outcome(high))
        for _ in range(_HALVINGS):
            is_below = source.outcome(middle := (low + high) / 2) < at
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        places = np.where(is_known, low, np.nan)
    return at, curve.table.density(places) / np.exp(log_stretch(source, places))


def doubts_of(heights: Heights, masses: Floats) -> dict[str, Floats]:
    """Return the error in the probability at each place, for each cause."""
    doubts = {cause: masses * np.nan_to_num(bound) for cause, bound in heights.bounds.items()}
    for cause, rows in heights.deviations.items():
        rows = np.nan_to_num(rows)
        scatter = np.linalg.norm(rows - (rows @ masses)[:, None], axis=0)
        doubts[cause] = doubts.get(cause, 0) + masses * scatter
    return doubts


def _reaches(places: Floats, quantiles: Floats, levels: Floats) -> Floats:
    """Return how far a unit of mass at each place can move each quantile's probability."""
    edges = np.r_[places[0], (places[1:] + places[:-1]) / 2, places[-1]]
    below = np.clip((quantiles - edges[:-1, None]) / np.diff(edges)[:, None], 0, 1)
    return np.asarray(below * (1 - levels) + (1 - below) * levels)


def _new_places(
    places: Floats, is_coarse: np.ndarray, is_short: np.ndarray, curve: Curve
) -> Floats:
    widths = np.diff(places)
    is_coarse = is_coarse & (widths > _NARROWEST * (1 + np.abs(places[1:])))
    # An edge is only cut down to size, so it is cut in more places at once.
    parts = [places[:-1][is_coarse] + widths[is_coarse] / 2]
    parts += [
        places[:-1][is_coarse & curve.is_edge] + widths[is_coarse & curve.is_edge] * f
        for f in (0.25, 0.75)
    ]
    for end, way in zip(places[[0, -1]][is_short], np.array([-1, 1])[is_short], strict=True):
        parts.append(end + way * max(SPACING, abs(end) / 20) * np.arange(1, 5))
    return np.concatenate(parts)
