"""The local prior: π₀ exp(−c (ψ − ψ̂)), where c makes the residual zero at the reference."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.equations.interest import read_interests
from solvers.equations.matching import matching_fields
from solvers.model.diagnosis import diagnose
from solvers.model.estimates import Attempt, Estimates
from solvers.model.model import Inputs, Model
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.model.scalar import Gradient, Scalar
from solvers.model.special import ROUNDING, tanh
from solvers.priors.interpolated import InterpolatedPrior
from solvers.priors.prior import LogDensity, Prior
from solvers.priors.reference import echoed, given_reference
from solvers.priors.residual import Residual
from solvers.spec.errors import Refusal, listed
from solvers.spec.fields import Floats
from solvers.spec.priors import LocalSpec, MatchingSpec, ResolvedPrior
from solvers.spec.status import EXPLANATIONS, Status

Interest = str | list[str] | None
_RATES, _RATE_ERRORS, _ANCHOR = "local rates", "local rate errors", "local anchor"
_TIGHTER = 100  # than the tolerance, since an error in the rate grows with the distance
_CAP = 3.0
_DEPENDENT = 1e-10
_ROUNDING_ALONE = 1e-12  # in a residual, which a tilt would only magnify


def tempered(tilt: Array, error: Array, status: Array, is_wanted: bool) -> Estimates:
    """Level a tilt's logarithm off far from the reference, where it would spoil a posterior."""
    if not is_wanted:
        return Estimates(tilt, error, status)
    bounded = tanh(tilt / _CAP)
    return Estimates(_CAP * bounded, error * (1 - bounded**2), status)


@dataclass(frozen=True)
class Slant:
    """The logarithm of the tilt."""

    interests: tuple[Scalar, ...]
    is_tempered: bool

    @property
    def working_numbers(self) -> int:
        return sum(interest.working_numbers for interest in self.interests)

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Estimates:
        rates, anchor = inputs.constants[_RATES], inputs.constants[_ANCHOR]
        here, there = (jnp.stack([f(at, inputs) for f in self.interests]) for at in (theta, anchor))
        rounding = jnp.stack([f.rounding_error(theta, inputs) for f in self.interests])
        rounding += ROUNDING * jnp.abs(there)
        value = -(rates * (here - there)).sum(axis=0)
        error = inputs.constants[_RATE_ERRORS] * jnp.abs(here - there) + jnp.abs(rates) * rounding
        status = jnp.where(jnp.isfinite(value), Status.OK, Status.DEGENERATE_INTEREST)
        return tempered(value, error.sum(axis=0), status, self.is_tempered)


@dataclass(frozen=True)
class Slanted:
    base: LogDensity
    slant: Slant

    @property
    def working_numbers(self) -> int:
        return max(self.base.working_numbers, self.slant.working_numbers)

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Estimates:
        return self.base(theta, inputs, tolerance).plus(self.slant(theta, inputs, tolerance))


@dataclass(frozen=True)
class LocalPrior(Prior):
    """For a base that has its own way to its values."""

    density: Slanted
    base: Prior = field(kw_only=True)

    @property
    def passes(self) -> int:
        return self.base.passes

    @property
    def has_surface(self) -> bool:
        return self.base.has_surface

    def evaluate(self, points: Points, tolerance: float, feet: bool = False) -> Estimates:
        return self._slanted(self.base.evaluate(points, tolerance, feet), points, tolerance)

    def evaluate_scattered(self, points: Points, tolerance: float) -> Estimates:
        return self._slanted(self.base.evaluate_scattered(points, tolerance), points, tolerance)

    def _slanted(self, base: Estimates, points: Points, tolerance: float) -> Estimates:
        slant = compiled(self.density.slant)(points.theta(), self.inputs, tolerance)
        return base.plus(slant).within(tolerance)

    def settle(self, attempt: Attempt, theta: Floats, tolerance: float) -> Estimates:
        return self.base.settle(attempt, theta, tolerance)

    def chunk_size(self, points: Points, feet: bool = False) -> int:
        return self.base.chunk_size(points, feet)


