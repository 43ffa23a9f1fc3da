"""Sweeting's local predictive prior: Jeffreys' times exp(h(reference) · θ)."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.estimates import Estimates
from solvers.model.model import Inputs, Model
from solvers.model.prediction.observation import read_new_observation
from solvers.model.space import Bounds
from solvers.priors import closed_form
from solvers.priors.local import tempered
from solvers.priors.prior import LogDensity, Prior
from solvers.priors.reference import given_reference, of_fields, resolved_reference
from solvers.priors.tilt import Slope, Tilt
from solvers.spec.errors import Refusal, listed
from solvers.spec.fields import Floats
from solvers.spec.priors import PredictiveSpec
from solvers.spec.status import EXPLANATIONS, Status

_SLOPE, _SLOPE_ERROR = "tilt slope", "tilt error"


@dataclass(frozen=True)
class Tilted:
    """A prior times exp(slope · (θ − reference))."""

    base: LogDensity
    is_tempered: bool  # if so, θ is unconstrained, and the exponent levels off far away

    @property
    def working_numbers(self) -> int:
        return self.base.working_numbers

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Estimates:
        base, move = self.base(theta, inputs, tolerance), theta - inputs.reference
        if self.is_tempered:
            bounds = Bounds(inputs.lower, inputs.upper)  # type: ignore[arg-type]
            move = bounds.unconstrain(theta) - bounds.unconstrain(inputs.reference)
        tilt = (inputs.constants[_SLOPE] * move).sum(axis=0)
        error = (inputs.constants[_SLOPE_ERROR] * jnp.abs(move)).sum(axis=0)
        return base.plus(tempered(tilt, error, base.status, self.is_tempered))


def local_predictive_prior(spec: PredictiveSpec, model: Model) -> Prior:
    new, given = read_new_observation(model, spec, "prior"), given_reference(spec, model)
    tilt, spec = Tilt(new, spec.region), spec.model_copy(update={"observation": new.picked})
    regularity = of_fields(lambda theta: tilt.inspect(theta, np.zeros(1)).flow)
    spec, reference = resolved_reference(spec, tilt.model, regularity)
    slope = tilt.at(reference)
    if slope.status != Status.OK:
        detail = f"h cannot be found at the reference. {' '.join(EXPLANATIONS[slope.status])}"
        raise Refusal(slope.status.name.lower(), detail, "/prior/reference")
    unit = model.bounds.stretch(reference[:, None])[:, 0] if spec.tempered else 1
    if not np.isfinite(unit).all():
        detail = "A point on a bound has no unconstrained coordinates. Move it inside."
        raise Refusal("out_of_bounds", detail, "/prior/reference")
    slopes = {_SLOPE: slope.value / unit, _SLOPE_ERROR: slope.error / unit}
    inputs = model.inputs.with_constants(slopes)
    density = Tilted(closed_form.by_rule("jeffreys", model.formulas), spec.tempered)
    warnings = new.warnings + _cautions(slope, given, model, spec.tempered)
    return Prior(model, spec, density, inputs.with_reference(reference), warnings)


def _cautions(slope: Slope, given: Floats, model: Model, is_tempered: bool) -> list[str]:
    labels, is_tilted = np.array(model.space.labels), np.abs(slope.value) > slope.error
    uphill = np.where(slope.value > 0, model.bounds.upper[:, 0], model.bounds.lower[:, 0])
    cautions = []
    if is_tilted.any() and np.isnan(given).any():
        cautions.append(
            "A local prior holds only near its reference, which has defaults for "
            f"{listed(labels[np.isnan(given)])}. Give your estimates as the `reference`."
        )
    grows = is_tilted & np.isinf(uphill) & (not is_tempered)
    if grows.any() and not model.has_data:  # with data, the posterior itself is examined
        cautions.append(
            f"The tilt grows exponentially in {listed(labels[grows])}, so a posterior may be "
            'improper. Bound the parameters, or give "tempered": true.'
        )
    return cautions
