"""What is the Fisher information, and how nearly orthogonal are the parameters?"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from solvers.model.dense import DenseInformation
from solvers.model.estimates import Estimates, first_failure
from solvers.model.model import Model
from solvers.model.orthogonality import Orthogonality, relative_information
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.priors.closed_form import by_rule, written
from solvers.priors.prior import LogDensity, points_per_chunk
from solvers.priors.reference import find_reference
from solvers.questions.coordinates import POINTER, read_coordinates
from solvers.questions.plan import PointwisePlan, largest_error
from solvers.questions.region import Mean, Region, read_region
from solvers.spec.answers import InformationAnswer
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.requests import InformationRequest
from solvers.spec.status import FAULTS_OF_A_DENSITY, Status, fault_of

_LOOSEST_INDEX = 1e-3  # where the request sets no tolerance


class _AtPoints(NamedTuple):
    matrix: Estimates
    relative: Estimates | None = None


class InformationPlan(PointwisePlan):
    def __init__(self, request: InformationRequest) -> None:
        super().__init__(request)
        self._request, self._tolerance = request, request.tolerance
        self._coordinates, self._warnings = read_coordinates(request, self.model)
        self._kernel = Orthogonality(
            self.model.formulas, self._coordinates.rows, self._coordinates.nodes
        )
        self._chunks: list[Points | Region] = []
        if request.grid is not None or request.points is not None:
            self.require_answer_fits(self.model.space.size**2 + len(self._kernel.rows) ** 2)
            self._chunks += self.points.pieces(points_per_chunk(self._kernel.working_numbers, 1))
        if request.region is not None:
            self._chunks.append(read_region(request.region, self.model))
            self._weight = _read_weight(request.weight, self.model)

    def chunks(self) -> list[Points | Region]:
        return self._chunks

    def run(self, chunk: Points | Region) -> _AtPoints | Mean:
        if isinstance(chunk, Region):
            return self._index(chunk)
        if self._kernel.rows:
            report = compiled(self._kernel)(chunk.theta(), self.model.inputs)
            relative = relative_information(report).within(self._tolerance)
            return _AtPoints(self._checked(report.matrix), relative)
        dense = compiled(DenseInformation(self.model.formulas))(chunk.theta(), self.model.inputs)
        return _AtPoints(self._checked(Estimates(dense.matrix, dense.error, dense.status)))

    def _checked(self, matrix: Estimates) -> Estimates:
        # A singular matrix is still the right answer to this question.
        is_finite = np.isfinite(matrix.value).all(axis=(0, 1))
        infinite = np.where(is_finite, Status.OK, Status.SINGULAR_INFORMATION)
        checked = matrix._replace(
            error=np.fmax(matrix.error, 0), status=first_failure(matrix.status, infinite)
        )
        return checked.within(self._tolerance)

    def _index(self, region: Region) -> Mean:
        from solvers.questions.averages import Averager  # its part of SciPy is slow to import

        kernel, inputs = replace(self._kernel, is_whole=False), self.model.inputs

        def relative(theta: Floats) -> Estimates:
            return relative_information(compiled(kernel)(theta, inputs)).within(1.0)

        def log_weight(theta: Floats) -> Floats:
            value = compiled(self._weight)(theta, inputs, 1.0).value
            if (is_wrong := ~(value < np.inf)).any():
                place = self.model.describe(theta[:, is_wrong.argmax()])
                detail = (
                    f"The `weight` is negative, infinite or undefined at {place}. Give a density."
                )
                raise Refusal("invalid_weight", detail, "/weight")
            return np.asarray(value)

        mean = Averager(region, relative, kernel.working_numbers).mean(log_weight, self._tolerance)
        is_set = "tolerance" in self._request.model_fields_set
        if not mean.error <= (self._tolerance if is_set else _LOOSEST_INDEX):
            raise _no_index(mean)
        return mean

    def _require_a_matrix_somewhere(self, status: np.ndarray) -> None:
        """Refuse a model or a map whose fault is its own, as the other questions do."""

        def regularity(theta: Floats) -> tuple[Any, Any]:
            report = compiled(DenseInformation(self.model.formulas))(theta, self.model.inputs)
            return report.status, np.zeros(theta.shape[-1])

        if np.isin(status, FAULTS_OF_A_DENSITY).all():
            find_reference(self.model, np.full(self.model.space.size, np.nan), regularity)
        if (status != Status.OK).all() and (status == Status.SINGULAR_MAP).any():
            raise _singular_map("at these points")

    def combine(self, found: Iterable[_AtPoints | Mean]) -> InformationAnswer:
        parts = list(found)
        fields: dict[str, Any] = {}
        status, errors = np.zeros(1, dtype=int), []
        shape = (len(self._kernel.rows),) * 2 if self._coordinates.is_listed else ()
        if at_points := [part for part in parts if isinstance(part, _AtPoints)]:
            matrix = Estimates.joined([part.matrix for part in at_points])
            self._require_a_matrix_somewhere(matrix.status)
            status, fields["information"] = matrix.status, self.shaped(matrix.value)
            errors.append(largest_error(matrix))
        if shares := [part.relative for part in at_points if part.relative]:
            relative = Estimates.joined(shares)
            status = first_failure(status, relative.status)
            fields["relative_information"] = self.shaped(relative.value.reshape(*shape, -1))
            errors.append(largest_error(relative))
        if isinstance(mean := parts[-1], Mean):
            fields["orthogonality_index"] = mean.value.reshape(shape)
            fields["index_error"] = np.array(mean.error)
            errors.append(mean.error)
        return InformationAnswer(
            **self.common_fields(status),
            **fields,
            warnings=self._warnings,
            parameters=self._coordinates.labels,
            interest=self._coordinates.interest,
            error_estimate=max(errors),
        )


def _read_weight(text: str, model: Model) -> LogDensity:
    if text == "jeffreys" and text not in model.scope.nodes:
        return by_rule(text, model.formulas)
    return written(text, False, model, "/weight")


def _singular_map(where: str) -> Refusal:
    detail = (
        f"The Jacobian of this map is singular or undefined {where}. Give coordinates from which "
        "every parameter can be recovered."
    )
    return Refusal("singular_map", detail, POINTER)


def _no_index(mean: Mean) -> Refusal:
    cause = max(mean.missing, key=mean.missing.__getitem__, default=None)
    if cause and mean.missing[cause] > mean.error / 2:
        share = f"on {min(mean.missing[cause], 1):.2%} of the weight"
        if cause == Status.SINGULAR_MAP:
            return _singular_map(share)
        fault = fault_of(cause, share)
        return Refusal(cause.name.lower(), f"{fault} Give a `region` that avoids that.", "/region")
    if not np.isfinite(mean.error):
        detail = (
            "The `weight` cannot be normalised over this `region`: it is zero, has no finite "
            "integral, or lies on a peak or a ridge too narrow to follow. Give a `region` that "
            "fits it."
        )
        return Refusal("invalid_weight", detail, "/weight")
    detail = (
        f"The orthogonality index can be found only to {mean.error:.1e}. Give a `tolerance` of "
        "twice that, or a smaller `region`."
    )
    return Refusal("tolerance_not_met", detail, "/tolerance")
