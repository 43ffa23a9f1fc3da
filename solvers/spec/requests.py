"""One request type per question."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    model_validator,
)

from solvers.spec import limits
from solvers.spec.data import Data, Flags
from solvers.spec.fields import (
    USUAL_TOLERANCE,
    Expression,
    Name,
    Number,
    Numbers,
    Spec,
    Tolerance,
    Whole,
    field_error,
    one_or_a_list,
)
from solvers.spec.histfactory.request import Notes, has_workspace, translated
from solvers.spec.histfactory.workspace import WorkspaceModel
from solvers.spec.locations import GridEntry
from solvers.spec.model import ModelSpec
from solvers.spec.priors import (
    CriterionSpec,
    MatchingCriterion,
    MatchingSpec,
    PredictiveCriterion,
    PriorSpec,
    ResolvedPrior,
)


class Request(Spec):
    """What every question takes, so that one file can be put to all of them."""

    model: Annotated[
        ModelSpec,
        BeforeValidator(lambda model: model, json_schema_input_type=ModelSpec | WorkspaceModel),
    ]
    interest: Annotated[str | list[str], one_or_a_list(limits.INTERESTS)] | None = Field(
        None, description="A scalar expression of the parameters, or a list to be matched at once."
    )
    prior: PriorSpec = MatchingSpec()
    grid: dict[str, GridEntry] | None = Field(
        None, description="A fixed value or an axis for each parameter."
    )
    points: dict[str, Numbers] | None = Field(
        None, description="Columns of equal length, in place of `grid`."
    )
    tolerance: Tolerance = Field(
        default_factory=lambda fields: fields["prior"].default_tolerance,
        description="Bounds the absolute error of each value. 1e-6, or 1e-3 for a reference prior.",
    )

    _workspace: Notes | None = PrivateAttr(default=None)

    @model_validator(mode="wrap")
    @classmethod
    def _translate_a_workspace(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not has_workspace(data):
            return validate(data)
        ordinary, notes = translated(data, cls.model_fields)
        request = validate(ordinary)
        request._workspace = notes
        return request

    @property
    def workspace(self) -> Notes | None:
        """None unless the model was given as a workspace."""
        return self._workspace


class PointwiseRequest(Request):
    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if (self.grid is None) == (self.points is None):
            raise ValueError("Give exactly one of `grid` and `points`")
        return self


class PriorRequest(PointwiseRequest):
    include: list[Literal["density", "foot", "characteristics"]] = Field([], max_length=8)


class CheckRequest(PointwiseRequest):
    criterion: CriterionSpec = MatchingCriterion()
    levels: list[Annotated[Number, Field(gt=0, lt=1)]] | None = Field(
        None,
        min_length=1,
        max_length=limits.LEVELS,
        description="Probabilities at which to predict the coverage error.",
    )
    sample_size: Number = Field(
        1, gt=0, description="For `levels`: copies of the whole model, whose counts are included."
    )

    @model_validator(mode="after")
    def _has_levels_for_a_sample_size(self) -> Self:
        if isinstance(self.criterion, PredictiveCriterion):
            if self.criterion.level != "all" and self.levels not in (None, [self.criterion.level]):
                raise ValueError("Give the criterion's `level`, or else `levels`, and not both")
        elif "sample_size" in self.model_fields_set and self.levels is None:
            raise ValueError(
                "`sample_size` serves the coverage error. Add `levels`, such as [0.95]"
            )
        return self


class InformationRequest(Request):
    tolerance: Tolerance = Field(USUAL_TOLERANCE, description="Relative to the diagonal.")
    reparameterisation: dict[Name, Expression] | None = Field(
        None, min_length=1, description="New names to expressions of the old, the interest first."
    )
    region: dict[str, Numbers] | None = Field(
        None, description="For `orthogonality_index`: [low, high], or one value, by parameter."
    )
    weight: Expression = Field("1", description="A density, normalised or not, or `jeffreys`.")

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if self.grid is not None and self.points is not None:
            raise ValueError("Give exactly one of `grid` and `points`")
        if self.region is None and "weight" in self.model_fields_set:
            raise ValueError("`weight` serves the orthogonality index. Add a `region`")
        if self.region is self.grid is self.points is None:
            raise ValueError("Give `grid` or `points`, or for the orthogonality index a `region`")
        return self


class ExistenceRequest(Request):
    """`prior` names the criterion. The verdict does not depend on `grid` or `points`."""


_Probability = Annotated[
    Number, Field(ge=limits.SMALLEST_DATA_TAIL, le=1 - limits.SMALLEST_DATA_TAIL)
]


_Seed = Annotated[int, Field(strict=True, ge=0, lt=2**32)]
_LimitTolerance = Annotated[Number, Field(ge=1e-8, le=0.5)]


class DataRequest(Request):
    """Of `grid`, only an axis for the interest or the new observation counts: the density's."""

    data: dict[str, Data] = Field(description="Observation names to values.")
    censored: dict[str, Flags] = Field(
        {}, description='For each value: "right" (or true), "left", or false.'
    )
    levels: list[_Probability] = Field([0.05, 0.5, 0.95], min_length=1, max_length=limits.LEVELS)
    confidence: _Probability = Field(0.95, description="The probability in `interval`.")
    tolerance: _LimitTolerance | None = Field(  # type: ignore[assignment]
        None,
        description="Bounds the error of each limit, as a share of the spread. By default 0.001 "
        "for up to four parameters, and more where there is sampling.",
    )
    draws: int = Field(0, strict=True, ge=0, le=limits.DRAWS, description="How many to return.")
    seed: _Seed = Field(0, description="Of the draws, and of sampling.")
    sensitivity: bool = Field(
        False, strict=True, description="Adds the limits under other boundaries and priors."
    )


