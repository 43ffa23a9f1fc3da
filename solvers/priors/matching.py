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
from solvers.priors.prior import LogDensity, Prior, points_per_chunk
from solvers.priors.residual import Residual
from solvers.spec.fields import Floats
from solvers.spec.status import FAULTS_OF_A_DENSITY, Status
from solvers.transport.characteristics import Characteristics
from solvers.transport.gaps import fill_gaps
from solvers.transport.interpolation import may_interpolate, solve_smooth
from solvers.transport.paths import ORIENTATION, TYPICAL_MOVE, Paths

FIELD_EVALUATIONS_PER_POINT = 128  # typical, over both solves
_INTERPOLATED_CHUNK = 2**21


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
class SolvedPrior(Prior):
    """It is costly at each point, and smooth, so many points are interpolated from few."""

    # A kink could lie between the nodes of an interpolant, unseen.
    is_smooth: bool = True

    def evaluate(self, points: Points, tolerance: float, feet: bool = False) -> Estimates:
        if self._interpolates(points, feet):
            return solve_smooth(self._solve_each, points, self.model.bounds, tolerance)
        return self._solve_each(points, tolerance, feet=feet)

    def chunk_size(self, points: Points, feet: bool = False) -> int:
        return _INTERPOLATED_CHUNK if self._interpolates(points, feet) else self._solved_at_once

    def _interpolates(self, points: Points, feet: bool) -> bool:
        return self.is_smooth and not feet and may_interpolate(points)

    @property
    def _solved_at_once(self) -> int:
        return points_per_chunk(self.density.working_numbers, passes=1)

    def _solve_each(
        self, points: Points, tolerance: float, at_nodes: bool = False, feet: bool = False
    ) -> Estimates:
        pieces = points.pieces(self._solved_at_once)
        return Estimates.joined([Prior.evaluate(self, piece, tolerance) for piece in pieces])


@dataclass(frozen=True)
class TransportedPrior(SolvedPrior):
    density: Transported

    def settle(self, attempt: Attempt, theta: Floats, tolerance: float) -> Estimates:
        estimates = refined(attempt, theta, tolerance)
        if isinstance(self.density.transport, Paths):
            move, solve = np.asarray(self.inputs.constants[TYPICAL_MOVE]), partial(refined, attempt)
            fill_gaps(estimates, solve, theta, self.model.bounds, move, tolerance)
        return estimates

    @property
    def _solved_at_once(self) -> int:
        return points_per_chunk(self.density.working_numbers, FIELD_EVALUATIONS_PER_POINT)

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

        pieces = points.pieces(self._solved_at_once)
        return Estimates.joined(
            [self.settle(attempt, piece.theta(), tolerance) for piece in pieces]
        )
