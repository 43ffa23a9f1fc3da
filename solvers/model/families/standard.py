"""Distributions with no parameter, and the moments of their scores for a location and a scale."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import stats
from scipy import special

from solvers.model.families.family import slope_of
from solvers.model.special import Curve, expm1, log_inv_logit, log_normal_cdf
from solvers.spec.fields import Floats

# The table's points are evenly spaced in asinh(z), out to where exp(-|z|) underflows.
_SPACING, _FARTHEST = 1 / 512, 750.0
_HALF_COUNT = math.ceil(math.asinh(_FARTHEST) / _SPACING)
_KNOTS = np.sinh(_SPACING * np.arange(-_HALF_COUNT, _HALF_COUNT + 1))
_NODES_FROM_A_KNOT = 5


@dataclass(frozen=True)
class Standard:
    log_density: Curve
    log_cdf: Curve
    log_survival: Curve
    quantile: Callable[[Floats], Floats]  # from the log odds, on the host
    information: tuple[float, ...]  # location², location x scale, scale²
    skewness: tuple[float, ...]  # likewise, by the power of the scale's score
    kinks: tuple[float, ...] = ()
    has_light_tails: bool = True  # they end within the table

    @cached_property
    def mirrored(self) -> Standard:
        return Standard(
            lambda y: self.log_density(-y),
            lambda y: self.log_survival(-y),
            lambda y: self.log_cdf(-y),
            lambda log_odds: -self.quantile(-log_odds),
            mirror(self.information),
            mirror(self.skewness),
            self.kinks,
            self.has_light_tails,
        )

    def log_tails(self, y: Array) -> tuple[Array, Array]:
        return self.log_cdf(y), self.log_survival(y)

    def moments(self, order: int) -> tuple[float, ...]:
        return self.information if order == 2 else self.skewness


def mirror(moments: Sequence[Any]) -> tuple[Any, ...]:
    """Return the moments for -y, whose location's score has the other sign."""
    order = len(moments) - 1
    return tuple(-m if (order - scales) % 2 else m for scales, m in enumerate(moments))


@cache
def censored_above(standard: Standard, order: int) -> Callable[[Array], tuple[Array, ...]]:
    """Return the moments as a function of the limit.

    They are integrals up to it. A table gives the values, and the derivatives are exact.
    """
    integrands = partial(_integrands, standard, order)
    with jax.ensure_compile_time_eval():
        steps = jax.jit(partial(_integrals, integrands, 8))(_KNOTS[:-1], _KNOTS[1:])
    sums = [np.cumsum([0, *np.asarray(step)], dtype=np.longdouble) for step in steps]
    table = [column.astype(float) for column in sums]

    @jax.custom_jvp
    def entries(z: Array) -> tuple[Array, ...]:
        z = jnp.clip(z, -_FARTHEST, _FARTHEST)
        index = jnp.round(jnp.arcsinh(z) / _SPACING).astype(int) + _HALF_COUNT
        knot, *known = (jnp.take(column, index, mode="clip") for column in (_KNOTS, *table))
        return tuple(
            map(jnp.add, known, _integrals(integrands, _NODES_FROM_A_KNOT, knot, z), strict=True)
        )

    entries.defjvps(
        lambda tangent, _, z: tuple(
            jnp.where(jnp.abs(z) < _FARTHEST, tangent * slope, 0) for slope in integrands(z)
        )
    )
    return entries


def _integrands(standard: Standard, order: int, y: Array) -> list[Array]:
    """Return the density times products of h, the log hazard's scores (Efron and Johnstone, 1990).

    The score is the integral of h against a martingale. So its third moment also has each pair
    of them times the score so far, which is that of having survived.
    """
    log_density = standard.log_density(y)
    density, hazard = jnp.exp(log_density), jnp.exp(log_density - standard.log_survival(y))
    location = -slope_of(standard.log_density, y) - hazard
    h, survived = (location, y * location - 1), (hazard, y * hazard)
    products = []
    for roles in combinations_with_replacement(range(2), order):
        product = math.prod(h[role] for role in roles)
        for k in range(order) if order == 3 else ():
            product += survived[roles[k]] * h[roles[k - 1]] * h[roles[k - 2]]
        products.append(jnp.where(density > 0, density * product, 0))
    return products


def _integrals(
    integrands: Callable[[Array], list[Array]], count: int, start: Array, stop: Array
) -> list[Array]:
    nodes, weights = special.roots_sh_legendre(count)
    values = integrands(start + (stop - start) * nodes.reshape(-1, *[1] * stop.ndim))
    return [
        (stop - start) * sum(map(jnp.multiply, weights, value, strict=True)) for value in values
    ]


def _laplace_log_cdf(y: Array) -> Array:
    return jnp.where(y < 0, y - math.log(2), jnp.log1p(-jnp.exp(-y) / 2))


def _symmetric(
    log_cdf: Curve, lower_quantile: Callable[[Floats], Floats]
) -> tuple[Curve, Curve, Callable[[Floats], Floats]]:
    def quantile(log_odds: Floats) -> Floats:
        return -np.sign(log_odds) * lower_quantile(special.expit(-np.abs(log_odds)))

    return log_cdf, lambda y: log_cdf(-y), quantile


_G = np.euler_gamma - 1

NORMAL = Standard(
    stats.norm.logpdf,
    *_symmetric(log_normal_cdf, special.ndtri),
    (1, 0, 2),
    (0, 2, 0, 8),
)
LOGISTIC = Standard(
    lambda y: 2 * log_inv_logit(y) - y,
    *_symmetric(log_inv_logit, special.logit),
    (1 / 3, 0, (3 + math.pi**2) / 9),
    (0, 1 / 3, 0, math.pi**2 / 3),
)
LAPLACE = Standard(
    stats.laplace.logpdf,
    *_symmetric(_laplace_log_cdf, lambda p: np.log(2 * p)),
    (1, 0, 1),
    (0, 0, 0, 2),
    kinks=(0.0,),
)
CAUCHY = Standard(
    stats.cauchy.logpdf,
    *_symmetric(
        lambda y: jnp.log(jnp.arctan2(1, -y) / math.pi), lambda p: -1 / np.tan(math.pi * p)
    ),
    (1 / 2, 0, 1 / 2),
    (0, 0, 0, 0),
    has_light_tails=False,
)
GUMBEL = Standard(
    lambda y: -y - jnp.exp(-y),
    lambda y: -jnp.exp(-y),
    lambda y: jnp.where(y > 40, -y, jnp.log(-expm1(-jnp.exp(-y)))),
    lambda log_odds: -np.log(np.logaddexp(0, -log_odds)),
    (1, _G, _G**2 + math.pi**2 / 6),
    (
        -2,
        2 - 2 * _G,
        2 + 4 * _G - 2 * _G**2 - math.pi**2 / 3,
        6 * _G + 6 * _G**2 - 2 * _G**3 + math.pi**2 * (1 - _G) - 4 * float(special.zeta(3)),
    ),
)
LOG_EXPONENTIAL = GUMBEL.mirrored
