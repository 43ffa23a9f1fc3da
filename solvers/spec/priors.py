"""The `prior` and the `criterion` of a request."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from solvers.spec import limits
from solvers.spec.fields import (
    USUAL_TOLERANCE,
    Expression,
    Name,
    Numbers,
    Spec,
    Tolerance,
    one_or_a_list,
)

Region = Literal["quantile", "hpd"]
_Tempered = Annotated[
    bool, Field(strict=True, description="Bounds a local prior's tilt, far from the reference.")
]


class Boundary(Spec):
    """Picks one of the many solutions: the one that equals `value` on `surface`."""

    surface: Annotated[str | list[str], one_or_a_list(limits.RANK)] | None = Field(
        None,
        description="An equation, such as `s = 1`, or r of them for a criterion of rank r. "
        "By default one through the reference.",
    )
    value: Expression = Field(
        "independence", description="`independence`, `jeffreys`, `flat`, or a density."
    )


class _PriorSpec(Spec):
    reference: dict[str, Numbers] = Field({}, description="Parameter names to values.")

    @property
    def default_tolerance(self) -> float:
        return USUAL_TOLERANCE

    def for_tolerance(self, tolerance: float) -> Self:
        """Return this prior, told of the request's tolerance if its preparation depends on it."""
        return self


class MatchingCriterion(Spec):
    kind: Literal["matching"] = "matching"
    order: Literal[1, 2] = 1


class MatchingSpec(_PriorSpec, MatchingCriterion):
    boundary: Boundary = Boundary()


def _read_level(value: Any) -> Any:
    is_number = type(value) in (int, float)
    if value != "all" and not (is_number and min(value, 1 - value) >= limits.SMALLEST_TAIL):
        raise ValueError(
            f'Give "all", or one probability, such as 0.95, at least {limits.SMALLEST_TAIL} '
            "from 0 and from 1"
        )
    return value


class PredictiveCriterion(Spec):
    kind: Literal["predictive"]
    region: Region = Field("quantile", description="`hpd` is the region of highest density.")
    level: Annotated[
        float | Literal["all"],
        PlainValidator(_read_level, json_schema_input_type=float | Literal["all"]),
    ] = Field("all", description="The probability below the quantile, or in the region.")
    observation: Annotated[str | list[str], one_or_a_list(limits.COMPONENTS)] | None = Field(
        None, description="A statement's name, a row such as `y[3]`, or a list for a joint region."
    )
    at: dict[Name, Numbers] = Field({}, description="The new observation's covariates.")

    @model_validator(mode="after")
    def _region_is_not_tiny(self) -> Self:
        if self.region == "hpd" and self.level != "all" and self.level < limits.SMALLEST_REGION:
            raise ValueError(
                f"A region's `level` is the probability inside it. Give {limits.SMALLEST_REGION} "
                "or more"
            )
        return self


class PredictiveSpec(_PriorSpec, PredictiveCriterion):
    boundary: Boundary = Boundary()
    local: bool = Field(
        False, strict=True, description="Jeffreys' prior times exp(h(reference) . theta)."
    )
    tempered: _Tempered = False

    @model_validator(mode="after")
    def _local_has_no_choices(self) -> Self:
        if self.local and (self.level != "all" or self.boundary != Boundary()):
            raise ValueError(
                "A `local` prior serves every level, and is a formula. Leave out `level` and "
                "`boundary`"
            )
        if self.tempered and not self.local:
            raise ValueError('Only a tilt can be `tempered`. Add "local": true')
        return self


class RuleSpec(_PriorSpec):
    """A prior that the model alone determines."""

    kind: Literal["jeffreys", "independence", "flat"]


class ExpressionSpec(_PriorSpec):
    kind: Literal["expression"]
    density: Expression | None = None
    log_density: Expression | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.density is None) == (self.log_density is None):
            raise ValueError("Give exactly one of `density` and `log_density`")
        return self


class TibshiraniSpec(_PriorSpec):
    kind: Literal["tibshirani"]
    factor: Expression = Field("1", description="A function of the nuisance parameters.")


_Group = Annotated[
    list[Annotated[str, Field(strict=True)]],
    Field(min_length=1, max_length=limits.PARAMETERS),
    BeforeValidator(
        lambda names: [names] if isinstance(names, str) else names,
        json_schema_input_type=str | list[str],
    ),
]
Ends = Annotated[list[Expression | None], Field(min_length=2, max_length=2)]


class ReferenceSpec(_PriorSpec):
    """Berger and Bernardo's prior. The reverse one takes the same groups in the opposite order."""

    kind: Literal["reference", "reverse_reference"]
    groups: list[_Group] | None = Field(
        None,
        min_length=1,
        max_length=limits.GROUPS,
        description="Lists of names, most important first. The rest form a last group. By "
        "default the interest is the first.",
    )
    boxes: dict[str, Ends] = Field(
        {}, description='The ends of a range as R grows without bound, such as ["1 / R", "R^2"].'
    )
    tolerance: Tolerance = Field(1e-3, description="Stands in for the request's.")

    @property
    def default_tolerance(self) -> float:
        return self.tolerance

    def for_tolerance(self, tolerance: float) -> Self:
        return self.model_copy(update={"tolerance": tolerance})


def _spell_out_kind(value: Any) -> Any:
    if isinstance(value, str):
        return {"kind": value}
    return {"kind": "matching", **value} if isinstance(value, dict) else value


SolvedSpec = MatchingSpec | PredictiveSpec
_AnyButLocal = SolvedSpec | RuleSpec | ExpressionSpec | TibshiraniSpec | ReferenceSpec
_Base = Annotated[_AnyButLocal, Field(discriminator="kind")]


class LocalSpec(_PriorSpec):
    """A prior that is tilted along the interest, so that it matches at the reference point."""

    kind: Literal["local"]
    base: Annotated[_Base, BeforeValidator(_spell_out_kind, json_schema_input_type=str | _Base)] = (
        RuleSpec(kind="independence")
    )
    tempered: _Tempered = False

    @property
    def default_tolerance(self) -> float:
        return self.base.default_tolerance

    def for_tolerance(self, tolerance: float) -> Self:
        return self.model_copy(update={"base": self.base.for_tolerance(tolerance)})


ResolvedPrior = Annotated[_AnyButLocal | LocalSpec, Field(discriminator="kind")]
PriorSpec = Annotated[
    ResolvedPrior, BeforeValidator(_spell_out_kind, json_schema_input_type=str | ResolvedPrior)
]
ResolvedCriterion = Annotated[MatchingCriterion | PredictiveCriterion, Field(discriminator="kind")]
CriterionSpec = Annotated[
    ResolvedCriterion,
    BeforeValidator(_spell_out_kind, json_schema_input_type=str | ResolvedCriterion),
]
