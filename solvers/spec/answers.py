"""One answer type per question. Arrays stay NumPy arrays, with NaN where there is no value."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from solvers.spec.convergence import Convergence
from solvers.spec.evidence import Evidence, Point, Verdict
from solvers.spec.fields import Floats
from solvers.spec.priors import ResolvedCriterion, ResolvedPrior

Values = Annotated[
    Floats,
    PlainValidator(lambda array: array),
    PlainSerializer(lambda array: array, return_type=Any),
    WithJsonSchema({"type": ["array", "number", "null"], "items": {}}),
]


class Failure(BaseModel):
    count: int
    example: Point
    detail: str
    remedy: str


class Answer(BaseModel):
    warnings: list[str]


class PointwiseAnswer(Answer):
    """Arrays have one dimension per axis of a grid, or one for a list of points."""

    axes: dict[str, Values] = Field(description="Each axis of the grid, in the request's order.")
    failures: dict[str, Failure] = Field(description="The points with no value, by cause.")
    # For forms with one row per point. Each coordinate broadcasts to the shape of `status`.
    coordinates: SkipJsonSchema[dict[str, Values]] = Field(exclude=True, repr=False)
    status: SkipJsonSchema[Values] = Field(exclude=True, repr=False)
    overall: ClassVar[tuple[str, ...]] = ()  # the arrays that have no axes for the points

    def labels_of(self, field: str) -> list[list[str]]:
        """Name the positions on each of an array's axes beyond the points, if they have names."""
        return []


class PriorAnswer(PointwiseAnswer):
    prior: ResolvedPrior = Field(description="Sent back to any route, it gives the same prior.")
    error_estimate: float = Field(description="The largest estimated error of `log_prior`.")
    log_prior: Values
    density: Values | None = None
    foot: dict[str, Values] | None = Field(
        None, description="Where each characteristic meets the surface."
    )
    convergence: Convergence | None = Field(None, description="Of a reference prior.")


class CheckAnswer(PointwiseAnswer):
    prior: ResolvedPrior
    criterion: ResolvedCriterion
    interest: str | list[str] | None = None
    error_estimate: float = Field(description="The largest estimated error of `residual`.")
    residual: Values = Field(
        description="div(prior * field) / prior, for the criterion's field, which at order 2 is "
        "w: zero where it matches. A list of interests adds an axis, and so do all `levels` of a "
        "predictive criterion."
    )
    first_order_residual: Values | None = Field(
        None, description="At order 2, that for eta, which must be zero too."
    )
    levels: list[float] | None = None
    sample_size: float | None = None
    coverage_error: Values | None = Field(
        None,
        description="The chance that the interest or the next observation lies below its "
        "quantile, or in its region, less the level, by the criterion's expansion. The last axis "
        "is the level.",
    )

    def labels_of(self, field: str) -> list[list[str]]:
        interests = [self.interest] if isinstance(self.interest, list) else []
        by_level = field == "coverage_error" or self.criterion.kind == "predictive"
        return interests + [list(map(str, self.levels or []))] * by_level


class InformationAnswer(PointwiseAnswer):
    parameters: list[str] = Field(description="The order of the matrix's rows and columns.")
    information: Values | None = None
    interest: str | list[str] | None = Field(None, description="Its place among `parameters`.")
    relative_information: Values | None = Field(
        None,
        description="The share of the interest's information that the nuisance parameters leave. "
        "For a list of interests, a matrix.",
    )
    orthogonality_index: Values | None = Field(None, description="Its mean over `region`.")
    index_error: Values | None = None
    error_estimate: float = Field(description="The largest estimated error of any of these.")
    overall = ("orthogonality_index", "index_error")

    def labels_of(self, field: str) -> list[list[str]]:
        return [self.parameters if field == "information" else list(self.interest or [])] * 2


class ExistenceAnswer(Answer):
    verdict: Verdict
    free_arguments: int | None = Field(
        None, description="Of the free function, at generic points. Absent with no prior."
    )
    summary: str
    evidence: Evidence
    prior: ResolvedPrior
