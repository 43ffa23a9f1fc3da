"""Take limits across the places where a criterion's rank drops.

No path leads from such a point, yet the prior is often smooth through it, as that of two normal
means is where the two variances are equal. Round numbers on a grid land on just such places.
"""

import numpy as np

from solvers.model.estimates import Attempt, Estimates
from solvers.model.space import Bounds
from solvers.spec.fields import Floats
from solvers.spec.status import Status

_OFFSETS = np.array([-3, -2, -1, 1, 2, 3])
_MIDDLE = np.array([1, -6, 15, 15, -6, 1]) / 20
# Two differences that vanish on a cubic. A pole or a kink shows in the first, a jump in the second.
_ROUGHNESS = np.array([[3, -8, 5, 5, -8, 3], [-3, 12, -15, 15, -12, 3]]) / 20
_STEPS = (3e-3, 1e-4)  # in typical moves


@np.errstate(all="ignore")
def fill_gaps(
    estimates: Estimates,
    solve: Attempt,
    theta: Floats,
    bounds: Bounds,
    typical_move: Floats,
    tolerance: float,
) -> None:
    slant = np.random.RandomState(0).uniform(0.2, 1, (len(theta), 1))
    slant[::2] *= -1
    for step in _STEPS:
        gaps = np.flatnonzero(estimates.status == Status.RANK_DROPS)
        if not gaps.size:
            return
        centres = theta[:, gaps]
        to_bound = np.minimum(centres - bounds.lower, bounds.upper - centres)
        moves = step * slant * np.minimum(typical_move, to_bound)
        around = centres[..., None] + moves[..., None] * _OFFSETS
        near = solve(around.reshape(len(theta), -1), tolerance / 8)
        roughness = sum(np.abs(_combined(near.value, weights)) for weights in _ROUGHNESS)
        roughness = np.reshape(roughness, (-1, gaps.size)).max(axis=0)
        error = _combined(near.error, np.abs(_MIDDLE)) + roughness
        status = np.where(error <= tolerance, Status.OK, Status.RANK_DROPS)
        foot = None if near.foot is None else _combined(near.foot, _MIDDLE)
        limits = Estimates(_combined(near.value, _MIDDLE), error, status, foot)
        estimates.put(gaps, limits.within(tolerance))


def _combined(values: Floats, weights: Floats) -> Floats:
    return values.reshape(*values.shape[:-1], -1, len(weights)) @ weights
