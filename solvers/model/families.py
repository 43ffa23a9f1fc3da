"""The formulas of each family. A new family is one entry here and one in `solvers.spec`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, random
from jax.scipy import special, stats

from solvers.model.expectations import Rule, gamma_rule, normal_rule, trigamma, two_point_rule
from solvers.model.expressions.functions import inv_logit
from solvers.spec.families import FAMILIES, Domain, FamilyInfo

Formula = Callable[..., Array]
Entries = Mapping[tuple[int, int], Formula]


@dataclass(frozen=True)
class Family:
    """Each formula takes the family's arguments last, as arrays that broadcast together."""

    info: FamilyInfo
    log_density: Formula  # (x, ...)
    in_support: Formula  # (x, ...)
    cdf: Formula  # (x, ...)
    sample: Formula  # (key, shape, ...)
    expectation_rule: Callable[..., Rule]
    # A shortcut to `score_covariance`: its upper triangle, without the entries that are zero.
    closed_form: Entries | None = None
    # The information about z where the last argument is link(z), exact where the link saturates.
    links: Mapping[str, Formula] = field(default_factory=dict)

    def information(self) -> Entries:
        """Return the upper triangle of the information about the arguments."""
        if self.closed_form is not None:
            return self.closed_form
        free = [i for i, kind in enumerate(self.info.arguments.values()) if kind != Domain.TRIALS]
        pairs = combinations_with_replacement(free, 2)
        return {pair: partial(self.score_covariance, pair) for pair in pairs}

    def score_covariance(self, pair: tuple[int, int], *arguments: Array) -> Array:
        """Return E[l_a l_b], with the scores l_a and l_b by autodiff."""
        full = jnp.broadcast_arrays(*arguments)
        nodes, weights = self.expectation_rule(*full)

        def score(position: int) -> Array:
            def log_density(moved: Array) -> Array:
                return self.log_density(nodes, *full[:position], moved, *full[position + 1 :])

            return jax.jvp(log_density, (full[position],), (jnp.ones_like(full[position]),))[1]

        return jnp.sum(weights * score(pair[0]) * score(pair[1]), axis=0)


def _is_count(x: Array) -> Array:
    return (x >= 0) & (x == jnp.floor(x))


def _probit_information(trials: Array, z: Array) -> Array:
    log_odds_variance = special.log_ndtr(z) + special.log_ndtr(-z)
    return trials * jnp.exp(2 * stats.norm.logpdf(z) - log_odds_variance)


def _binomial_log_density(x: Array, trials: Array, p: Array) -> Array:
    # JAX's betaln is good to only 1e-6.
    log_ways = (
        special.gammaln(trials + 1) - special.gammaln(x + 1) - special.gammaln(trials - x + 1)
    )
    return log_ways + special.xlogy(x, p) + special.xlog1py(trials - x, -p)


def _binomial_cdf(x: Array, trials: Array, p: Array) -> Array:
    successes = jnp.floor(x)
    inside = special.betainc(trials - successes, successes + 1, 1 - p)
    return jnp.where(x < 0, 0.0, jnp.where(x >= trials, 1.0, inside))


def _binomial_rule(trials: Array, p: Array) -> Rule:
    variance = trials * p * (1 - p)
    return two_point_rule(trials * p, variance, variance * (1 - 2 * p))


def _lognormal_rule(mu: Array, sigma: Array) -> Rule:
    nodes, weights = normal_rule(mu, sigma)
    return jnp.exp(nodes), weights


_NORMAL_INFORMATION: Entries = {
    (0, 0): lambda mu, sigma: (1 / sigma) ** 2,
    (1, 1): lambda mu, sigma: 2 * (1 / sigma) ** 2,
}
_BINOMIAL_LINKS: Mapping[str, Formula] = {
    "inv_logit": lambda trials, z: trials * inv_logit(z) * inv_logit(-z),
    "Phi": _probit_information,
    "exp": lambda trials, z: trials * jnp.exp(z) / -jnp.expm1(z),
}

