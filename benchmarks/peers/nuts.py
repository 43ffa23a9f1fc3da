"""NumPyro's NUTS for the LHC signal, with the characteristic solved at each step.

It has the field that an expert derives, which is far quicker than autodiff through an inverse.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from arviz_stats.base import array_stats
from jax import Array
from numpyro.infer import MCMC, NUTS

from benchmarks.peers.by_hand import slopes

jax.config.update("jax_enable_x64", True)

_TOLERANCE = 1e-4  # that matchprior asks of the prior within a posterior
_WARM_UP, _LOOP_DRAWS = 500, 1000


class Sampled(NamedTuple):
    seconds: float  # on one core, without compilation
    limit: float
    standard_error: float
    spread: float


def _log_prior(s: Array, b: Array, eps: Array, t: Array, u: Array) -> Array:
    def field(clock: Array, state: tuple[Array, ...], _: None) -> tuple[Array, ...]:
        return tuple((1 - s) * x for x in slopes(s + (1 - s) * clock, *state[:2], 1 / t, 1 / u))

    def variance(s: Array | float, b: Array, eps: Array) -> Array:
        return eps * s + b + b / t + s**2 * eps / u

    (b_foot,), (eps_foot,), (gain,) = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Tsit5(),
        0.0,
        1.0,
        None,
        (b, eps, 0 * b),
        stepsize_controller=diffrax.PIDController(rtol=_TOLERANCE, atol=_TOLERANCE / 100),
        max_steps=256,
        throw=False,
    ).ys
    nuisance = variance(1.0, b_foot, eps_foot) / (b_foot * eps_foot * (eps_foot + b_foot))
    precision = jnp.sum(eps**2 / variance(s, b, eps))
    return jnp.sum(jnp.log(nuisance) / 2 + gain) + jnp.log(precision) / 2


def _log_jeffreys(s: Array, b: Array, eps: Array, t: Array, u: Array) -> Array:
    mean = eps * s + b
    variance = mean + b / t + s**2 * eps / u
    return (jnp.log(variance / (b * eps * mean)).sum() + jnp.log(jnp.sum(eps**2 / variance))) / 2


def _potential(log_prior: Callable, t: Array, u: Array, counts: Array, logs: Array) -> Array:
    s, (b, eps) = jnp.exp(logs[0]), jnp.exp(logs[1:]).reshape(2, -1)
    means = jnp.stack([eps * s + b, t * b, u * eps])
    log_likelihood = jnp.sum(counts * jnp.log(means) - means)
    return -(log_likelihood + log_prior(s, b, eps, t, u) + logs.sum())


def in_a_loop(constants: dict, sets: np.ndarray, prior: str, level: float) -> list[Sampled]:
    """One short chain for each data set. Its warm-up is timed, and all is compiled just once."""
    t, u = (np.atleast_1d(constants[name]) for name in "tu")
    log_prior = {"matching": _log_prior, "jeffreys": _log_jeffreys}[prior]

    @jax.jit
    def signal(counts: Array, key: Array) -> Array:
        kernel = NUTS(potential_fn=partial(_potential, log_prior, t, u, counts))
        start = jnp.log(
            jnp.concatenate([jnp.array([5.0]), (counts[1] + 1) / t, (counts[2] + 1) / u])
        )
        state = kernel.init(key, _LOOP_DRAWS, start, (), {})
        logs = jax.lax.scan(partial(_step, kernel), state, length=2 * _LOOP_DRAWS)[1]
        return jnp.exp(logs[_LOOP_DRAWS:])

    def timed(index: int) -> Sampled:
        begun = time.perf_counter()
        draws = np.asarray(signal(sets[index], jax.random.key(index)))
        return _summary(time.perf_counter() - begun, draws, level)

    timed(0)
    return list(map(timed, range(len(sets))))


def _step(kernel: NUTS, state: object, _: None) -> tuple[object, Array]:
    state = kernel.sample(state, (), {})
    return state, state.z[0]


def _summary(seconds: float, signal: np.ndarray, level: float) -> Sampled:
    error = float(array_stats.mcse(signal[None], method="quantile", prob=level))
    return Sampled(seconds, float(np.quantile(signal, level)), error, float(signal.std()))


def upper_limit(constants: dict, data: dict, level: float, draws: int) -> Sampled:
    """Its time leaves out the warm-up."""
    t, u = (np.atleast_1d(constants[name]) for name in "tu")
    _, y, z = counts = np.stack([np.atleast_1d(data[name]) for name in "nyz"])
    kernel = NUTS(potential_fn=partial(_potential, _log_prior, t, u, counts))
    start = np.log(np.r_[5.0, (y + 1) / t, (z + 1) / u])
    chain = MCMC(kernel, num_warmup=_WARM_UP, num_samples=1, progress_bar=False)
    chain.warmup(jax.random.key(0), init_params=start)

    state, step = chain.post_warmup_state, partial(_step, kernel)
    run = jax.jit(lambda state: jax.lax.scan(step, state, length=draws)[1]).lower(state).compile()
    begun = time.perf_counter()
    signal = np.exp(run(state))
    return _summary(time.perf_counter() - begun, signal, level)
