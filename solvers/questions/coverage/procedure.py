"""Put one data set through the plan that answers `posterior` or `predict`."""

from typing import Any, NamedTuple

import numpy as np

from solvers.inference.posterior import Posterior
from solvers.inference.propriety import Improper
from solvers.model.prediction.predicted import Predicted
from solvers.questions.coverage.study import Study
from solvers.questions.posterior import PosteriorPlan
from solvers.questions.predict import PredictPlan
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.requests import PosteriorRequest, PredictRequest

_FAR = np.array([0, 15, 30]), np.array([0, 1e6, 1e12])  # in a log, and in the parameter's size
_GROWING, _AT_A_BOUND = 0.5, 1e-6


class Solved(NamedTuple):
    limits: Floats  # at the levels, and then the interval
    errors: Floats
    plan: PosteriorPlan | PredictPlan
    posterior: Posterior


class Procedure:
    """The priors share the fit."""

    def __init__(self, study: Study, outcomes: Floats) -> None:
        self._study, self.data = study, study.experiment.named(outcomes)
        self._fitted: PosteriorPlan | PredictPlan | None = None

    def solve(self, label: str) -> Solved | Refusal:
        try:
            plan = self._plan(label)
            plan.fit = (self._fitted or plan).fit
            self._fitted = plan
            posterior = plan.chosen_posterior()
            found = plan.limits_under(posterior)
        except Refusal as refusal:
            return refusal
        errors = np.r_[found.quantile_errors, found.interval_errors]
        return Solved(np.r_[found.quantiles, found.interval], errors, plan, posterior)

    def _plan(self, label: str) -> PosteriorPlan | PredictPlan:
        study, request = self._study, self._study.request
        shared = "model", "interest", "levels", "confidence", "tolerance", "seed"
        fields: dict[str, Any] = {name: getattr(request, name) for name in shared}
        fields["data"] = self.data
        if prior := request.labelled_priors[label]:
            fields["prior"] = prior
        if request.target == "interest":
            return PosteriorPlan(PosteriorRequest.model_construct(**fields))
        fields |= {"observation": study.observation, "at": study.at, "component": request.component}
        return PredictPlan(PredictRequest.model_construct(**fields))

    @np.errstate(all="ignore")
    def escape(self, refusal: Refusal) -> float:
        """Return the infinite limit of a posterior that escapes along the subject, or else NaN."""
        if not isinstance(refusal, Improper) or refusal.moves is None or self._fitted is None:
            return np.nan
        study, fit, moves = self._study, self._fitted.fit, refusal.moves[:, None]
        start, is_bounded = np.nan_to_num(fit.modes.x[:1].T), fit.bounds.bounded
        start = np.where(is_bounded & (moves != 0), 0, start)
        distances = np.where(is_bounded, _FAR[0], _FAR[1] * (1 + np.abs(start)))
        values = study.value_at(fit.bounds.constrain(start + moves * distances))
        first, second = np.diff(values)
        # It may also escape to a bound of its own, if nothing that stays behind holds it.
        if isinstance(study.subject, Predicted):
            if study.subject.upper - values[-1] <= _AT_A_BOUND * abs(first):
                return np.inf
            is_free = values[-1] - study.subject.lower <= _AT_A_BOUND * abs(first)
        else:
            pairs = zip(study.model.space.names, moves, strict=True)
            is_free = study.subject.parameters <= {name for name, move in pairs if move}
        has_escaped = first != 0 and (is_free or np.isinf(first) or second / first > _GROWING)
        return float(np.sign(first) * np.inf) if has_escaped else np.nan
