"""The hand-derived field in heyoka's SIMD Taylor integrator."""

import heyoka as hy
import numpy as np

from benchmarks.peers.by_hand import Solver, slopes, solver

_BATCH = 32  # wider is no faster; narrower pays more for Python
_TOLERANCE = 1e-6  # shared among the channels, whose errors add


def prepare(t: np.ndarray, u: np.ndarray) -> Solver:
    b, eps, _ = variables = hy.make_vars("b", "eps", "gain")
    system = list(zip(variables, slopes(hy.time, b, eps, hy.par[0], hy.par[1]), strict=True))
    integrator = hy.taylor_adaptive_batch(
        system,
        np.ones((3, _BATCH)),
        tol=_TOLERANCE / len(t),
        pars=np.ones((2, _BATCH)),
        fast_math=True,
    )
    state, parameters = integrator.state, integrator.pars

    def follow(rows: np.ndarray) -> np.ndarray:
        count = rows.shape[1]
        rows = np.pad(rows, [(0, 0), (0, -count % _BATCH)], mode="edge")
        ends = np.vstack([rows[1:3], np.zeros(rows.shape[1])])
        for start in range(0, count, _BATCH):
            batch = slice(start, start + _BATCH)
            integrator.set_time(rows[0, batch].tolist())
            state[:], parameters[:] = ends[:, batch], rows[3:, batch]
            integrator.propagate_until(1.0)
            ends[:, batch] = state
        return ends[:, :count]

    return solver(t, u, follow)
