"""pyhf's asymptotic upper limit, for one bin with a constrained background and efficiency."""

import time

import numpy as np
import pyhf
from pyhf.infer.intervals.upper_limits import upper_limit
from scipy.optimize import brentq

_SCAN_POINTS = 21  # as in pyhf's own examples


def seconds_for_a_limit(constants: dict, data: dict, highest: float, scan: bool) -> float:
    """By default pyhf finds a root. With `scan` it interpolates, which is quicker and rougher."""

    def sample(name: str, count: float, scale: float, *more: dict) -> dict:
        shape = {"name": name, "type": "shapesys", "data": [count**0.5 / scale]}
        return {"name": name, "data": [count / scale], "modifiers": [shape, *more]}

    signal = {"name": "s", "type": "normfactor", "data": None}
    samples = [
        sample("eps", data["z"], constants["u"], signal),
        sample("b", data["y"], constants["t"]),
    ]
    channels, parameters = (
        [{"name": "bin", "samples": samples}],
        [{"name": "s", "bounds": [[0, highest]]}],
    )
    model = pyhf.Model({"channels": channels, "parameters": parameters}, poi_name="s")
    points = np.linspace(0, highest / 2, _SCAN_POINTS) if scan else None
    begun = time.perf_counter()
    upper_limit([data["n"], *model.config.auxdata], model, points)
    return time.perf_counter() - begun


def limit_of_workspace(given: dict) -> tuple[float, float]:
    """Return the seconds, once any compilation is done, and the limit."""
    pyhf.set_backend("jax", precision="64b")
    workspace = pyhf.Workspace(given)
    model = workspace.model()
    data = workspace.data(model)
    pyhf.infer.hypotest(1.0, data, model)
    begun = time.perf_counter()
    # pyhf's own search also finds five expected limits, and fails with its JAX backend.
    limit = brentq(
        lambda mu: float(pyhf.infer.hypotest(mu, data, model)) - 0.05, 0.1, 10, rtol=5e-3
    )
    return time.perf_counter() - begun, float(limit)
