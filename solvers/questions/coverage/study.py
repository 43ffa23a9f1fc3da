"""What a coverage request asks for, read and checked."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import logit

from solvers.equations.interest import required_interests
from solvers.inference.batch.effort import default_tolerance
from solvers.model.build import build_model
from solvers.model.expressions.graph import Node
from solvers.model.points import read_grid
from solvers.model.prediction.predicted import Predicted, read_predicted
from solvers.model.programs import compiled
from solvers.model.scalar import Scalar
from solvers.model.simulation.distributions import Distributions
from solvers.model.simulation.experiment import Experiment
from solvers.model.simulation.pools import Simulation
from solvers.questions.data import with_interval
from solvers.questions.predict import new_observation
from solvers.spec import limits
from solvers.spec.errors import Refusal, pointer_to
from solvers.spec.fields import Floats
from solvers.spec.requests import CoverageRequest


class Study:
    def __init__(self, request: CoverageRequest) -> None:
        self.request, self.model = request, build_model(request.model)
        self.labels, self.experiment = list(request.labelled_priors), Experiment(self.model)
        self.grid = read_grid(request.truth, self.model.space, self.model.bounds, "truth")
        self.levels = with_interval(request.levels, request.confidence)
        self.tolerance = request.tolerance or default_tolerance(self.model.space.size)
        self._require_within_limits()
        self.truths = self.grid.theta()
        self.observation, self.at = new_observation(request, request.labelled_priors.values())
        self.subject = self._subject()
        self.simulation = Simulation(self.experiment, self.truths, request.replicates, request.seed)

    def _require_within_limits(self) -> None:
        request, remedy = self.request, "Split the study into several."
        limits.require_within(self.grid.size, limits.TRUTHS, "true values", remedy, "/truth")
        cells, what = (
            self.grid.size * len(self.labels) * len(request.levels),
            "true values × priors",
        )
        limits.require_within(cells, limits.COVERAGE_CELLS, f"{what} × levels", remedy, "/truth")
        amount, what = cells * request.replicates, f"{what} × levels × replicates"
        limits.require_within(amount, limits.SIMULATED_LIMITS, what, remedy, "/replicates")

    def _subject(self) -> Node | Predicted:
        request = self.request
        if request.target == "prediction":
            return read_predicted(self.model, self.observation, self.at, request.component)
        remedy = 'For the next observation, give "target": "prediction".'
        nodes = required_interests(request.interest, self.model, "Coverage", remedy)
        if isinstance(request.interest, list):
            detail = "Coverage is of one interest. Give it by itself, and not in a list."
            raise Refusal("invalid_request", detail, "/interest")
        return nodes[0]

    def require_valid_truths(self) -> None:
        """A true value may lie on an edge, as a rate of zero does, but not beyond one."""
        for truth in self.truths.T:
            if not all(source.is_valid for source in self.experiment.sources(truth)):
                broken = self.model.broken_condition(truth, self.model.formulas.conditions)
                cause = broken.complaint if broken else "it has no distribution"
                raise self._invalid(truth, f"the model is invalid: {cause}")
        if not (is_known := np.isfinite(self.true_values)).all():
            what = "the interest" if self.request.target == "interest" else "the next observation"
            raise self._invalid(self.truths[:, is_known.argmin()], f"{what} is not finite")

    def _invalid(self, truth: Floats, fault: str) -> Refusal:
        detail = f"At {self.model.describe(truth)}, {fault}. Leave that value out."
        return Refusal("invalid_truth", detail, "/truth")

    def value_at(self, theta: Floats) -> Floats:
        """Return the interest, or the median of the next observation."""
        if isinstance(self.subject, Predicted):
            return self.subject.distributions(theta).quantiles(
                logit(0.5), np.arange(theta.shape[1])
            )
        return compiled(Scalar(self.model.formulas, self.subject))(theta, self.model.inputs)

    @cached_property
    def true_values(self) -> Floats:
        return self.value_at(self.truths)

    @cached_property
    def _next(self) -> Distributions:
        assert isinstance(self.subject, Predicted)
        return self.subject.distributions(self.truths)

    def covers(self, limits: Floats, truths: np.ndarray) -> Floats:
        """Return the chance of lying at or below each level's limit, and then in the interval.

        That of the next observation is known, so it need not be drawn.
        """
        low, upper, truths = limits[:, -2:-1], np.delete(limits, -2, axis=1), truths[:, None]
        if isinstance(self.subject, Predicted):
            below = self._next_below(upper, truths)
            below[:, -1:] -= self._next_below(low - self._next.law.discrete, truths)
            return np.maximum(below, 0)
        is_below = self.true_values[truths] <= upper
        is_below[:, -1:] &= self.true_values[truths] >= low
        return 1.0 * is_below

    def _next_below(self, limits: Floats, truths: np.ndarray) -> Floats:
        """A data set with no limit covers nothing. One with a limit must not be taken for such."""
        below = self._next.below(limits, truths)
        if (is_lost := np.isnan(below) & ~np.isnan(limits)).any():
            truth = self.truths[:, truths[is_lost.any(axis=1).argmax(), 0]]
            raise self._invalid(truth, "the chance of the next observation could not be computed")
        return np.nan_to_num(below)

    def relabelled(self, refusal: Refusal, label: str) -> Refusal:
        """Point a refusal from one posterior at this request's own field."""
        pointer = refusal.pointer or ""
        if self.request.priors is None or not pointer.startswith("/prior"):
            return refusal
        return replace(refusal, pointer=pointer.replace("/prior", pointer_to("priors", label), 1))
