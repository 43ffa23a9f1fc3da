"""Special functions whose JAX versions are missing, slow, or short of digits.

Each is written to be differentiated any number of times in forward mode, where the branch of a
`where` that is not taken may hold NaN.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.scipy import special

Curve = Callable[[Array], Array]

ROUNDING = sys.float_info.epsilon
BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
# The asymptotic series of the gamma functions are exact to rounding this far from zero.
_SHIFT = 10
_STIRLING = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI_NUMBERS, 1)]
_DIGAMMA_SERIES = [
    0.0,
    0.5,
    *(c for k, b in enumerate(BERNOULLI_NUMBERS, 1) for c in (b / (2 * k), 0.0)),
]
_TRIGAMMA_SERIES = [0.0, 1.0, 0.5, *(c for b in BERNOULLI_NUMBERS for c in (b, 0.0))]


def with_slope(function: Curve, slope: Curve) -> Curve:
    wrapped = jax.custom_jvp(lambda x: function(x))
    wrapped.defjvps(lambda tangent, _, x: tangent * slope(x))
    return wrapped


def value_and_slope(function: Curve, x: Array) -> tuple[Array, Array]:
    """Differentiate an elementwise function."""
    return jax.jvp(function, (x,), (jnp.ones_like(x),))


def with_own_slopes(function: Callable[..., Array]) -> Callable[..., Array]:
    """Find each slope once, so that many tangents need not each pass through a long formula."""
    wrapped = jax.custom_jvp(function)

    def rule(at: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
        def slope(k: int) -> Array:
            return value_and_slope(lambda x: function(*at[:k], x, *at[k + 1 :]), at[k])[1]

        moving = (k for k, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero))
        return wrapped(*at), reduce(jnp.add, (slope(k) * tangents[k] for k in moving))

    wrapped.defjvp(rule, symbolic_zeros=True)
    return wrapped


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """The constant comes first. Written out, because `polyval` is a loop that does not fuse."""
    total = jnp.full_like(x, coefficients[-1], dtype=float)
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient if coefficient else total * x
    return total


# JAX forms these derivatives by subtraction, which loses all digits in the tails.
inv_logit: Curve = with_slope(jax.nn.sigmoid, lambda x: inv_logit(x) * inv_logit(-x))
log_inv_logit = with_slope(jax.nn.log_sigmoid, lambda x: inv_logit(-x))
tanh = with_slope(jnp.tanh, lambda x: 4 * inv_logit(2 * x) * inv_logit(-2 * x))
expm1 = with_slope(jnp.expm1, jnp.exp)


@jax.custom_jvp
def divide(a: Array, b: Array) -> Array:
    """JAX's own quotient rule squares b, which overflows far out in a heavy tail."""
    return a / b


divide.defjvps(lambda t, _, a, b: divide(t, b), lambda t, ratio, a, b: -ratio * divide(t, b))
log = jax.custom_jvp(lambda x: jnp.log(x))
log.defjvps(lambda t, _, x: divide(t, x))
log1p = jax.custom_jvp(lambda x: jnp.log1p(x))
log1p.defjvps(lambda t, _, x: divide(t, 1 + x))


def log_normal_cdf(x: Array) -> Array:
    return special.log_ndtr(x, series_order=8)  # the default order is good to only 4e-9


def log_difference(larger: Array, smaller: Array) -> Array:
    """Return log(exp(larger) - exp(smaller))."""
    return jnp.where(larger > smaller, larger + jnp.log(-expm1(smaller - larger)), -jnp.inf)


def log_gamma_tails(shape: Array, x: Array) -> tuple[Array, Array]:
    """Return the logs of the chances below and above x. A shape of zero is a point mass at 0."""
    x = jnp.clip(x, 0, 1e300)
    below = jnp.where(shape > 0, special.gammainc(shape, x), 1)
    return jnp.log(below), jnp.log(jnp.where(shape > 0, special.gammaincc(shape, x), 0))


def sum_of_fractions(fractions: Iterable[tuple[Array | float, Array]]) -> Array:
    """Add with one division, since XLA compiles a kernel for each. Denominators are near 1."""
    (numerator, denominator), *rest = fractions
    for top, bottom in rest:
        numerator, denominator = numerator * bottom + top * denominator, denominator * bottom
    return numerator / denominator


def _steps(x: Array, unit: Array) -> list[Array]:
    """Return x, x + 1, ..., in a unit that keeps their product in range."""
    return [(x + step) * unit for step in range(_SHIFT)]


def _stirling_correction(inverse: Array) -> Array:
    return polynomial(_STIRLING, inverse**2) * inverse


@jax.custom_jvp
@jax.jit
def positive_lgamma(x: Array) -> Array:
    far = x + _SHIFT
    stirling = (x - 0.5) * jnp.log(far) - far + math.log(2 * math.pi) / 2
    return stirling + _stirling_correction(1 / far) - jnp.log(math.prod(_steps(x, 1 / far)))


@jax.custom_jvp
@jax.jit
def positive_digamma(x: Array) -> Array:
    unit = 1 / (x + _SHIFT)
    recurrence = sum_of_fractions((1.0, step) for step in _steps(x, unit))
    return -jnp.log(unit) - polynomial(_DIGAMMA_SERIES, unit) - unit * recurrence


