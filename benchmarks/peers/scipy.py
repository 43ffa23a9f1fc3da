"""SciPy's `solve_ivp`, point by point, on the compiled autodiff field."""

from functools import partial

import jax
import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.peers.by_autodiff import lhc_information, log_prior, slope
from benchmarks.peers.by_hand import Solver

_TOLERANCE = 1e-7


def prepare(t: np.ndarray, u: np.ndarray) -> Solver:
    information = partial(lhc_information, t=t, u=u)
    field = jax.jit(lambda _, state: slope(state, information))
    finish = jax.jit(lambda end: log_prior(end, information))

    def one(start: np.ndarray) -> float:
        path = solve_ivp(field, (start[0], 1), start, "DOP853", rtol=_TOLERANCE, atol=_TOLERANCE)
        return float(finish(path.y[:, -1]))

    return lambda s, b, eps: np.array([one(row) for row in np.column_stack([s, b, eps, 0 * s])])
