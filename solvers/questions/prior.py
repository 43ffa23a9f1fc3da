"""What is the prior's value at each point?"""

from collections.abc import Iterable

import numpy as np

from solvers.model.estimates import Estimates
from solvers.model.points import Points
from solvers.priors.curves import characteristic_curves
from solvers.questions.plan import PointwisePlan, largest_error
from solvers.questions.recent import prior_of
from solvers.spec.answers import PriorAnswer
from solvers.spec.fields import Floats
from solvers.spec.requests import PriorRequest


class PriorPlan(PointwisePlan):
    def __init__(self, request: PriorRequest) -> None:
        super().__init__(request)
        self._tolerance = request.tolerance
        self._density, self._feet = "density" in request.include, "foot" in request.include
        self._curves = "characteristics" in request.include
        self.require_answer_fits(1 + self._density + self._feet * self.model.space.size)
        self._prior = prior_of(request, self.model)

    def chunks(self) -> list[Points]:
        return list(self.points.pieces(self._prior.chunk_size(self.points, self._feet)))

    def run(self, chunk: Points) -> Estimates:
        return self._prior.evaluate(chunk, self._tolerance, self._feet)

    def combine(self, parts: Iterable[Estimates]) -> PriorAnswer:
        estimates, warnings = (
            Estimates.joined(list(parts)),
            list(self._prior.warnings_at(self.points)),
        )
        log_prior, feet = self.shaped(estimates.value), None
        if estimates.foot is not None:
            feet = {
                name: self.shaped(a) for name, a in self.model.space.split(estimates.foot).items()
            }
        elif self._feet:
            warnings.append(
                "This prior has no surface, so there is no `foot`. "
                "Ask for a matching prior with a `boundary.surface`."
            )
        return PriorAnswer(
            **self.common_fields(estimates.status),
            prior=self._prior.spec,
            error_estimate=largest_error(estimates),
            log_prior=log_prior,
            density=_density(log_prior, warnings) if self._density else None,
            foot=feet,
            characteristics=characteristic_curves(self._prior, self.points)
            if self._curves
            else None,
            convergence=self._prior.convergence,
            warnings=warnings,
        )


@np.errstate(over="ignore", under="ignore")
def _density(log_prior: Floats, warnings: list[str]) -> Floats:
    density = np.exp(log_prior)
    unrepresentable = np.isinf(density) | (density < np.finfo(float).smallest_normal)
    if unrepresentable.any():
        warnings.append(
            f"`density` is null at {unrepresentable.sum():,} point(s) where it is beyond the "
            "range of floating point. Use `log_prior` there."
        )
    return np.where(unrepresentable, np.nan, density)
