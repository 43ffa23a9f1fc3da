"""Follow a density's ridge outward along each parameter, to see whether its integral is finite.

A cut-off would turn an improper posterior into a plausible limit, and a tail that decays at first
may level out or rise far away. So every tail is surveyed to the end of floating point.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from solvers.inference.climb import MANY_DIRECTIONS, Height, Sites, best_of, climb
from solvers.inference.landscape import Landscape, Target
from solvers.inference.modes import has_escaped, is_unresolved
from solvers.spec.fields import Floats

_FIRST_STEP = 3.0  # in widths
_FARTHEST_LOG, _FARTHEST_WIDTHS = 300.0, 1e12
_FAR_LOG, _FAR_WIDTHS = 12.0, 100.0  # a density that ends sooner has met an edge of its support
_FADED, _WORTH_CORRECTING = 25.0, 14.0
_VALLEY, _ABSURD_LOG = 7.0, 100.0
_LEVEL = 0.05  # a smaller fall in the log of a step's mass is no decay
_GENEROUS = 1.1
_MOVES_ALONG = 0.2
_SHORT_OF_A_WALL = np.array([[8.0], [3.0]])
_SOARING = 1e4  # a rise in the log density that no width can make up for


class Ridges:
    """Lanes that each hold one coordinate at a growing distance, and climb in the others."""

    def __init__(
        self, function: Height, mode: Sites, rows: np.ndarray, signs: Floats, is_log: np.ndarray
    ) -> None:
        self._function, lanes = function, np.arange(len(rows))
        ridge, self.sites = mode.take(0 * lanes).holding(rows)
        self.widths, self.is_log = ridge[lanes, rows], is_log
        self.heading = ridge * (signs / self.widths)[:, None]  # per unit of distance
        self.axes = np.eye(mode.x.shape[1])[rows] * signs[:, None]
        self.distances = survey_distances(self.widths, is_log)  # (steps, lanes), NaN past the last
        self.is_active = np.ones(len(rows), dtype=bool)
        self._gain = 0.01 * (mode.directions if mode.directions > MANY_DIRECTIONS else 1)

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each step with its lanes, once `sites` holds their peaks."""
        for step, (before, distance) in enumerate(zip(self._previous, self.distances, strict=True)):
            self.is_active &= ~np.isnan(distance)
            if not len(lanes := np.flatnonzero(self.is_active)):
                return
            here, advance = self.sites.take(lanes), (distance - before)[lanes, None]
            slopes = [self.heading[lanes], (self.heading[lanes] + self.axes[lanes]) / 2]
            starts = [here.x + advance * slope for slope in (*slopes, self.axes[lanes])]
            x, height = best_of(self._function, np.stack(starts, axis=1))
            there = here._replace(x=x, height=height)
            floor = here.log_mass - 2 * _FADED
            there = climb(self._function, there, 20, self._gain, floor=floor, mixed=False)
            self.heading[lanes] = (there.x - here.x) / advance
            for whole, part in zip(self.sites, there, strict=True):
                whole[lanes] = part
            self.is_active[lanes] = np.isfinite(there.height)
            yield step, lanes

    @property
    def _previous(self) -> Floats:
        return np.vstack([np.zeros_like(self.widths), self.distances[:-1]])


def survey_distances(widths: Floats, is_log: np.ndarray) -> Floats:
    steps = [np.where(is_log, np.minimum(_FIRST_STEP * widths, 4), _FIRST_STEP * widths)]
    last = np.where(is_log, _FARTHEST_LOG, _FARTHEST_WIDTHS * widths)
    while (steps[-1] < last).any():
        at = steps[-1]
        # A logit ends near 30, so the steps in a logarithm stay short.
        in_logs = np.minimum(4 * at, np.maximum(at + 9, 1.8 * at))
        steps.append(np.where(is_log, in_logs, at * np.clip((at / widths) ** 0.4, 3, 30)))
    is_begun = np.array([0 * last, *steps[:-1]]) < last / 1.3
    return np.where(is_begun, np.minimum(steps, last), np.nan)


