"""Follow a block of characteristics to a surface, each with its own step size.

diffrax takes each Runge-Kutta step over [0, 1], on the field scaled by each lane's step. So
one block vectorises as a single ODE, yet no point's result depends on its neighbours, and a
failing point spoils nothing. Steps are in the field's own time, until the surface is within
reach. The last one then uses the level function as its clock and ends on the surface exactly
(Hénon's method), with no root finding.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.equations.field import Field, Flow
from solvers.model.expressions.graph import Node
from solvers.model.model import Inputs, branch_code, kinks_of
from solvers.model.scalar import Scalar
from solvers.spec.status import Status

RUNNING = -1
MOST_STEPS = 1000
_ROUNDING = 4 * float(np.finfo(np.float64).eps)
# Dopri8's own estimate vanishes for y' = y at a step of 1.65, where the true error is 1.3e-6.
# This floor, of the same order in the step, covers such blind spots.
_ERROR_PER_BEND = 4e-7

# A lane gives up when its `idle` score passes this. A step that closes a vanishing and
# shrinking share of the gap scores 1, and so does a scout's step away from the surface.
_PATIENCE = 16
_VANISHING_SHARE = 1e-8
_IDLE_PER_REJECTION = 0.25
# A step that meets both the surface and an obstacle is halved, to see which came first.
_SCOUT_DOUBTS, _DOUBTS = 8, 60


class _Dopri8(diffrax.AbstractERK):
    """diffrax's method without its last stage, which only seeds the next step."""

    tableau: ClassVar[diffrax.ButcherTableau] = diffrax.ButcherTableau(
        a_lower=diffrax.Dopri8.tableau.a_lower[:-1],
        b_sol=diffrax.Dopri8.tableau.b_sol[:-1],
        b_error=diffrax.Dopri8.tableau.b_error[:-1],
        c=diffrax.Dopri8.tableau.c[:-1],
    )
    interpolation_cls: ClassVar[Any] = diffrax.LocalLinearInterpolation


class Lanes(NamedTuple):
    """The state of each characteristic, in NumPy or JAX arrays."""

    theta: Any
    gain: Any  # log prior at the start, less log prior here
    direction: Any  # 1 with the field, -1 against it; at the start, 0 for "toward the surface"
    step: Any  # at the start, as a multiple of the distance that the level's slope predicts
    ideal_step: Any  # the length at which the last accepted step would just have passed
    travelled: Any
    tolerance: Any  # on each step's error
    scout: Any  # a scout passes through the surface, and counts its crossings
    crossings: Any
    attempts: Any
    idle: Any
    doubts: Any
    noise: Any
    status: Any


class _View(NamedTuple):
    """What a lane sees at one point."""

    level: Array
    distance: Array  # to the surface along the field, were the level's slope to stay as it is
    spread: Array
    noise: Array
    branch: Array
    status: Array


class _Trial(NamedTuple):
    theta: Array
    gain: Array
    error: tuple[Array, Array]  # of theta, and of the gain
    bend: tuple[Array, Array]  # the change in their slopes over the step, times its length
    length: Array
    landing: Array
    outside: Array


_Loop = tuple[Array, Array, Lanes, _View, _Trial]


