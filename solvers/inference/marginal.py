"""Refine a distribution on a line until its quantiles are within tolerance."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from operator import itemgetter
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
_GAP_LENIENCE, _LANDMARK_LENIENCE, _MARGIN = 3, 10, 1.5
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
    return spread, error_scale(values, landmarks[1], spread)


def error_scale(values: Floats, median: Floats | float, spread: Floats | float) -> Floats:
    return np.maximum(spread, np.abs(values - median) / _FAR)


def with_neighbours(levels: Floats) -> tuple[Floats, Floats]:
    """Add the landmarks, and return rows just below, at and above, with the gap between them."""
    every = np.r_[levels, LANDMARKS]
    gap = 0.02 * np.minimum(every, 1 - every)
    return every + np.array([[-1], [0], [1]]) * gap, gap


class _Assessment:
    """The quantiles of the heights so far, and their errors in probability, by cause."""

    def __init__(self, source: Source, levels: Floats, tolerance: float) -> None:
        heights, (around, gap) = source.heights, with_neighbours(levels)
        if np.isfinite(heights.logs).sum() < 2:
            raise Unreliable("its density could not be computed")
        smallest = float(np.minimum(levels, 1 - levels).min())
        self.curve = curve = Curve(heights.places, heights.logs, smallest)
        if (curve.table.outside > [around.min(), 1 - around.max()]).any():
            raise Unreliable(_TOO_HEAVY)
        places = curve.table.quantile(around.ravel())
        low, self._values, high = source.outcome(places).reshape(3, -1)
        self._spread, scale = scales(self._values, self._values[-3:])
        self._slope, self._tolerance = (high - low) / (2 * gap), tolerance

        self._reach = reach = _reaches(heights.places, places.reshape(3, -1)[1], around[1])
        self._by_interval = curve.interval_errors[:, None] * np.maximum(reach[1:], reach[:-1])
        self._by_end = curve.end_errors[:, None] * reach[[0, -1]]
        self._on_line = self._by_interval.sum(axis=0) + self._by_end.sum(axis=0)
        self._doubts = doubts_of(heights, curve.masses)
        errors = {cause: doubt @ reach for cause, doubt in self._doubts.items()}
        gaps = errors.pop(GAP, np.zeros(len(gap)))
        self._fixed = gaps + errors.pop(PRIOR, 0)
        self._total = self._on_line + sum(errors.values())

        self._allowed = np.where(self._slope > 0, tolerance * scale / self._slope, np.inf)
        self._allowed[-3:] *= _LANDMARK_LENIENCE
        # Across the edge of a gap no rule converges quickly, and the gap's own error is as large.
        self._allowed += _GAP_LENIENCE * gaps + self._fixed
        self.is_met = bool((self._total <= self._allowed).all())
        self.excesses = {cause: float((e / self._allowed).max()) for cause, e in errors.items()}
        self.is_short = (self._by_end > _CUT_SHARE * self._allowed).any(axis=1) & ~curve.is_cut_off

    def quantiles(self) -> Quantiles:
        if not (np.isfinite(np.r_[self._values, self._slope]).all() and self._spread > 0):
            raise Unreliable("its quantiles are lost to floating point, or are undefined")
        errors = (self._total + self._fixed) * self._slope
        return Quantiles(self._values[:-3], errors[:-3], self._spread)

    def fault(self) -> Unreliable:
        if (self._by_end > self._allowed / 3).any():
            return Unreliable(_TOO_HEAVY)
        return Unreliable(unmet(self._tolerance * float((self._total / self._allowed).max())))

    def blame(self, cause: str) -> Floats:
        """Share a cause's excess among the places."""
        shares = self._doubts[cause] * (self._reach / self._allowed).max(axis=1)
        return np.asarray(self.excesses[cause] * shares / shares.sum())

    @cached_property
    def is_coarse(self) -> np.ndarray:
        is_coarse = self.curve.interval_errors > _DENSITY_SHARE * self._tolerance
        if not self.is_met and (self._on_line > self._allowed / 3).any():
            count = 1 + np.count_nonzero(self.curve.masses > 1e-4)
            is_coarse |= (self._by_interval > self._allowed / (3 * count)).any(axis=1)
        return is_coarse

    @property
    def is_cut_short(self) -> bool:
        """Whether too much lies past an edge of what can be computed, and that edge is known."""
        is_large = (self._by_end[self.curve.is_cut_off] > self._allowed).any()
        return bool(is_large and not self.curve.is_edge[self.is_coarse].any())


@np.errstate(all="ignore")
def settle(source: Source, levels: Floats, tolerance: float) -> tuple[Quantiles, Curve]:
    history: dict[str, list[float]] = defaultdict(lambda: [np.inf] * 3)
    for _ in range(_MOST_ROUNDS):
        state = _Assessment(source, levels, tolerance)
        added = _new_places(state.curve, state.is_coarse, state.is_short)
        if state.is_met and not len(added):
            return state.quantiles(), state.curve
        if state.is_cut_short:
            break
        cause, excess = max(state.excesses.items(), key=itemgetter(1), default=("", 0.0))
        # Noise in the heights looks like a coarse line, and must be removed first.
        if not (state.is_met or state.is_short.any()) and excess > (1 if len(added) else 0.1):
            is_stalled = excess > max(_HOPELESS, history[cause][-3] / 2)
            history[cause].append(excess)
            if is_stalled and source.size > _MANY_NODES:
                break
            if not source.refine(cause, _MARGIN * state.blame(cause)):
                break
        elif len(added) and len(state.curve.places) <= _MOST_PLACES:
            source.add(added)
        else:
            break
    raise state.fault()


def unmet(reached: float) -> str:
    if not reached < _DIVERGENT:
        return "the sums did not settle, as happens when it is improper or nearly so"
    return f"the error stayed at about {reached:.1g} of the spread"


@np.errstate(all="ignore")
def log_stretch(source: Source, places: Floats) -> Floats:
    """Return the log of the outcome's derivative, and NaN where rounding hides it."""
    logs, lost = np.full(len(places), np.nan), np.arange(len(places))
    for step in _STEPS:
        ahead, behind = (source.outcome(places[lost] + move) for move in (step, -step))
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


def _new_places(curve: Curve, is_coarse: np.ndarray, is_short: np.ndarray) -> Floats:
    places, widths = curve.places, np.diff(curve.places)
    is_coarse = is_coarse & (widths > _NARROWEST * (1 + np.abs(places[1:])))
    # An edge is only cut down to size, so it is cut in more places at once.
    cuts = {0.5: is_coarse, 0.25: is_coarse & curve.is_edge, 0.75: is_coarse & curve.is_edge}
    parts = [(places[:-1] + share * widths)[chosen] for share, chosen in cuts.items()]
    for end, way in zip(places[[0, -1]][is_short], np.array([-1, 1])[is_short], strict=True):
        parts.append(end + way * max(SPACING, abs(end) / 20) * np.arange(1, 5))
    return np.concatenate(parts)
