"""Continuous families with a shape parameter."""

import math
from functools import cache, partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special, stats

from solvers.model.families.family import (
    Entries,
    Family,
    Shape,
    Symmetry,
    is_finite,
    is_positive,
    log_or_least,
    slope_of,
)
from solvers.model.special import (
    BERNOULLI_NUMBERS,
    expm1,
    inv_logit,
    lbeta,
    log1p,
    log_gamma_tails,
    log_inv_logit,
    log_normal_cdf,
    log_rising,
    polynomial,
    sum_of_fractions,
    trigamma,
    trigamma_drop,
)

_T_SHIFT = 16
_VON_MISES_SERIES_FROM, _VON_MISES_TERMS = 25, 22


def _width(concentration: Array) -> Array:
    return jax.lax.rsqrt(1 + concentration)


_in_logs = partial(
    Shape,
    coordinate=lambda x, *_: log_or_least(x),
    outcome=lambda y, *_: jnp.exp(y),
    log_stretch=lambda y, *_: y,
)


def _log_gamma_weight(excess: Array, shape: Array) -> Array:
    """The log density of the log of a gamma variable, given its excess over the mode."""
    return shape * (excess - expm1(excess))


def _t_log_weight(y: Array, nu: Array, *_: Array) -> Array:
    return -(nu + 1) / 2 * log1p(y**2 / nu)


def _t_log_density(x: Array, nu: Array, mu: Array, sigma: Array) -> Array:
    constant = log_rising(nu / 2, 0.5) - jnp.log(nu * math.pi) / 2 - jnp.log(sigma)
    return constant + _t_log_weight((x - mu) / sigma, nu)


def _t_cdf(x: Array, nu: Array, mu: Array, sigma: Array) -> Array:
    y = (x - mu) / sigma
    tail = special.betainc(nu / 2, 0.5, nu / (nu + y**2)) / 2
    return jnp.where(y < 0, tail, 1 - tail)


def _t_information_about_nu(nu: Array, *_: Array) -> Array:
    """The usual form in trigammas cancels from 1/nu to 1/nu⁴. Those terms are taken out here.

    What remains of them is R(nu), with R(nu) + R(nu + 1) = -(2 nu + 1) / (2 nu³ (nu + 1)³).
    """
    inverse = 1 / (nu + _T_SHIFT)
    series = [(4**k - 1) * b for k, b in enumerate(BERNOULLI_NUMBERS, 1)][1:]
    steps = [(nu + step) * inverse for step in range(_T_SHIFT + 1)]
    recurrence = sum_of_fractions(
        ((a + b) * (-1) ** step, (a * b) ** 3) for step, (a, b) in enumerate(pairwise(steps))
    )
    remainder = inverse**5 * (polynomial(series, inverse**2) - recurrence / 2)
    return remainder + (3.5 * nu + 1.5) * (1 / nu) ** 3 / ((nu + 1) * (nu + 3))


# Each is over (nu + 3)(nu + 5), at sigma = 1.
_T_SKEWNESS: Entries = {
    (0, 0, 0): lambda nu: 2 * (7 * nu**2 + 14 * nu - 9) / (nu * (nu + 1)) ** 2 / (nu + 3),
    (0, 0, 2): lambda nu: 8 * (4 * nu**2 + 11 * nu + 3) / (nu * (nu + 1) ** 2 * (nu + 3)),
    (0, 1, 1): lambda nu: -2 * (nu - 3) * (nu + 2) / (nu * (nu + 3)),
    (0, 2, 2): lambda nu: -2 * (7 * nu**2 + 14 * nu - 9) / ((nu + 1) * (nu + 3)),
    (1, 1, 2): lambda nu: 2 * (nu - 1) * (nu + 1),
    (2, 2, 2): lambda nu: 8 * nu * (nu - 1),
}


def _t_skewness(triple: tuple[int, ...], nu: Array, mu: Array, sigma: Array) -> Array:
    entry = _T_SKEWNESS[triple](nu) / ((nu + 3) * (nu + 5)) * (1 / sigma) ** (3 - triple.count(0))
    return entry if any(triple) else entry + slope_of(_t_information_about_nu, nu)


def _inverse_gaussian_log_density(x: Array, mu: Array, shape: Array) -> Array:
    return (jnp.log(shape / (2 * math.pi)) - 3 * jnp.log(x) - shape * (x / mu - 1) ** 2 / x) / 2