class Divergence(NamedTuple):
    moves: Floats  # -1, 0 or 1 for each parameter. With none, it is a pole at a finite place.


class _Survey(NamedTuple):
    """By step and lane."""

    masses: Floats  # the log of each step's share of the posterior, roughly
    log_volumes: Floats
    places: Floats
    is_far: np.ndarray


@np.errstate(all="ignore")
def find_divergence(target: Target, mode: Sites) -> Divergence | None:
    guide, size = target.guide, target.guide.size
    if has_escaped(guide, mode)[0]:
        return _escape(target, mode)
    rows, signs = np.tile(np.arange(size), 2), np.repeat([1.0, -1.0], size)
    ridges = Ridges(guide, mode, rows, signs, guide.is_bounded[rows])
    survey = _surveyed(guide, mode, ridges)
    corrected = _corrected(target, survey.masses, survey.places)
    for heavy in survey.places[corrected > 0]:
        if divergence := runaway(guide, mode, heavy):
            return divergence
    for lane in np.flatnonzero(fails_to_decay(corrected, survey.is_far)):
        before, last = survey.places[np.isfinite(corrected[:, lane]), lane][-2:]
        return _divergence(last - before, rows[lane], mode, guide.is_bounded)

    for lines, spans, growth, counts in _lines(guide, mode, ridges, survey):
        rises, is_asked = np.full(spans.shape, np.nan), np.isfinite(lines).all(axis=-1)
        if is_asked.any():
            rises[is_asked] = guide(lines[is_asked]) + (spans + growth)[is_asked]
        for lane in np.flatnonzero(fails_to_decay(rises, counts)):
            steps = np.flatnonzero(np.isfinite(rises[:, lane]))[-2:]
            pair = mode.holding(rows[lane])[1].take([0, 0])._replace(x=lines[steps, lane])
            if _stays_heavy(target, pair, float(np.diff(spans[steps, lane])[0])):
                return _divergence(np.diff(pair.x, axis=0)[0], rows[lane], mode, guide.is_bounded)
    return None


def _surveyed(guide: Landscape, mode: Sites, ridges: Ridges) -> _Survey:
    distances, sites = ridges.distances, ridges.sites
    masses, volumes = np.full((2, *distances.shape), np.nan)
    places = np.zeros((*distances.shape, guide.size))
    for step, lanes in ridges:
        shares = sites.log_mass + np.log(distances[step] / ridges.widths) - mode.log_mass
        masses[step, lanes] = np.where(is_unresolved(guide, sites), np.nan, shares)[lanes]
        volumes[step, lanes], places[step, lanes] = sites.log_volume[lanes], sites.x[lanes]
        ridges.is_active &= masses[step] > -_FADED
    return _Survey(masses, volumes, places, are_far(distances, ridges.widths, ridges.is_log))


def are_far(distances: Floats, widths: Floats, is_log: np.ndarray) -> np.ndarray:
    return np.asarray(distances >= np.where(is_log, _FAR_LOG, _FAR_WIDTHS * widths))


def _lines(
    guide: Landscape, mode: Sites, ridges: Ridges, survey: _Survey
) -> Iterator[tuple[Floats, Floats, Floats, np.ndarray]]:
    """Yield straight lines that would show a rise past where the ridges have faded.

    Each has the logs of its steps' lengths and of its growth in width, and the steps that count.
    """
    distances, lanes = ridges.distances, np.arange(len(ridges.widths))
    last = np.isfinite(survey.masses).sum(axis=0).clip(1) - 1
    end, before = (last, lanes), (np.maximum(last - 1, 0), lanes)
    onward = np.where(distances > distances[end], distances - distances[end], np.nan)
    onward[:, ~(survey.masses[end] <= -_FADED)] = np.nan
    logs = np.where(ridges.is_log, distances, np.log(distances))
    rate = (survey.log_volumes[end] - survey.log_volumes[before]) / (logs[end] - logs[before])
    growth = _GENEROUS * np.fmax(rate, 0) * logs
    for heading in ridges.heading, ridges.axes:
        lines = survey.places[end] + onward[..., None] * heading
        yield lines, np.log(distances), growth, survey.is_far
    # Rounding ends a level tail soon at a bound that is not zero, and the mode may lie right there.
    walls = (
        ridges.axes.clip(0) @ guide.walls[1] - ridges.axes.clip(None, 0) @ guide.walls[0]
    ) - _SHORT_OF_A_WALL
    walls[:, walls[-1] > _FARTHEST_LOG] = np.nan
    lines = np.where(ridges.axes != 0, walls[..., None] * ridges.axes, mode.x)
    yield lines, 0 * walls, 0 * walls, np.isfinite(walls)


