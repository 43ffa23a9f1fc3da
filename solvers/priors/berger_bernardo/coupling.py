"""Find the parameters that tie one group to another.

Where every log hⱼ is a sum of a function of some parameters and a function of the others, the
prior is a product of the priors of the two sets, whatever the boxes. A set that lies within one
group then needs no integral. Mixed differences show such sums, to rounding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from solvers.model.space import Space
from solvers.priors.berger_bernardo.chart import Chart
from solvers.priors.berger_bernardo.ratios import Ratios
from solvers.spec.fields import Floats
from solvers.spec.status import Status

# How far the probes go in the chart: a coupling may be negligible except far from the centre.
_REACHES = np.repeat([0.25, 1, 2, 4, 6, 9, 14, 24, 48], 12)
_NEAR = _REACHES <= 2  # farther out, overflow also makes a model invalid
_MOST_SINGLE_ELEMENTS = 40
_NEGLIGIBLE, _NOISE_MARGIN = 1e-9, 100
_TELLING, _FEWEST_TELLING = 1e-6, 4


def beyond_rounding(difference: Any, noise: Any) -> Any:
    return abs(difference) > _NEGLIGIBLE + _NOISE_MARGIN * noise


def find_coupled(
    ratios_at: Callable[[Floats], Ratios], chart: Chart, ranks: np.ndarray, space: Space
) -> np.ndarray:
    """Flag the flat parameters that interact with another group, directly or through others."""
    random = np.random.RandomState(0)
    moves = _REACHES * random.uniform(-1, 1, (2, space.size, len(_REACHES)))
    moves[0, :, ::2] = 0
    first, second = (chart.at(move)[0] for move in moves)

    @np.errstate(invalid="ignore")
    def interact(some: np.ndarray, others: np.ndarray) -> bool:
        if not others.any():
            return False
        corners = [
            np.where(flags[:, None], second, first) for flags in (some, others, some | others)
        ]
        found = ratios_at(np.hstack([first, *corners]))
        logs, noise, status = (a.reshape(*a.shape[:-1], 4, -1) for a in found[:3])
        mixed = logs[:, 0] - logs[:, 1] - logs[:, 2] + logs[:, 3]
        noise = np.where((status == Status.OK).all(axis=0), noise.sum(axis=1), np.inf)
        # The region where the model is valid must be a product too.
        is_valid = ~np.isin(status, [Status.INVALID_MODEL, Status.NOT_A_COVARIANCE])
        is_ragged = (is_valid[0] & is_valid[3]) != (is_valid[1] & is_valid[2])
        is_unknown = (noise < _TELLING).sum(axis=1).min() < _FEWEST_TELLING
        return bool(beyond_rounding(mixed, noise).any() or is_ragged[_NEAR].any() or is_unknown)

    coupled = np.zeros(space.size, dtype=bool)
    tied = [rank for rank in set(ranks) if interact(ranks == rank, ranks != rank)]
    units = [unit for unit in _units(space, ranks) if ranks[unit][0] in tied]
    for unit in units:
        coupled |= unit & interact(unit, ranks != ranks[unit][0])
    for rank in tied:  # several parameters may do together what none of them does alone
        coupled |= (ranks == rank) & ~coupled[ranks == rank].any()
    while joining := [u for u in units if not coupled[u].any() and interact(u, coupled)]:
        coupled |= np.any(joining, axis=0)
    return coupled & (len(set(ranks[coupled])) > 1)


def _units(space: Space, ranks: np.ndarray) -> list[np.ndarray]:
    """Return the sets of parameters to test, as flags. Long vectors are tested whole."""
    if space.size <= _MOST_SINGLE_ELEMENTS:
        return list(np.eye(space.size, dtype=bool))
    names = np.array(space.names)
    pairs = dict.fromkeys(zip(space.names, ranks, strict=True))
    return [(names == name) & (ranks == rank) for name, rank in pairs]
