"""Plain `vmap(diffeqsolve)`."""

from functools import partial

import diffrax
import jax
import numpy as np
from jax import Array

from benchmarks.peers.by_autodiff import Information, lhc_information, log_prior, slope
from benchmarks.peers.by_hand import Solver

_TOLERANCE = 1e-7


def prepare(t: np.ndarray, u: np.ndarray) -> Solver:
    return solver_for(partial(lhc_information, t=t, u=u))


def solver_for(information: Information) -> Solver:
    def one(start: Array) -> Array:
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda _, state, __: slope(state, information)),
            diffrax.Tsit5(),  # faster here than Dopri8
            t0=start[0],
            t1=1.0,
            dt0=None,
            y0=start,
            stepsize_controller=diffrax.PIDController(rtol=_TOLERANCE, atol=_TOLERANCE),
        )
        return log_prior(solution.ys[-1], information)

    many = jax.jit(jax.vmap(one))
    return lambda first, *rest: np.asarray(many(np.column_stack([first, *rest, 0 * first])))
