"""Judge each step, size the next, and decide when a characteristic has ended."""

import sys

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.model.model import Inputs, lies_between
from solvers.spec.status import FAULTS_OF_A_DENSITY, Status
from solvers.transport.lanes import RUNNING, Lanes, Trial, View

_MOST_STEPS = 1000
_MOST_SCOUT_STEPS = 250  # at its low accuracy, a scout that needs more is lost in rounding
_ROUNDING = 4 * sys.float_info.epsilon
# Dopri8's own estimate vanishes for y' = y at a step of 1.65, where the true error is 1.3e-6.
# This floor, of the same order in the step, covers such blind spots.
_ERROR_PER_BEND = 4e-7

# A lane gives up when its `idle` score passes this. A step that closes a vanishing and
# shrinking share of the gap scores 1, and so does a scout's step away from the surface.
_PATIENCE = 16
_VANISHING_SHARE = 1e-8
_IDLE_PER_REJECTION = 0.25
_IDLE_PER_FAILED_INTEGRAL = 3  # creeping up to the edge of those would be slow, and gain nothing
# A step that meets both the surface and an obstacle is halved, to see which came first.
_SCOUT_DOUBTS, _DOUBTS = 8, 60
_HALVING_RATIO = 2**8
_FAULTS_OF_A_FIELD = [Status.NO_PRIOR_HERE, Status.SINGULAR_FIELD]


def start(lanes: Lanes, here: View, trusts_rise: bool) -> Lanes:
    """Set out on the new lanes, and leave those that are being resumed as they are."""
    new = (lanes.attempts == 0) & (lanes.status == RUNNING)
    reach = jnp.abs(here.distance)
    reach = jnp.where(jnp.isfinite(reach) & ((reach > 0) | ~lanes.scout), reach, 1.0)
    status = jnp.where(jnp.isnan(here.level), Status.MISSES_SURFACE, RUNNING)
    status = jnp.where(here.status == Status.OK, status, here.status)
    toward = jnp.where(here.distance < 0, -1.0, 1.0)
    if trusts_rise:  # such a scout reports the crossing that the slope predicts, without moving
        is_spared = new & lanes.scout & (status == RUNNING) & (here.distance * here.level < 0)
        lanes = lanes._replace(
            crossings=lanes.crossings + (is_spared & (lanes.direction == toward))
        )
        status = jnp.where(is_spared, Status.MISSES_SURFACE, status)
    return lanes._replace(
        direction=jnp.where(lanes.direction == 0, toward, lanes.direction),
        step=jnp.where(new, lanes.step * reach, lanes.step),
        noise=jnp.maximum(lanes.noise, here.noise),
        status=jnp.where(new, status, lanes.status),
    )


def _error_ratio(lanes: Lanes, here: View, trial: Trial, there: View, inputs: Inputs) -> Array:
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
    # Across a crease the slopes jump, and the method is only of first order.
    _, is_creased = lies_between(here.branch, there.branch)
    floor = jnp.where(is_creased, bend, _ERROR_PER_BEND * bend**4)
    return stop_gradient(jnp.maximum(error, floor) / tolerance)


@jax.custom_jvp
def _without_slope(gain: Array, creased: Array) -> Array:
    """The derivative of the steps would miss how the crossing of a crease moves, so give none."""
    return gain


_without_slope.defjvps(lambda slope, _, gain, creased: slope * jnp.where(creased, jnp.nan, 1), None)


def judge(
    lanes: Lanes, here: View, trial: Trial, there: View, inputs: Inputs
) -> tuple[Lanes, View]:
    """Accept or reject each trial, size the next, and end the lanes that are done."""
    running = lanes.status == RUNNING
    ratio = _error_ratio(lanes, here, trial, there, inputs)
    may_hide_crossings = trial.swing > jnp.fmin(jnp.abs(here.level), jnp.abs(there.level))
    ratio = jnp.where(lanes.scout & may_hide_crossings, jnp.maximum(ratio, _HALVING_RATIO), ratio)
    accurate = running & (ratio <= 1)
    kinked, creased = lies_between(here.branch, there.branch)
    lost = ~jnp.isfinite(there.level)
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
    is_beyond_quadrature = jnp.isin(there.status, jnp.array(FAULTS_OF_A_DENSITY))
    score = jnp.where(is_beyond_quadrature, _IDLE_PER_FAILED_INTEGRAL, score)
    idle = jnp.maximum(lanes.idle + score, 0)

    ended = (accurate & blocked & ~in_doubt) | out_of_doubts | (idle > _PATIENCE)
    crossings = lanes.crossings + (crossed & (accepted | (in_doubt & out_of_doubts)))
    ended |= lanes.scout & (crossings > 1)
    noise = jnp.maximum(there.noise, jnp.where(trial.landing, here.blur + there.blur, 0))
    most_steps = jnp.where(lanes.scout, _MOST_SCOUT_STEPS, _MOST_STEPS)
    status = jnp.where(lanes.attempts >= most_steps, Status.TOLERANCE_NOT_MET, RUNNING)
    cause = jnp.where(kinked & ~trial.outside, Status.NOT_SMOOTH, Status.MISSES_SURFACE)
    is_telling = is_beyond_quadrature | jnp.isin(there.status, jnp.array(_FAULTS_OF_A_FIELD))
    cause = jnp.where(is_telling & ~trial.outside, there.status, cause)
    status = jnp.where(accepted & trial.landing, Status.OK, jnp.where(ended, cause, status))

    def if_accepted(new: Array, old: Array) -> Array:
        return jnp.where(accepted, new, old)

    lanes = lanes._replace(
        theta=if_accepted(trial.theta, lanes.theta),
        gain=if_accepted(_without_slope(trial.gain, creased), lanes.gain),
        direction=direction,
        step=step,
        travelled=if_accepted(lanes.travelled + trial.length, lanes.travelled),
        ideal_step=if_accepted(ideal_step, lanes.ideal_step),
        crossings=crossings,
        attempts=lanes.attempts + running,
        idle=idle,
        doubts=doubts,
        noise=if_accepted(jnp.maximum(lanes.noise, noise), lanes.noise),
        status=jnp.where(running, status, lanes.status),
    )
    return lanes, jax.tree.map(if_accepted, there, here)
