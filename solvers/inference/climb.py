"""Newton's method in many lanes at once, by differences that are scaled to each peak's width."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from solvers.spec.fields import Floats

Height = Callable[[Floats], Floats]  # of points in rows

_PROBE = 0.25  # of a width: enough to see past a kink, yet within a curved ridge
_STRIDES = np.array([1 / 256, 1 / 32, 1 / 6, 1 / 2, 1, 2, 6, 32])
_FLATTEST, _SHARPEST = 1 / 64, 900.0  # curvatures by which one iteration may rescale a frame
_UNSEEN = 1e-3
_AGREEMENT = 4.0  # of the curvature with the frame, for a lane to have settled
_MOST_DENSE = 8  # directions in which every iteration finds all the mixed differences
MANY_DIRECTIONS = 32  # beyond which those are found only where they must be
_MOST_NUMBERS = 2**23  # in one call
_RESCUE_RADII = 2.0 ** np.arange(-1, 13)


class Sites(NamedTuple):
    """Peaks of a density, each within the span of its frame's columns."""

    x: Floats  # (lanes, coordinates)
    frame: Floats  # (lanes, coordinates, directions): it makes the peak a standard normal
    log_volume: Floats  # of the frame
    height: Floats
    is_settled: np.ndarray

    @staticmethod
    def along_axes(x: Floats, widths: Floats) -> Sites:
        """Return starts for a climb."""
        frame, log_volume = widths[:, None] * np.eye(x.shape[1]), np.log(widths).sum(axis=1)
        return Sites(x, frame, log_volume, np.full(len(x), np.nan), np.zeros(len(x), dtype=bool))

    @staticmethod
    def joined(parts: Sequence[Sites]) -> Sites:
        return Sites._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, lanes: Any) -> Sites:
        return Sites._make(part[lanes] for part in self)

    @property
    def directions(self) -> int:
        return self.frame.shape[-1]

    @property
    def log_mass(self) -> Floats:
        """Laplace's approximation."""
        return self.height + self.log_volume + self.directions * np.log(2 * np.pi) / 2

    @property
    def widths(self) -> Floats:
        return _length(self.frame)

    def holding(self, rows: Any) -> tuple[Floats, Sites]:
        """Return the ridge along one coordinate, per width, and the sites with that one held."""
        lanes = np.arange(len(self.x))
        width = _length(row := self.frame[lanes, rows])
        unit = row / width[:, None]
        mirror = unit.copy()
        mirror[:, 0] += np.where(unit[:, 0] < 0, -1, 1)
        turned = (self.frame @ mirror[..., None]) * (mirror / np.abs(mirror[:, :1]))[:, None]
        rest = (self.frame - turned)[..., 1:]
        rest[lanes, rows] = 0
        ridge = (self.frame @ unit[..., None])[..., 0]
        return ridge, self._replace(frame=rest, log_volume=self.log_volume - np.log(width))


def heights(function: Height, points: Floats) -> Floats:
    """Evaluate at points with any leading shape."""
    return function(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])


def best_of(function: Height, points: Floats) -> tuple[Floats, Floats]:
    """Return the highest of each lane's points, or its first if none has a value."""
    values = heights(function, points)
    best = np.arange(len(points)), np.where(np.isnan(values), -np.inf, values).argmax(axis=1)
    return points[best], values[best]


def _first_peak(function: Height, lines: Floats) -> tuple[Floats, Floats]:
    """A long stride must not leap a valley."""
    values = np.fmax(heights(function, lines), -np.inf)
    has_fallen = np.logical_or.accumulate(
        values < np.maximum.accumulate(values, axis=1) - 1, axis=1
    )
    best = np.arange(len(lines)), np.where(has_fallen, -np.inf, values).argmax(axis=1)
    return lines[best], values[best]


@np.errstate(all="ignore")
def climb(
    function: Height,
    sites: Sites,
    most: int = 12,
    gain: float = 0.05,
    probe: float = _PROBE,
    floor: Floats | float = -np.inf,
    mixed: bool = True,
) -> Sites:
    """Go on until the next step would add less than `gain`, or cannot lift a mass to `floor`.

    Without `mixed`, a frame of many directions is only stretched, which is far cheaper.
    """
    x, frame, log_volume, height, is_settled = sites = Sites._make(map(np.array, sites))
    if not sites.directions:
        return sites._replace(height=function(x), is_settled=np.ones_like(is_settled))
    is_settled[:], floor = False, np.broadcast_to(floor, len(x))
    active, is_close = np.arange(len(x)), False
    for iteration in range(most):
        is_dense = sites.directions <= _MOST_DENSE or (mixed and (is_close or iteration % 3 == 2))
        # Far below a peak, a small difference would be lost in rounding.
        reach = np.fmax(probe, np.sqrt(1e-11 * np.abs(height[active])))
        reach = np.where(np.isfinite(reach), reach, probe)
        look = _look(function, x[active], frame[active], reach, is_dense)
        height[active] = look.centre
        is_lost = ~np.isfinite(look.centre)
        frame[active], log_volume[active] = look.frame, log_volume[active] + look.log_growth
        is_there = (look.gain < gain) & look.agrees
        is_close = bool(np.all(is_there | is_lost))
        is_there &= is_dense or not mixed
        is_settled[active] = is_there & look.is_clear
        is_low = look.agrees & (sites.log_mass[active] + 3 * look.gain + 3 < floor[active])
        x[active[is_there]] += look.step[is_there]

        moving = np.flatnonzero(~(is_there | is_lost | is_low))
        lanes = active[moving]
        if len(lanes):
            trials = x[lanes, None] + _STRIDES[:, None] * look.step[moving, None]
            place, value = _first_peak(function, trials)
            is_beaten = ~(value >= look.best_height[moving])
            x[lanes] = np.where(is_beaten[:, None], look.best[moving], place)
            height[lanes] = np.where(is_beaten, look.best_height[moving], value)
            # On a kink no step gains what the differences promise.
            is_stuck = look.agrees[moving] & (height[lanes] - look.centre[moving] < gain / 100)
            is_stuck &= is_dense or not mixed
            is_settled[lanes], lanes = is_stuck & look.is_clear[moving], lanes[~is_stuck]
        if iteration == 0 and len(lost := active[is_lost]):
            x[lost], height[lost] = _rescued(function, x[lost], frame[lost])
            lanes = np.r_[lanes, lost[np.isfinite(height[lost])]]
        if not len(active := lanes):
            break
    return sites


