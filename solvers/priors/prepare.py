"""From a prior's specification to the prior."""

from typing import Any

import numpy as np

from solvers.equations.first_order import FirstOrderField
from solvers.equations.interest import read_interest
from solvers.model.expressions.functions import NAMED_NUMBERS
from solvers.model.model import Model
from solvers.model.programs import compiled
from solvers.priors import closed_form
from solvers.priors.boundary import matching_prior
from solvers.priors.prior import LogDensity, Prior
from solvers.priors.reference import find_reference, given_reference
from solvers.priors.residual import Residual
from solvers.spec.errors import Refusal, quoted, suggestion
from solvers.spec.fields import Floats
from solvers.spec.priors import ExpressionSpec, MatchingSpec, ResolvedPrior

_VALUE_POINTER = "/prior/boundary/value"


def prepare_prior(spec: ResolvedPrior, model: Model, interest: str | None) -> Prior:
    density = _closed_form(spec, model)
    field = None
    if interest is not None or isinstance(spec, MatchingSpec):
        field = FirstOrderField(model.formulas, read_interest(interest, model, "A matching prior"))

    def regularity(theta: Floats) -> tuple[Any, Any]:
        if field is None:
            jeffreys = compiled(closed_form.by_rule("jeffreys", model.formulas))
            _, noise, status, _ = jeffreys(theta, model.inputs, 1.0)
            return status, noise
        flow = compiled(Residual(field, density))(theta, model.inputs, 1.0).flow
        return flow.status, flow.noise

    reference = find_reference(model, given_reference(model, spec.reference), regularity)
    named = {name: np.array(value) for name, value in model.named(reference).items()}
    spec = spec.model_copy(update={"reference": named})
    if field is not None and isinstance(spec, MatchingSpec):
        return matching_prior(spec, model, field, density, reference)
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