class PosteriorRequest(DataRequest):
    pass


class NewObservation(Spec):
    observation: Expression | None = Field(
        None, description="A statement's name, or a row such as `y[3]`."
    )
    at: dict[Name, Numbers] = Field({}, description="The new observation's covariates.")
    component: int | None = Field(
        None, strict=True, ge=0, description="Of a `multi_normal` or `multinomial` vector."
    )


class PredictRequest(DataRequest, NewObservation):
    prior: PriorSpec | None = Field(  # type: ignore[assignment]
        None, description="By default `predictive` where that exists, and else its `local` form."
    )


class PriorOfDataRequest(Request):
    data: dict[str, Data] | None = Field(None, description="For the prior that `posterior` uses.")
    censored: dict[str, Flags] = Field({}, description="As for `posterior`.")

    @model_validator(mode="after")
    def _has_data_for_its_flags(self) -> Self:
        if self.censored and self.data is None:
            raise field_error("invalid_request", ["censored"], "Flags need `data`. Add them.")
        return self


class ExportRequest(PriorOfDataRequest):
    target: Literal["stan", "pymc", "numpyro"] = "stan"
    region: dict[str, Numbers] | None = Field(
        None,
        min_length=1,
        description="[low, high] by parameter. With `data`, by default one that holds the "
        "posterior. A prior that has a formula needs none.",
    )
    tolerance: Tolerance = Field(1e-3, description="Bounds the absolute error of the log prior.")
    # So that a request for a posterior can be put as it is.
    levels: list[_Probability] = Field([], max_length=limits.LEVELS, description="Not used.")
    confidence: _Probability = Field(0.95, description="Not used.")


_Label = Annotated[str, Field(strict=True, min_length=1, max_length=limits.NAME_CHARACTERS)]


class CoverageRequest(PriorOfDataRequest, NewObservation):
    """The data sets have the model's `count` of each observation, or else that of the `data`."""

    data: dict[str, Data] | None = Field(None, description="Only their size and censoring count.")
    prior: PriorSpec | None = Field(  # type: ignore[assignment]
        None, description="One prior, in place of `priors`."
    )
    priors: dict[_Label, PriorSpec | None] | None = Field(
        None,
        min_length=1,
        max_length=limits.PRIORS,
        description="Labels to priors, which all see the same data sets. Null is the default one.",
    )
    truth: dict[str, GridEntry] = Field(description="A fixed value or an axis for each parameter.")
    target: Literal["interest", "prediction"] = "interest"
    levels: list[_Probability] = Field([0.05, 0.5, 0.95], min_length=1, max_length=limits.LEVELS)
    confidence: _Probability = Field(0.95, description="The probability in the interval.")
    replicates: Whole = Field(10_000, le=limits.REPLICATES, description="At each true value.")
    seed: _Seed = 0
    method: Literal["auto", "exact", "simulation"] = Field(
        "auto", description="`auto` lists the data sets where they are fewer than `replicates`."
    )
    tolerance: _LimitTolerance | None = Field(  # type: ignore[assignment]
        None,
        description="Bounds the error of each limit, as a share of its posterior's spread. By "
        "default 0.01 for up to three parameters, and 0.05 for more.",
    )
    one_by_one: bool = Field(
        False, strict=True, description="Puts every data set through `posterior` or `predict`."
    )

    @model_validator(mode="after")
    def _has_no_idle_fields(self) -> Self:
        if self.prior is not None and self.priors is not None:
            raise field_error("invalid_request", ["prior"], "Give `prior` or `priors`, not both.")
        for name in (name for name in NewObservation.model_fields if self.target == "interest"):
            if name in self.model_fields_set:
                detail = f'`{name}` serves a prediction. Add "target": "prediction".'
                raise field_error("invalid_request", [name], detail)
        return self

    @property
    def labelled_priors(self) -> dict[str, ResolvedPrior | None]:
        return self.priors or {self.prior.kind if self.prior else "default": self.prior}
