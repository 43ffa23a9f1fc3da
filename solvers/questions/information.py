"""What is the Fisher information at each point?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from solvers.model.dense import DenseInformation
from solvers.model.estimates import Estimates, first_failure
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.priors.prior import points_per_chunk
from solvers.priors.reference import find_reference
from solvers.questions.plan import PointwisePlan
from solvers.spec.answers import InformationAnswer
from solvers.spec.fields import Floats
from solvers.spec.requests import InformationRequest
from solvers.spec.status import FAULTS_OF_A_DENSITY, Status


class InformationPlan(PointwisePlan):
    def __init__(self, request: InformationRequest) -> None:
        super().__init__(request)
        self.require_answer_fits(self.model.space.size**2)
        self._tolerance = request.tolerance
        self._kernel = DenseInformation(self.model.formulas)

    def chunks(self) -> list[Points]:
        return list(self.points.pieces(points_per_chunk(self._kernel.working_numbers, passes=1)))

    def run(self, chunk: Points) -> Estimates:
        report = compiled(self._kernel)(chunk.theta(), self.model.inputs)
        # A singular matrix is still the right answer to this question.
        is_finite = np.isfinite(report.matrix).all(axis=(0, 1))
        status = first_failure(
            report.status,
            np.where(is_finite, Status.OK, Status.SINGULAR_INFORMATION),
            np.where(report.error > self._tolerance, Status.TOLERANCE_NOT_MET, Status.OK),
        )
        return Estimates(np.where(status == Status.OK, report.matrix, np.nan), report.error, status)

    def _require_a_matrix_somewhere(self) -> None:
        """Refuse a model whose fault is its own, as the other questions do."""

        def regularity(theta: Floats) -> tuple[Any, Any]:
            report = compiled(self._kernel)(theta, self.model.inputs)
            return report.status, np.zeros(theta.shape[-1])

        find_reference(self.model, np.full(self.model.space.size, np.nan), regularity)

    def combine(self, parts: Sequence[Estimates]) -> InformationAnswer:
        estimates = Estimates.joined(parts)
        if np.isin(estimates.status, FAULTS_OF_A_DENSITY).all():
            self._require_a_matrix_somewhere()
        return InformationAnswer(
            **self.common_fields(estimates.status),
            warnings=[],
            parameters=self.model.space.labels,
            information=self.shaped(estimates.value),
        )
