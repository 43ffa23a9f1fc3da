"""Whether the signed likelihood root excludes a bound of the interest, for each data set."""

import numpy as np
from scipy.special import ndtri

from solvers.inference.chart import Chart
from solvers.inference.climb import Height, Sites, climb

_CLOSE_CALL, _UNDECIDED, _LEVELLED = 0.7, 4e-3, 1e-3  # in log likelihood


def judge_bound(
    chart: Chart, modes: Sites, level: float, last: Sites, before: Sites
) -> tuple[np.ndarray, np.ndarray]:
    """Return where the bound is kept, and where that is beyond doubt.

    The last slice lies at the bound, or else where the likelihood has long fallen too far.
    """
    likelihood = chart.interest.landscape.log_likelihood
    profile = chart.density(likelihood, with_volume=False)
    top, last = _raised(likelihood, modes), _raised(profile, last)
    floor, rise = top.height - ndtri(level) ** 2 / 2, np.full(len(modes.x), -np.inf)
    if (is_close := np.abs(last.height - floor) < _CLOSE_CALL).any():
        floor[is_close] += (
            _raised(likelihood, top.take(is_close), True).height - top.height[is_close]
        )
    if (is_open := last.height > floor - _CLOSE_CALL).any():
        ours, theirs = (_raised(profile, each.take(is_open), True) for each in (last, before))
        last.height[is_open], rise[is_open] = ours.height, ours.height - theirs.height
    margin = last.height - floor
    is_level = np.abs(rise) < np.maximum(_LEVELLED, margin / 20)
    is_kept = (margin > _UNDECIDED) & (is_level | (rise > 0))
    return is_kept, is_kept | ((margin < -_UNDECIDED) & (is_level | (rise < 0)))


def _raised(function: Height, sites: Sites, finely: bool = False) -> Sites:
    most, gain, probe = (25, 2e-4, 0.02) if finely else (8, 0.05, 0.25)
    found = climb(function, sites, most, gain, probe, mixed=finely)
    return found._replace(height=np.fmax(found.height, function(found.x)))
