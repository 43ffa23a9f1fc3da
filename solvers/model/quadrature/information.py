"""The information of a density that need not be normalised, and may be censored."""

from itertools import combinations
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.model.quadrature.arms import ABOVE, BELOW, OBSERVED, lay_out
from solvers.model.quadrature.density import Density
from solvers.model.quadrature.marching import LEAST_MASS, diagonal, integrate
from solvers.model.special import ROUNDING
from solvers.spec.status import Status


class Integral(NamedTuple):
    information: Array  # (scores, scores, lanes)
    error: Array  # of its diagonal
    status: Array
    chances: dict[int, Array]  # of each zone


def information_of(density: Density) -> Integral:
    """Return the covariance of the score, where a censored outcome has its zone's mean score.

    That is the observed zone's own covariance, plus the scatter of the zones' means. Written
    so, it keeps its digits when nearly everything is censored.
    """
    arms = lay_out(density)
    sums = integrate(density, arms)
    zones = [OBSERVED]
    zones += [BELOW] * (density.censor_below is not None)
    zones += [ABOVE] * (density.censor_above is not None)
    total = sums.products[0, 0].sum(axis=0)
    moments = {z: jnp.where(arms.zone == z, sums.products, 0).sum(axis=2) / total for z in zones}
    chances = {zone: moments[zone][0, 0] for zone in zones}
    means = {zone: _ratio(moments[zone][0, 1:], chances[zone]) for zone in zones}

    size = moments[OBSERVED][1:, 1:]
    for first, second in combinations(zones, 2):
        size += chances[first] * chances[second] * _outer(means[first] - means[second])
    information = size - chances[OBSERVED] * _outer(means[OBSERVED])

    size = diagonal(size)
    relative = sums.error.sum(axis=1)
    relative = 2 * (relative[0] + relative[1:]) + ROUNDING * (16 + jnp.abs(arms.top[0]))
    relative += (chances[OBSERVED] > 0) & (chances[OBSERVED] < 1e10 * LEAST_MASS)
    rounding = ROUNDING * jnp.abs(arms.offsets[:, 0]) * jnp.sqrt(size * chances[OBSERVED])
    error = stop_gradient(relative * size + rounding)
    status = sums.status.max(axis=0)
    status = jnp.where((status == Status.OK) & ~(total > 0), Status.DENSITY_UNDEFINED, status)
    return Integral(information, error, status, chances)


def _outer(vector: Array) -> Array:
    return vector[:, None] * vector


def _ratio(part: Array, whole: Array) -> Array:
    """Divide by a chance that may be nil, or so small that the quotient rule would overflow."""
    unit = stop_gradient(whole)
    return jnp.where(unit > 1e-290, (part / unit) / (whole / unit), 0)
