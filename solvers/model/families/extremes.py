"""The GEV and the generalised Pareto: z = (exp(xi y) - 1) / xi, for a Gumbel or exponential y."""

import math
from functools import cache, partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array

from solvers.model.families.family import Family, Shape, Symmetry
from solvers.model.families.standard import GUMBEL, LOG_EXPONENTIAL
from solvers.model.special import (
    exp_remainder,
    log1p_ratio,
    positive_digamma,
    positive_lgamma,
)

_PAIRS = [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)]
_SERIES_WITHIN, _SERIES_TERMS = 0.4, 48
_CONTOUR_RADIUS, _CONTOUR_POINTS = 0.7, 256


def _standardised(z: Array, xi: Array) -> Array:
    y = jnp.where(jnp.abs(xi * z) < np.inf, z * log1p_ratio(xi * z), z)
    return jnp.where(xi * z <= -1, jnp.sign(z) * np.inf, y)


def _drifts(y: Array, sigma: Array, xi: Array) -> tuple[Array, Array, Array]:
    """Return the derivatives of y by mu, sigma and xi, exact even at the support's moving end."""
    return (
        -jnp.exp(-xi * y) / sigma,
        -y * exp_remainder(-xi * y, 1) / sigma,
        -(y**2) * exp_remainder(-xi * y, 2),
    )


def _gev_entries(xi: Any, gamma: Any, psi: Any) -> list[Any]:
    """Prescott and Walden's (1980) information at sigma = 1, times 1 + 2 xi to clear its pole."""
    g, rest, pole = gamma(2 + xi), 1 - np.euler_gamma, 1 + 2 * xi
    p = (1 + xi) ** 2 * gamma(2 + 2 * xi)
    q = g * (psi(1 + xi) + 1 + 1 / xi)
    return [
        p,
        (pole * g - p) / xi,
        (p / xi - pole * q) / xi,
        (pole * (1 - 2 * g) + p) / xi**2,
        -(pole * (rest + (1 - g) / xi - q) + p / xi) / xi**2,
        (pole * (math.pi**2 / 6 + (rest + 1 / xi) ** 2 - 2 * q / xi) + p / xi**2) / xi**2,
    ]


@cache
def _gev_series() -> np.ndarray:
    """Return their Taylor series at 0, where the formulas cancel, by Cauchy's integral."""
    contour = _CONTOUR_RADIUS * np.exp(2j * np.pi * np.arange(_CONTOUR_POINTS) / _CONTOUR_POINTS)
    values = _gev_entries(contour, scipy.special.gamma, scipy.special.digamma)
    series = np.fft.fft(values, norm="forward").real[:, :_SERIES_TERMS]
    return (series / _CONTOUR_RADIUS ** np.arange(_SERIES_TERMS)).T[::-1]


@jax.jit
def _standard_gev_information(xi: Array) -> Array:
    direct = _gev_entries(xi, lambda x: jnp.exp(positive_lgamma(x)), positive_digamma)
    # A loop over the terms compiles in a fraction of the time that they take written out.
    series = jnp.polyval(_gev_series().reshape(_SERIES_TERMS, -1, *[1] * xi.ndim), xi, unroll=4)
    return jnp.where(jnp.abs(xi) < _SERIES_WITHIN, series, jnp.stack(direct)) / (1 + 2 * xi)


def _gev_information(pair: tuple[int, int], mu: Array, sigma: Array, xi: Array) -> Array:
    return _standard_gev_information(xi)[_PAIRS.index(pair)] * (1 / sigma) ** (2 - pair.count(2))


def _gev_log_density(x: Array, mu: Array, sigma: Array, xi: Array) -> Array:
    y = _standardised((x - mu) / sigma, xi)
    return GUMBEL.log_density(y) - xi * y - jnp.log(sigma)


def _from_standard(y: Array, sigma: Array, xi: Array) -> Array:
    return sigma * y * exp_remainder(xi * y, 1)


def _gpd_skewness(triple: tuple[int, ...], sigma: Array, xi: Array) -> Array:
    one, two, three = (1 + k * xi for k in (1, 2, 3))
    common = (5 + 11 * xi + 4 * xi**2) / one
    tops = [(1 - xi) * one * two, 2 + 3 * xi - xi**2, common, 3 * common]
    entry = 2 * tops[sum(triple)] / (one * two**2 * three) * (1 / sigma) ** triple.count(0)
    return jnp.where(three > 0, entry, np.nan)


FAMILIES = {
    "gev": Family(
        log_density=_gev_log_density,
        in_support=lambda x, mu, sigma, xi: xi * (x - mu) > -sigma,
        sample=lambda random, shape, mu, sigma, xi: (
            mu + _from_standard(random.gumbel(size=shape), sigma, xi)
        ),
        shape=Shape(
            lambda y, *_: GUMBEL.log_density(y),
            lambda *_: [(0.0, 1.0)],
            lambda x, mu, sigma, xi: _standardised((x - mu) / sigma, xi),
            drift=lambda y, mu, sigma, xi: dict(enumerate(_drifts(y, sigma, xi))),
            outcome=lambda y, mu, sigma, xi: mu + _from_standard(y, sigma, xi),
            log_stretch=lambda y, mu, sigma, xi: xi * y,
        ),
        log_tails=lambda x, mu, sigma, xi: GUMBEL.log_tails(_standardised((x - mu) / sigma, xi)),
        closed_form={pair: partial(_gev_information, pair) for pair in _PAIRS},
        is_costly=True,
        pivot=GUMBEL.quantile,
        symmetry=Symmetry(location=0, scale=1, shape=2),
    ),
    "gpd": Family(
        log_density=lambda x, sigma, xi: -(1 + xi) * _standardised(x / sigma, xi) - jnp.log(sigma),
        in_support=lambda x, sigma, xi: (x >= 0) & (xi * x > -sigma),
        sample=lambda random, shape, sigma, xi: _from_standard(
            random.exponential(size=shape), sigma, xi
        ),
        shape=Shape(
            lambda y, *_: -y,
            lambda *_: [(0.0, 1.0)],
            lambda x, sigma, xi: _standardised(x / sigma, xi),
            ends=lambda *_: (0.0, np.inf),
            drift=lambda y, sigma, xi: dict(enumerate(_drifts(y, sigma, xi)[1:])),
            outcome=_from_standard,
            log_stretch=lambda y, sigma, xi: xi * y,
        ),
        log_tails=lambda x, sigma, xi: LOG_EXPONENTIAL.log_tails(
            jnp.log(_standardised(jnp.maximum(x, 0) / sigma, xi))
        ),
        closed_form={
            (0, 0): lambda sigma, xi: (1 / sigma) ** 2 / (1 + 2 * xi),
            (0, 1): lambda sigma, xi: (1 / sigma) / ((1 + xi) * (1 + 2 * xi)),
            (1, 1): lambda sigma, xi: 2 / ((1 + xi) * (1 + 2 * xi)),
        },
        skew_form={t: partial(_gpd_skewness, t) for t in combinations_with_replacement((0, 1), 3)},
        pivot=lambda log_odds: np.logaddexp(0, log_odds),
        symmetry=Symmetry(scale=0, shape=1),
    ),
}
