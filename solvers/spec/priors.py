"""The `prior` and the `criterion` of a request."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from solvers.spec import limits
from solvers.spec.fields import Expression, Numbers, Spec, one_or_a_list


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


class MatchingCriterion(Spec):
    kind: Literal["matching"] = "matching"
    order: Literal[1, 2] = 1


class MatchingSpec(_PriorSpec, MatchingCriterion):
    boundary: Boundary = Boundary()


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


def _spell_out_kind(value: Any) -> Any:
    if isinstance(value, str):
        return {"kind": value}
    return {"kind": "matching", **value} if isinstance(value, dict) else value


ResolvedPrior = Annotated[MatchingSpec | RuleSpec | ExpressionSpec, Field(discriminator="kind")]
PriorSpec = Annotated[
    ResolvedPrior, BeforeValidator(_spell_out_kind, json_schema_input_type=str | ResolvedPrior)
]
Criterion = Annotated[
    MatchingCriterion,
    BeforeValidator(_spell_out_kind, json_schema_input_type=str | MatchingCriterion),
]
