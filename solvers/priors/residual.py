"""How far a prior is from solving a field's equation: R = div v + v · ∇log(prior)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from solvers.equations.field import Field, Flow
from solvers.model.estimates import Estimates, first_failure
from solvers.model.model import Inputs
from solvers.priors.prior import LogDensity
from solvers.spec.status import Status

_NEGLIGIBLE = 1e-11
_NOISE_MARGIN = 30


class Inspection(NamedTuple):
    flow: Flow
    prior: Estimates
    residual: Estimates
    mismatched: Any  # whether the residual is known, and more than rounding explains


@dataclass(frozen=True)
class Residual:
    field: Field
    density: LogDensity

    @property
    def working_numbers(self) -> int:
        return max(self.field.working_numbers, self.density.working_numbers)

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Inspection:
        flow = self.field(theta, inputs)

        def log_prior(moved: Array) -> tuple[tuple[Array, Array], Estimates]:
            prior = self.density(moved, inputs, tolerance)
            return (prior.value, prior.error), prior._replace(foot=None)

        # An error that is the difference of two solves has, as its slope, the slope's error.
        _, (drift, drift_error), prior = jax.jvp(
            log_prior, (theta,), (flow.velocity,), has_aux=True
        )
        residual = flow.divergence + drift
        # Both terms may be rounding alone. The nearest bound then gives the natural size.
        to_bound = jnp.minimum(theta - inputs.lower, inputs.upper - theta)
        natural = jnp.minimum(jnp.max(flow.spread / to_bound, axis=0), 1)
        size = flow.divergence_size + jnp.abs(drift) + natural
        undefined = jnp.where(jnp.isfinite(residual), Status.OK, Status.PRIOR_UNDEFINED)
        status = first_failure(flow.status, prior.status, undefined)
        error = flow.noise * size + jnp.abs(drift_error)
        beyond_rounding = jnp.abs(residual) > _NEGLIGIBLE * size + _NOISE_MARGIN * error
        mismatched = (status == Status.OK) & beyond_rounding
        return Inspection(flow, prior, Estimates(residual, error, status), mismatched)
