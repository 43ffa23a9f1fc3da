"""Weighted medians of many streams, in bounded memory."""

import numpy as np

from solvers.inference.batch.curves import count_below
from solvers.spec.fields import Floats

_SHRINKAGE = 3


class Medians:
    """Exact up to its capacity. Past that it keeps a sample, which is densest near the median."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._count = capacity, 0
        self._values, self._weights = list[Floats](), list[Floats]()

    def add(self, values: Floats, weights: Floats) -> None:
        """Each row of the values belongs to one stream."""
        self._values.append(values)
        self._weights.append(weights)
        self._count += len(weights)
        if self._count > self._capacity:
            edges = (1 + np.linspace(-1, 1, self._capacity // _SHRINKAGE + 1) ** 3) / 2
            kept, total = self._at((edges[1:] + edges[:-1]) / 2)
            self._values, self._weights = [kept], [total * np.diff(edges)]
            self._count = kept.shape[1]

    def result(self) -> Floats:
        return self._at(np.array([0.5]))[0][:, 0]

    def _at(self, shares: Floats) -> tuple[Floats, float]:
        values, weights = np.hstack(self._values), np.concatenate(self._weights)
        order, total = np.argsort(values), weights.sum()
        ranks = count_below(np.cumsum(weights[order], axis=1) / total, shares)
        places = np.take_along_axis(order, np.minimum(ranks, len(weights) - 1), axis=1)
        return np.take_along_axis(values, places, axis=1), float(total)
