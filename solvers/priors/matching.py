"""The matching prior: the solution of the fields' equations that a boundary picks."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.estimates import Attempt, Estimates, refined
from solvers.model.model import Inputs
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.priors.interpolated import InterpolatedPrior
from solvers.priors.prior import LogDensity, Prior
from solvers.priors.residual import Residual
from solvers.spec.fields import Floats
from solvers.spec.status import FAULTS_OF_A_DENSITY, Status
from solvers.transport.characteristics import Characteristics
from solvers.transport.gaps import fill_gaps
from solvers.transport.paths import ORIENTATION, TYPICAL_MOVE, Paths

_FIELD_EVALUATIONS_PER_POINT = 128  # typical, over both solves


@dataclass(frozen=True)
class Verified:
    """A boundary value that solves the equation by itself. Each point confirms that it does."""

    boundary: Residual

    @property
    def working_numbers(self) -> int:
        return self.boundary.working_numbers

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Estimates:
        flow, prior, _, mismatched = self.boundary(theta, inputs, tolerance)
        # Independence mixes a point with the reference, and the mixture alone may be at fault.
        is_far = (flow.status == Status.OK) & jnp.isin(prior.status, jnp.array(FAULTS_OF_A_DENSITY))
        status = jnp.where(mismatched | is_far, Status.SURFACE_NEEDED, prior.status)
        is_fatal = jnp.isin(flow.status, jnp.array([Status.INVALID_MODEL, *FAULTS_OF_A_DENSITY]))
        return prior._replace(status=jnp.where(is_fatal, flow.status, status))


@dataclass(frozen=True)
class Transported:
    """A boundary value carried from a surface along the characteristics."""

    transport: Characteristics | Paths
    value: LogDensity

    @property
    def working_numbers(self) -> int:
        return self.transport.working_numbers

    def __call__(self, theta: Any, inputs: Inputs, tolerance: Any) -> Estimates:
        value = compiled(self.value) if isinstance(theta, np.ndarray) else self.value
        return self.transport.solve(
            theta, inputs, tolerance, lambda feet: value(feet, inputs, tolerance)
        )


@dataclass(frozen=True)
class TransportedPrior(InterpolatedPrior):
    density: Transported

    def settle(self, attempt: Attempt, theta: Floats, tolerance: float) -> Estimates:
        estimates = refined(attempt, theta, tolerance)
        if isinstance(self.density.transport, Paths):
            move, solve = np.asarray(self.inputs.constants[TYPICAL_MOVE]), partial(refined, attempt)
            fill_gaps(estimates, solve, theta, self.model.bounds, move, tolerance)
        return estimates

    @property
    def passes(self) -> int:
        return _FIELD_EVALUATIONS_PER_POINT

    @property
    def has_surface(self) -> bool:
        return True

    @np.errstate(all="ignore")
    def _solve_each(
        self, points: Points, tolerance: float, at_nodes: bool = False, feet: bool = False
    ) -> Estimates:
        inputs = self.inputs
        if at_nodes and isinstance(self.density.transport, Paths):
            # A fold in the box spoils the fit, and a box beyond one fails its confirmation.
            inputs = inputs.with_constants({ORIENTATION: np.array(0.0)})

        def attempt(theta: Floats, aim: float) -> Estimates:
            estimates = self.density(theta, inputs, aim)
            return estimates if feet else estimates._replace(foot=None)

        pieces = points.pieces(Prior.chunk_size(self, points))
        return Estimates.joined(
            [self.settle(attempt, piece.theta(), tolerance) for piece in pieces]
        )
