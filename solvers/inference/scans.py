"""Look along each parameter's whole range, through one peak, for other peaks and for poles."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logit

from solvers.inference.climb import Height, Sites, best_of, climb, heights
from solvers.inference.landscape import Landscape

_POINTS, _MOST_POINTS = 8192, 1024  # for one parameter, and for each of several
_FARTHEST_WIDTHS, _FARTHEST_LOG = 1e6, 25.0
_PROMINENCE = 0.1
_MOST_HILLS = 40
_ZOOMS, _ZOOM = 8, np.linspace(-1, 1, 33)
_LEAST_POWER = 0.98


@np.errstate(all="ignore")
def hills(function: Height, landscape: Landscape, peak: Sites, depth: float = np.inf) -> Sites:
    """Return the tops of the other hills that reach within `depth` of the peak, the highest first.

    Each has the peak's frame, but for a width along its line that is the scan's own step.
    """
    found = [
        each
        for row in range(landscape.size)
        for each in _hills(function, landscape, peak, row, depth)
    ]
    found = sorted(found, key=lambda hill: -hill[0])[: _MOST_HILLS // min(landscape.size, 4)]
    x, widths = np.repeat(peak.x, len(found), axis=0), np.repeat(peak.widths, len(found), axis=0)
    for lane, (_, row, place, step) in enumerate(found):
        x[lane, row], widths[lane, row] = place, step
    return Sites.along_axes(x, widths)


def _hills(
    function: Height, landscape: Landscape, peak: Sites, row: int, depth: float
) -> Iterator[tuple[float, int, float, float]]:
    centre, width = peak.x[0, row], peak.widths[0, row]
    count = (
        _POINTS if landscape.size == 1 else min(_POINTS // 4 // landscape.size + 64, _MOST_POINTS)
    )
    reach = np.arcsinh(_FARTHEST_LOG / width if landscape.is_bounded[row] else _FARTHEST_WIDTHS)
    places = centre + width * np.sinh(np.linspace(-reach, reach, count))
    if np.isfinite(landscape.bounds.upper - landscape.bounds.lower)[row, 0]:
        places = np.r_[places, logit(np.linspace(0, 1, count)[1:-1])]
    places = np.unique(np.r_[places, centre])
    line = np.repeat(peak.x, len(places), axis=0)
    line[:, row] = places
    values, middle = function(line), int(np.searchsorted(places, centre))
    if not np.isfinite(values[middle]):
        return
    noise = _PROMINENCE + 1e-9 * np.abs(values)
    is_hill = np.r_[False, (values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]), False]
    is_hill &= values > values[middle] - depth
    for way in -1, 1:  # it must stand above the way back, and above what lies beyond
        side = values[middle::way]
        lows = np.fmax(np.fmin.accumulate(side), np.fmin.accumulate(side[::-1])[::-1])
        is_hill[middle::way] &= side > lows + noise[middle::way]
    for at in np.flatnonzero(is_hill):
        yield values[at], row, places[at], (places[at + 1] - places[at - 1]) / 2


def on_ridges(landscape: Landscape, tops: Sites, peak: Sites) -> Sites:
    """Let the other parameters adjust to each hill, or a climb from it would slide straight back.

    One more start has each parameter on its own highest hill.
    """
    if not len(tops.x):
        return tops
    rows, lanes = _moved(tops, peak), np.arange(len(tops.x))
    found = climb(landscape, tops.holding(rows)[1], most=40)
    x, widths, every = found.x, found.widths, peak.x.copy()
    widths[lanes, rows] = tops.widths[lanes, rows]
    every[0, rows[::-1]] = tops.x[lanes, rows][::-1]
    return Sites.along_axes(np.vstack([x, every]), np.vstack([widths, peak.widths]))


def _moved(tops: Sites, peak: Sites) -> np.ndarray:
    return np.asarray(np.abs(tops.x - peak.x).argmax(axis=1))


@np.errstate(all="ignore")
def pole_among(landscape: Landscape, tops: Sites, peak: Sites) -> tuple[int, float] | None:
    """Return the parameter and the value at which one of the hills is a pole with no integral."""
    if not len(tops.x):
        return None
    rows = _moved(tops, peak)
    moves = np.eye(landscape.size)[rows] * tops.widths
    x = tops.x
    for zoom in range(_ZOOMS):
        x, _ = best_of(landscape.log_prior, x[:, None] + _ZOOM[:, None] * moves[:, None] / 16**zoom)
    distances = np.array([[1e-3, 1e-6], [-1e-3, -1e-6]])
    around = x[:, None, None] + distances[..., None] * moves[:, None, None]
    # The likelihood may be steep there, or may vanish and so tame the pole.
    rises = np.minimum(*(np.diff(heights(f, around)) for f in (landscape.log_prior, landscape)))
    is_pole = (rises[..., 0] > _LEAST_POWER * np.log(1e3)).any(axis=1)
    for lane in np.flatnonzero(is_pole):
        place, step = (landscape.theta(each[lane][None])[rows[lane], 0] for each in (x, x + moves))
        return int(rows[lane]), round(float(place), 6 - int(np.log10(abs(step - place)))) + 0.0
    return None