def local_prior(
    spec: LocalSpec,
    model: Model,
    interest: Interest,
    prepare: Callable[[ResolvedPrior, Model, Interest], Prior],
) -> Prior:
    nodes, given = read_interests(interest, model, "prior"), given_reference(spec, model)
    try:
        given = given_reference(spec.base, replace(model, reference=given))
        base = prepare(echoed(spec.base, model, given), model, interest)
    except Refusal as refusal:
        raise _moved_to_base(refusal, spec) from None
    settled = np.asarray(base.inputs.reference)[:, 0]
    reference = given_reference(spec, replace(model, reference=settled))
    spec = echoed(spec, model, reference).model_copy(update={"base": base.spec})
    if isinstance(base.spec, MatchingSpec):  # it has no residual to remove
        return replace(base, spec=spec)

    slant = Slant(tuple(Scalar(model.formulas, node) for node in nodes), spec.tempered)
    rates, errors = _rates(base, slant, reference, spec.default_tolerance / _TIGHTER)
    inputs = base.inputs.with_constants({_RATES: rates, _RATE_ERRORS: errors, _ANCHOR: reference})
    warnings, defaults = list(base.warnings), np.array(model.space.labels)[np.isnan(given)]
    if len(defaults) and rates.any():
        warnings.append(
            "A local prior matches only at its reference, which has defaults for "
            f"{listed(defaults)}. Give your estimates as the `reference`."
        )
    parts = model, spec, Slanted(base.density, slant), inputs, warnings, base.convergence
    if not isinstance(base, InterpolatedPrior):
        return Prior(*parts)
    return LocalPrior(*parts, base=base, cheaper=base.cheaper and Slanted(base.cheaper, slant))


def _moved_to_base(refusal: Refusal, spec: LocalSpec) -> Refusal:
    pointer = refusal.pointer or ""
    is_inherited = pointer.startswith("/prior/reference") and not spec.base.reference
    if pointer.startswith("/prior") and not is_inherited:
        return replace(refusal, pointer=pointer.replace("/prior", "/prior/base", 1))
    return refusal


def _rates(base: Prior, slant: Slant, reference: Floats, aim: float) -> tuple[Floats, Floats]:
    """Solve Σⱼ cⱼ ηᵢ·∇ψⱼ = R(ηᵢ). For one interest that is c = R / N."""
    model, theta = base.model, reference[:, None]
    fields = matching_fields(model.formulas, tuple(f.node for f in slant.interests), 1)
    flow, _, residual, mismatched = compiled(Residual(fields, base.density))(
        theta, base.inputs, aim
    )
    if flow.status[0] != Status.OK:
        raise diagnose(model, theta, flow.status)
    if (status := Status(residual.status[0])) != Status.OK or not residual.error[0] < np.inf:
        status = status or Status.TOLERANCE_NOT_MET
        detail = f"The base prior has no slope at the reference. {' '.join(EXPLANATIONS[status])}"
        raise Refusal(status.name.lower(), detail, "/prior/reference")
    if not mismatched[0] and residual.error[0] <= _ROUNDING_ALONE:
        return np.zeros(len(fields.names)), np.zeros(len(fields.names))

    gradients = np.hstack([compiled(Gradient(f))(theta, base.inputs) for f in slant.interests])
    climbs = flow.velocity[..., 0] @ gradients
    lengths = np.diagonal(climbs)  # N, for each interest
    if not (np.isfinite(climbs).all() and np.linalg.det(climbs / lengths) > _DEPENDENT):
        detail = (
            "The interests' gradients are zero, infinite or dependent at the reference, so they "
            "fix no tilt. Remove an interest, or give another `reference`."
        )
        raise Refusal("degenerate_interest", detail, "/interest")
    inverse = np.linalg.inv(climbs / lengths) / lengths[:, None]
    error = residual.error[0] + flow.noise[0] * np.abs(residual.value[:, 0])
    return inverse @ residual.value[:, 0], np.abs(inverse) @ error
