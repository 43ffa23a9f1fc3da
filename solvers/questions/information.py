"""What is the Fisher information at each point?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
from jax import Array

from solvers.model.estimates import Estimates, first_failure
from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.model.structure import Structure, read_structure
from solvers.priors.prior import points_per_chunk
from solvers.questions.plan import PointwisePlan
from solvers.spec.answers import InformationAnswer
from solvers.spec.requests import InformationRequest
from solvers.spec.status import Status


@dataclass(frozen=True)
class _DenseInformation:
    formulas: Formulas

    @cached_property
    def _structure(self) -> Structure:
        space = self.formulas.space
        return read_structure(space, self.formulas.terms, list(space.shapes))

    @property
    def working_numbers(self) -> int:
        return self._structure.working_numbers + self.formulas.space.size**2

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Array) -> Estimates:
        values, points = self.formulas.values(theta, inputs), theta.shape[-1]
        information = Information(self.formulas, self._structure, values)
        matrix, error = information.dense(points), information.entry_noise
        # A singular matrix is still the right answer to this question.
        status = first_failure(
            jnp.where(self.formulas.is_valid(values), Status.OK, Status.INVALID_MODEL),
            jnp.where(
                jnp.isfinite(matrix).all(axis=(0, 1)), Status.OK, Status.SINGULAR_INFORMATION
            ),
            jnp.where(error > tolerance, Status.TOLERANCE_NOT_MET, Status.OK),
        )
        matrix = jnp.where(status == Status.OK, matrix, jnp.nan)
        return Estimates(matrix, jnp.broadcast_to(error, points), status)


class InformationPlan(PointwisePlan):
    def __init__(self, request: InformationRequest) -> None:
        super().__init__(request)
        self.require_answer_fits(self.model.space.size**2)
        self._tolerance = request.tolerance
        self._kernel = _DenseInformation(self.model.formulas)

    def chunks(self) -> list[Points]:
        return list(self.points.pieces(points_per_chunk(self._kernel.working_numbers, passes=1)))

    def run(self, chunk: Points) -> Estimates:
        return compiled(self._kernel)(chunk.theta(), self.model.inputs, self._tolerance)

    def combine(self, parts: Sequence[Estimates]) -> InformationAnswer:
        estimates = Estimates.joined(parts)
        return InformationAnswer(
            **self.common_fields(estimates.status),
            warnings=[],
            parameters=self.model.space.labels,
            information=self.shaped(estimates.value),
        )
