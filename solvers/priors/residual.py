"""How far a prior is from solving each field's equation: R = div v + v · ∇log(prior)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from solvers.equations.field import Fields, Flow
from solvers.model.derivatives import along_each
from solvers.model.estimates import Estimates, first_failure
from solvers.model.model import Inputs
from solvers.priors.prior import LogDensity
from solvers.spec.status import Status

_NEGLIGIBLE = 1e-11
_NOISE_MARGIN = 30


class Inspection(NamedTuple):
    flow: Flow
    prior: Estimates
    residual: Estimates  # its value has a row for each field
    mismatched: Any  # whether the residuals are known, and one is more than rounding explains


@dataclass(frozen=True)
class Residual:
    fields: Fields
    density: LogDensity

    @property
    def working_numbers(self) -> int:
        return max(self.fields.working_numbers, self.density.working_numbers)

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Inspection:
        flow = self.fields(theta, inputs)

        def log_prior(moved: Array) -> tuple[tuple[Array, Array], Estimates]:
            prior = self.density(moved, inputs, tolerance)
            return (prior.value, prior.error), prior._replace(foot=None)

        # An error that is the difference of two solves has, as its slope, the slope's error.
        (drift, drift_error), prior = along_each(log_prior, theta, flow.velocity)
        residual = flow.divergence + drift
        # Both terms may be rounding alone. The nearest bound then gives the natural size.
        to_bound = jnp.minimum(theta - inputs.lower, inputs.upper - theta)
        natural = jnp.minimum(jnp.max(flow.spread / to_bound, axis=0), 1)
        steepest = jnp.max(jnp.abs(drift) / flow.velocity_size, axis=0)
        natural *= jnp.minimum(flow.velocity_size, 1)
        size = flow.divergence_size + steepest * flow.velocity_size + natural
        is_defined = jnp.isfinite(residual).all(axis=0)
        undefined = jnp.where(is_defined, Status.OK, Status.PRIOR_UNDEFINED)
        status = first_failure(flow.status, prior.status, undefined)
        error = flow.noise * size + jnp.abs(drift_error)
        beyond_rounding = jnp.abs(residual) > _NEGLIGIBLE * size + _NOISE_MARGIN * error
        mismatched = (status == Status.OK) & beyond_rounding.any(axis=0)
        return Inspection(flow, prior, Estimates(residual, error.max(axis=0), status), mismatched)


@dataclass(frozen=True)
class ResidualSlopes:
    """The derivative of each field's residual along that field."""

    residual: Residual

    @property
    def working_numbers(self) -> int:
        return self.residual.working_numbers * len(self.residual.fields.names)

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Array:
        slopes, _ = along_each(
            lambda moved: (self.residual(moved, inputs, tolerance).residual.value, None),
            theta,
            self.residual.fields(theta, inputs).velocity,
        )
        return jnp.einsum("iiz->iz", slopes)
