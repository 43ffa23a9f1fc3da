"""The interface that every question uses."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.estimates import Attempt, Estimates, refined
from solvers.model.model import Inputs, Model
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.spec.convergence import Convergence
from solvers.spec.fields import Floats
from solvers.spec.priors import ResolvedPrior
from solvers.spec.status import Status


class LogDensity(Hashable, Protocol):
    """A pure, forward-differentiable JAX function. Constants and the reference are inputs."""

    @property
    def working_numbers(self) -> int: ...

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any, /) -> Estimates: ...


@dataclass(frozen=True)
class Prior:
    """A prior that has been prepared on the host: its reference and its surface are settled."""

    model: Model
    spec: ResolvedPrior
    density: LogDensity
    inputs: Inputs
    warnings: list[str] = field(default_factory=list)
    convergence: Convergence | None = None
    # Like a costly density, on the same inputs. It guides a posterior's nodes, and fills gaps.
    cheaper: LogDensity | None = field(default=None, kw_only=True)

    @property
    def passes(self) -> int:
        """Roughly how often its density fills its working numbers, for one point."""
        return 1

    @property
    def has_surface(self) -> bool:
        return False

    def warnings_at(self, points: Points) -> list[str]:
        return self.warnings

    def log_density(self, theta: Array, tolerance: float | None = None) -> Estimates:
        """Evaluate inside JAX, at columns of `theta`. Open to `jit`, `jvp` and `jacfwd`."""
        theta = jnp.asarray(theta, dtype=float)
        tolerance = self.spec.default_tolerance if tolerance is None else tolerance
        estimates = self.density(theta, self.inputs, tolerance)
        outside = jnp.any((theta < self.inputs.lower) | (theta > self.inputs.upper), axis=0)
        status = jnp.where(outside, Status.INVALID_MODEL, estimates.status)
        return estimates._replace(status=status).within(tolerance)

    def evaluate(self, points: Points, tolerance: float, feet: bool = False) -> Estimates:
        """Evaluate on the host, by the fastest route that this prior has."""
        return compiled(self.density)(points.theta(), self.inputs, tolerance).within(tolerance)

    def evaluate_scattered(self, points: Points, tolerance: float) -> Estimates:
        """Likewise, for points that range too widely to repay an interpolant."""
        return self.evaluate(points, tolerance)

    def settle(self, attempt: Attempt, theta: Floats, tolerance: float) -> Estimates:
        """Bring some quantity that is computed from this prior within tolerance, on the host."""
        return refined(attempt, theta, tolerance)

    def chunk_size(self, points: Points, feet: bool = False) -> int:
        """Return how many points to evaluate at once."""
        return points_per_chunk(self.density.working_numbers, self.passes)


def points_per_chunk(working_numbers: int, passes: int) -> int:
    """Size a chunk to take about a second, and to fit in modest memory."""
    budget = 2**28 if jax.default_backend() == "cpu" else 2**33
    return int(np.clip(budget // (working_numbers * max(passes, 16)), 8, 2**18))