def _inverse_gaussian_cdf(x: Array, mu: Array, shape: Array) -> Array:
    root = jnp.sqrt(shape / x)
    reflected = jnp.exp(2 * shape / mu + log_normal_cdf(-root * (x / mu + 1)))
    return jnp.where(x > 0, special.ndtr(root * (x / mu - 1)) + reflected, 0)


@cache
def _resultant_series() -> list[float]:
    """Expand A = I₁/I₀ in 1/kappa, from its equation A' = 1 - A/kappa - A²."""
    series = [1.0]
    for n in range(1, _VON_MISES_TERMS):
        series.append(((n - 2) * series[-1] - np.dot(series[1:], series[:0:-1])) / 2)
    return series


def _resultant(kappa: Array) -> Array:
    series = polynomial(_resultant_series(), 1 / kappa)
    direct = special.i1e(kappa) / special.i0e(kappa)
    return jnp.where(kappa < _VON_MISES_SERIES_FROM, direct, series)


def _resultant_slope(mu: Array, kappa: Array) -> Array:
    slopes = [0.0, *(-n * term for n, term in enumerate(_resultant_series()))]
    direct = 1 - _resultant(kappa) / kappa - _resultant(kappa) ** 2
    return jnp.where(kappa < _VON_MISES_SERIES_FROM, direct, polynomial(slopes, 1 / kappa))


def _von_mises_log_weight(x: Array, mu: Array, kappa: Array) -> Array:
    return -2 * kappa * jnp.sin((x - mu) / 2) ** 2


def _on_circle(angle: Array) -> Array:
    return jnp.remainder(angle + math.pi, 2 * math.pi) - math.pi


def _von_mises_peaks(mu: Array, kappa: Array) -> list[tuple[Array, Array]]:
    centre = _on_circle(mu)
    wrapped = centre + jnp.where(centre > 0, -2 * math.pi, 2 * math.pi)
    return [(centre, _width(kappa)), (wrapped, _width(kappa))]


_VON_MISES = Shape(_von_mises_log_weight, _von_mises_peaks, ends=lambda *_: (-math.pi, math.pi))


def _natural_skewness(information: Entries, *triples: tuple[int, ...]) -> Entries:
    """In the natural parameters of an exponential family, T is the derivative of G."""

    def entry(triple: tuple[int, ...], *at: Array) -> Array:
        a, b, c = triple
        return slope_of(lambda moved: information[a, b](*at[:c], moved, *at[c + 1 :]), at[c])

    return {triple: partial(entry, triple) for triple in triples}


_GAMMA_FORM: Entries = {
    (0, 0): lambda k, rate: trigamma(k),
    (0, 1): lambda k, rate: -(1 / rate),
    (1, 1): lambda k, rate: k * (1 / rate) ** 2,
}
_BETA_FORM: Entries = {
    (0, 0): trigamma_drop,
    (0, 1): lambda a, b: -trigamma(a + b),
    (1, 1): lambda a, b: trigamma_drop(b, a),
}

