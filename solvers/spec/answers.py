"""One answer type per question. Arrays stay NumPy arrays, with NaN where there is no value."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from solvers.spec.convergence import Convergence
from solvers.spec.evidence import Evidence, Point, Verdict
from solvers.spec.fields import Floats
from solvers.spec.priors import ResolvedCriterion, ResolvedPrior

Values = Annotated[
    Floats,
    PlainValidator(lambda x: x if isinstance(x, np.ndarray) else np.asarray(x, dtype=float)),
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
    coordinates: SkipJsonSchema[dict[str, Values]] = Field({}, exclude=True, repr=False)
    status: SkipJsonSchema[Values] = Field(np.zeros(0), exclude=True, repr=False)
    overall: ClassVar[tuple[str, ...]] = ()  # the arrays that have no axes for the points

    @property
    def point_dimensions(self) -> list[str]:
        """Name the leading axes of each array. A list of points has one, and one point none."""
        return list(self.axes) or ["point"] * self._is_a_list

    @property
    def _is_a_list(self) -> bool:
        raise NotImplementedError

    def labels_of(self, field: str) -> list[list[str]]:
        """Name the positions on each of an array's axes beyond the points, if they have names."""
        return []


class Curves(BaseModel):
    along: dict[str, Values] = Field(description="For two axes: a row for each characteristic.")
    leave_the_plane: bool = Field(description="Whether other parameters change along them too.")


class PriorAnswer(PointwiseAnswer):
    prior: ResolvedPrior = Field(description="Sent back to any route, it gives the same prior.")
    error_estimate: float = Field(description="The largest estimated error of `log_prior`.")
    log_prior: Values
    density: Values | None = None
    foot: dict[str, Values] | None = Field(
        None, description="Where each characteristic meets the surface."
    )
    characteristics: Curves | None = Field(None, description="Some that cross the grid, to draw.")
    convergence: Convergence | None = Field(None, description="Of a reference prior.")

    @property
    def _is_a_list(self) -> bool:
        return self.log_prior.ndim > 0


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

    @property
    def _is_a_list(self) -> bool:
        has_own_axis = (
            isinstance(self.interest, list) or getattr(self.criterion, "level", 0) == "all"
        )
        return self.residual.ndim > has_own_axis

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

    @property
    def _is_a_list(self) -> bool:
        return self.information is not None and self.information.ndim > 2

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


class Limits(BaseModel):
    """A list of interests adds a first axis to each array."""

    quantiles: Values = Field(description="In the order of `levels`.")
    quantile_errors: Values = Field(description="The estimated numerical error of each.")
    interval: Values = Field(description="Equal-tailed, at `confidence`.")
    interval_errors: Values


class Alternative(BaseModel):
    """The limits under another prior, or why there are none."""

    prior: ResolvedPrior | None = None
    quantiles: Values | None = None
    quantile_errors: Values | None = None
    interval: Values | None = None
    code: str | None = None
    detail: str | None = None


class Curve(BaseModel):
    at: Values
    density: Values = Field(description="Null where it is too far out to have been computed.")


class Diagnostics(BaseModel):
    method: Literal["quadrature", "importance sampling", "NUTS"]
    tolerance: float = Field(description="That was met, as a share of the spread.")
    share_without_prior: float = Field(
        description="Of the posterior, where a stand-in took the place of the prior."
    )
    effective_size: float | None = None
    pareto_k: float | None = Field(None, description="Of the importance weights.")
    r_hat: float | None = None
    divergences: int | None = None


class Observed(BaseModel):
    values: int
    right_censored: int
    left_censored: int


class DataAnswer(Answer, Limits):
    levels: list[float]
    confidence: float
    observed: dict[str, Observed] = Field(description="How the data were read.")
    spread: Values = Field(description="Half the central 68% interval: a normal's deviation.")
    marginal: Curve
    mle: dict[str, Values] = Field(description="Null where the likelihood has no finite maximum.")
    draws: dict[str, Values] | None = Field(None, description="Of each parameter.")
    sensitivity: dict[str, Alternative] | None = None
    diagnostics: Diagnostics
    prior: ResolvedPrior = Field(description="Sent back to any route, it gives the same prior.")


class PosteriorAnswer(DataAnswer):
    interest: str | list[str]
    interest_mle: Values
    interest_draws: Values | None = None


class PlugIn(BaseModel):
    """What the model predicts if the MLE is taken for the truth."""

    quantiles: Values
    interval: Values
    region: Values


class PredictAnswer(DataAnswer):
    observation: str
    region: Values = Field(description="Of highest density at `confidence`: a list of intervals.")
    region_errors: Values
    plug_in: PlugIn | None = Field(None, description="Absent where there is no MLE.")
    observation_draws: Values | None = None


class ExportAnswer(Answer):
    files: dict[str, str] = Field(description="Names to source code.")
    form: Literal["formula", "table"]
    region: dict[str, Values] | None = Field(None, description="Absent if it holds everywhere.")
    start: Point = Field(description="Where to start chains, by the names in the code.")
    error_estimate: float = Field(description="Of the exported log prior, from fresh points.")
    prior: ResolvedPrior


class Cause(BaseModel):
    count: int = Field(description="Of data sets, over all the true values.")
    detail: str = Field(description="What `posterior` or `predict` says of the example.")
    example: dict[str, Any] = Field(description="The `data` of one of them.")


class Unanswered(BaseModel):
    """The data sets that gave no limits under one prior. They stay in every denominator."""

    count: Values = Field(description="At each true value.")
    share: Values = Field(description="Their probability there.")
    causes: dict[str, Cause]
    coverage_range: Values = Field(description="On a last axis: if none covered, and if all did.")
    interval_coverage_range: Values


class Assessed(BaseModel):
    prior: ResolvedPrior | None = Field(
        None, description="Without a `reference` where each data set gives its own."
    )
    depends_on_data: bool | None = Field(None, description="Absent if no trial gave limits.")
    predicted_order: int | None = Field(
        None, description="Of `predicted_error`: 1 for its term in 1/√n, 2 for that in 1/n too."
    )
    together: int = Field(description="Distinct data sets that were integrated in batches.")
    one_by_one: int = Field(description="Those that went through `posterior` or `predict`.")


class CoverageAnswer(Answer):
    """Each array is under its prior's label, and has the axes of `truth` first."""

    target: Literal["interest", "prediction"]
    subject: str = Field(description="The interest, or the observation that is predicted.")
    design: list[str] = Field(description="What each data set holds.")
    method: Literal["exact", "simulation"]
    replicates: int | None = None
    seed: int | None = None
    axes: dict[str, Values]
    true_value: Values | None = Field(None, description="Of the interest.")
    levels: list[float]
    confidence: float
    coverage: dict[str, Values] = Field(
        description="The chance that the truth lies at or below each quantile."
    )
    standard_error: dict[str, Values] = Field(description="Zero where the method is exact.")
    numerical_error: dict[str, Values] | None = Field(
        None, description="Of an exact study: the data sets left out, or too close to call."
    )
    predicted_error: dict[str, Values] = Field(
        description="Coverage less the level, by the asymptotic expansion. Null where it has none."
    )
    median_limit: dict[str, Values] = Field(description="Null where it is infinite or unknown.")
    interval_coverage: dict[str, Values] = Field(description="Of the two-sided `interval`.")
    interval_standard_error: dict[str, Values]
    interval_numerical_error: dict[str, Values] | None = None
    failures: dict[str, Unanswered] = Field(description="Under the labels that have any.")
    priors: dict[str, Assessed]
