"""Solve div(prior * field) = 0 at given points, from the prior's values on a surface.

The logic is written once, for NumPy and JAX arrays alike. On the host it drives compiled
blocks and regroups their stragglers. Under JAX it is a pure, forward-differentiable function.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax.lax import stop_gradient

from solvers.equations.field import MEASURE, Fields
from solvers.model.estimates import TIGHTEST, Estimates, first_failure
from solvers.model.expressions.graph import Node
from solvers.model.model import Inputs
from solvers.model.programs import compiled
from solvers.model.scalar import Scalar
from solvers.spec.status import Status
from solvers.transport.lanes import RUNNING, Lanes, new_lanes, side_by_side
from solvers.transport.stepping import Stepper

_SCOUT_TOLERANCE = 1e-5
# Each point is solved twice. The step tolerances are these multiples of the user's, and the
# first steps differ, so that the two solves cannot agree merely by taking the same steps.
_FINE, _COARSE = 0.04, 0.6
_FINE_FIRST_STEP, _COARSE_FIRST_STEP = 0.5, 0.8
# Two errors can nearly cancel in their difference.
_ERROR_MARGIN = 3
_INEXPLICABLE = 1e3


@dataclass(frozen=True)
class Characteristics:
    field: Fields  # just one
    level: Node
    # Whether the level is known to be monotone along the field, and so is crossed at most once.
    monotone: bool
    trusts_rise: bool = False  # whether to send scouts only from where the level falls

    @property
    def working_numbers(self) -> int:
        return self.field.working_numbers

    def solve(
        self,
        theta: Any,
        inputs: Inputs,
        tolerance: Any,
        boundary: Callable[[Any], Estimates],
        twin: Any = None,
    ) -> Estimates:
        """Return log prior, given it on the surface, with the global error from two solves.

        The second starts from the `twin`, if there is one, which must have the same value.
        """
        xp = theta.__array_namespace__()
        direction, status = self._route(theta, inputs)
        fine = new_lanes(theta, direction, status, _FINE * tolerance, _FINE_FIRST_STEP)
        start = theta if twin is None else twin
        coarse = new_lanes(start, direction, status, _COARSE * tolerance, _COARSE_FIRST_STEP)
        lanes = self._follow(side_by_side(fine, coarse), inputs)
        at_feet = boundary(lanes.theta)
        undefined = xp.where(at_feet.status == Status.OK, Status.OK, Status.BOUNDARY_UNDEFINED)
        status, coarse_status = xp.split(first_failure(lanes.status, undefined), 2)
        value, coarse_value = xp.split(at_feet.value + lanes.gain, 2)

        count = len(value)
        rounding = (at_feet.error + lanes.noise)[:count]
        error = _ERROR_MARGIN * xp.abs(value - coarse_value) + rounding
        # Where only one of the solves arrives, a tighter pair must decide.
        undecided = (status == Status.OK) != (coarse_status == Status.OK)
        status = xp.where(undecided, Status.TOLERANCE_NOT_MET, status)
        if twin is not None:
            is_apart = xp.abs(value - coarse_value) > _INEXPLICABLE * (tolerance + rounding)
            is_final = (status == Status.OK) & (tolerance <= TIGHTEST)
            status = xp.where(is_apart & is_final, Status.NO_PRIOR_HERE, status)
        return Estimates(value, error, status, foot=lanes.theta[:, :count])

    def arrives(self, theta: Any, inputs: Inputs) -> Any:
        """Return whether each characteristic finds the surface, at low accuracy."""
        direction, status = self._route(theta, inputs)
        lanes = self._follow(new_lanes(theta, direction, status, _SCOUT_TOLERANCE), inputs)
        return (lanes.status == Status.OK) & (lanes.noise <= _SCOUT_TOLERANCE)

    def _route(self, theta: Any, inputs: Inputs) -> tuple[Any, Any]:
        """Return the direction in which the surface lies, and a status.

        A characteristic that crosses twice would be given two values, so unless that is ruled
        out, scouts follow it both ways.
        """
        xp, count = theta.__array_namespace__(), theta.shape[-1]
        if self.monotone:
            return xp.zeros(count), xp.full(count, RUNNING)
        theta = theta if xp is np else stop_gradient(theta)
        scouts = [
            new_lanes(theta, way, RUNNING, _SCOUT_TOLERANCE, scout=True) for way in (1.0, -1.0)
        ]
        report = self._follow(side_by_side(*scouts), inputs)
        ahead, behind = xp.split(report.crossings, 2)
        end, other_end = xp.split(report.status, 2)
        cause = xp.where(end == Status.MISSES_SURFACE, other_end, end)
        cause = xp.where(ahead + behind > 1, Status.CROSSES_SURFACE_TWICE, cause)
        return xp.where(ahead > 0, 1.0, -1.0), xp.where(ahead + behind == 1, RUNNING, cause)

    def _follow(self, lanes: Lanes, inputs: Inputs) -> Lanes:
        stepper = Stepper(self.field, self.level, not self.monotone, self.trusts_rise)
        packed = lanes.packed()
        if not isinstance(packed, np.ndarray):
            return Lanes.unpacked(stepper(packed, inputs))
        program, status = compiled(stepper), packed[-1]
        keys = [lanes.tolerance, lanes.direction]
        if MEASURE.payload not in self.level.parameters:
            # Points at a like level take a like number of steps, so they make good blocks.
            keys.insert(0, compiled(Scalar(self.field.formulas, self.level))(lanes.theta, inputs))
        running = np.lexsort(keys)
        while (running := running[status[running] == RUNNING]).size:
            # A block stops early, and its stragglers join those of the others in a full one.
            stragglers = program.width // 3 if running.size > program.width else 0
            packed[:, running] = program(packed.take(running, axis=1), inputs, stragglers)
        return Lanes.unpacked(packed)
