"""The data sets of a study, in blocks, each with its weight at every true value."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from solvers.model.simulation.enumeration import distinct, enumerated
from solvers.model.simulation.experiment import Experiment
from solvers.model.simulation.sources import TooMany
from solvers.spec import limits
from solvers.spec.fields import Floats

# Counts repeat, the more so the more are drawn together, and each is then solved once.
_PAGES = {True: 1024, False: 64}
_BLOCK_OF_COUNTS, _VALUES_IN_A_BLOCK, _VALUES_IN_A_PAGE = 2**17, 2**23, 2**20
_KEPT_TRUTHS = 32


class Pool(NamedTuple):
    sets: Floats  # distinct, in rows
    weights: csr_array  # (sets, truths): how often each was drawn, or else its chance

    def take(self, chosen: slice | np.ndarray) -> Pool:
        return Pool(self.sets[chosen], self.weights[chosen])

    @property
    def origins(self) -> np.ndarray:
        """For each data set, a true value that gives it."""
        return np.asarray(self.weights.indices[self.weights.indptr[:-1]])


def listing(experiment: Experiment, truths: Floats, most: int) -> Pool:
    """Raise `TooMany` if any true value needs more than `most` data sets."""
    room, found = limits.LISTED_VALUES // experiment.size, []
    for index, truth in enumerate(truths.T):
        if room <= 0:
            raise TooMany
        found.append((*enumerated(experiment, truth, min(most, room)), index))
        room -= len(found[-1][0])
    return _pooled(found, truths.shape[1], may_repeat=True)


class Simulation:
    """A page of replicates has a generator of its own, seeded by the true value itself.

    So a data set depends neither on the other true values, nor on how many are drawn, nor on where.
    """

    def __init__(self, experiment: Experiment, truths: Floats, replicates: int, seed: int) -> None:
        self._experiment, self._truths, self._replicates = experiment, truths, replicates
        self._seed, size = seed, experiment.size
        self.page = min(_PAGES[experiment.is_discrete], max(_VALUES_IN_A_PAGE // size, 1))
        self.pages = truths.shape[1] * math.ceil(replicates / self.page)
        self._sources = lru_cache(_KEPT_TRUTHS)(lambda k: list(experiment.sources(truths[:, k])))

    def pages_in_a_block(self, sets: int) -> int:
        """Return how many to draw together, for chunks of about so many distinct data sets."""
        wanted = _BLOCK_OF_COUNTS if self._experiment.is_discrete else sets
        wanted = min(wanted, _VALUES_IN_A_BLOCK // self._experiment.size)
        return max(wanted // min(self.page, self._replicates), 1)

    def pool(self, pages: Iterable[int], most: int | None = None) -> Pool:
        """Take the `most` first replicates of each page, or all."""
        found = []
        for number, index in (divmod(page, self._truths.shape[1]) for page in pages):
            words = (self._truths[:, index] + 0.0).view(np.uint64).tolist()
            random = np.random.default_rng([self._seed, number, *words])
            sets = self._experiment.draw(self._sources(index), random, self.page)
            sets = sets[: self._replicates - number * self.page][:most]
            found.append((sets, np.ones(len(sets)), index))
        return _pooled(found, self._truths.shape[1], self._experiment.is_discrete)


def _pooled(found: list[tuple[Floats, Floats, int]], truths: int, may_repeat: bool) -> Pool:
    sets, weights = (np.concatenate([each[k] for each in found]) for k in (0, 1))
    indices = np.repeat([index for *_, index in found], [len(each[0]) for each in found])
    sets, places = distinct(sets) if may_repeat else (sets, np.arange(len(sets)))
    return Pool(sets, csr_array((weights, (places, indices)), (len(sets), truths)))
