"""Families on the whole numbers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special, stats

from solvers.model.families.family import Family, Formula, Shape
from solvers.model.special import (
    Curve,
    digamma_rise,
    expm1,
    inv_logit,
    lbeta,
    log_gamma_tails,
    log_inv_logit,
    log_normal_cdf,
    log_rising,
    polynomial,
    positive_lgamma,
    tanh,
)
from solvers.model.tangents import Tensor

_DISPERSION_NODES = 120
_BETA_BINOMIAL_PAIRS = [(1, 1), (1, 2), (2, 2)]


def _counting(log_mass: Formula, moments: Callable[..., Any], most: Callable[..., Any]) -> Shape:
    def peaks(*arguments: Array) -> list[tuple[Array, Array]]:
        mean, variance = moments(*arguments)
        return [(mean, jnp.sqrt(1 + variance))]

    return Shape(log_mass, peaks, ends=lambda *at: (0.0, most(*at)), discrete=True)


def _is_count(x: Array, *_: Array) -> Array:
    return (x >= 0) & (x == jnp.floor(x))


def _is_among_trials(x: Array, trials: Array, *_: Array) -> Array:
    return _is_count(x) & (x <= trials)


def _poisson_log_mass(x: Array, mean: Array) -> Array:
    return special.xlogy(x, mean) - mean - positive_lgamma(x + 1)


def _binomial_log_mass(x: Array, trials: Array, p: Array) -> Array:
    return _log_multisets(x, trials - x + 1) + special.xlogy(x, p) + special.xlog1py(trials - x, -p)


def _bernoulli_log_mass(x: Array, p: Array) -> Array:
    return special.xlogy(x, p) + special.xlog1py(1 - x, -p)


def _binomial_cdf(x: Array, trials: Array, p: Array) -> Array:
    successes = jnp.floor(x)
    inside = special.betainc(trials - successes, successes + 1, 1 - p)
    return jnp.where(x < 0, 0.0, jnp.where(x >= trials, 1.0, inside))


def _binomial_link(log_slope: Curve, log_p: Curve, log_rest: Curve) -> tuple[Formula, Formula]:
    """Take the logarithms of p'(z), p and 1 - p."""

    def moment(power: int, trials: Array, z: Array) -> Array:
        return trials * jnp.exp(power * log_slope(z) - (power - 1) * (log_p(z) + log_rest(z)))

    return partial(moment, 2), lambda n, z: moment(3, n, z) * (1 - 2 * jnp.exp(log_p(z)))


def _logit_information(trials: Array, z: Array) -> Array:
    return trials * inv_logit(z) * inv_logit(-z)


# The logarithms of p and of 1 - p, where p is a link function of z.
LOG_CHANCES: Mapping[str, tuple[Curve, Curve]] = {
    "inv_logit": (log_inv_logit, lambda z: log_inv_logit(-z)),
    "Phi": (log_normal_cdf, lambda z: log_normal_cdf(-z)),
    "exp": (lambda z: z, lambda z: jnp.log(-expm1(z))),
}
_BINOMIAL_LINKS: Mapping[str, tuple[Formula, Formula]] = {
    "inv_logit": (_logit_information, lambda n, z: -_logit_information(n, z) * tanh(z / 2)),
    "Phi": _binomial_link(stats.norm.logpdf, *LOG_CHANCES["Phi"]),
    "exp": _binomial_link(lambda z: z, *LOG_CHANCES["exp"]),
}


def _binomial_skewness(trials: Array | float, p: Array) -> Array:
    return trials * (1 - 2 * p) * (1 / (p * (1 - p))) ** 2


def _log_multisets(x: Array, kinds: Array) -> Array:
    """Return the log of (kinds + x - 1) choose x, with its digits when either is large."""
    return -lbeta(x + 1, kinds) - jnp.log(x + kinds)


def _negative_binomial_log_mass(x: Array, mu: Array, phi: Array) -> Array:
    return _log_multisets(x, phi) - phi * jnp.log1p(mu / phi) - special.xlog1py(x, phi / mu)


def _dispersion_information(mu: Array, phi: Array) -> Array:
    """Return the sum over j > 1 of B(j, phi) p^j / j, where p = mu / (mu + phi).

    As an integral, of (1 - t)^(phi - 1) g(p t) / t with g(w) = -log(1 - w) - w, it costs the same
    for any mean, and does not cancel as phi grows. The trapezoid rule in logit(t) is exact to
    about 1e-12, once g(p) t is taken out to end the slow tail that a small phi gives.
    """
    p, rest = mu / (mu + phi), phi / (mu + phi)

    def g(t: Array, untaken: Array) -> Array:
        w = p * t
        u = w / (2 - w)
        series = w * u + 2 * u**3 * polynomial([1 / (2 * k + 3) for k in range(10)], u**2)
        return jnp.where(w < 0.25, series, -jnp.log(rest + p * untaken) - w)

    fixed = jax.lax.stop_gradient(phi)
    first, last = -17 - jnp.log1p(fixed), jnp.log(jnp.expm1(jnp.minimum(38 / fixed, 56)))
    spacing, at_one = (last - first) / _DISPERSION_NODES, g(jnp.ones(1), jnp.zeros(1))

    def add_node(index: Array, total: Array) -> Array:
        s = first + spacing * (index + 0.5)
        t = inv_logit(s)
        weight = jnp.exp(phi * jax.nn.log_sigmoid(-s))
        return total + weight * (g(t, inv_logit(-s)) - at_one * t**2)

    total = jax.lax.fori_loop(0, _DISPERSION_NODES, add_node, jnp.zeros_like(p))
    return spacing * total + at_one / phi / (phi + 1)