def runaway(guide: Landscape, mode: Sites, heavy: Floats) -> Divergence | None:
    """Judge a point that outweighs the mode. Only a divergence puts one absurdly far away."""
    move = np.where(guide.is_bounded, heavy - mode.x[0], 0)
    is_absurd = np.abs(move).max() > _ABSURD_LOG
    return (
        Divergence(np.sign(move) * (np.abs(move) > _FIRST_STEP * mode.widths[0]))
        if is_absurd
        else None
    )


def _corrected(target: Target, masses: Floats, places: Floats) -> Floats:
    """Turn the guide's masses into the posterior's, as far out as the difference could matter."""
    if target.prior.cheaper is None:
        return masses
    ratios = np.full(masses.shape, np.nan)
    wanted = np.isfinite(masses) & (np.vstack([0 * masses[:1], masses[:-1]]) > -_WORTH_CORRECTING)
    wanted &= masses > -2 * _FADED
    for _ in range(2):
        found = target.correction(places[wanted], is_rough=True)
        ratios[wanted] = np.where(found.status == 0, found.log_ratio, np.nan)
        is_doubtful = fails_to_decay(masses + ratios, np.isfinite(masses))
        wanted = np.isfinite(masses) & ~wanted & is_doubtful
    # Where the prior has no value the stand-in speaks for it, but not beyond a valley.
    last, is_joined = np.zeros(masses.shape[1]), np.ones(masses.shape[1], dtype=bool)
    for step, found_here in enumerate(ratios):
        last = np.where(np.isnan(found_here), np.where(is_joined, last, np.nan), found_here)
        ratios[step] = last
        is_joined &= masses[step] + last > -_VALLEY
    return masses + ratios


def fails_to_decay(masses: Floats, is_far: np.ndarray) -> np.ndarray:
    """Compare the last two steps of each lane that have a value."""
    is_known, lanes = np.isfinite(masses), np.arange(masses.shape[1])
    before, last = np.argsort(is_known, axis=0, kind="stable")[-2:]
    is_level = masses[last, lanes] > masses[before, lanes] - _LEVEL
    return np.asarray(is_known[before, lanes] & is_far[last, lanes] & is_level)


def _stays_heavy(target: Target, pair: Sites, span: float) -> bool:
    """Measure the widths, since a density may rise into an ever narrower neck."""
    # The pair still has the mode's height.
    if target.guide(pair.x)[1] > pair.height[1] + _SOARING:
        return True
    peaks = climb(target.guide, pair, most=60, mixed=False)
    if not peaks.is_settled.all() or is_unresolved(target.guide, peaks).any():
        return False
    log_ratio, _, status = target.correction(peaks.x, is_rough=True)
    return bool(not status.any() and np.diff(peaks.log_mass + log_ratio)[0] + span > -_LEVEL)


def _divergence(move: Floats, row: np.integer, mode: Sites, is_log: np.ndarray) -> Divergence:
    sizes = np.abs(move) / mode.widths[0]
    sizes = np.where(is_log == is_log[row], sizes / sizes[row], np.where(is_log, np.abs(move), 0))
    return Divergence(np.sign(move) * (sizes > _MOVES_ALONG))


def _escape(target: Target, mode: Sites) -> Divergence:
    """The climb itself ran away, so the parameters that lie farthest out show where."""
    x = np.where(target.guide.is_bounded, mode.x[0], 0)
    return Divergence(np.sign(x) * (np.abs(x) >= max(np.abs(x).max() / 2, _FAR_LOG)))