FAMILIES = {
    "gamma": Family(
        log_density=lambda x, k, rate: stats.gamma.logpdf(x, k, scale=1 / rate),
        in_support=is_positive,
        sample=lambda random, shape, k, rate: random.gamma(k, 1 / rate, shape),
        shape=_in_logs(
            lambda y, k, rate: _log_gamma_weight(y - jnp.log(k / rate), k),
            lambda k, rate: [(jnp.log(k / rate), _width(k))],
        ),
        log_tails=lambda x, k, rate: log_gamma_tails(k, rate * x),
        closed_form=_GAMMA_FORM,
        skew_form=_natural_skewness(_GAMMA_FORM, (0, 0, 0), (0, 1, 1), (1, 1, 1)),
        symmetry=Symmetry(scale=1, shape=0, unit=lambda k, rate: 1 / rate),
    ),
    "inv_gamma": Family(
        log_density=lambda x, k, scale: (
            stats.gamma.logpdf(1 / x, k, scale=1 / scale) - 2 * jnp.log(x)
        ),
        in_support=is_positive,
        sample=lambda random, shape, k, scale: scale / random.gamma(k, 1, shape),
        shape=_in_logs(
            lambda y, k, scale: _log_gamma_weight(jnp.log(scale / k) - y, k),
            lambda k, scale: [(jnp.log(scale / k), _width(k))],
        ),
        log_tails=lambda x, k, scale: log_gamma_tails(k, scale / jnp.maximum(x, 0))[::-1],
        closed_form=_GAMMA_FORM,
        skew_form=_natural_skewness(_GAMMA_FORM, (0, 0, 0), (0, 1, 1), (1, 1, 1)),
        symmetry=Symmetry(scale=1, shape=0),
    ),
    "beta": Family(
        log_density=lambda x, a, b: (
            special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - lbeta(a, b)
        ),
        in_support=lambda x, a, b: (x > 0) & (x < 1),
        sample=lambda random, shape, a, b: random.beta(a, b, shape),
        shape=Shape(
            lambda y, a, b: a * log_inv_logit(y) + b * log_inv_logit(-y),
            lambda a, b: [(jnp.log(a / b), _width(a * b / (a + b)))],
            lambda x, *_: special.logit(jnp.clip(x, 0, 1)),
            outcome=lambda y, *_: inv_logit(y),
            log_stretch=lambda y, *_: log_inv_logit(y) + log_inv_logit(-y),
        ),
        cdf=stats.beta.cdf,
        closed_form=_BETA_FORM,
        skew_form=_natural_skewness(_BETA_FORM, (0, 0, 0), (0, 0, 1), (0, 1, 1), (1, 1, 1)),
        is_costly=True,
    ),
    "student_t": Family(
        log_density=_t_log_density,
        in_support=is_finite,
        sample=lambda random, shape, nu, mu, sigma: mu + sigma * random.standard_t(nu, shape),
        shape=Shape(
            _t_log_weight,
            lambda nu, *_: [(0.0, _width(1 / nu))],
            lambda x, nu, mu, sigma: (x - mu) / sigma,
            drift=lambda y, nu, mu, sigma: {1: -1 / sigma, 2: -y / sigma},
            outcome=lambda y, nu, mu, sigma: mu + sigma * y,
        ),
        cdf=_t_cdf,
        closed_form={
            (0, 0): _t_information_about_nu,
            (0, 2): lambda nu, mu, sigma: -2 / ((nu + 1) * (nu + 3)) * (1 / sigma),
            (1, 1): lambda nu, mu, sigma: (1 - 2 / (nu + 3)) * (1 / sigma) ** 2,
            (2, 2): lambda nu, mu, sigma: 2 / (1 + 3 / nu) * (1 / sigma) ** 2,
        },
        skew_form={triple: partial(_t_skewness, triple) for triple in _T_SKEWNESS},
        is_costly=True,
        symmetry=Symmetry(location=1, scale=2, shape=0),
    ),
    "inverse_gaussian": Family(
        log_density=_inverse_gaussian_log_density,
        in_support=is_positive,
        sample=lambda random, shape, mu, lam: random.wald(mu, lam, shape),
        shape=_in_logs(
            lambda y, mu, lam: -y / 2 - lam * expm1(y - jnp.log(mu)) ** 2 * jnp.exp(-y) / 2,
            lambda mu, lam: [(jnp.log(mu) - jnp.arcsinh(mu / (2 * lam)), _width(lam / mu))],
        ),
        cdf=_inverse_gaussian_cdf,
        closed_form={
            (0, 0): lambda mu, lam: lam * (1 / mu) ** 3,
            (1, 1): lambda mu, lam: (1 / lam) ** 2 / 2,
        },
        skew_form={
            (0, 0, 0): lambda mu, lam: 3 * lam * (1 / mu) ** 4,
            (0, 0, 1): lambda mu, lam: -((1 / mu) ** 3),
            (1, 1, 1): lambda mu, lam: -((1 / lam) ** 3),
        },
        symmetry=Symmetry(scale=0, shape=1, shape_has_unit=True),
    ),
    "von_mises": Family(
        log_density=lambda x, mu, kappa: (
            _von_mises_log_weight(x, mu, kappa) - jnp.log(2 * math.pi * special.i0e(kappa))
        ),
        in_support=is_finite,
        sample=lambda random, shape, mu, kappa: _on_circle(mu + random.vonmises(0, kappa, shape)),
        shape=_VON_MISES,
        cdf=_VON_MISES.cdf,
        closed_form={(0, 0): lambda mu, kappa: kappa * _resultant(kappa), (1, 1): _resultant_slope},
        skew_form={
            (0, 0, 1): lambda mu, kappa: kappa * _resultant_slope(mu, kappa) - _resultant(kappa),
            (1, 1, 1): lambda mu, kappa: slope_of(partial(_resultant_slope, mu), kappa),
        },
        is_costly=True,
        symmetry=Symmetry(location=0, shape=1, is_rotation=True),
    ),
}
