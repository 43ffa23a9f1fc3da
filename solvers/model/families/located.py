"""Families in which some increasing function of x has a location and a scale."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import combinations_with_replacement
from operator import mul
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.scipy import special, stats

from solvers.model.families.family import (
    Entries,
    Family,
    Formula,
    Shape,
    Symmetry,
    is_finite,
    is_positive,
    log_or_least,
)
from solvers.model.families.standard import (
    CAUCHY,
    GUMBEL,
    LAPLACE,
    LOG_EXPONENTIAL,
    LOGISTIC,
    NORMAL,
    Standard,
    censored_above,
    mirror,
)
from solvers.model.tangents import Tensor

_LOCATION, _SCALE = 0, 1
_TABLE_ERROR = 1e-13


def _located(
    standard: Standard,
    log_density: Formula,
    in_support: Formula,
    to_standard: Formula,
    from_standard: Formula,
    roles: Mapping[int, tuple[int, Formula]],
    symmetry: Symmetry,
    log_stretch: Formula = Shape.log_stretch,
) -> Family:
    """`roles` says which of the two each argument moves, and how fast, in units of the scale."""

    def positions(order: int) -> list[tuple[int, ...]]:
        return list(combinations_with_replacement(roles, order))

    def pick(moments: Sequence[Any], arguments: tuple[int, ...]) -> Any:
        return moments[sum(roles[a][0] for a in arguments)]

    def entry(arguments: tuple[int, ...], moments: Sequence[Any], *at: Array) -> Array:
        return pick(moments, arguments) * reduce(mul, (roles[a][1](*at) for a in arguments))

    def form(moments: Sequence[float]) -> Entries:
        nonzero = (p for p in positions(len(moments) - 1) if pick(moments, p))
        return {p: partial(entry, p, moments) for p in nonzero}

    def drift(y: Array, *at: Array) -> dict[int, Array]:
        return {a: -rate(*at) * (y if role == _SCALE else 1) for a, (role, rate) in roles.items()}

    def censored_form(
        order: int, below: Array | None, above: Array | None, *at: Array
    ) -> tuple[Tensor, dict[int, Array]]:
        sides = []
        if above is not None:
            sides.append(censored_above(standard, order)(to_standard(above, *at)))
        if below is not None:
            sides.append(mirror(censored_above(standard.mirrored, order)(-to_standard(below, *at))))
        kept, size = sides[0], sides[0]
        if len(sides) == 2:  # what each side loses adds up
            size = tuple(map(jnp.asarray, standard.moments(order)))
            kept = tuple(a + b - whole for a, b, whole in zip(*sides, size, strict=True))
        errors = {a: _TABLE_ERROR * jnp.abs(entry((a,) * order, size, *at)) for a in roles}
        return {p: entry(p, kept, *at) for p in positions(order)}, errors

    return Family(
        log_density,
        in_support,
        sample=lambda random, shape, *at: from_standard(
            standard.quantile(random.logistic(size=shape)), *at
        ),
        shape=Shape(
            lambda y, *_: standard.log_density(y),
            lambda *_: [(0.0, 1.0)],
            to_standard,
            drift=drift,
            outcome=from_standard,
            log_stretch=log_stretch,
            kinks=standard.kinks,
        ),
        log_tails=lambda x, *at: standard.log_tails(to_standard(x, *at)),
        closed_form=form(standard.information),
        skew_form=form(standard.skewness),
        censored_form=censored_form if standard.has_light_tails else None,
        pivot=standard.quantile,
        symmetry=symmetry,
    )


def _per_scale(mu: Array, sigma: Array) -> Array:
    return 1 / sigma


_PLAIN_ROLES = {0: (_LOCATION, _per_scale), 1: (_SCALE, _per_scale)}


def _plain(standard: Standard) -> Family:
    return _located(
        standard,
        lambda x, mu, sigma: standard.log_density((x - mu) / sigma) - jnp.log(sigma),
        is_finite,
        lambda x, mu, sigma: (x - mu) / sigma,
        lambda y, mu, sigma: mu + sigma * y,
        _PLAIN_ROLES,
        Symmetry(location=0, scale=1),
    )


def _power(standard: Standard, log_density: Formula, in_support: Callable[..., Array]) -> Family:
    return _located(
        standard,
        log_density,
        in_support,
        lambda x, alpha, sigma: alpha * (log_or_least(x) - jnp.log(sigma)),
        lambda y, alpha, sigma: sigma * jnp.exp(y / alpha),
        {
            0: (_SCALE, lambda alpha, sigma: -1 / alpha),
            1: (_LOCATION, lambda alpha, sigma: alpha / sigma),
        },
        Symmetry(scale=1, shape=0),
        lambda y, alpha, sigma: y / alpha,
    )


def _weibull_log_density(x: Array, alpha: Array, sigma: Array) -> Array:
    return jnp.log(alpha / sigma) + special.xlogy(alpha - 1, x / sigma) - (x / sigma) ** alpha


def _frechet_log_density(x: Array, alpha: Array, sigma: Array) -> Array:
    return GUMBEL.log_density(alpha * jnp.log(x / sigma)) + jnp.log(alpha / x)


FAMILIES = {
    "normal": _plain(NORMAL),
    "logistic": _plain(LOGISTIC),
    "cauchy": _plain(CAUCHY),
    "double_exponential": _plain(LAPLACE),
    "gumbel": _plain(GUMBEL),
    "weibull": _power(LOG_EXPONENTIAL, _weibull_log_density, lambda x, *_: x >= 0),
    "frechet": _power(GUMBEL, _frechet_log_density, is_positive),
    "lognormal": _located(
        NORMAL,
        lambda x, mu, sigma: stats.norm.logpdf(jnp.log(x), mu, sigma) - jnp.log(x),
        is_positive,
        lambda x, mu, sigma: (log_or_least(x) - mu) / sigma,
        lambda y, mu, sigma: jnp.exp(mu + sigma * y),
        _PLAIN_ROLES,
        Symmetry(location=0, shape=1, unit=lambda mu, sigma: jnp.exp(mu)),
        lambda y, mu, sigma: sigma * y,
    ),
    "exponential": _located(
        LOG_EXPONENTIAL,
        lambda x, rate: jnp.log(rate) - rate * x,
        lambda x, rate: x >= 0,
        lambda x, rate: log_or_least(x) + jnp.log(rate),
        lambda y, rate: jnp.exp(y) / rate,
        {0: (_LOCATION, lambda rate: -1 / rate)},
        Symmetry(scale=0, unit=lambda rate: 1 / rate),
        lambda y, rate: y,
    ),
    "pareto": _located(
        LOG_EXPONENTIAL,
        lambda x, y_min, alpha: stats.pareto.logpdf(x, alpha, scale=y_min),
        lambda x, y_min, alpha: x >= y_min,
        lambda x, y_min, alpha: log_or_least(log_or_least(x / y_min)) + jnp.log(alpha),
        lambda y, y_min, alpha: y_min * jnp.exp(jnp.exp(y) / alpha),
        {1: (_LOCATION, lambda y_min, alpha: -1 / alpha)},
        Symmetry(scale=0, shape=1),
        lambda y, y_min, alpha: y + jnp.exp(y) / alpha,
    ),
}
