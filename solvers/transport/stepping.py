"""Follow a block of characteristics to a surface, each with its own step size.

diffrax takes each Runge-Kutta step over [0, 1], on the field scaled by each lane's step. So
one block vectorises as a single ODE, yet no point's result depends on its neighbours, and a
failing point spoils nothing. Steps are in the field's own time, until the surface is within
reach. The last one then uses the level function as its clock and ends on the surface exactly
(Hénon's method), with no root finding.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.equations.field import MEASURE, Fields, Flow
from solvers.model.expressions.graph import Node
from solvers.model.model import Inputs, branch_code, kinks_of
from solvers.model.scalar import Scalar
from solvers.model.special import ROUNDING
from solvers.transport.control import judge, start
from solvers.transport.lanes import RUNNING, Lanes, Trial, View

_Loop = tuple[Array, Array, Lanes, View, Trial]


class _Dopri8(diffrax.AbstractERK):
    """diffrax's method without its last stage, which only seeds the next step."""

    tableau: ClassVar[diffrax.ButcherTableau] = diffrax.ButcherTableau(
        a_lower=diffrax.Dopri8.tableau.a_lower[:-1],
        b_sol=diffrax.Dopri8.tableau.b_sol[:-1],
        b_error=diffrax.Dopri8.tableau.b_error[:-1],
        c=diffrax.Dopri8.tableau.c[:-1],
    )
    interpolation_cls: ClassVar[Any] = diffrax.LocalLinearInterpolation


@dataclass(frozen=True)
class Stepper:
    field: Fields  # just one
    level: Node  # zero on the surface
    has_scouts: bool
    trusts_rise: bool

    @property
    def working_numbers(self) -> int:
        return self.field.working_numbers

    def __call__(self, packed: Array, inputs: Inputs, stragglers: Any = 0) -> Array:
        """Advance until at most `stragglers` lanes are still running."""
        lanes, level = Lanes.unpacked(packed), Scalar(self.field.formulas, self.level)

        @jax.jit  # traced once, though diffrax and the loop below both call it
        def sense(theta: Array) -> tuple[Flow, Array, Array]:
            flow = self.field(theta, inputs)
            measure, rise = jnp.zeros((2, 1)) if flow.measure is None else flow.measure
            value, slope = jax.jvp(
                lambda moved, measure: level(moved, with_measure(measure)),
                (theta, measure),
                (flow.velocity[0], rise),
            )
            return flow._replace(measure=measure), value, slope

        def with_measure(measure: Array) -> Inputs:
            return inputs._replace(constants=inputs.constants | {MEASURE.payload: measure})

        def view(theta: Array) -> View:
            flow, value, slope = sense(theta)
            known = with_measure(flow.measure)
            values = self.field.formulas.values(theta, known)
            branch = flow.branch + 3 * branch_code(kinks_of([self.level], poles=True), values)
            distance = jnp.where(value == 0, 0, -value / slope)
            rounding = level.rounding_error(theta, known)
            if MEASURE.payload in self.level.parameters:
                rounding += ROUNDING * jnp.abs(flow.measure)
            blur = rounding / jnp.abs(slope)
            seen = View(value, distance, blur, flow.spread, flow.noise, branch, flow.status)
            return stop_gradient(seen)._replace(level=value)  # the rest only steers

        def scaled_field(_: Any, state: Any, control: Any) -> tuple[Array, ...]:
            landing, advance = control
            flow, _, slope = sense(state[0])
            scale = advance / jnp.where(landing, slope, 1)
            return tuple(
                rate * scale for rate in (flow.velocity[0], flow.divergence[0], slope)[: len(state)]
            )

        term: Any = diffrax.ODETerm(scaled_field)

        def iterate(loop: _Loop) -> _Loop:
            # Each pass judges the last trial and makes the next, so `view` is compiled once.
            is_first, _, lanes, here, trial = loop
            there = view(trial.theta)
            lanes, here = jax.lax.cond(
                is_first,
                lambda: (start(lanes, there, self.trusts_rise), there),
                lambda: judge(lanes, here, trial, there, inputs),
            )
            go_on = jnp.sum(lanes.status == RUNNING) > stragglers
            trial = jax.lax.cond(
                go_on, lambda: self._try_step(term, lanes, here, inputs), lambda: trial
            )
            return jnp.array(False), go_on, lanes, here, trial

        zero, no = jnp.zeros_like(lanes.gain), jnp.zeros_like(lanes.scout)
        blank = View(zero, zero, zero, lanes.theta, zero, zero.astype(int), zero.astype(int))
        state = (lanes.theta, zero)
        stay = Trial(*state, state, state, zero, zero, no, no)
        first = (jnp.array(True), jnp.array(True), lanes, blank, stay)
        return jax.lax.while_loop(lambda loop: loop[1], iterate, first)[2].packed()

    def _try_step(self, term: Any, lanes: Lanes, here: View, inputs: Inputs) -> Trial:
        ahead = here.distance * lanes.direction
        landing = ~lanes.scout & (ahead >= 0) & (2 * ahead <= lanes.step)
        # No step goes far past the predicted crossing, or it could hide two of them.
        longest = jnp.where(lanes.scout, jnp.maximum(1.5 * ahead, lanes.step / 10), ahead)
        length = jnp.where(landing | (ahead > 0), jnp.minimum(lanes.step, longest), lanes.step)
        control = (landing, jnp.where(landing, -here.level, lanes.direction * length))

        # A lane may have ended where the field is slow to compute, and NaN is quick.
        origin = jnp.where(lanes.status == RUNNING, lanes.theta, jnp.nan)
        # Carried along, the level shows its slope at every stage.
        state = (origin, lanes.gain, here.level)[: 2 + self.has_scouts]
        method = _Dopri8(scan_kind="lax")
        (theta, gain, *_), errors, dense, *_ = method.step(
            term, 0.0, 1.0, state, control, None, False
        )
        errors, slopes = stop_gradient((errors[:2], dense["k"]))
        bends = (slopes[0][-1] - slopes[0][0], slopes[1][-1] - slopes[1][0])
        swing = jnp.zeros_like(length)
        if self.has_scouts:
            rise, fall = slopes[2].max(axis=0), -slopes[2].min(axis=0)
            swing = jnp.where((rise > 0) & (fall > 0), jnp.maximum(rise, fall), 0)

        # A surface may lie on a bound, and rounding may leave the foot just beyond it.
        inside = jnp.where(theta < inputs.lower, inputs.lower, theta)
        inside = jnp.where(theta > inputs.upper, inputs.upper, inside)
        slack = jnp.where(landing, 1e-12 * jnp.abs(theta - lanes.theta), 0)
        outside = jnp.any(jnp.abs(theta - inside) > slack, axis=0)
        theta = jnp.where(outside, theta, inside)
        return Trial(theta, gain, errors, bends, swing, length, landing, outside)