class _Look(NamedTuple):
    centre: Floats
    step: Floats
    gain: Floats
    frame: Floats
    log_growth: Floats
    agrees: np.ndarray
    is_clear: np.ndarray  # of walls
    best: Floats
    best_height: Floats


@cache
def _stencil(directions: int, is_dense: bool) -> tuple[Floats, np.ndarray, np.ndarray]:
    first, second = np.triu_indices(directions if is_dense else 0, 1)
    axes = np.eye(directions)
    moves = np.vstack([axes, axes[first] + axes[second]])
    return np.vstack([np.zeros(directions), moves, -moves]), first, second


def _look(function: Height, x: Floats, frame: Floats, reach: Floats, is_dense: bool) -> _Look:
    count, size = len(x), frame.shape[-1]
    moves, first, second = _stencil(size, is_dense)
    scaled = (frame * reach[:, None, None]).swapaxes(1, 2)
    stride = max(1, _MOST_NUMBERS // (len(moves) * x.shape[1]))
    parts = (slice(start, start + stride) for start in range(0, count, stride))
    values = np.vstack([heights(function, x[at, None] + moves @ scaled[at]) for at in parts])
    best = np.where(np.isnan(values), -np.inf, values).argmax(axis=1)
    centre, reach = values[:, 0], reach[:, None]
    rises = ((values[:, 1:] - centre[:, None]) / reach**2).reshape(count, 2, -1)

    # Beside a wall the density is taken to fall as the frame expects, and between two far faster.
    is_seen = np.isfinite(rises)
    rises = np.where(is_seen, rises, np.where(is_seen.any(axis=1, keepdims=True), -0.5, -32))
    rises = np.where(np.isfinite(centre)[:, None, None], rises, -0.5)
    slope = (rises[:, 0, :size] - rises[:, 1, :size]) * reach / 2
    bends = -(rises[:, 0] + rises[:, 1])
    own = np.maximum(np.abs(bends[:, :size]), _FLATTEST)
    unit, stretch = own**-0.5, np.minimum(own, _SHARPEST) ** -0.5
    # Where nothing at all shows, the frame is far too small.
    stretch[np.abs(rises[..., :size]).max(axis=1) < _UNSEEN**2 / 2] = 1 / _UNSEEN
    turn, curvatures = np.eye(size)[None], np.ones((count, size))
    if len(first):
        shared = (bends[:, size:] - bends[:, first] - bends[:, second]) / 2
        is_fair = is_seen.all(axis=1) & (np.abs(bends) < 10 * _SHARPEST)
        is_fair = is_fair[:, size:] & is_fair[:, first] & is_fair[:, second]
        shared = np.where(is_fair, np.clip(shared * unit[:, first] * unit[:, second], -3, 3), 0)
        matrix = np.where(bends[:, :size] < -_FLATTEST, -1.0, 1.0)[:, None] * np.eye(size)
        matrix[:, second, first] = shared
        signed, vectors = np.linalg.eigh(matrix)
        curvatures = np.maximum(np.abs(signed), _FLATTEST)
        turn = (vectors * curvatures[:, None] ** -0.5) @ vectors.swapaxes(1, 2)
    else:
        signed = np.sign(bends)
    pull = turn @ (unit * slope)[..., None]
    step = frame @ (unit[..., None] * (turn @ pull))
    changes = np.abs(np.log(np.hstack([own, curvatures])))
    return _Look(
        centre,
        np.nan_to_num(step[..., 0]),
        (pull**2).sum(axis=(1, 2)) / 2,
        (frame * stretch[:, None]) @ turn,
        (np.log(stretch) - np.log(curvatures) / 2).sum(axis=1),
        (changes < np.log(_AGREEMENT)).all(axis=1) & (signed > 0).all(axis=1) & np.isfinite(centre),
        np.asarray(is_seen.all(axis=(1, 2))),
        x + (moves[best, None] @ scaled)[:, 0],
        values[np.arange(count), best],
    )


def _rescued(function: Height, x: Floats, frame: Floats) -> tuple[Floats, Floats]:
    """Look far and wide for the support."""
    size = frame.shape[-1]
    rays = np.vstack(
        [np.eye(size)[:4], np.random.RandomState(0).normal(size=(2 * (size > 1), size))]
    )
    moves = (_RESCUE_RADII[:, None, None] * np.vstack([rays, -rays])).reshape(-1, size)
    return best_of(function, x[:, None] + np.vstack([np.zeros(size), moves]) @ frame.swapaxes(1, 2))


def _length(vectors: Floats) -> Floats:
    """Their squares might overflow."""
    return np.asarray(np.hypot.reduce(vectors, axis=-1, initial=0.0))