def _beta_binomial_log_weight(x: Array, trials: Array, a: Array, b: Array) -> Array:
    return _log_multisets(x, a) + _log_multisets(trials - x, b)


@jax.jit
def _beta_binomial_information(trials: Array, a: Array, b: Array) -> Tensor:
    """Sum over the outcomes by recurrence, which compiles far faster than the quadrature."""

    def add_outcome(x: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        log_mass, scores, sums = state
        factors = jnp.concatenate([jnp.ones_like(scores[:1]), scores])
        sums += jnp.where(x <= trials, jnp.exp(log_mass) * factors[:, None] * factors, 0)
        up, down = a + x, b + (trials - x - 1)
        log_mass += jnp.log(up * (trials - x) / (down * (x + 1)))
        return log_mass, scores + jnp.stack([1 / up, -1 / down]), sums

    # The first values only keep the sums in range and centred, so they need no derivative.
    trials, a, b = jnp.broadcast_arrays(trials, a, b)
    n, fixed_a, fixed_b = jax.lax.stop_gradient((trials, a, b))
    centre = digamma_rise(fixed_a + fixed_b, n)
    first = (
        log_rising(fixed_b, n) - log_rising(fixed_a + fixed_b, n),
        jnp.stack([-centre, digamma_rise(fixed_b, n) - centre]),
        jnp.zeros((3, 3, *a.shape)),
    )
    *_, sums = jax.lax.fori_loop(0, n.max().astype(int) + 1, add_outcome, first)
    sums /= sums[0, 0]
    return {(i, j): sums[i, j] - sums[0, i] * sums[0, j] for i, j in _BETA_BINOMIAL_PAIRS}


def _beta_binomial_moments(trials: Array, a: Array, b: Array) -> tuple[Array, Array]:
    p = a / (a + b)
    return trials * p, trials * p * (1 - p) * (a + b + trials) / (a + b + 1)


def _binomial_sample(random: np.random.Generator, shape: Any, trials: Any, p: Any) -> Any:
    return random.binomial(np.asarray(trials, dtype=int), p, shape)


_BETA_BINOMIAL = _counting(_beta_binomial_log_weight, _beta_binomial_moments, lambda n, *_: n)

FAMILIES = {
    "poisson": Family(
        log_density=_poisson_log_mass,
        in_support=_is_count,
        sample=lambda random, shape, mean: random.poisson(mean, shape),
        shape=_counting(_poisson_log_mass, lambda mean: (mean, mean), lambda _: np.inf),
        log_tails=lambda x, mean: log_gamma_tails(jnp.clip(jnp.floor(x) + 1, 0, 1e18), mean)[::-1],
        closed_form={(0, 0): lambda mean: 1 / mean},
        skew_form={(0, 0, 0): lambda mean: (1 / mean) ** 2},
        links={"exp": (jnp.exp, jnp.exp)},
    ),
    "binomial": Family(
        log_density=_binomial_log_mass,
        in_support=_is_among_trials,
        sample=_binomial_sample,
        shape=_counting(_binomial_log_mass, lambda n, p: (n * p, n * p * (1 - p)), lambda n, _: n),
        cdf=_binomial_cdf,
        closed_form={(1, 1): lambda trials, p: trials / (p * (1 - p))},
        skew_form={(1, 1, 1): _binomial_skewness},
        links=_BINOMIAL_LINKS,
    ),
    "bernoulli": Family(
        log_density=_bernoulli_log_mass,
        in_support=lambda x, p: (x == 0) | (x == 1),
        sample=lambda random, shape, p: random.binomial(1, p, shape),
        shape=_counting(_bernoulli_log_mass, lambda p: (p, p * (1 - p)), lambda _: 1.0),
        cdf=stats.bernoulli.cdf,
        closed_form={(0, 0): lambda p: 1 / (p * (1 - p))},
        skew_form={(0, 0, 0): partial(_binomial_skewness, 1.0)},
        links={
            name: (partial(g, 1.0), partial(t, 1.0)) for name, (g, t) in _BINOMIAL_LINKS.items()
        },
    ),
    "neg_binomial_2": Family(
        log_density=_negative_binomial_log_mass,
        in_support=_is_count,
        sample=lambda random, shape, mu, phi: random.poisson(random.gamma(phi, mu / phi, shape)),
        shape=_counting(
            _negative_binomial_log_mass, lambda mu, phi: (mu, mu + mu**2 / phi), lambda *_: np.inf
        ),
        cdf=lambda x, mu, phi: jnp.where(
            x < 0, 0, special.betainc(phi, jnp.floor(x) + 1, phi / (mu + phi))
        ),
        closed_form={
            (0, 0): lambda mu, phi: (1 / mu) / (1 + mu / phi),
            (1, 1): _dispersion_information,
        },
        is_costly=True,
    ),
    "beta_binomial": Family(
        log_density=lambda x, n, a, b: (
            _beta_binomial_log_weight(x, n, a, b) - _log_multisets(n, a + b)
        ),
        in_support=_is_among_trials,
        sample=lambda random, shape, trials, a, b: _binomial_sample(
            random, shape, trials, random.beta(a, b, shape)
        ),
        shape=_BETA_BINOMIAL,
        cdf=_BETA_BINOMIAL.cdf,
        closed_form={
            pair: partial(lambda pair, *at: _beta_binomial_information(*at)[pair], pair)
            for pair in _BETA_BINOMIAL_PAIRS
        },
        is_costly=True,
        most_trials=1000,
    ),
}
