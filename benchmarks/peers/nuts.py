"""NumPyro's NUTS for the LHC signal, with the characteristic solved at each step.

It has the field that an expert derives, which is far quicker than autodiff through an inverse.
"""

import time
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
_WARM_UP = 500


class Sampled(NamedTuple):
    seconds: float  # on one core, without compilation or warm-up
    limit: float
    standard_error: float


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


def upper_limit(constants: dict, data: dict, level: float, draws: int) -> Sampled:
    t, u = (np.atleast_1d(constants[name]) for name in "tu")
    n, y, z = (np.atleast_1d(data[name]) for name in "nyz")

    def potential(logs: Array) -> Array:
        s, (b, eps) = jnp.exp(logs[0]), jnp.exp(logs[1:]).reshape(2, -1)
        pairs = (n, eps * s + b), (y, t * b), (z, u * eps)
        log_likelihood = sum(jnp.sum(count * jnp.log(mean) - mean) for count, mean in pairs)
        return -(log_likelihood + _log_prior(s, b, eps, t, u) + logs.sum())

    kernel, start = NUTS(potential_fn=potential), np.log(np.r_[5.0, (y + 1) / t, (z + 1) / u])
    chain = MCMC(kernel, num_warmup=_WARM_UP, num_samples=1, progress_bar=False)
    chain.warmup(jax.random.key(0), init_params=start)

    def step(state: object, _: None) -> tuple[object, Array]:
        state = kernel.sample(state, (), {})
        return state, state.z[0]

    state = chain.post_warmup_state
    run = jax.jit(lambda state: jax.lax.scan(step, state, length=draws)[1]).lower(state).compile()
    begun = time.perf_counter()
    signal = np.exp(run(state))
    seconds = time.perf_counter() - begun
    error = float(array_stats.mcse(signal[None], method="quantile", prob=level))
    return Sampled(seconds, float(np.quantile(signal, level)), error)
