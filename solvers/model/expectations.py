"""Rules for expectations under a family: nodes and weights, stacked on a new first axis."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special

Rule = tuple[Array, Array]


def _on_first_axis(values: np.ndarray, like: Array) -> Array:
    return jnp.asarray(values).reshape(-1, *[1] * like.ndim)


def two_point_rule(mean: Array, variance: Array, third_moment: Array) -> Rule:
    """Exact for cubics, so for the second and third moments of a score that is linear in x."""
    centre = third_moment / (2 * variance)
    half_gap = jnp.sqrt(centre**2 + variance)
    offsets = jnp.stack([centre - half_gap, centre + half_gap])
    return mean + offsets, jnp.abs(offsets[::-1]) / (2 * half_gap)


def normal_rule(mu: Array, sigma: Array) -> Rule:
    """Gauss-Hermite, exact to degree 7, so for the third moments of a quadratic score."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(4)
    return mu + sigma * _on_first_axis(nodes, mu), _on_first_axis(weights / weights.sum(), mu)


def gamma_rule(shape: Array, rate: Array) -> Rule:
    """The trapezoid rule in log(x), stretched by sinh to reach its exponential left tail."""
    steps = _on_first_axis(np.linspace(-4.5, 3.5, 401), shape)
    centre, spread = special.digamma(shape), jnp.sqrt(trigamma(shape))
    # The clip keeps x and its score representable where the weight is already nil.
    log_x = jnp.clip(centre + spread * jnp.sinh(steps), -300, 300)
    log_weights = shape * log_x - jnp.exp(log_x) + jnp.log(jnp.cosh(steps))
    return jnp.exp(log_x) / rate, jnp.exp(log_weights - special.logsumexp(log_weights, axis=0))


_RECURRENCE_STEPS = 10
_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def trigamma(x: Array) -> Array:
    """For x > 0, by recurrence and the asymptotic series: no `pow`, unlike JAX's polygamma."""
    inverse = 1 / (x + _RECURRENCE_STEPS)
    series = jnp.zeros_like(x)
    for bernoulli in reversed(_BERNOULLI_NUMBERS):
        series = (series + bernoulli) * inverse**2
    total = inverse * (1 + inverse / 2 + series)
    for step in reversed(range(_RECURRENCE_STEPS)):
        total = total + (1 / (x + step)) ** 2
    return total
