"""Plain `vmap(diffeqsolve)`."""

import diffrax
import jax
import numpy as np
from jax import Array

from benchmarks.peers.by_autodiff import log_prior, slope
from benchmarks.peers.by_hand import Solver

_TOLERANCE = 1e-7


def prepare(t: np.ndarray, u: np.ndarray) -> Solver:
    def one(start: Array) -> Array:
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda _, state, __: slope(state, t, u)),
            diffrax.Tsit5(),  # faster here than Dopri8
            t0=start[0],
            t1=1.0,
            dt0=None,
            y0=start,
            stepsize_controller=diffrax.PIDController(rtol=_TOLERANCE, atol=_TOLERANCE),
        )
        return log_prior(solution.ys[-1], t, u)

    many = jax.jit(jax.vmap(one))
    return lambda s, b, eps: np.asarray(many(np.column_stack([s, b, eps, 0 * s])))