@cache
def _polygamma(order: int) -> Curve:
    """For x > 0, by recurrence and the asymptotic series: no `pow`, unlike JAX's polygamma.

    Each order has its own formula, which is far shorter than the derivative of the one below.
    """
    series = [math.perm(k + order - 2, order - 1) * c for k, c in enumerate(_TRIGAMMA_SERIES) if k]

    @jax.jit
    def value(x: Array) -> Array:
        unit = 1 / (x + _SHIFT)
        recurrence = sum_of_fractions((1.0, step ** (order + 1)) for step in _steps(x, unit))
        total = polynomial(series, unit) + math.factorial(order) * unit * recurrence
        return -((-unit) ** order) * total

    return with_slope(value, lambda x: _polygamma(order + 1)(x))


trigamma = _polygamma(1)
positive_lgamma.defjvps(lambda t, _, x: t * positive_digamma(x))
positive_digamma.defjvps(lambda t, _, x: t * trigamma(x))


def _reflected(positive: Curve, from_mirror: Callable[[Array, Array], Array]) -> Curve:
    def anywhere(x: Array) -> Array:
        value = positive(jnp.where(x > 0, x, 1 - x))
        return jnp.where(x > 0, value, from_mirror(value, math.pi * (x - jnp.round(x))))

    return anywhere


trigamma_anywhere = _reflected(trigamma, lambda value, turn: (math.pi / jnp.sin(turn)) ** 2 - value)
digamma = with_slope(
    _reflected(positive_digamma, lambda value, turn: value - math.pi / jnp.tan(turn)),
    trigamma_anywhere,
)
lgamma = with_slope(
    _reflected(
        positive_lgamma, lambda value, turn: jnp.log(math.pi / jnp.abs(jnp.sin(turn))) - value
    ),
    digamma,
)


def _divided_difference(coefficients: Sequence[float], u: Array, v: Array) -> Array:
    """Return (p(u) - p(v)) / (u - v) for a polynomial p, with no subtraction."""
    value = quotient = jnp.zeros_like(v)
    for coefficient in reversed(coefficients):
        quotient, value = quotient * u + value, value * v + coefficient
    return quotient


@jax.jit
def trigamma_drop(a: Array, b: Array) -> Array:
    """Return trigamma(a) - trigamma(a + b), with all its digits when b is small."""
    near, far = 1 / (a + _SHIFT), 1 / (a + b + _SHIFT)
    steps = zip(_steps(a, near), _steps(a + b, far), strict=True)
    recurrence = sum_of_fractions((u * far + v * near, (u * v) ** 2) for u, v in steps)
    return b * near * far * (_divided_difference(_TRIGAMMA_SERIES, near, far) + recurrence)


@jax.custom_jvp
@jax.jit
def log_rising(a: Array, n: Array) -> Array:
    """Return lgamma(a + n) - lgamma(a), with all its digits when a is large."""
    near, far = 1 / (a + _SHIFT), 1 / (a + n + _SHIFT)
    stirling = (a - 0.5) * log1p(n * near) - n * (1 - log(a + n + _SHIFT))
    recurrence = jnp.log(math.prod(_steps(a, near)) / math.prod(_steps(a + n, far)))
    return stirling + (_stirling_correction(far) - _stirling_correction(near)) + recurrence


@jax.custom_jvp
def lbeta(a: Array, b: Array) -> Array:
    """JAX's betaln is good to only 1e-6."""
    small, large = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    return jnp.where(small > 0, positive_lgamma(small) - log_rising(large, small), jnp.nan)


@jax.custom_jvp
@jax.jit
def digamma_rise(a: Array, b: Array) -> Array:
    """Return digamma(a + b) - digamma(a), with all its digits when b is small."""
    near, far = 1 / (a + _SHIFT), 1 / (a + b + _SHIFT)
    series = _divided_difference(_DIGAMMA_SERIES, near, far)
    steps = zip(_steps(a, near), _steps(a + b, far), strict=True)
    recurrence = sum_of_fractions((1.0, u * v) for u, v in steps)
    return jnp.log1p(b * near) + b * near * far * (series + recurrence)


digamma_rise.defjvps(
    lambda t, _, a, b: -t * trigamma_drop(a, b), lambda t, _, a, b: t * trigamma(a + b)
)
log_rising.defjvps(
    lambda t, _, a, n: t * digamma_rise(a, n), lambda t, _, a, n: t * positive_digamma(a + n)
)
lbeta.defjvps(
    lambda t, _, a, b: -t * digamma_rise(a, b), lambda t, _, a, b: -t * digamma_rise(b, a)
)


def exp_remainder(x: Array, order: int) -> Array:
    """Return (exp(x) - 1) / x for order 1, and (exp(x) - 1 - x) / x² for order 2."""
    series = polynomial([1 / math.factorial(k + order) for k in range(18)], x)
    direct = expm1(x) / x if order == 1 else (expm1(x) - x) / x**2
    return jnp.where(jnp.abs(x) < 0.75, series, direct)


def log1p_ratio(x: Array) -> Array:
    """Return log(1 + x) / x."""
    series = 2 / (2 + x) * polynomial([1 / (2 * k + 1) for k in range(12)], (x / (2 + x)) ** 2)
    return jnp.where(jnp.abs(x) < 0.25, series, jnp.log1p(x) / x)
