"""What are the limits for the next observation, given the data?"""

from collections.abc import Iterable

import numpy as np

from solvers.inference.limits import Summary
from solvers.inference.mixture import Mixture
from solvers.inference.nodes import Unreliable
from solvers.inference.posterior import QUADRATURE_TOLERANCE, Posterior
from solvers.inference.prediction import Forecast, forecast, predict
from solvers.inference.propriety import Improper
from solvers.model.prediction.predicted import read_predicted
from solvers.questions.data import DataPlan, limits_of
from solvers.spec.answers import Curve, Limits, PlugIn, PredictAnswer
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.priors import PredictiveSpec, ResolvedPrior, RuleSpec
from solvers.spec.requests import NewObservation, PredictRequest

_NO_REGION = np.zeros((0, 2))


def new_observation(
    request: NewObservation, priors: Iterable[ResolvedPrior | None]
) -> tuple[str | None, dict[str, Floats]]:
    """The prior and the question are about the same observation, unless each names its own."""
    for prior in priors if request.observation is None and not request.at else ():
        if isinstance(prior, PredictiveSpec) and (prior.observation or prior.at):
            return (prior.observation if isinstance(prior.observation, str) else None), prior.at
    return request.observation, request.at


class PredictPlan(DataPlan[PredictAnswer]):
    def __init__(self, request: PredictRequest) -> None:
        super().__init__(request)
        self._spec = request.prior
        observation, at = new_observation(request, [request.prior])
        self._new = new = read_predicted(self.sample.model, observation, at, request.component)
        self._default = PredictiveSpec(kind="predictive", observation=new.picked, at=at)
        spec = self._spec
        if isinstance(spec, PredictiveSpec) and spec.observation is None and not spec.at:
            self._spec = spec.model_copy(update={"observation": new.picked, "at": at})
        self._seen = request.data[new.name].ravel()
        self._axis = self.density_axis(new.picked)

    def chosen_posterior(self) -> Posterior:
        return self.posterior(self._spec) if self._spec else self._default_posterior()

    def answer(self) -> PredictAnswer:
        posterior = self.chosen_posterior()
        summary, found = self._predict(posterior)
        if found.region is None:
            posterior.warnings.append(
                "The predictive density is too flat for its `region` to be found within tolerance."
            )
        at, density = summary.density(self._axis)
        chances = np.random.default_rng([self.request.seed, 1]).uniform(size=self.request.draws)
        return PredictAnswer(
            **limits_of(summary).model_dump(),
            plug_in=self._plug_in(posterior),
            **self.common_fields(posterior, self.draws(posterior, summary)),
            observation=self._new.picked,
            observation_draws=found.inverse(chances) if len(chances) else None,
            region=found.region.ends if found.region else _NO_REGION,
            region_errors=found.region.errors if found.region else _NO_REGION,
            spread=np.array(summary.quantiles.spread),
            marginal=Curve(at=at, density=density),
            diagnostics=summary.diagnostics,
        )

    def limits_under(self, posterior: Posterior) -> Limits:
        return limits_of(self._predict(posterior)[0])

    def _predict(self, posterior: Posterior) -> tuple[Summary, Forecast]:
        return predict(posterior, self._new, self._seen, self.levels, self.request.confidence)

    def _default_posterior(self) -> Posterior:
        if not self._new.has_criterion:
            posterior = self.posterior(RuleSpec(kind="independence"))
            posterior.warnings.append(
                "Predictive matching does not apply to a count or to part of a vector, so the "
                "prior is `independence`."
            )
            return posterior
        try:
            return self.posterior(self._default)
        except Refusal as refusal:
            if refusal.code not in ("no_such_prior", "existence_undecided"):
                raise
        local = self._default.model_copy(update={"local": True})
        note = "No prior was found that matches every quantile, so this is the `local` one."
        try:
            posterior = self.posterior(local)
        except Improper:
            posterior = self.posterior(local.model_copy(update={"tempered": True}))
            note += " Its tilt is `tempered`, or the posterior would be improper."
        posterior.warnings.append(note)
        return posterior

    def _plug_in(self, posterior: Posterior) -> PlugIn | None:
        theta, request = posterior.maximum.theta, self.request
        if np.isnan(theta).any():
            return None
        try:
            mixture = Mixture(self._new, theta, self._seen)
            tolerance = (request.tolerance or QUADRATURE_TOLERANCE) / 10
            found = forecast(mixture, self._new, self.levels, request.confidence, tolerance)
        except Unreliable as fault:
            posterior.warnings.append(f"There is no `plug_in`: at the MLE, {fault}.")
            return None
        values, region = found.quantiles.values, found.region.ends if found.region else _NO_REGION
        return PlugIn(quantiles=values[:-2], interval=values[-2:], region=region)