@dataclass(frozen=True)
class Stepper:
    field: Field
    level: Node  # zero on the surface

    @property
    def working_numbers(self) -> int:
        return self.field.working_numbers

    def __call__(self, lanes: Lanes, inputs: Inputs, stragglers: Any = 0) -> Lanes:
        """Advance until at most `stragglers` lanes are still running."""

        @jax.jit  # traced once, though diffrax and the loop below both call it
        def sense(theta: Array) -> tuple[Flow, Array, Array]:
            flow = self.field(theta, inputs)
            level = Scalar(self.field.formulas, self.level)
            value, slope = jax.jvp(lambda moved: level(moved, inputs), (theta,), (flow.velocity,))
            return flow, value, slope

        def view(theta: Array) -> _View:
            flow, level, slope = sense(theta)
            values = self.field.formulas.values(theta, inputs)
            branch = flow.branch + 3 * branch_code(kinks_of([self.level], poles=True), values)
            distance = jnp.where(level == 0, 0, -level / slope)
            return _View(
                level, *stop_gradient((distance, flow.spread, flow.noise)), branch, flow.status
            )

        def scaled_field(_: Any, state: Any, control: Any) -> tuple[Array, Array]:
            landing, advance = control
            flow, _, slope = sense(state[0])
            scale = advance / jnp.where(landing, slope, 1)
            return flow.velocity * scale, flow.divergence * scale

        term: Any = diffrax.ODETerm(scaled_field)

        def iterate(loop: _Loop) -> _Loop:
            # Each pass judges the last trial and makes the next, so `view` is compiled once.
            is_first, _, lanes, here, trial = loop
            there = view(trial.theta)
            lanes, here = jax.lax.cond(
                is_first,
                lambda: (_start(lanes, there), there),
                lambda: _judge(lanes, here, trial, there, inputs),
            )
            go_on = jnp.sum(lanes.status == RUNNING) > stragglers
            trial = jax.lax.cond(go_on, lambda: _try_step(term, lanes, here, inputs), lambda: trial)
            return jnp.array(False), go_on, lanes, here, trial

        zero, no = jnp.zeros_like(lanes.gain), jnp.zeros_like(lanes.scout)
        blank = _View(zero, zero, lanes.theta, zero, zero.astype(int), zero.astype(int))
        state = (lanes.theta, zero)
        stay = _Trial(*state, state, state, zero, no, no)
        start = (jnp.array(True), jnp.array(True), lanes, blank, stay)
        return jax.lax.while_loop(lambda loop: loop[1], iterate, start)[2]


def _start(lanes: Lanes, here: _View) -> Lanes:
    """Set out on the new lanes, and leave those that are being resumed as they are."""
    new = (lanes.attempts == 0) & (lanes.status == RUNNING)
    reach = jnp.abs(here.distance)
    reach = jnp.where(jnp.isfinite(reach) & ((reach > 0) | ~lanes.scout), reach, 1.0)
    status = jnp.where(jnp.isnan(here.level), Status.MISSES_SURFACE, RUNNING)
    status = jnp.where(here.status == Status.OK, status, here.status)
    toward = jnp.where(here.distance < 0, -1.0, 1.0)
    return lanes._replace(
        direction=jnp.where(lanes.direction == 0, toward, lanes.direction),
        step=jnp.where(new, lanes.step * reach, lanes.step),
        noise=jnp.maximum(lanes.noise, here.noise),
        status=jnp.where(new, status, lanes.status),
    )


def _try_step(term: Any, lanes: Lanes, here: _View, inputs: Inputs) -> _Trial:
    ahead = here.distance * lanes.direction
    landing = ~lanes.scout & (ahead >= 0) & (2 * ahead <= lanes.step)
    # No step goes far past the predicted crossing, or it could hide two of them.
    longest = jnp.where(lanes.scout, jnp.maximum(1.5 * ahead, lanes.step / 10), ahead)
    length = jnp.where(landing | (ahead > 0), jnp.minimum(lanes.step, longest), lanes.step)
    control = (landing, jnp.where(landing, -here.level, lanes.direction * length))

    state = (lanes.theta, lanes.gain)
    (theta, gain), errors, dense, *_ = _Dopri8(scan_kind="lax").step(
        term, 0.0, 1.0, state, control, None, False
    )
    bends = jax.tree.map(lambda slopes: slopes[-1] - slopes[0], dense["k"])

    # A surface may lie on a bound, and rounding may leave the foot just beyond it.
    inside = jnp.where(theta < inputs.lower, inputs.lower, theta)
    inside = jnp.where(theta > inputs.upper, inputs.upper, inside)
    slack = jnp.where(landing, 1e-12 * jnp.abs(theta - lanes.theta), 0)
    outside = jnp.any(jnp.abs(theta - inside) > slack, axis=0)
    theta = jnp.where(outside, theta, inside)
    return _Trial(
        theta, gain, stop_gradient(errors), stop_gradient(bends), length, landing, outside
    )


