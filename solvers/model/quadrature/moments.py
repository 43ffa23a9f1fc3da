"""The moments of the score of a density that need not be normalised, and may be censored.

A censored outcome has the mean score of its zone.
"""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.model.quadrature.arms import ABOVE, BELOW, OBSERVED, Arms, lay_out
from solvers.model.quadrature.density import Density
from solvers.model.quadrature.marching import LEAST_MASS, diagonal, integrate
from solvers.model.special import ROUNDING
from solvers.spec.status import Status


class Integral(NamedTuple):
    entries: dict[tuple[int, ...], Array]  # by the scores' positions, in rising order
    error: Array  # of the diagonal
    status: Array
    chances: dict[int, Array]  # of each zone


class _Zones(NamedTuple):
    chances: dict[int, Array]
    means: dict[int, Array]  # of the scores, and then of their products
    observed: Array  # the part that is observed of the mean of f f', with f = (1, scores, products)
    relative_error: Array  # of its diagonal, after the 1
    status: Array


def information_of(density: Density) -> Integral:
    """Return the covariance: that of the observed zone, plus the scatter of the zones' means.

    Written so, it keeps its digits when nearly everything is censored.
    """
    arms = lay_out(density)
    chances, means, observed, relative_error, status = _by_zone(density, arms)
    size = observed[1:, 1:]
    for first, second in combinations(chances, 2):
        size += chances[first] * chances[second] * _outer(means[first] - means[second])
    information = size - chances[OBSERVED] * _outer(means[OBSERVED])

    size = diagonal(size)
    rounding = ROUNDING * jnp.abs(arms.offsets[:, 0]) * jnp.sqrt(size * chances[OBSERVED])
    pairs = combinations_with_replacement(range(len(size)), 2)
    entries: dict[tuple[int, ...], Array] = {pair: information[pair] for pair in pairs}
    return Integral(entries, stop_gradient(relative_error * size + rounding), status, chances)


def skewness_of(density: Density) -> Integral:
    """Return the third central moments. Their error is watched through the fourth."""
    arms = lay_out(density)
    count = len(arms.offsets)
    # Of any three scores, two lie in the same half. The squares come first.
    halves = range(count // 2), range(count // 2, count)
    pairs = [(a, a) for a in range(count)] + [p for half in halves for p in combinations(half, 2)]
    chances, means, observed, relative_error, status = _by_zone(density, arms, pairs)
    centre = jnp.asarray(sum(chances[zone] * means[zone][:count] for zone in chances))
    censored = [(chances[z], means[z][:count] - centre) for z in chances if z != OBSERVED]
    first, second = observed[0, 1:], observed[1:, 1:]

    def moment(a: int, b: int, c: int) -> Array:
        pair, single = ((a, b), c) if (a, b) in pairs else ((b, c), a)
        total = second[count + pairs.index(pair), single]
        for i, j, k in (a, b, c), (b, c, a), (c, a, b):
            total += centre[i] * (centre[j] * first[k] - second[j, k])
        total -= chances[OBSERVED] * centre[a] * centre[b] * centre[c]
        return sum((chance * gap[a] * gap[b] * gap[c] for chance, gap in censored), total)

    squares, fourths = jnp.split(diagonal(second)[: 2 * count], 2)
    size = jnp.sqrt(squares) * jnp.sqrt(fourths) + sum(p * abs(gap) ** 3 for p, gap in censored)
    error = size * sum(jnp.split(relative_error[: 2 * count], 2))
    error += 3 * ROUNDING * jnp.abs(arms.offsets[:, 0]) * squares
    triples = combinations_with_replacement(range(count), 3)
    return Integral({t: moment(*t) for t in triples}, stop_gradient(error), status, chances)


def log_masses(density: Density) -> tuple[dict[int, Array], Array]:
    """Return the log of the weight's integral over each zone, and a status."""
    # A score that is nil keeps any trouble with the true ones out of the integral.
    density = density._replace(scores=lambda y: [jnp.zeros_like(y)])
    arms = lay_out(density)
    sums = integrate(density, arms, ())
    zones = [OBSERVED, ABOVE] if density.censor_above is not None else [OBSERVED]
    masses = {z: jnp.where(arms.zone == z, sums.products[0, 0], 0).sum(axis=0) for z in zones}
    return {z: arms.top[0] + jnp.log(masses[z]) for z in zones}, sums.status.max(axis=0)


def _by_zone(density: Density, arms: Arms, pairs: Sequence[tuple[int, int]] = ()) -> _Zones:
    sums = integrate(density, arms, pairs)
    zones = [OBSERVED]
    zones += [BELOW] * (density.censor_below is not None)
    zones += [ABOVE] * (density.censor_above is not None)
    total = sums.products[0, 0].sum(axis=0)
    moments = {z: jnp.where(arms.zone == z, sums.products, 0).sum(axis=2) / total for z in zones}
    chances = {zone: moments[zone][0, 0] for zone in zones}
    means = {zone: _ratio(moments[zone][0, 1:], chances[zone]) for zone in zones}

    relative = sums.error.sum(axis=1)
    relative = 2 * (relative[0] + relative[1:]) + ROUNDING * (16 + jnp.abs(arms.top[0]))
    relative += (chances[OBSERVED] > 0) & (chances[OBSERVED] < 1e10 * LEAST_MASS)
    status = sums.status.max(axis=0)
    status = jnp.where((status == Status.OK) & ~(total > 0), Status.DENSITY_UNDEFINED, status)
    return _Zones(chances, means, moments[OBSERVED], relative, status)


def _outer(vector: Array) -> Array:
    return vector[:, None] * vector


def _ratio(part: Array, whole: Array) -> Array:
    """Divide by a chance that may be nil, or so small that the quotient rule would overflow."""
    unit = stop_gradient(whole)
    return jnp.where(unit > 1e-290, (part / unit) / (whole / unit), 0)
