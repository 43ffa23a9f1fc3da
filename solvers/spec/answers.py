"""One answer type per question. Arrays stay NumPy arrays, with NaN where there is no value."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from solvers.spec.fields import Floats
from solvers.spec.priors import MatchingCriterion, ResolvedPrior

Values = Annotated[
    Floats,
    PlainValidator(lambda array: array),
    PlainSerializer(lambda array: array, return_type=Any),
    WithJsonSchema({"type": ["array", "number", "null"], "items": {}}),
]


class Failure(BaseModel):
    count: int
    example: dict[str, float | list[float]]
    detail: str
    remedy: str


class Answer(BaseModel):
    """Arrays have one dimension per axis of a grid, or one for a list of points."""

    axes: dict[str, Values] = Field(description="Each axis of the grid, in the request's order.")
    failures: dict[str, Failure] = Field(description="The points with no value, by cause.")
    warnings: list[str]
    # For forms with one row per point. Each coordinate broadcasts to the shape of `status`.
    coordinates: SkipJsonSchema[dict[str, Values]] = Field(exclude=True, repr=False)
    status: SkipJsonSchema[Values] = Field(exclude=True, repr=False)


class PriorAnswer(Answer):
    prior: ResolvedPrior = Field(description="Sent back to any route, it gives the same prior.")
    error_estimate: float = Field(description="The largest estimated error of `log_prior`.")
    log_prior: Values
    density: Values | None = None
    foot: dict[str, Values] | None = Field(
        None, description="Where each characteristic meets the surface."
    )


class CheckAnswer(Answer):
    prior: ResolvedPrior
    criterion: MatchingCriterion
    error_estimate: float = Field(description="The largest estimated error of `residual`.")
    residual: Values = Field(description="div(prior * field) / prior: zero where it matches.")


class InformationAnswer(Answer):
    parameters: list[str] = Field(description="The order of the matrix's rows and columns.")
    information: Values
