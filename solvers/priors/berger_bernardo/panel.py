"""One Gauss-Legendre panel on each side of the centre, with its error.

Arrays end in the axes (boxes or 1, blocks, nodes, sides, lanes), or for a `Mass` in (boxes or 1,
blocks, lanes).
"""

from collections.abc import Callable
from typing import NamedTuple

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
WIDEST = 3  # of a panel, but for those very far out
_WIDEST_GAP = 1e-3  # with no value, as at a singular point, unless the weight has faded
_WIDEST_SUSPECT = 0.02
NOTHING = -1e300  # the log of no mass, which unlike infinity can be subtracted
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


# From values of the parameter, and the log weight below which accuracy has no bearing.
Integrand = Callable[[Array, Array], Mass]


class Sums(NamedTuple):
    """All but the first are in units of exp(shift)."""

    shift: Array
    mass: Array
    moments: Array
    error: Array


class Sides(NamedTuple):
    position: Array  # (blocks, 1, sides, lanes)
    step: Array
    is_alive: Array
    last: Array  # for each box, the log weight at the outermost node that had one
    peak: Array
    gap: Array  # how far it has come with no value
    faults: Array


class Panel(NamedTuple):
    sums: Sums
    roughness: Array  # the part of the error that a narrower panel would remove
    lost: Array  # and the part that stands for nodes with no value
    is_suspect: Array  # whether values return within it, perhaps as the foot of another peak
    gap: Array
    last: Array
    faults: Array


def measure_panel(
    integrand: Integrand,
    chart: Chart,
    sides: Sides,
    width: Array,
    floor: Array,
    so_far: Sums,
    followers: int,
) -> Panel:
    x = (sides.position + width * _PLACES[:, None, None]) * np.array([[-1.0], [1.0]])
    theta, slope = chart.at(x.reshape(len(x), -1))
    floors = jnp.broadcast_to(floor, (len(floor), *x.shape)).reshape(len(floor), *theta.shape)
    found = integrand(theta, floors - jnp.log(slope * WIDEST))
    # Next to a bound that is not zero, the parameter itself is rounded.
    noise = _NOISE_GAIN * ROUNDING * jnp.abs(theta) / slope + stop_gradient(found.error)
    found = found._replace(log=found.log + jnp.log(slope), error=noise)
    log, means, noise, faults = (a.reshape(*a.shape[:-2], *x.shape) for a in found)

    # An inner integral that had no bearing may be rough, but it has a value.
    is_good = jnp.isfinite(log) & ((noise < _TOO_NOISY) | (log + jnp.log(noise) < floor - _FADED))
    log, means = jnp.where(is_good, log, NOTHING), jnp.where(is_good, means, 0)
    level = stop_gradient(log)
    before, after, both = level[:, :, :-1], level[:, :, 1:], is_good[:, :, :-1] & is_good[:, :, 1:]
    brink = _highest(jnp.where(both, NOTHING, jnp.maximum(before, after)))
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
    if followers:  # see `Form`
        moves = jnp.where(both, jnp.abs(jnp.diff(means[followers], axis=2)), 0)
        to_pole = 2 * np.pi * np.diff(_PLACES).max() / _highest(moves)  # in half widths
        roughness += stop_gradient(mass[0] * jnp.exp(-2 * NODES * jnp.asinh(to_pole)))
        moments[0] = jnp.concatenate([_by_rules(weights * means[:followers])[0], moments[0]])

    is_void = ~is_good.any(axis=2, keepdims=True)
    gap = jnp.where(is_void, sides.gap + width, 0)
    has_ended = gap > _WIDEST_GAP
    # Past a weight that has faded, one unit of the chart stands for all that has no value.
    missing = jnp.minimum(width * _by_rules(1.0 * ~is_good)[0], jnp.maximum(1 - sides.gap, 0))
    returns = _highest(is_good[:, :, 1:] & ~is_good[:, :, :-1]) | ((sides.gap > 0) & ~is_void)
    lost = _BEYOND * jnp.exp(brink - shift) * missing
    has_faded = sides.last < jnp.fmax(sides.peak - _FADED, floor - _VANISHED)
    lost = jnp.where(has_ended & ~has_faded, jnp.inf, lost)
    noise = _NOISE_GAIN * _by_rules(stop_gradient(weights) * jnp.where(is_good, noise, 0))[0]
    return Panel(
        Sums(shift, mass[0], moments[0], noise + roughness + lost),
        jnp.maximum(roughness - noise, 0),
        lost,
        returns & (width > _WIDEST_SUSPECT),
        gap,
        jnp.where(is_good[:, :, -1:], level[:, :, -1:], jnp.where(is_void, sides.last, brink)),
        jnp.bitwise_or.reduce(faults, axis=1, keepdims=True),
    )


def _highest(values: Array) -> Array:
    return values.max(axis=-3, keepdims=True)


def _by_rules(values: Array) -> list[Array]:
    """Apply each rule. XLA vectorises a short sum only if it is written out."""
    nodes = [values[..., node : node + 1, :, :] for node in range(NODES)]
    return [
        sum(map(jnp.multiply, rule[1:], nodes[1:], strict=True), rule[0] * nodes[0])
        for rule in _RULES
    ]


def _beyond(*coefficients: Array) -> Array:
    """Continue the decay of the coefficients, for less than half the way to the rule's degree."""
    earlier, latest = (abs(coefficients[k]) + abs(coefficients[k + 1]) for k in (0, 2))
    return latest * jnp.where(latest < earlier, latest / earlier, 1) ** 2
