"""How far is a prior from matching?"""

from collections.abc import Sequence

from solvers.equations.first_order import FirstOrderField
from solvers.equations.interest import read_interest
from solvers.model.estimates import Estimates, refined
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.priors.matching import FIELD_EVALUATIONS_PER_POINT, TransportedPrior
from solvers.priors.prepare import prepare_prior
from solvers.priors.prior import points_per_chunk
from solvers.priors.residual import Residual
from solvers.questions.plan import PointwisePlan, largest_error
from solvers.spec.answers import CheckAnswer
from solvers.spec.fields import Floats
from solvers.spec.requests import CheckRequest


class CheckPlan(PointwisePlan):
    def __init__(self, request: CheckRequest) -> None:
        super().__init__(request)
        self._request = request
        interest = read_interest(request.interest, self.model, "A check")
        self._prior = prepare_prior(request.prior, self.model, request.interest)
        # A solved prior is differentiated through its solver, so its residual is a real test.
        self._residual = Residual(
            FirstOrderField(self.model.formulas, interest), self._prior.density
        )

    def chunks(self) -> list[Points]:
        passes = 2 * FIELD_EVALUATIONS_PER_POINT if isinstance(self._prior, TransportedPrior) else 1
        return list(self.points.pieces(points_per_chunk(self._residual.working_numbers, passes)))

    def run(self, chunk: Points) -> Estimates:
        program = compiled(self._residual)

        def attempt(theta: Floats, aim: float) -> Estimates:
            return program(theta, self._prior.inputs, aim).residual

        return refined(attempt, chunk.theta(), self._request.tolerance)

    def combine(self, parts: Sequence[Estimates]) -> CheckAnswer:
        estimates = Estimates.joined(parts)
        return CheckAnswer(
            **self.common_fields(estimates.status),
            warnings=self._prior.warnings,
            prior=self._prior.spec,
            criterion=self._request.criterion,
            error_estimate=largest_error(estimates),
            residual=self.shaped(estimates.value),
        )
