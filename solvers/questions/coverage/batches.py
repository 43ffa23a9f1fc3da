"""Send a pool of data sets through the batch integrator."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from solvers.inference.batch.batch import Batch, Route, batch_size
from solvers.inference.batch.curves import Found
from solvers.inference.batch.effort import Effort
from solvers.inference.chart import Lines
from solvers.inference.climb import Sites
from solvers.model.likelihood.sample import Sample, read_sample
from solvers.model.simulation.pools import Pool
from solvers.priors.prepare import prepare_prior
from solvers.questions.coverage.study import Study
from solvers.spec.fields import Floats
from solvers.spec.priors import ResolvedPrior


class Sketch(NamedTuple):
    """One prior, as a typical data set showed it."""

    asked: ResolvedPrior  # before the data gave it a reference
    resolved: ResolvedPrior
    mode: Sites
    lines: Lines | None
    warnings: list[str]
    is_fixed: bool = False
    is_batched: bool = False


class Batches:
    def __init__(self, study: Study, outcomes: Floats, typical: Sites) -> None:
        """`outcomes` are any one data set, and `typical` is a mode under Jeffreys' prior."""
        self._study, self._typical, self.sample = study, typical, _read(study, outcomes)
        self.size = batch_size(
            study.model.space.size, sum(a.size for a in self.sample.data.values())
        )

    def of(self, pool: Pool) -> Batch:
        stacked, truths = _read(self._study, pool.sets), self._study.truths[:, pool.origins]
        return Batch(self.sample, stacked, truths, self._typical)

    def route(self, sketch: Sketch) -> Route:
        prepare = partial(prepare_prior, interest=self._study.request.interest)
        own = None if sketch.is_fixed else partial(prepare, sketch.asked)
        return Route(prepare(sketch.resolved, self.sample.model), own, sketch.mode, sketch.lines)

    def limits(self, pool: Pool, routes: Mapping[str, Route], *place: int) -> dict[str, Found]:
        """`place` tells this pool from the others of the study."""
        study, parts = self._study, []
        for start in range(0, len(pool.sets), self.size):
            seed = np.random.default_rng([study.request.seed, *place, start]).integers(2**32)
            batch = self.of(pool.take(slice(start, start + self.size)))
            effort = Effort(study.levels, study.tolerance, int(seed))
            parts.append(batch.limits(list(routes.values()), study.subject, effort))
        return {
            label: Found._make(map(np.concatenate, zip(*each, strict=True)))
            for label, *each in zip(routes, *parts, strict=True)
        }


def _read(study: Study, sets: Floats) -> Sample:
    return read_sample(study.request.model, study.experiment.named(sets), {})
