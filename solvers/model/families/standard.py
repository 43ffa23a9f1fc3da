"""Distributions with no parameter, and their information about a location and a scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random
from jax.scipy import stats
from scipy import special

from solvers.model.families.family import slope_of
from solvers.model.special import Curve, expm1, log_inv_logit, log_normal_cdf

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
    sample: Callable[..., Array]
    information: tuple[float, float, float]  # location², location x scale, scale²
    kinks: tuple[float, ...] = ()
    has_light_tails: bool = True  # they end within the table

    @cached_property
    def mirrored(self) -> "Standard":
        location, mixed, scale = self.information
        return Standard(
            lambda y: self.log_density(-y),
            lambda y: self.log_survival(-y),
            lambda y: self.log_cdf(-y),
            lambda key, shape: -self.sample(key, shape),
            (location, -mixed, scale),
            self.kinks,
            self.has_light_tails,
        )

    @cached_property
    def censored_above(self) -> Callable[[Array], tuple[Array, ...]]:
        """Return the three entries as a function of the limit.

        They are the integral, up to it, of the density times the products of the log hazard's
        scores (Efron and Johnstone, 1990). A table gives the values, and the derivatives are exact.
        """
        with jax.ensure_compile_time_eval():
            steps = jax.jit(lambda a, b: self._integrals(a, b, 8))(_KNOTS[:-1], _KNOTS[1:])
        sums = [np.cumsum([0, *np.asarray(step)], dtype=np.longdouble) for step in steps]
        table = [column.astype(float) for column in sums]

        @jax.custom_jvp
        def entries(z: Array) -> tuple[Array, ...]:
            z = jnp.clip(z, -_FARTHEST, _FARTHEST)
            index = jnp.round(jnp.arcsinh(z) / _SPACING).astype(int) + _HALF_COUNT
            knot, *known = (jnp.take(column, index, mode="clip") for column in (_KNOTS, *table))
            rest = self._integrals(knot, z, _NODES_FROM_A_KNOT)
            return tuple(map(jnp.add, known, rest))

        entries.defjvps(
            lambda tangent, _, z: tuple(
                jnp.where(slope == 0, 0, tangent * slope) for slope in self._integrands(z)
            )
        )
        return entries

    def _integrands(self, y: Array) -> list[Array]:
        log_density = self.log_density(y)
        location = slope_of(self.log_density, y) + jnp.exp(log_density - self.log_survival(y))
        density, scale = jnp.exp(log_density), 1 + y * location
        pairs = [(location, location), (location, scale), (scale, scale)]
        return [jnp.where(density > 0, density * a * b, 0) for a, b in pairs]

    def _integrals(self, start: Array, stop: Array, count: int) -> list[Array]:
        nodes, weights = special.roots_sh_legendre(count)
        values = self._integrands(start + (stop - start) * nodes.reshape(-1, *[1] * stop.ndim))
        return [(stop - start) * sum(map(jnp.multiply, weights, value)) for value in values]


def _laplace_log_cdf(y: Array) -> Array:
    return jnp.where(y < 0, y - math.log(2), jnp.log1p(-jnp.exp(-y) / 2))


def _symmetric(log_cdf: Curve) -> tuple[Curve, Curve]:
    return log_cdf, lambda y: log_cdf(-y)


_GUMBEL_MIXED = np.euler_gamma - 1

NORMAL = Standard(stats.norm.logpdf, *_symmetric(log_normal_cdf), random.normal, (1, 0, 2))
LOGISTIC = Standard(
    lambda y: 2 * log_inv_logit(y) - y,
    *_symmetric(log_inv_logit),
    random.logistic,
    (1 / 3, 0, (3 + math.pi**2) / 9),
)
LAPLACE = Standard(
    stats.laplace.logpdf, *_symmetric(_laplace_log_cdf), random.laplace, (1, 0, 1), kinks=(0.0,)
)
CAUCHY = Standard(
    stats.cauchy.logpdf,
    *_symmetric(lambda y: jnp.log(jnp.arctan2(1, -y) / math.pi)),
    random.cauchy,
    (1 / 2, 0, 1 / 2),
    has_light_tails=False,
)
GUMBEL = Standard(
    lambda y: -y - jnp.exp(-y),
    lambda y: -jnp.exp(-y),
    lambda y: jnp.where(y > 40, -y, jnp.log(-expm1(-jnp.exp(-y)))),
    random.gumbel,
    (1, _GUMBEL_MIXED, _GUMBEL_MIXED**2 + math.pi**2 / 6),
)
LOG_EXPONENTIAL = GUMBEL.mirrored
