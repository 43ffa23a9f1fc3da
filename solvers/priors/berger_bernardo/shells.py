"""Integrate over one parameter, on all the nested boxes in one march out from the centre.

Each lane takes its own steps, on both sides at once. The result has the form of the integrand,
so integrals nest. Arrays end in the axes (boxes or 1, blocks, lanes), and inside the march in
(boxes or 1, blocks, nodes, sides, lanes).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from numpy.polynomial.legendre import leggauss, legvander

from solvers.model.special import ROUNDING
from solvers.priors.berger_bernardo.chart import Chart

NODES = 8
_PLACES, _WEIGHTS = (leggauss(NODES)[0] + 1) / 2, leggauss(NODES)[1] / 2
# The integral over a unit panel, and then the last four Legendre coefficients.
_RULES = np.linalg.inv(legvander(2 * _PLACES - 1, NODES - 1))[[0, -4, -3, -2, -1]]
_WIDEST, _NARROWEST = 3.01, 1e-7
_FAR_PANELS = 8  # far from the centre, a panel may be this part of the way out
_WIDEST_GAP = 1e-3  # with no value, such as a singular point leaves. A wider one ends the march.
_MOST_ATTEMPTS = 80  # in one shell
_NOTHING = -1e300  # the log of no mass, which unlike infinity can be subtracted
_TOO_NOISY = 0.03
_NOISE_GAIN = 3  # a weight's error moves the means too
_STEEP = 6  # a rise in log weight from one node to the next, behind which a peak could hide
_FADED, _VANISHED = 7, 30  # falls in log weight: from a side's peak, and from the whole mass
_BEYOND = 30  # bounds the mass where there is no value, in units of the weight beside it


class Mass(NamedTuple):
    """A weight or its integral, and the means of some quantities under it."""

    log: Array
    means: Array  # with a first axis for the quantities
    error: Array  # of the log, and of each mean
    faults: Array  # (blocks, lanes): a bit for each status that has made the error large


class Form(NamedTuple):
    """The shape of an integrand. The followers come first among its means.

    They are functions of the first quantity, and only a sum of them is used. That sum is as
    smooth in the quantity as log(1 + eˣ), which gives its error far more cheaply than its terms do.
    """

    boxes: int
    quantities: int
    followers: int


# From values of the parameter, and the log weight below which accuracy has no bearing.
Integrand = Callable[[Array, Array], Mass]


class _Sums(NamedTuple):
    """All but the first are in units of exp(shift)."""

    shift: Array
    mass: Array
    moments: Array
    error: Array


class _Sides(NamedTuple):
    position: Array  # (blocks, 1, sides, lanes)
    step: Array
    is_alive: Array
    last: Array  # for each box, the log weight at the outermost node that had one
    peak: Array
    gap: Array  # how far it has come with no value
    faults: Array


class _Panel(NamedTuple):
    sums: _Sums
    roughness: Array  # the part of the error that a narrower panel would remove
    lost: Array  # and the part that stands for nodes with no value
    gap: Array
    last: Array
    faults: Array


def integrate(
    integrand: Integrand,
    chart: Chart,
    edges: Array,
    form: Form,
    aim: Any,
    floor: Array,
) -> Mass:
    """`edges` is (blocks, sides, boxes).

    `aim` bounds each panel's error, relative to the mass so far or to exp(`floor`).
    """
    boxes, quantities, (_, blocks, lanes) = form.boxes, sum(form[1:]), floor.shape
    floor = floor[:, :, None, None]

    def shell(state: tuple[_Sums, _Sides], index: Array) -> tuple[tuple[_Sums, _Sides], Mass]:
        end = edges[:, None, :, index, None]
        ahead = (jnp.arange(boxes) - index * (boxes > 1))[:, None, None, None, None]
        own_floor = floor if boxes > 1 else floor[jnp.minimum(index, len(floor) - 1)][None]

        def is_unfinished(state: tuple[_Sums, _Sides, Array]) -> Array:
            return (state[1].is_alive & (state[1].position < end)).any()

        def attempt(state: tuple[_Sums, _Sides, Array]) -> tuple[_Sums, _Sides, Array]:
            sums, sides, attempts = state
            left, is_forced = end - sides.position, attempts >= _MOST_ATTEMPTS
            parts = jnp.where(is_forced, 1, jnp.maximum(jnp.ceil(left / sides.step), 1))
            width, is_active = left / parts, sides.is_alive & (left > 0)
            enough = jnp.logaddexp(_log_mass(stop_gradient(sums)), own_floor)
            inner_floor = jnp.where(ahead < 0, enough[jnp.minimum(index, boxes - 1)], enough)
            panel = _panel(integrand, chart, sides, width, inner_floor, sums, form.followers)
            excess, is_failing = _excess(panel, sums, enough, ahead, aim)
            is_taken = is_active & ((excess <= 1) | (width <= _NARROWEST) | is_forced)
            factor = jnp.clip(0.8 * excess**-0.125, 0.25, 4)
            moved = _Sides(
                position=jnp.where(parts == 1, end, sides.position + width),
                step=jnp.where(factor < 1, width, jnp.maximum(width, sides.step)) * factor,
                is_alive=~((panel.gap > _WIDEST_GAP) | (ahead < 0)).all(axis=0),
                last=panel.last,
                peak=jnp.fmax(sides.peak, panel.sums.shift),
                gap=panel.gap,
                faults=sides.faults | (panel.faults * is_failing),
            )
            sides = jax.tree.map(lambda new, old: jnp.where(is_taken, new, old), moved, sides)
            widest = jnp.maximum(_WIDEST, sides.position / _FAR_PANELS)
            step = jnp.where(is_active, jnp.minimum(moved.step, widest), sides.step)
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

    nothing, unknown = jnp.zeros((boxes, blocks, 1, 1, lanes)), jnp.full((blocks, 1, 2, lanes), 0.0)
    start = (
        _Sums(nothing + _NOTHING, nothing, jnp.zeros((quantities, *nothing.shape)), nothing),
        _Sides(
            unknown,
            unknown + _WIDEST,
            unknown == 0,
            nothing + unknown + jnp.nan,
            nothing + unknown + jnp.nan,
            nothing + unknown,
            unknown.astype(int),
        ),
    )
    found = jax.lax.scan(shell, start, jnp.arange(edges.shape[-1]))[1]
    return found._replace(means=found.means.swapaxes(0, 1), faults=found.faults[-1])


def _log_mass(sums: _Sums) -> Array:
    return sums.shift + jnp.log(sums.mass)


def _panel(
    integrand: Integrand,
    chart: Chart,
    sides: _Sides,
    width: Array,
    floor: Array,
    so_far: _Sums,
    followers: int,
) -> _Panel:
    x = (sides.position + width * _PLACES[:, None, None]) * np.array([[-1.0], [1.0]])
    theta, slope = chart.at(x.reshape(len(x), -1))
    floors = jnp.broadcast_to(floor, (len(floor), *x.shape)).reshape(len(floor), *theta.shape)
    found = integrand(theta, floors - jnp.log(slope * _WIDEST))
    # Next to a bound that is not zero, the parameter itself is rounded.
    noise = _NOISE_GAIN * ROUNDING * jnp.abs(theta) / slope + stop_gradient(found.error)
    found = found._replace(log=found.log + jnp.log(slope), error=noise)
    log, means, noise, faults = (a.reshape(*a.shape[:-2], *x.shape) for a in found)

    # An inner integral that had no bearing may be rough, but it has a value.
    is_good = jnp.isfinite(log) & ((noise < _TOO_NOISY) | (log + jnp.log(noise) < floor - _FADED))
    log, means = jnp.where(is_good, log, _NOTHING), jnp.where(is_good, means, 0)
    level = stop_gradient(log)
    before, after, both = level[:, :, :-1], level[:, :, 1:], is_good[:, :, :-1] & is_good[:, :, 1:]
    brink = _highest(jnp.where(both, _NOTHING, jnp.maximum(before, after)))
    brink = jnp.where(is_good[:, :, :1], brink, jnp.fmax(brink, sides.last))
    shift = jnp.maximum(_highest(level), brink)
    rise = _highest(jnp.where(both, after - before, 0))

    weights = jnp.exp(log - shift) * width
    mass, moments = _by_rules(weights), _by_rules(weights * means[followers:])
    tails, moment_tails = stop_gradient((mass[1:], moments[1:]))
    # A mean's error comes from the quantity's departure from that mean.
    earlier = jnp.exp(jnp.minimum(so_far.shift - shift, 300))
    mean = (moments[0] + so_far.moments[followers:] * earlier) / (mass[0] + so_far.mass * earlier)
    mean = jnp.nan_to_num(stop_gradient(mean))
    departures = [part - mean * tail for part, tail in zip(moment_tails, tails, strict=True)]
    roughness = _beyond(*tails) + _beyond(*departures).max(axis=0)
    roughness += jnp.where(rise > _STEEP, jnp.exp(jnp.minimum(2 * rise, 600)) * width, 0)
    if followers:
        moves = jnp.where(both, jnp.abs(jnp.diff(means[followers], axis=2)), 0)
        to_pole = 2 * np.pi * np.diff(_PLACES).max() / _highest(moves)  # in half widths
        roughness += stop_gradient(mass[0] * jnp.exp(-2 * NODES * jnp.asinh(to_pole)))
        moments[0] = jnp.concatenate([_by_rules(weights * means[:followers])[0], moments[0]])

    is_void = ~is_good.any(axis=2, keepdims=True)
    gap = jnp.where(is_void, sides.gap + width, 0)
    has_ended = gap > _WIDEST_GAP
    missing = jnp.where(has_ended, jnp.maximum(width, 1), width * _by_rules(1.0 * ~is_good)[0])
    lost = _BEYOND * jnp.exp(brink - shift) * missing
    has_faded = sides.last < jnp.fmax(sides.peak - _FADED, floor - _VANISHED)
    lost = jnp.where(has_ended & ~has_faded, jnp.inf, lost)
    noise = _NOISE_GAIN * _by_rules(stop_gradient(weights) * jnp.where(is_good, noise, 0))[0]
    return _Panel(
        _Sums(shift, mass[0], moments[0], noise + roughness + lost),
        jnp.maximum(roughness - noise, 0),
        lost,
        gap,
        jnp.where(is_good[:, :, -1:], level[:, :, -1:], jnp.where(is_void, sides.last, brink)),
        jnp.bitwise_or.reduce(faults, axis=1, keepdims=True),
    )


def _highest(values: Array) -> Array:
    return values.max(axis=-3, keepdims=True)


def _by_rules(values: Array) -> list[Array]:
    """Apply each rule. XLA vectorises a short sum only if it is written out."""
    nodes = [values[..., node : node + 1, :, :] for node in range(NODES)]
    return [sum(map(jnp.multiply, rule[1:], nodes[1:]), rule[0] * nodes[0]) for rule in _RULES]


def _beyond(*coefficients: Array) -> Array:
    """Continue the decay of the coefficients, for less than half the way to the rule's degree."""
    earlier, latest = (abs(coefficients[k]) + abs(coefficients[k + 1]) for k in (0, 2))
    return latest * jnp.where(latest < earlier, latest / earlier, 1) ** 2


