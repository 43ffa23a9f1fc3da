"""How far is a prior from matching, and what does that do to the coverage?"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import ndtri

from solvers.equations.matching import matching_fields
from solvers.model.estimates import Estimates
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.priors.criteria import read_criterion, unscaled
from solvers.priors.prior import points_per_chunk
from solvers.priors.residual import Residual, ResidualSlopes
from solvers.questions.plan import PointwisePlan, largest_error
from solvers.questions.recent import prior_of
from solvers.spec.answers import CheckAnswer
from solvers.spec.fields import Floats
from solvers.spec.priors import MatchingCriterion, MatchingSpec, PredictiveCriterion, PredictiveSpec
from solvers.spec.requests import CheckRequest
from solvers.spec.status import Status

_USUAL_LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


class CheckPlan(PointwisePlan):
    def __init__(self, request: CheckRequest) -> None:
        super().__init__(request)
        self._request, spec, self._levels = request, request.criterion, request.levels
        if isinstance(spec, PredictiveCriterion):
            if isinstance(request.prior, PredictiveSpec) and not (spec.observation or spec.at):
                shared = {"observation": request.prior.observation, "at": request.prior.at}
                spec = spec.model_copy(update=shared)
            self._levels = self._levels or (_USUAL_LEVELS if spec.level == "all" else [spec.level])
        criterion = read_criterion(spec, self.model, request.interest, "criterion", self._levels)
        self._criterion, columns = criterion, max(len(criterion.interests), 1)
        self.require_answer_fits(len(criterion.fields.names) + columns * len(self._levels or []))
        self._spec = spec.model_copy(update=criterion.echo)
        self._prior = prior_of(request, self.model)
        constants = criterion.model.inputs.constants | self._prior.inputs.constants
        self._inputs = self._prior.inputs._replace(constants=constants)
        # A solved prior is differentiated through its solver, so its residual is a real test.
        self._residual = Residual(unscaled(criterion.fields), self._prior.density)
        # A matching prior's first-order residual is zero everywhere, and so has no slope.
        self._slopes = None
        is_second_order = spec == MatchingCriterion(order=2)
        if request.levels and is_second_order and not isinstance(request.prior, MatchingSpec):
            first_order = matching_fields(self.model.formulas, criterion.interests, 1)
            self._slopes = ResidualSlopes(Residual(first_order, self._prior.density))

    def chunks(self) -> list[Points]:
        passes = 2 * self._prior.passes
        return list(self.points.pieces(points_per_chunk(self._residual.working_numbers, passes)))

    def run(self, chunk: Points) -> Estimates:
        """Return a row for each field's residual, and then for each slope."""

        def attempt(theta: Floats, aim: float) -> Estimates:
            residual = compiled(self._residual)(theta, self._inputs, aim).residual
            if self._prior.has_surface:  # it has a value, but no derivative
                is_creased = residual.status == Status.PRIOR_UNDEFINED
                status = np.where(is_creased, Status.NOT_SMOOTH, residual.status)
                residual = residual._replace(status=status)
            if self._slopes is None:
                return residual
            slopes = compiled(self._slopes)(theta, self._inputs, aim)
            return residual._replace(value=np.vstack([residual.value, slopes]))

        return self._prior.settle(attempt, chunk.theta(), self._request.tolerance)

    def combine(self, parts: Iterable[Estimates]) -> CheckAnswer:
        request, estimates = self._request, Estimates.joined(list(parts))
        spec, levels = self._spec, np.array(self._levels or [])[:, None]
        warnings = [*self._prior.warnings_at(self.points), *self._criterion.warnings]
        warnings = list(dict.fromkeys(warnings))
        extras: dict[str, Any] = {}
        if isinstance(spec, PredictiveCriterion):
            residual = estimates.value if spec.level == "all" else estimates.value[0]
            error = estimates.value / request.sample_size * (-1 if spec.region == "hpd" else 1)
        else:
            rows = estimates.value.reshape(-1, len(self._criterion.interests), self.points.size)
            rows = rows if isinstance(request.interest, list) else rows[:, 0]
            residual, extras["interest"] = rows[spec.order - 1], request.interest
            error = coverage_error(levels, request.sample_size, *rows[..., None, :])
            if spec.order == 2:
                extras["first_order_residual"] = self.shaped(rows[0])
            elif self._levels and np.any(np.abs(rows[0]) <= request.tolerance):
                warnings.append(
                    "Where the residual is zero, the coverage error is of order 1/n, which a "
                    'first-order `criterion` leaves out. For that, give {"order": 2}.'
                )
        if self._levels:
            extras |= {"levels": self._levels, "sample_size": request.sample_size}
            extras["coverage_error"] = self.shaped(error)
        if np.any(np.abs(levels + error - 0.5) > 0.5):
            warnings.append(
                "`coverage_error` puts a coverage outside 0 to 1. The sample is too small "
                "for the expansion, which then gives only the direction of the error."
            )
        return CheckAnswer(
            **self.common_fields(estimates.status),
            warnings=warnings,
            prior=self._prior.spec,
            criterion=spec,
            error_estimate=largest_error(estimates),
            residual=self.shaped(residual),
            **extras,
        )


def coverage_error(
    levels: Floats, n: float, first: Floats, second: Floats | None = None, slope: Any = 0.0
) -> Floats:
    """Return φ(z) e / √n + z φ(z) (R(w) − e² − η·∇e) / 2n, where e = R(η), or its first term."""
    z = ndtri(levels)
    error = first / np.sqrt(n)
    if second is not None:
        error = error + z * (second - first**2 - slope) / (2 * n)
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * error)
