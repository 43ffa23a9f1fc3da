"""Score the limits of one chunk against the truth."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from solvers.inference.batch.curves import Found
from solvers.model.simulation.pools import Pool
from solvers.questions.coverage.procedure import Procedure, Solved
from solvers.questions.coverage.study import Study
from solvers.spec.answers import Cause
from solvers.spec.fields import Floats

_WEIGHTY = 1e-4  # the chance of a listed data set that is solved again if it is a close call
_EXAMPLE_VALUES = 1000


class Sums(NamedTuple):
    """Weighted, with a row for each truth, and columns for the levels and then the interval."""

    covered: Floats
    squares: Floats
    doubtful: Floats  # what the limits' errors could change
    escaped: Floats  # the part of `covered` that is due to infinite limits
    unanswered: Floats  # three columns: how many, their weight, and that of those with no limit


class Score(NamedTuple):
    """Of one prior."""

    sums: Sums
    limits: Floats  # (sets, levels), for the medians
    causes: dict[str, Cause]
    one_by_one: int


class Tally(NamedTuple):
    truths: np.ndarray  # those that the rows stand for
    weights: csr_array  # (sets, those truths)
    scores: dict[str, Score]


def tally(study: Study, pool: Pool, batched: Mapping[str, Found], is_exact: bool) -> Tally:
    truths = np.unique(pool.weights.indices)
    weights = pool.weights[:, truths]
    scorer = _Scorer(study, weights, truths, is_exact)
    shape = len(pool.sets), len(study.levels)
    found = {label: batched.get(label) or Found.blank(*shape) for label in study.labels}
    is_left = {label: scorer.is_left(found[label]) for label in study.labels}

    causes = {label: dict[str, Cause]() for label in study.labels}
    for index in np.flatnonzero(np.any(list(is_left.values()), axis=0)):
        procedure = Procedure(study, pool.sets[index])
        for label in (label for label in study.labels if is_left[label][index]):
            result, own = procedure.solve(label), found[label]
            if isinstance(result, Solved):
                own.limits[index], own.errors[index] = result.limits, result.errors
                continue
            own.limits[index] = procedure.escape(result)
            own.errors[index], count = 0, scorer.counts[index]
            example = {name: x for name, x in procedure.data.items() if x.size <= _EXAMPLE_VALUES}
            example = {name: x.tolist() for name, x in example.items()}
            add_cause(
                causes[label],
                result.code,
                Cause(count=count, detail=result.detail, example=example),
            )
    scores = {
        label: Score(scorer.sums(own), own.limits[:, :-2], causes[label], int(is_left[label].sum()))
        for label, own in found.items()
    }
    return Tally(truths, weights, scores)


def add_cause(causes: dict[str, Cause], code: str, cause: Cause) -> None:
    first = causes.setdefault(code, cause.model_copy(update={"count": 0}))
    first.count += cause.count


class _Scorer:
    """An entry is one data set at one truth."""

    def __init__(
        self, study: Study, weights: csr_array, truths: np.ndarray, is_exact: bool
    ) -> None:
        self._study, self._is_exact, entries = study, is_exact, weights.tocoo()
        self._sets, self._truths, self._weights = entries.row, truths[entries.col], entries.data
        places = entries.col, np.arange(entries.nnz)
        self._by_truth = csr_array((entries.data, places), (len(truths), entries.nnz))
        self._draws = np.ones(entries.nnz) if is_exact else entries.data
        self.counts = np.bincount(entries.row, self._draws).astype(int)

    def is_left(self, found: Found) -> np.ndarray:
        """Flag the data sets that need a posterior of their own."""
        is_left = ~(found.excess <= 1)
        if self._is_exact:
            is_left[self._sets[self._doubts(found).max(axis=1) * self._weights > _WEIGHTY]] = True
        return is_left

    def sums(self, found: Found) -> Sums:
        limits = found.limits[self._sets]
        covers, is_unanswered = self._study.covers(limits, self._truths), ~np.isfinite(limits[:, 0])
        kinds = is_unanswered * self._draws / self._weights, is_unanswered, np.isnan(limits[:, 0])
        doubts = self._doubts(found) if self._is_exact else 0 * covers
        each = covers, covers**2, doubts, covers * is_unanswered[:, None], np.column_stack(kinds)
        return Sums._make(self._by_truth @ columns for columns in each)

    def _doubts(self, found: Found) -> Floats:
        limits, errors = found.limits[self._sets], found.errors[self._sets]
        errors[:, -2] *= -1  # so that the interval widens as the quantiles rise
        covers = self._study.covers
        return covers(limits + errors, self._truths) - covers(limits - errors, self._truths)