def _excess(
    panel: _Panel, sums: _Sums, enough: Array, ahead: Array, aim: Any
) -> tuple[Array, Array]:
    """Return the error over the aim, and whether it is for want of values.

    A larger box that fails here is no reason for a smaller one to take shorter steps.
    """
    own = stop_gradient(panel.sums)
    allowed = aim * (own.mass + jnp.exp(jnp.minimum(enough - own.shift, 700)))
    is_failing = panel.lost > allowed
    trouble = jnp.where(panel.gap > 0, 0, panel.roughness + panel.lost) / allowed
    matters = ((ahead == 0) | ((ahead > 0) & ~is_failing)) & (sums.error < jnp.inf)
    excess = jnp.where(matters & (trouble > 0), trouble, 0).max(axis=0)
    return stop_gradient(excess), (is_failing & (ahead >= 0)).any(axis=0)


def _merged(sums: _Sums, panels: _Sums, is_taken: Array) -> _Sums:
    shifts = jnp.where(is_taken, panels.shift, _NOTHING)
    shift = jnp.maximum(sums.shift, shifts.max(axis=-2, keepdims=True))
    kept, added = jnp.exp(sums.shift - shift), jnp.exp(shifts - shift)

    def merge(total: Array, panel: Array) -> Array:
        parts = jnp.where(is_taken, panel * added, 0)
        return total * kept + parts[..., :1, :] + parts[..., 1:, :]

    return _Sums(shift, *map(merge, sums[1:], panels[1:]))
