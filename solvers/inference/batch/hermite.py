"""Gauss-Hermite products on each peak's own frame: far cheaper than marching, where they serve."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from solvers.inference.climb import Height, Sites, heights
from solvers.inference.nodes import Nodes
from solvers.spec.fields import Floats

_ORDERS = {-1: (3, 2), 0: (6, 4), 1: (10, 6)}  # at each level


class Hermite:
    """The replicates are two orders. They lie apart, since in a funnel neighbours err alike."""

    method, replicates, caution = "quadrature", 2, 3.0
    first_levels, slowness = (0, -1), 0.0

    @np.errstate(all="ignore")
    def nodes(self, function: Height, sites: Sites, levels: Sequence[int]) -> list[Nodes]:
        found, size = [], sites.directions
        for level in levels:
            z, log_cell, replicate = _products(size, level)
            x = sites.x[:, None] + z @ sites.frame.swapaxes(1, 2)
            logs = heights(function, x) + log_cell + sites.log_volume[:, None]
            # A node with no value counts as it would under a normal density, and all as error.
            is_rim = np.isnan(logs)
            normal = (sites.height + sites.log_volume)[:, None] + log_cell - (z**2).sum(axis=1) / 2
            logs = np.where(is_rim, normal, logs).ravel()
            site, replicate = np.repeat(np.arange(len(x)), len(z)), np.tile(replicate, len(x))
            found.append(Nodes(x.reshape(len(logs), -1), logs, site, replicate, is_rim.ravel()))
        return found

    def finer(self, level: int, excess: float, nodes: Nodes) -> int | None:
        return None

    def diagnostics(self, nodes: Nodes) -> dict[str, float]:
        return {}


@cache
def _products(size: int, level: int) -> tuple[Floats, Floats, np.ndarray]:
    places, cells, replicates = [], [], []
    for replicate, order in enumerate(_ORDERS[level]):
        z, weights = hermegauss(order * (1 + (size == 1)))
        picks = np.array(list(product(range(len(z)), repeat=size)), dtype=int)
        places.append(z[picks])
        cells.append((np.log(weights) + z**2 / 2)[picks].sum(axis=1))
        replicates.append(np.full(len(picks), replicate))
    return np.concatenate(places), np.concatenate(cells), np.concatenate(replicates)
