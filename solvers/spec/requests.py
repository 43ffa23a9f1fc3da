"""One request type per question."""

from typing import Literal, Self

from pydantic import Field, model_validator

from solvers.spec.fields import Expression, Number, Numbers, Spec
from solvers.spec.locations import GridEntry
from solvers.spec.model import ModelSpec
from solvers.spec.priors import Criterion, MatchingCriterion, MatchingSpec, PriorSpec


class Request(Spec):
    """What every question takes, so that one file can be put to all of them."""

    model: ModelSpec
    interest: Expression | None = Field(None, description="A scalar expression of the parameters.")
    prior: PriorSpec = MatchingSpec()
    grid: dict[str, GridEntry] | None = Field(
        None, description="A fixed value or an axis for each parameter."
    )
    points: dict[str, Numbers] | None = Field(
        None, description="Columns of equal length, in place of `grid`."
    )
    tolerance: Number = Field(
        1e-6, ge=1e-12, le=0.1, description="Bounds the absolute error of each value."
    )

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if (self.grid is None) == (self.points is None):
            raise ValueError("Give exactly one of `grid` and `points`")
        return self


class PriorRequest(Request):
    include: list[Literal["density", "foot"]] = Field([], max_length=8)


class CheckRequest(Request):
    criterion: Criterion = MatchingCriterion()


class InformationRequest(Request):
    pass
