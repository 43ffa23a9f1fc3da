"""Tibshirani's prior: √I_ψψ times a function of the nuisance parameters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.equations.field import Fields
from solvers.equations.interest import rows_of_interests
from solvers.model.estimates import Estimates, first_failure
from solvers.model.expressions.elements import uses_only
from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs, Model
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.model.structure import Structure, structure_within
from solvers.priors.closed_form import Written, written
from solvers.priors.prior import Prior
from solvers.priors.reference import probes
from solvers.priors.residual import Residual
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.priors import TibshiraniSpec
from solvers.spec.status import Status

_FACTOR = "/prior/factor"
_SAMPLED_POINTS = 64


@dataclass(frozen=True)
class Tibshirani:
    formulas: Formulas
    row: int  # of the interest
    factor: Written

    @cached_property
    def _structure(self) -> Structure:
        space = self.formulas.space
        return structure_within(space, self.formulas.terms, [space.names[self.row]])

    @property
    def working_numbers(self) -> int:
        return self._structure.working_numbers + self.factor.working_numbers

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Estimates:
        values = self.formulas.values(theta, inputs)
        information = Information(self.formulas, self._structure, values)
        root = jnp.log(information.dense(theta.shape[-1], [self.row])[0, 0]) / 2
        factor = self.factor(theta, inputs, tolerance)
        singular = jnp.where(jnp.isfinite(root), Status.OK, Status.SINGULAR_INFORMATION)
        return Estimates(
            root + factor.value,
            stop_gradient(information.entry_noise) + factor.error,
            first_failure(information.model_status(), singular, factor.status),
        )


def tibshirani_density(
    spec: TibshiraniSpec, model: Model, interest: str | list[str] | None
) -> Tibshirani:
    row, *others = rows_of_interests(interest, model, "Tibshirani's prior")
    if others:
        detail = 'Tibshirani\'s prior is for one interest. Give one, or ask for "matching".'
        raise Refusal("invalid_request", detail, "/interest")
    factor, name = written(spec.factor, False, model, _FACTOR), model.space.names[row]
    if not uses_only(factor.scalar.node, name, np.array(model.space.places[name]) != row):
        detail = (
            f"The `factor` is a function of the nuisance parameters alone, and this uses "
            f"{model.space.labels[row]}. Remove that, or write the whole prior as an expression."
        )
        raise Refusal("invalid_expression", detail, _FACTOR)
    return Tibshirani(model.formulas, row, factor)


@dataclass(frozen=True)
class TibshiraniPrior(Prior):
    """It is sure to match only where the nuisance parameters are orthogonal to the interest."""

    fields: Fields = field(kw_only=True)

    def warnings_at(self, points: Points) -> list[str]:
        count = min(points.size, _SAMPLED_POINTS)
        sample = np.random.default_rng(0).choice(points.size, count, replace=False)
        among = "these points" if count == points.size else f"{count} of these points"
        mismatch = self._mismatch(points.at(sample).theta(), f"among {among}") or self._nearby
        remedy = (
            "`check` gives it at every point, and `information` shows how far the parameters "
            'are from orthogonal. "matching" gives a prior that does match.'
        )
        return [f"This prior does not match: {mismatch}. {remedy}"] if mismatch else []

    @cached_property
    def _nearby(self) -> str | None:
        reference = np.asarray(self.inputs.reference)
        spread = compiled(self._residual)(reference, self.inputs, 1.0).flow.spread
        around = probes(reference[:, 0], spread[:, 0], self.model)
        return self._mismatch(around, "around the reference")

    @property
    def _residual(self) -> Residual:
        return Residual(self.fields, self.density)

    def _mismatch(self, theta: Floats, where: str) -> str | None:
        found = compiled(self._residual)(theta, self.inputs, 1.0)
        if not found.mismatched.any():
            return None
        residuals = np.where(found.mismatched, found.residual.value[0], 0)
        worst = np.abs(residuals).argmax()
        place = self.model.describe(theta[:, worst])
        return f"its largest residual {where} is {residuals[worst]:.4g}, at {place}"
