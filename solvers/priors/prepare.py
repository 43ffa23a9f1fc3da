"""From a prior's specification to the prior."""

from typing import Any

from solvers.equations.interest import read_interests
from solvers.equations.matching import matching_fields
from solvers.model.expressions.functions import NAMED_NUMBERS
from solvers.model.model import Model
from solvers.model.programs import compiled
from solvers.priors import closed_form
from solvers.priors.boundary import matching_prior
from solvers.priors.prior import LogDensity, Prior
from solvers.priors.reference import of_fields, resolved_reference
from solvers.priors.residual import Residual
from solvers.spec.errors import Refusal, quoted, suggestion
from solvers.spec.fields import Floats
from solvers.spec.priors import ExpressionSpec, MatchingSpec, ResolvedPrior

_VALUE_POINTER = "/prior/boundary/value"


def prepare_prior(spec: ResolvedPrior, model: Model, interest: str | list[str] | None) -> Prior:
    density = _closed_form(spec, model)
    if interest is None and not isinstance(spec, MatchingSpec):
        jeffreys = compiled(closed_form.by_rule("jeffreys", model.formulas))

        def regularity(theta: Floats) -> tuple[Any, Any]:
            _, noise, status, _ = jeffreys(theta, model.inputs, 1.0)
            return status, noise

        spec, reference = resolved_reference(spec, model, regularity)
    else:
        interests = read_interests(interest, model, "A matching prior")
        order = spec.order if isinstance(spec, MatchingSpec) else 1
        fields = matching_fields(model.formulas, interests, order)
        program = compiled(Residual(fields, density))
        spec, reference = resolved_reference(
            spec, model, of_fields(lambda theta: program(theta, model.inputs, 1.0).flow)
        )
        if isinstance(spec, MatchingSpec):
            return matching_prior(spec, model, fields, interests, density, reference)
    return Prior(model, spec, density, model.inputs.with_reference(reference))


def _closed_form(spec: ResolvedPrior, model: Model) -> LogDensity:
    """Return the prior itself or, for a matching prior, its boundary value."""
    if isinstance(spec, MatchingSpec):
        value = spec.boundary.value
        if value in closed_form.RULES:
            return closed_form.by_rule(value, model.formulas)
        if value.isidentifier() and value not in {*model.scope.nodes, *NAMED_NUMBERS}:
            detail = f"{quoted(value)} is not declared. {suggestion(value, closed_form.RULES)}"
            raise Refusal("unknown_name", f"{detail} Or write a density.", _VALUE_POINTER)
        return closed_form.written(value, False, model, _VALUE_POINTER)
    if isinstance(spec, ExpressionSpec):
        form = "density" if spec.log_density is None else "log_density"
        return closed_form.written(getattr(spec, form), form != "density", model, f"/prior/{form}")
    return closed_form.by_rule(spec.kind, model.formulas)
