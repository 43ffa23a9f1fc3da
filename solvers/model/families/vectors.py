"""Families with a vector for an argument, on its last axis."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special, stats

from solvers.model.families.family import Family


def _chance_of(x: Array, theta: Array) -> Array:
    return jnp.sum(jnp.where(x[..., None] == jnp.arange(theta.shape[-1]) + 1, theta, 0), axis=-1)


def _multinomial_log_mass(x: Array, theta: Array, trials: Array) -> Array:
    each = special.xlogy(x, theta) - special.gammaln(x + 1)
    return special.gammaln(trials + 1) + each.sum(axis=-1)


def _tallies(random: np.random.Generator, shape: Any, theta: Any, trials: Any) -> Any:
    chances = np.asarray(theta) / np.sum(theta, axis=-1, keepdims=True)
    return random.multinomial(np.asarray(trials, dtype=int), chances, shape)


FAMILIES = {
    "categorical": Family(
        log_density=lambda x, theta: jnp.log(_chance_of(x, theta)),
        in_support=lambda x, theta: _chance_of(x, jnp.ones_like(theta)) > 0,
        sample=lambda random, shape, theta: 1 + _tallies(random, shape, theta, 1).argmax(axis=-1),
        cdf=lambda x, theta: jnp.sum(
            jnp.where(x[..., None] >= jnp.arange(theta.shape[-1]) + 1, theta, 0), axis=-1
        ),
    ),
    "multinomial": Family(
        log_density=_multinomial_log_mass,
        in_support=lambda x, theta, trials: (
            ((x >= 0) & (x == jnp.floor(x))).all(axis=-1) & (x.sum(axis=-1) == trials)
        ),
        sample=_tallies,
    ),
    "multi_normal": Family(
        log_density=lambda x, mu, sigma: jnp.asarray(
            stats.multivariate_normal.logpdf(x, mu, sigma)
        ),
        in_support=lambda x, mu, sigma: jnp.isfinite(x).all(axis=-1),
        sample=lambda random, shape, mu, sigma: (
            mu + np.matvec(np.linalg.cholesky(sigma), random.normal(size=(*shape, sigma.shape[-1])))
        ),
    ),
}