def _error_ratio(lanes: Lanes, here: _View, trial: _Trial, there: _View, inputs: Inputs) -> Array:
    """Return the step's error over what is allowed, in units that need no scale from the user."""
    tolerance = jnp.maximum(lanes.tolerance, here.noise)
    rounding = _ROUNDING * (jnp.abs(lanes.theta) + jnp.abs(trial.theta)) + 1e-300

    def unit(theta: Array, spread: Array) -> Array:
        to_bound = jnp.minimum(jnp.abs(theta - inputs.lower), jnp.abs(inputs.upper - theta))
        return jnp.fmin(to_bound, spread * (1 + trial.length))

    def largest(of_theta: Array, of_gain: Array) -> Array:
        both = jnp.maximum(jnp.abs(of_theta), jnp.abs(of_gain))
        return jnp.where(jnp.isnan(both), jnp.inf, both).max(axis=0)

    end_unit = unit(trial.theta, jnp.fmin(here.spread, there.spread))
    wider_unit = jnp.maximum(end_unit, unit(lanes.theta, here.spread)) + rounding
    error = largest(trial.error[0] / (end_unit + rounding / tolerance), trial.error[1])
    bend = largest(trial.bend[0] / wider_unit, trial.bend[1])
    return stop_gradient(jnp.maximum(error, _ERROR_PER_BEND * bend**4) / tolerance)


def _judge(
    lanes: Lanes, here: _View, trial: _Trial, there: _View, inputs: Inputs
) -> tuple[Lanes, _View]:
    """Accept or reject each trial, size the next, and end the lanes that are done."""
    running = lanes.status == RUNNING
    ratio = _error_ratio(lanes, here, trial, there, inputs)
    accurate = running & (ratio <= 1)
    kinked, lost = there.branch != here.branch, ~jnp.isfinite(there.level)
    blocked = trial.outside | (there.status != Status.OK) | kinked | lost
    crossed = ~lost & ((there.level >= 0) != (here.level >= 0))
    accepted = accurate & ~blocked
    in_doubt = accurate & blocked & (crossed | lost | trial.landing)
    doubts = lanes.doubts + in_doubt
    out_of_doubts = doubts >= jnp.where(lanes.scout, _SCOUT_DOUBTS, _DOUBTS)

    # Gustafsson's predictive control: where steps have been shrinking, expect more of the same.
    ideal_step = trial.length * jax.lax.rsqrt(jnp.sqrt(jnp.sqrt(ratio)))  # ratio^(-1/8)
    trend = jnp.where(accepted & (ideal_step < lanes.ideal_step), ideal_step / lanes.ideal_step, 1)
    step = jnp.clip(
        0.85 * ideal_step * jnp.maximum(trend, 0.5), trial.length / 10, 5 * trial.length
    )
    step = jnp.where(in_doubt, trial.length / 2, step)
    overshot = accepted & crossed & ~lanes.scout
    direction = jnp.where(overshot, -lanes.direction, lanes.direction)

    share, last_share = step / jnp.abs(there.distance), trial.length / jnp.abs(here.distance)
    stalling = (share < _VANISHING_SHARE) & (share <= last_share)
    stalling |= step < _ROUNDING * lanes.travelled  # it reaches infinity in finite time
    receding = lanes.scout & ~(there.distance * direction > 0)
    score = jnp.where(accepted, jnp.where(stalling | receding, 1.0, -1.0), _IDLE_PER_REJECTION)
    idle = jnp.maximum(lanes.idle + score, 0)

    ended = (accurate & blocked & ~in_doubt) | out_of_doubts | (idle > _PATIENCE)
    status = jnp.where(lanes.attempts >= MOST_STEPS, Status.TOLERANCE_NOT_MET, RUNNING)
    cause = jnp.where(kinked & ~trial.outside, Status.NOT_SMOOTH, Status.MISSES_SURFACE)
    status = jnp.where(accepted & trial.landing, Status.OK, jnp.where(ended, cause, status))

    def if_accepted(new: Array, old: Array) -> Array:
        return jnp.where(accepted, new, old)

    lanes = lanes._replace(
        theta=if_accepted(trial.theta, lanes.theta),
        gain=if_accepted(trial.gain, lanes.gain),
        direction=direction,
        step=step,
        travelled=if_accepted(lanes.travelled + trial.length, lanes.travelled),
        ideal_step=if_accepted(ideal_step, lanes.ideal_step),
        crossings=lanes.crossings + (crossed & (accepted | (in_doubt & out_of_doubts))),
        attempts=lanes.attempts + running,
        idle=idle,
        doubts=doubts,
        noise=if_accepted(jnp.maximum(lanes.noise, there.noise), lanes.noise),
        status=jnp.where(running, status, lanes.status),
    )
    return lanes, jax.tree.map(if_accepted, there, here)
