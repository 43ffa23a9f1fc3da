"""Find the peaks of a density, with no hint of the parameters' units."""

import numpy as np

from solvers.inference.climb import MANY_DIRECTIONS, Sites, climb, heights
from solvers.inference.landscape import FARTHEST_LOG, Landscape, log_posterior
from solvers.inference.scans import hills
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats

_CANDIDATES = 256
_STARTS, _STARTS_OF_MANY, _MANY = 14, 3, 12
_SURE_ITERATIONS, _MORE_ITERATIONS = 14, 120
_SCANS, _WORTH_CLIMBING = 3, 60.0
_SAME = 1.0  # peaks nearer than this many widths are one
_UNRESOLVED, _FAR_AND_CLIMBING = 1e-13, 80.0
_VALLEY_POINTS, _DEEP_VALLEY = 33, 12.0


def find_modes(landscape: Landscape, starts: Sites | None = None) -> Sites:
    """Return the distinct peaks, the heaviest first. With none, return the highest point found."""
    sites = climb(landscape, starts or _first_sites(landscape), _SURE_ITERATIONS)
    height = np.nan_to_num(sites.height, nan=-np.inf)
    is_peak = sites.is_settled & ~has_escaped(landscape, sites)
    # A lane that is still far below a known peak is not worth following.
    bar = height[is_peak].max() - _DEEP_VALLEY if is_peak.any() else -np.inf
    if (again := ~sites.is_settled & np.isfinite(height) & (height > bar)).any():
        later = climb(landscape, sites.take(again), _MORE_ITERATIONS)
        sites = Sites.joined([sites.take(~again), later])
        is_peak = sites.is_settled & ~has_escaped(landscape, sites)
    if not is_peak.any():
        best = sites.take([np.nan_to_num(sites.height, nan=-np.inf).argmax()])
        return best._replace(is_settled=np.array([False]))
    peaks = sites.take(is_peak)
    return _distinct(peaks.take(np.argsort(-peaks.log_mass)))


