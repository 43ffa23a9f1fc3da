"""Integrate over one parameter, on all the nested boxes in one march out from the centre.

Each lane takes its own steps, on both sides at once. The result has the form of the integrand,
so integrals nest.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.priors.berger_bernardo.chart import Chart
from solvers.priors.berger_bernardo.panel import (
    NOTHING,
    WIDEST,
    Integrand,
    Mass,
    Panel,
    Sides,
    Sums,
    measure_panel,
)

_NARROWEST = 1e-7
_NEAR = 8  # in the chart. Beyond it the panels may widen.
_MOST_ATTEMPTS = 80  # in one shell


class Form(NamedTuple):
    """The shape of an integrand. The followers come first among its means.

    They are functions of the first quantity, and only a sum of them is used. That sum is as
    smooth in the quantity as log(1 + eˣ), which gives its error far more cheaply than its terms do.
    """

    boxes: int
    quantities: int
    followers: int


def integrate(
    integrand: Integrand,
    chart: Chart,
    edges: Array,
    widest: Array,
    form: Form,
    aim: Any,
    floor: Array,
) -> Mass:
    """`edges` is (blocks, sides, boxes), and `widest` bounds the panels near the centre.

    `aim` bounds each panel's error, relative to the mass so far or to exp(`floor`).
    """
    boxes, quantities, (_, blocks, lanes) = form.boxes, sum(form[1:]), floor.shape
    floor = floor[:, :, None, None]

    def shell(state: tuple[Sums, Sides], index: Array) -> tuple[tuple[Sums, Sides], Mass]:
        end = edges[:, None, :, index, None]
        ahead = (jnp.arange(boxes) - index * (boxes > 1))[:, None, None, None, None]
        own_floor = floor if boxes > 1 else floor[jnp.minimum(index, len(floor) - 1)][None]

        def is_unfinished(state: tuple[Sums, Sides, Array]) -> Array:
            return (state[1].is_alive & (state[1].position < end)).any()

        def attempt(state: tuple[Sums, Sides, Array]) -> tuple[Sums, Sides, Array]:
            sums, sides, attempts = state
            left, is_forced = end - sides.position, attempts >= _MOST_ATTEMPTS + 2 * _NEAR / widest
            step = jnp.minimum(sides.step, _widest_at(sides.position, widest))
            parts = jnp.where(is_forced, 1, jnp.maximum(jnp.ceil(left / step - 0.01), 1))
            width, is_active = left / parts, sides.is_alive & (left > 0)
            enough = jnp.logaddexp(_log_mass(stop_gradient(sums)), own_floor)
            inner_floor = jnp.where(ahead < 0, enough[jnp.minimum(index, boxes - 1)], enough)
            panel = measure_panel(integrand, chart, sides, width, inner_floor, sums, form.followers)
            excess, is_failing = _excess(panel, sums, enough, ahead, aim)
            is_taken = is_active & ((excess <= 1) | (width <= _NARROWEST) | is_forced)
            factor = jnp.clip(0.8 * excess**-0.125, 0.25, 4)
            moved = Sides(
                position=jnp.where(parts == 1, end, sides.position + width),
                step=jnp.where(factor < 1, width, jnp.maximum(width, step)) * factor,
                is_alive=((panel.lost + sums.error < jnp.inf) & (ahead >= 0)).any(axis=0),
                last=panel.last,
                peak=jnp.fmax(sides.peak, panel.sums.shift),
                gap=panel.gap,
                faults=sides.faults | (panel.faults * is_failing),
            )
            sides = jax.tree.map(lambda new, old: jnp.where(is_taken, new, old), moved, sides)
            step = jnp.where(is_active, moved.step, sides.step)
            return _merged(sums, panel.sums, is_taken), sides._replace(step=step), attempts + 1

        sums, sides, _ = jax.lax.while_loop(is_unfinished, attempt, (*state, jnp.array(0)))
        own = jax.tree.map(lambda a: a[..., jnp.minimum(index, boxes - 1), :, 0, 0, :], sums)
        error = jnp.nan_to_num(own.error / own.mass, nan=jnp.inf, posinf=jnp.inf)
        found = Mass(
            _log_mass(own),
            own.moments / own.mass,
            error,
            jnp.bitwise_or.reduce(sides.faults[:, 0], axis=1),
        )
        return (sums, sides), found

    start = _start(boxes, quantities, blocks, lanes)
    found = jax.lax.scan(shell, start, jnp.arange(edges.shape[-1]))[1]
    return found._replace(means=found.means.swapaxes(0, 1), faults=found.faults[-1])


def _log_mass(sums: Sums) -> Array:
    return sums.shift + jnp.log(sums.mass)


def _widest_at(position: Array, near: Array) -> Array:
    far = jnp.maximum(WIDEST, position / _NEAR)
    return jnp.minimum(near * jnp.maximum(position / _NEAR, 1) ** 4, far)


def _start(boxes: int, quantities: int, blocks: int, lanes: int) -> tuple[Sums, Sides]:
    none, by_side = jnp.zeros((boxes, blocks, 1, 1, lanes)), jnp.zeros((blocks, 1, 2, lanes))
    by_box_and_side = none + by_side
    sides = Sides(
        position=by_side,
        step=by_side + jnp.inf,
        is_alive=by_side == 0,
        last=by_box_and_side + jnp.nan,
        peak=by_box_and_side + jnp.nan,
        gap=by_box_and_side,
        faults=by_side.astype(int),
    )
    return Sums(none + NOTHING, none, jnp.zeros((quantities, *none.shape)), none), sides


def _excess(panel: Panel, sums: Sums, enough: Array, ahead: Array, aim: Any) -> tuple[Array, Array]:
    """Return the error over the aim, and whether it is for want of values.

    A larger box that fails here is no reason for a smaller one to take shorter steps.
    """
    own = stop_gradient(panel.sums)
    allowed = aim * (own.mass + jnp.exp(jnp.minimum(enough - own.shift, 700)))
    is_failing = panel.lost > allowed
    trouble = jnp.where(panel.gap > 0, 0, panel.roughness + panel.lost) / allowed
    matters = ((ahead == 0) | ((ahead > 0) & ~is_failing)) & (sums.error < jnp.inf)
    trouble = jnp.where(panel.is_suspect, jnp.inf, trouble)
    excess = jnp.where(matters & (trouble > 0), trouble, 0).max(axis=0)
    return stop_gradient(excess), (is_failing & (ahead >= 0)).any(axis=0)


def _merged(sums: Sums, panels: Sums, is_taken: Array) -> Sums:
    shifts = jnp.where(is_taken, panels.shift, NOTHING)
    shift = jnp.maximum(sums.shift, shifts.max(axis=-2, keepdims=True))
    kept, added = jnp.exp(sums.shift - shift), jnp.exp(shifts - shift)

    def merge(total: Array, panel: Array) -> Array:
        parts = jnp.where(is_taken, panel * added, 0)
        return total * kept + parts[..., :1, :] + parts[..., 1:, :]

    return Sums(shift, *map(merge, sums[1:], panels[1:], strict=True))
