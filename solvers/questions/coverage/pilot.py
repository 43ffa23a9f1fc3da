"""Try each prior on a few data sets, and allow batches only if they agree with one posterior."""

from itertools import product
from typing import NamedTuple

import numpy as np

from solvers.inference.batch.batch import MOST_PARAMETERS, Route
from solvers.inference.batch.curves import Found
from solvers.inference.chart import Chart
from solvers.inference.climb import Sites
from solvers.inference.fit import with_reference
from solvers.inference.landscape import natural_bounds
from solvers.inference.limits import InterestLimits
from solvers.model.points import scattered
from solvers.model.prediction.predicted import Predicted
from solvers.questions.coverage.batches import Batches, Sketch
from solvers.questions.coverage.procedure import Procedure, Solved
from solvers.questions.coverage.study import Study
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats

_TRUTHS, _SETS, _FIRST_TRIES, _REFERENCES, _POINTS = 8, 96, 8, 6, 32
_OF_THE_DATA = {"improper_posterior", "multimodal_posterior", "posterior_failed", "prior_has_gaps"}
_SAME_PRIOR = 1e-4  # in its log
_AGREEMENT, _ROUNDING = 2.0, 1e-3  # times the estimated errors, and times the interval
# Rough seconds for one data set under one prior. They size the chunks, so none is measured.
_BATCH_SECONDS, _OWN_PRIOR_SECONDS, _SINGLE_SECONDS = 0.5, 0.01, 0.15


class Findings(NamedTuple):
    sketches: dict[str, Sketch]  # of the priors that gave any limits
    typical: Sites | None  # a mode under Jeffreys' prior
    seconds: float  # for one data set


class Pilot:
    def __init__(self, study: Study) -> None:
        self._study, count = study, study.truths.shape[1]
        truths = np.unique(np.linspace(0, count - 1, _TRUTHS).round().astype(int))
        self._pool = study.simulation.pool(truths.tolist(), _SETS // len(truths))
        self._procedures = [Procedure(study, outcomes) for outcomes in self._pool.sets]

    def findings(self) -> Findings:
        study = self._study
        solved = {label: found for label in study.labels if (found := self._first(label))}
        sketches = {label: self._sketch(found) for label, found in solved.items()}
        modes = (found.plan.fit.modes.take([0]) for found in solved.values())
        typical = next((mode for mode in modes if mode.is_settled[0]), None)
        seconds = dict.fromkeys(study.labels, _SINGLE_SECONDS)
        if typical is None or study.model.space.size > MOST_PARAMETERS:
            return Findings(sketches, None, sum(seconds.values()))

        batches = Batches(study, self._pool.sets[0], typical)
        chosen = _spaced(len(self._pool.sets), batches.size)
        pool, routes = self._pool.take(chosen), {}
        references = batches.of(pool).references
        # The data sets may all be alike, and the neighbours of a mode then stand for others.
        beside = (typical.x + np.array([[-1], [1]]) * typical.widths).T
        beside = natural_bounds(batches.sample, needs_information=True).constrain(beside).T
        references = np.vstack([references, beside])
        references = np.unique(references[np.isfinite(references).all(axis=1)], axis=0)
        for label, sketch in sketches.items():
            route = batches.route(sketch)
            sketches[label] = sketch._replace(is_fixed=_is_fixed(route, references))
            has_way = sketch.lines is not None or isinstance(study.subject, Predicted)
            if has_way and not study.request.one_by_one:
                routes[label] = batches.route(sketches[label])
        for label, trial in batches.limits(pool, routes).items() if routes else ():
            if self._agrees(label, trial, chosen):
                sketches[label] = sketches[label]._replace(is_batched=True)
                seconds[label] *= np.mean(~(trial.excess <= 1))
                seconds[label] += _OWN_PRIOR_SECONDS * (not sketches[label].is_fixed)
                seconds[label] += _BATCH_SECONDS / batches.size
        return Findings(sketches, typical, float(sum(seconds.values())))

    def _first(self, label: str) -> Solved | None:
        """A refusal of every data set, if it is not about a posterior, is the request's."""
        refusals = []
        for index in np.roll(_spaced(len(self._procedures), _FIRST_TRIES), _FIRST_TRIES // 2):
            if isinstance(found := self._procedures[index].solve(label), Solved):
                return found
            refusals.append(found)
        if _OF_THE_DATA.isdisjoint(refusal.code for refusal in refusals):
            raise self._study.relabelled(refusals[0], label)
        return None

    def _sketch(self, found: Solved) -> Sketch:
        posterior, subject, asked = found.posterior, self._study.subject, found.plan.prepared
        chart: Chart | None = None
        if not isinstance(subject, Predicted):
            chart = InterestLimits(posterior, subject).chart
        assert asked is not None
        parts = posterior.mode, chart.lines if chart else None, posterior.prior_warnings()
        return Sketch(asked, posterior.target.prior.spec, *parts)

    def _agrees(self, label: str, found: Found, chosen: np.ndarray) -> bool:
        """Compare the most extreme data sets that the batch claims to have answered."""
        if not len(answered := np.flatnonzero(found.excess <= 1)):
            return False
        low, high = found.limits[answered, -2:].T
        picks = product([high + low, high - low], [np.argmin, np.argmax])
        for index in {answered[pick(values)] for values, pick in picks}:
            alone = self._procedures[chosen[index]].solve(label)
            if isinstance(alone, Refusal):
                return False
            allowed = _AGREEMENT * (found.errors[index] + alone.errors)
            allowed += _ROUNDING * np.ptp(alone.limits[-2:])
            if not (np.abs(found.limits[index] - alone.limits) <= allowed).all():
                return False
        return True


def _spaced(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


@np.errstate(invalid="ignore")
def _is_fixed(route: Route, references: Floats) -> bool:
    """Whether the references of different data sets all give one prior, up to a constant."""
    assert route.prepare is not None
    model, tolerance = route.typical.model, route.typical.spec.default_tolerance
    places = model.bounds.unconstrain(references[_spaced(len(references), _POINTS)].T)
    # A posterior reaches further than the references do.
    places = np.hstack([places, 3 * places - 2 * np.median(places, axis=1, keepdims=True)])
    points = scattered(model.bounds.constrain(places), model.space)
    usual = route.typical.evaluate_scattered(points, tolerance).value
    for reference in references[_spaced(len(references), _REFERENCES)]:
        try:
            own = route.prepare(with_reference(model, reference))
        except Refusal:
            return False
        values = own.evaluate_scattered(points, tolerance).value
        gaps = (values - usual)[np.isfinite(usual)]
        is_alike = np.array_equal(np.isnan(values), np.isnan(usual)) and len(gaps) > 1
        if not (is_alike and np.ptp(gaps) <= _SAME_PRIOR + 4 * tolerance):
            return False
    return True
