"""The hand-derived field in a compiled DOP853 loop, for machines without heyoka."""

import numba
import numpy as np
from scipy.integrate import DOP853

from benchmarks.peers.by_hand import Solver, slopes, solver

_TOLERANCE = 1e-6
_A, _B, _C, _E = (np.ascontiguousarray(x) for x in (DOP853.A, DOP853.B, DOP853.C, DOP853.E5[:-1]))
_slopes = numba.njit(slopes, fastmath=True, inline="always")


@numba.njit(fastmath=True)
def _combine(weights: np.ndarray, stages: np.ndarray, count: int) -> tuple[float, float, float]:
    b = eps = gain = 0.0
    for i in range(count):
        b += weights[i] * stages[i, 0]
        eps += weights[i] * stages[i, 1]
        gain += weights[i] * stages[i, 2]
    return b, eps, gain


@numba.njit(fastmath=True)
def _follow(rows: np.ndarray) -> np.ndarray:
    ends, stages = np.empty((3, rows.shape[1])), np.empty((len(_B), 3))
    for point in range(rows.shape[1]):
        s, b, eps, per_t, per_u = rows[:, point]
        gain, step = 0.0, (1 - s) / 2
        while abs(1 - s) > 1e-14:
            step = step if abs(step) < abs(1 - s) else 1 - s
            for i in range(len(_B)):
                db, de, _ = _combine(_A[i], stages, i)
                stages[i] = _slopes(s + _C[i] * step, b + step * db, eps + step * de, per_t, per_u)
            db, de, dg = _combine(_E, stages, len(_B))
            ratio = abs(step) * max(abs(db / b), abs(de / eps), abs(dg)) / _TOLERANCE + 1e-30
            if ratio <= 1:
                db, de, dg = _combine(_B, stages, len(_B))
                s, b, eps, gain = s + step, b + step * db, eps + step * de, gain + step * dg
            step *= min(5, max(0.2, 0.9 * ratio ** (-1 / 6)))
        ends[:, point] = b, eps, gain
    return ends


def prepare(t: np.ndarray, u: np.ndarray) -> Solver:
    return solver(t, u, _follow)
