"""From a prior's specification to the prior."""

from typing import Any

import numpy as np

from solvers.model.expressions.functions import NAMED_NUMBERS
from solvers.model.model import Model
from solvers.model.programs import compiled
from solvers.priors import closed_form
from solvers.priors.berger_bernardo.prepare import reference_prior
from solvers.priors.boundary import matching_prior
from solvers.priors.criteria import Criterion, read_criterion
from solvers.priors.local import local_prior
from solvers.priors.local_predictive import local_predictive_prior
from solvers.priors.prior import LogDensity, Prior
from solvers.priors.reference import Regularity, of_fields, resolved_reference
from solvers.priors.residual import Residual
from solvers.priors.tibshirani import TibshiraniPrior, tibshirani_density
from solvers.spec.errors import Refusal, quoted, suggestion
from solvers.spec.fields import Floats
from solvers.spec.priors import (
    ExpressionSpec,
    LocalSpec,
    MatchingCriterion,
    PredictiveSpec,
    ReferenceSpec,
    ResolvedPrior,
    RuleSpec,
    SolvedSpec,
    TibshiraniSpec,
)
from solvers.spec.status import Status

_VALUE_POINTER = "/prior/boundary/value"


def prepare_prior(spec: ResolvedPrior, model: Model, interest: str | list[str] | None) -> Prior:
    if isinstance(spec, PredictiveSpec) and spec.local:
        return local_predictive_prior(spec, model)
    if isinstance(spec, LocalSpec):
        return local_prior(spec, model, interest, prepare_prior)
    if isinstance(spec, ReferenceSpec):
        return reference_prior(spec, model, interest)
    if isinstance(spec, SolvedSpec):
        criterion = read_criterion(spec, model, interest)
        spec, model = spec.model_copy(update=criterion.echo), criterion.model
        value = _closed_form(spec, model)
        spec, reference = resolved_reference(spec, model, _regularity(criterion, value))
        return matching_prior(spec, criterion, value, reference)

    density = (
        tibshirani_density(spec, model, interest)
        if isinstance(spec, TibshiraniSpec)
        else _closed_form(spec, model)
    )
    is_tibshirani = isinstance(spec, TibshiraniSpec)
    if model.has_data and isinstance(spec, ExpressionSpec):  # it may supply what the data cannot
        spec, reference = resolved_reference(spec, model, _always_regular)
    elif interest is None or (model.has_data and not is_tibshirani):
        jeffreys = compiled(closed_form.by_rule("jeffreys", model.formulas))

        def regularity(theta: Floats) -> tuple[Any, Any]:
            _, noise, status, _ = jeffreys(theta, model.inputs, 1.0)
            return status, noise

        spec, reference = resolved_reference(spec, model, regularity)
    else:
        first_order = read_criterion(MatchingCriterion(), model, interest)
        spec, reference = resolved_reference(spec, model, _regularity(first_order, density))
    inputs = model.inputs.with_reference(reference)
    if isinstance(spec, TibshiraniSpec):
        return TibshiraniPrior(model, spec, density, inputs, fields=first_order.fields)
    return Prior(model, spec, density, inputs)


def _always_regular(theta: Floats) -> tuple[np.ndarray, Floats]:
    return np.full(theta.shape[1], Status.OK), np.zeros(theta.shape[1])


def _regularity(criterion: Criterion, density: LogDensity) -> Regularity:
    program = compiled(Residual(criterion.fields, density))
    return of_fields(lambda theta: program(theta, criterion.model.inputs, 1.0).flow)


def _closed_form(spec: SolvedSpec | RuleSpec | ExpressionSpec, model: Model) -> LogDensity:
    """Return the prior itself or, for a matching prior, its boundary value."""
    if isinstance(spec, SolvedSpec):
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