def _first_sites(landscape: Landscape) -> Sites:
    """A large model's information costs far more than its likelihood, which can lead the way."""

    def under_a_flat_prior(free: Floats) -> Floats:
        return np.asarray(log_posterior(landscape.placed(free), np.zeros(len(free))))

    starts = starting_sites(landscape)
    if landscape.size <= MANY_DIRECTIONS:
        return starts
    peaks = climb(under_a_flat_prior, starts, _MORE_ITERATIONS // 4)
    is_peak = peaks.is_settled & ~has_escaped(landscape, peaks) & np.isfinite(landscape(peaks.x))
    return Sites.joined([_distinct(peaks.take(is_peak)), starts.take(~is_peak)])


def with_scanned(landscape: Landscape, modes: Sites) -> Sites:
    """Add the peaks of the likelihood that lie along the axes through the heaviest one."""
    for _ in range(_SCANS):
        best = modes.take([0])
        if not best.is_settled[0]:
            break
        tops = hills(landscape.log_likelihood, landscape, best, _WORTH_CLIMBING)
        if not len(tops.x):
            break
        modes = find_modes(landscape, Sites.joined([modes, tops]))
        if modes.log_mass[0] < best.log_mass[0] + 1:
            break
    return modes


def polished(landscape: Landscape, sites: Sites) -> Sites:
    return climb(landscape, sites, most=20, gain=1e-8, probe=2e-3)


def has_escaped(landscape: Landscape, sites: Sites) -> np.ndarray:
    """Whether a lane has run to the end of floating point, in its place or in its width."""
    farthest = np.where(sites.is_settled, FARTHEST_LOG / 2, _FAR_AND_CLIMBING)[:, None]
    reach = (np.abs(sites.x) + sites.widths)[:, : landscape.size]
    is_far = landscape.is_bounded & (reach > farthest)
    return np.asarray(is_far.any(axis=1) | is_unresolved(landscape, sites))


@np.errstate(all="ignore")
def is_unresolved(landscape: Landscape, sites: Sites) -> np.ndarray:
    """Whether a peak is narrower than rounding, in a coordinate that is not held."""
    theta = landscape.theta(sites.x)
    widths = sites.widths[:, : landscape.size] / landscape.bounds.stretch(theta).T
    return np.asarray((widths > _UNRESOLVED * np.abs(theta.T)).sum(axis=1) < sites.directions)


def rivals(landscape: Landscape, modes: Sites, share: float) -> tuple[Sites, np.ndarray]:
    """Return the lesser peaks that matter, and whether a deep valley cuts each one off."""
    others = modes.take(np.flatnonzero(modes.log_mass > modes.log_mass[0] + np.log(share))[1:])
    if not len(others.x):
        return others, np.zeros(0, dtype=bool)
    steps = np.linspace(0, 1, _VALLEY_POINTS)[:, None]
    path = heights(landscape, modes.x[0] + steps * (others.x - modes.x[0])[:, None])
    lowest = np.nan_to_num(path, nan=-np.inf).min(axis=1)
    has_valley = lowest < np.minimum(others.height, modes.height[0]) - 0.1
    return others.take(has_valley), (lowest < modes.height[0] - _DEEP_VALLEY)[has_valley]


@np.errstate(all="ignore")
def starting_sites(landscape: Landscape) -> Sites:
    """Try the sizes that the data suggest for each parameter, and keep the likeliest points."""
    free = _candidates(landscape)
    fits = np.nan_to_num(
        landscape.log_likelihood(free), nan=-np.inf, posinf=-np.inf, neginf=-np.inf
    )
    order = np.argsort(-fits, kind="stable")[: np.isfinite(fits).sum()]
    if not len(order):
        landscape.sample.require_possible(landscape.theta(free))
        detail = (
            "The data are impossible at every value of the parameters that was tried. Check them "
            "and the bounds, or give each parameter a `reference` near its estimate."
        )
        raise Refusal("invalid_data", detail, "/data")
    count = _STARTS if landscape.size <= _MANY else _STARTS_OF_MANY
    ranks = np.arange(len(order))
    if landscape.size > 1:
        ranks = np.geomspace(1, max(len(order) / 3, 1), count).astype(int) - 1
        ranks = np.minimum(np.maximum(ranks, np.arange(count)), len(order) - 1)
    # The likeliest may lie where the information is singular, and the plainest is then needed.
    x = free[np.unique(np.r_[order[ranks], order.min()])]
    return Sites.along_axes(x, first_widths(x, landscape.is_bounded))


def first_widths(x: Floats, is_bounded: np.ndarray) -> Floats:
    return np.where(is_bounded | (x == 0), 0.3, 0.1 * np.abs(x))


def _candidates(landscape: Landscape) -> Floats:
    sample, bounds, random = landscape.sample, landscape.bounds, np.random.RandomState(0)
    space, pool = sample.model.space, []
    for record in sample.records.values():
        x = record.values.ravel()
        sizes = np.array([np.abs(x).mean(), x.std()])
        logs = np.log(x[x > 0]) if (x > 0).any() else np.zeros(1)
        pool += [*np.sort(x)[np.linspace(0, x.size - 1, 13, dtype=int)], *np.tile(sizes, 4)]
        pool += [*1 / sizes, sizes[1] ** 2, logs.mean(), -logs.mean(), logs.std()]
    picks = np.array(pool)[random.randint(len(pool), size=(len(space.places), _CANDIDATES))]
    picks[random.uniform(size=picks.shape) < 0.4] = np.nan
    theta = np.repeat(picks, [len(place) for place in space.places.values()], axis=0)
    for place in (place for place in space.places.values() if len(place) > 1):
        # The elements of a vector may be an intercept and slopes, or a mixture's centres.
        theta[place[1:], 1::4] = np.nan
        theta[place, 2::4] = random.choice(pool, (len(place), _CANDIDATES // 4))
    theta[:, 0], theta[:, 1] = np.nan, sample.model.reference
    free = bounds.unconstrain(theta)
    free[~np.isfinite(free)] = 0
    free = free[:, np.sort(np.unique(free, axis=1, return_index=True)[1])]
    # Equal values can put a start on a line of symmetry.
    jitter = random.normal(0, 0.01, free.shape) * np.where(bounds.bounded, 1, free * 1e-6)
    return np.asarray((free + jitter * (np.arange(free.shape[1]) > 0)).T)


def _distinct(peaks: Sites) -> Sites:
    kept: list[int] = []
    for lane, x in enumerate(peaks.x):
        if all(np.abs((x - peaks.x[k]) / peaks.widths[k]).max() > _SAME for k in kept):
            kept.append(lane)
    return peaks.take(kept)
