"""The `model` of a request."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, FailFast, Field, PrivateAttr, model_validator

from solvers.spec import limits
from solvers.spec.fields import Expression, Name, Number, Numbers, NumbersOrExpression, Spec, Whole


class ParameterSpec(Spec):
    lower: Number | None = None
    upper: Number | None = None
    size: Whole | None = Field(
        None, le=limits.PARAMETERS, description="Makes the parameter a vector."
    )
    reference: Numbers | None = Field(None, description="Its value at the reference point.")

    @model_validator(mode="after")
    def _bounds_are_ordered(self) -> Self:
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise ValueError("`lower` must be less than `upper`; a fixed value is a constant")
        return self


# In YAML, a name with nothing after it is null.
Parameter = Annotated[ParameterSpec, BeforeValidator(lambda value: {} if value is None else value)]


LIMITS = ("lower", "upper", "censor_below", "censor_above")


def _limit(description: str) -> Any:
    return Field(None, description=f"{description} One for all rows, or one for each.")


class ObservationSpec(Spec):
    name: Name
    distribution: Expression | None = Field(
        None, description="A family with its arguments: `poisson(s + b)`."
    )
    log_density: Expression | None = Field(
        None, description="In place of `distribution`: an expression in `name`, normalised or not."
    )
    discrete: bool = Field(
        False, strict=True, description="Whether a `log_density` is on the whole numbers."
    )
    lower: NumbersOrExpression | None = _limit("No outcome below this occurs.")
    upper: NumbersOrExpression | None = _limit("No outcome above this occurs.")
    censor_below: NumbersOrExpression | None = _limit("Of a lower outcome, only that is known.")
    censor_above: NumbersOrExpression | None = _limit("Of a higher outcome, only that is known.")
    fractional: bool = Field(
        False, strict=True, description="Whether `poisson` data may be other than whole numbers."
    )
    count: Whole = Field(1, le=limits.COUNT, description="Independent repeats.")

    _written_as_text: bool = PrivateAttr(default=False)

    @model_validator(mode="after")
    def _has_one_formula(self) -> Self:
        if (self.distribution is None) == (self.log_density is None):
            raise ValueError("Give exactly one of `distribution` and `log_density`")
        if self.distribution is not None and self.discrete:
            raise ValueError("`discrete` goes with a `log_density`. A family has its own support")
        is_plain = all(getattr(self, name) is None for name in LIMITS)
        is_poisson = (self.distribution or "").partition("(")[0].strip() == "poisson"
        if self.fractional and not (is_poisson and is_plain):
            raise ValueError("`fractional` goes with `poisson`, neither truncated nor censored")
        return self

    @property
    def uncensored(self) -> Self:
        """The outcome itself, which no test or detector cuts short."""
        return self.model_copy(update={"censor_below": None, "censor_above": None})

    @property
    def formula_path(self) -> tuple[str, ...]:
        """Where the formula stands in the request, relative to this observation."""
        if self._written_as_text:
            return ()
        return ("log_density" if self.distribution is None else "distribution",)


def _read_statement(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    name, tilde, distribution = value.partition("~")
    if not tilde or not name.strip().isidentifier():
        raise ValueError(
            "Write an observation as `x ~ family(arguments)`, with a plain name: its arguments "
            "give it its shape. In a YAML [list], put it in quotes"
        )
    observation = ObservationSpec(name=name.strip(), distribution=distribution.strip())
    observation._written_as_text = True
    return observation


Observation = Annotated[
    ObservationSpec, BeforeValidator(_read_statement, json_schema_input_type=str | ObservationSpec)
]
_InformationRow = Annotated[
    list[Expression], FailFast(), Field(max_length=limits.GIVEN_INFORMATION_SIZE)
]


class ModelSpec(Spec):
    parameters: dict[Name, Parameter] = Field(min_length=1, max_length=limits.DECLARATIONS)
    constants: dict[Name, Numbers] = Field({}, max_length=limits.DECLARATIONS)
    definitions: dict[Name, Expression] = Field(
        {}, max_length=limits.DECLARATIONS, description="Each may use those before it."
    )
    observations: list[Observation] | None = Field(
        None, min_length=1, max_length=limits.DECLARATIONS, description="Independent statements."
    )
    information: list[_InformationRow] | None = Field(
        None,
        max_length=limits.GIVEN_INFORMATION_SIZE,
        description="The Fisher information matrix, in place of `observations`.",
    )

    @model_validator(mode="after")
    def _has_one_source_of_information(self) -> Self:
        if (self.observations is None) == (self.information is None):
            raise ValueError("Give exactly one of `observations` and `information`")
        return self