_TABLE = [
    Family(
        FAMILIES["normal"],
        log_density=stats.norm.logpdf,
        in_support=lambda x, mu, sigma: jnp.isfinite(x),
        cdf=stats.norm.cdf,
        sample=lambda key, shape, mu, sigma: mu + sigma * random.normal(key, shape),
        expectation_rule=normal_rule,
        closed_form=_NORMAL_INFORMATION,
    ),
    Family(
        FAMILIES["lognormal"],
        log_density=lambda x, mu, sigma: stats.norm.logpdf(jnp.log(x), mu, sigma) - jnp.log(x),
        in_support=lambda x, mu, sigma: x > 0,
        cdf=lambda x, mu, sigma: stats.norm.cdf(jnp.log(jnp.maximum(x, 0)), mu, sigma),
        sample=lambda key, shape, mu, sigma: jnp.exp(mu + sigma * random.normal(key, shape)),
        expectation_rule=_lognormal_rule,
        closed_form=_NORMAL_INFORMATION,
    ),
    Family(
        FAMILIES["exponential"],
        log_density=lambda x, rate: jnp.log(rate) - rate * x,
        in_support=lambda x, rate: x >= 0,
        cdf=lambda x, rate: stats.expon.cdf(x, scale=1 / rate),
        sample=lambda key, shape, rate: random.exponential(key, shape) / rate,
        expectation_rule=lambda rate: two_point_rule(1 / rate, rate**-2, 2 * rate**-3),
        closed_form={(0, 0): lambda rate: (1 / rate) ** 2},
    ),
    Family(
        FAMILIES["gamma"],
        log_density=lambda x, k, rate: stats.gamma.logpdf(x, k, scale=1 / rate),
        in_support=lambda x, k, rate: x > 0,
        cdf=lambda x, k, rate: stats.gamma.cdf(x, k, scale=1 / rate),
        sample=lambda key, shape, k, rate: random.gamma(key, k, shape) / rate,
        expectation_rule=gamma_rule,
        closed_form={
            (0, 0): lambda k, rate: trigamma(k),
            (0, 1): lambda k, rate: -(1 / rate),
            (1, 1): lambda k, rate: k * (1 / rate) ** 2,
        },
    ),
    Family(
        FAMILIES["poisson"],
        log_density=lambda x, mean: special.xlogy(x, mean) - mean - special.gammaln(x + 1),
        in_support=lambda x, mean: _is_count(x),
        cdf=stats.poisson.cdf,
        sample=lambda key, shape, mean: random.poisson(key, mean, shape),
        expectation_rule=lambda mean: two_point_rule(mean, mean, mean),
        closed_form={(0, 0): lambda mean: 1 / mean},
        links={"exp": jnp.exp},
    ),
    Family(
        FAMILIES["binomial"],
        log_density=_binomial_log_density,
        in_support=lambda x, trials, p: _is_count(x) & (x <= trials),
        cdf=_binomial_cdf,
        sample=lambda key, shape, trials, p: random.binomial(key, trials, p, shape),
        expectation_rule=_binomial_rule,
        closed_form={(1, 1): lambda trials, p: trials / (p * (1 - p))},
        links=_BINOMIAL_LINKS,
    ),
    Family(
        FAMILIES["bernoulli"],
        log_density=lambda x, p: special.xlogy(x, p) + special.xlog1py(1 - x, -p),
        in_support=lambda x, p: (x == 0) | (x == 1),
        cdf=stats.bernoulli.cdf,
        sample=lambda key, shape, p: random.bernoulli(key, p, shape),
        expectation_rule=lambda p: _binomial_rule(jnp.ones_like(p), p),
        closed_form={(0, 0): lambda p: 1 / (p * (1 - p))},
        links={name: partial(link, 1.0) for name, link in _BINOMIAL_LINKS.items()},
    ),
]
FORMULAS = {family.info.name: family for family in _TABLE}


def in_domain(domain: Domain, value: Any) -> Any:
    """Return flags for a NumPy or a JAX array."""
    finite = abs(value) < jnp.inf
    match domain:
        case Domain.REAL:
            return finite
        case Domain.POSITIVE:
            return finite & (value > 0)
        case Domain.NEGATIVE:
            return finite & (value < 0)
        case Domain.PROBABILITY:
            return (value > 0) & (value < 1)
        case Domain.TRIALS:
            return finite & (value >= 0) & (value == value.round())
