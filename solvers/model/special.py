"""Special functions whose JAX versions are missing, slow, or short of digits.

Each is written to be differentiated any number of times in forward mode, where the branch of a
`where` that is not taken may hold NaN.
"""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import special

BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
# The asymptotic series of the gamma functions are exact to rounding this far from zero.
_SHIFT = 10
_STIRLING = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI_NUMBERS, 1)]
_TRIGAMMA_SERIES = [0.0, 1.0, 0.5, *(c for b in BERNOULLI_NUMBERS for c in (b, 0.0))]


def with_slope(
    function: Callable[[Array], Array], slope: Callable[[Array], Array]
) -> Callable[[Array], Array]:
    wrapped = jax.custom_jvp(lambda x: function(x))
    wrapped.defjvps(lambda tangent, _, x: tangent * slope(x))
    return wrapped


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """The constant comes first. Written out, because `polyval` is a loop that does not fuse."""
    total = jnp.full_like(x, coefficients[-1], dtype=float)
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient if coefficient else total * x
    return total


# JAX forms these derivatives by subtraction, which loses all digits in the tails.
inv_logit: Callable[[Array], Array] = with_slope(
    jax.nn.sigmoid, lambda x: inv_logit(x) * inv_logit(-x)
)
log_inv_logit = with_slope(jax.nn.log_sigmoid, lambda x: inv_logit(-x))
tanh = with_slope(jnp.tanh, lambda x: 4 * inv_logit(2 * x) * inv_logit(-2 * x))
expm1 = with_slope(jnp.expm1, jnp.exp)


def log_normal_cdf(x: Array) -> Array:
    return special.log_ndtr(x, series_order=8)  # the default order is good to only 4e-9


@jax.jit
def trigamma(x: Array) -> Array:
    """For x > 0, by recurrence and the asymptotic series: no `pow`, unlike JAX's polygamma."""
    total = polynomial(_TRIGAMMA_SERIES, 1 / (x + _SHIFT))
    for step in reversed(range(_SHIFT)):
        total = total + (1 / (x + step)) ** 2
    return total


def trigamma_anywhere(x: Array) -> Array:
    positive = trigamma(jnp.where(x > 0, x, 1 - x))
    return jnp.where(x > 0, positive, (math.pi / jnp.sin(math.pi * x)) ** 2 - positive)


digamma = with_slope(special.digamma, trigamma_anywhere)
lgamma = with_slope(special.gammaln, digamma)


@jax.jit
def trigamma_drop(a: Array, b: Array) -> Array:
    """Return trigamma(a) - trigamma(a + b), with all its digits when b is small."""
    near, far = 1 / (a + _SHIFT), 1 / (a + b + _SHIFT)
    value = divided_difference = jnp.zeros_like(far)
    for coefficient in reversed(_TRIGAMMA_SERIES):
        divided_difference = divided_difference * near + value
        value = value * far + coefficient
    total = near * far * divided_difference
    for step in reversed(range(_SHIFT)):
        near, far = 1 / (a + step), 1 / (a + b + step)
        total = total + near * far * (near + far)
    return b * total


@jax.jit
def log_rising(a: Array, n: Array) -> Array:
    """Return lgamma(a + n) - lgamma(a), with all its digits when a is large."""

    def correction(x: Array) -> Array:
        return polynomial(_STIRLING, (1 / x) ** 2) / x

    ratio = math.prod((a + step) / (a + n + step) for step in range(_SHIFT))
    far = a + _SHIFT
    stirling = (far - 0.5) * jnp.log1p(n / far) + n * (jnp.log(far + n) - 1)
    return stirling + (correction(far + n) - correction(far)) + jnp.log(ratio)


def lbeta(a: Array, b: Array) -> Array:
    """JAX's betaln is good to only 1e-6."""
    small, large = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    return lgamma(small) - log_rising(large, small)


def exp_remainder(x: Array, order: int) -> Array:
    """Return (exp(x) - 1) / x for order 1, and (exp(x) - 1 - x) / x² for order 2."""
    series = polynomial([1 / math.factorial(k + order) for k in range(18)], x)
    direct = expm1(x) / x if order == 1 else (expm1(x) - x) / x**2
    return jnp.where(jnp.abs(x) < 0.75, series, direct)


def log1p_ratio(x: Array) -> Array:
    """Return log(1 + x) / x."""
    series = 2 / (2 + x) * polynomial([1 / (2 * k + 1) for k in range(12)], (x / (2 + x)) ** 2)
    return jnp.where(jnp.abs(x) < 0.25, series, jnp.log1p(x) / x)
