"""What are the limits for the interest, given the data?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solvers.equations.interest import required_interests
from solvers.inference.limits import InterestLimits, Summary
from solvers.inference.posterior import Posterior
from solvers.questions.data import DataPlan, limits_of
from solvers.spec.answers import Curve, Limits, PosteriorAnswer
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.requests import PosteriorRequest


class PosteriorPlan(DataPlan[PosteriorAnswer]):
    def __init__(self, request: PosteriorRequest) -> None:
        super().__init__(request)
        self._nodes = required_interests(request.interest, self.sample.model, "A posterior")
        texts = request.interest if isinstance(request.interest, list) else [request.interest or ""]
        self._axes = list(map(self.density_axis, texts))

    def chosen_posterior(self) -> Posterior:
        try:
            return self.posterior(self.request.prior)
        except Refusal as refusal:
            if refusal.code != "no_such_prior" or len(self._nodes) == 1:
                raise
            remedy = "A list asks for one prior that matches all at once. Send a request for each."
            raise replace(refusal, detail=f"{remedy} {refusal.detail}") from None

    def answer(self) -> PosteriorAnswer:
        posterior = self.chosen_posterior()
        each = [InterestLimits(posterior, node) for node in self._nodes]
        summaries = [one.summary(self.levels) for one in each]
        curves = [summary.density(at) for summary, at in zip(summaries, self._axes, strict=True)]
        longest = max(len(at) for at, _ in curves)
        at, density = (
            self._stacked(
                [np.pad(row, (0, longest - len(row)), constant_values=np.nan) for row in rows]
            )
            for rows in zip(*curves, strict=True)
        )
        draws = self.draws(posterior, summaries[0])
        return PosteriorAnswer(
            **self._limits(each, summaries).model_dump(),
            **self.common_fields(posterior, draws),
            interest=self.request.interest or "",
            interest_mle=self._stacked([one.interest.at(posterior.maximum.theta) for one in each]),
            interest_draws=None
            if draws is None
            else self._stacked([one.interest(draws) for one in each]),
            spread=self._stacked([summary.quantiles.spread for summary in summaries]),
            marginal=Curve(at=at, density=density),
            diagnostics=max((s.diagnostics for s in summaries), key=lambda found: found.tolerance),
        )

    def limits_under(self, posterior: Posterior) -> Limits:
        each = [InterestLimits(posterior, node) for node in self._nodes]
        return self._limits(each, [one.summary(self.levels) for one in each])

    def _limits(self, each: list[InterestLimits], summaries: list[Summary]) -> Limits:
        rows = []
        for one, summary in zip(each, summaries, strict=True):
            found, bounds = limits_of(summary), one.plausible_bounds(self.request.confidence)
            found.interval = np.where(np.isnan(bounds), found.interval, bounds)
            found.interval_errors = np.where(np.isnan(bounds), found.interval_errors, 0)
            rows.append(found.model_dump())
        return Limits(**{field: self._stacked([row[field] for row in rows]) for field in rows[0]})

    def _stacked(self, rows: Sequence[Floats | float]) -> Floats:
        return np.array(rows if isinstance(self.request.interest, list) else rows[0])
