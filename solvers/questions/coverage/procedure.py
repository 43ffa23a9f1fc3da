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
_GROWING = 0.5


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
            self._fitted, posterior = plan, plan.chosen_posterior()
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
def escape_of(refusal: Refusal, study: Study, truth: Floats) -> float:
    """Return the infinite limit of a posterior that escapes along the subject, or else NaN."""
    if not isinstance(refusal, Improper) or refusal.moves is None:
        return np.nan
    bounds, moves = study.model.bounds, refusal.moves[:, None]
    start = np.nan_to_num(bounds.unconstrain(truth[:, None]), posinf=0, neginf=0)
    distances = np.where(bounds.bounded, _FAR[0], _FAR[1] * (1 + np.abs(start)))
    first, second = np.diff(study.value_at(bounds.constrain(start + moves * distances)))
    moved = {name for name, move in zip(study.model.space.names, moves, strict=True) if move}
    # It may also escape to a bound of its own, if nothing that stays behind holds it.
    is_alone = not isinstance(study.subject, Predicted) and study.subject.parameters <= moved
    has_escaped = abs(first) > 1e-3 * abs(study.value_at(truth[:, None])[0]) and (
        is_alone or second / first > _GROWING
    )
    return float(np.sign(first) * np.inf) if has_escaped else np.nan
