"""Divide a density's range into arms, each running outward from an anchor."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.model.quadrature.density import Density
from solvers.model.special import value_and_slope

BELOW, OBSERVED, ABOVE = range(3)
FARTHEST = 1e150  # its square is finite
_SNAP = 0.1  # of a peak's width
_SURVEY = np.sinh(0.4 * np.arange(50))  # in widths: half as far again each time, out to 1e8


class Arms(NamedTuple):
    """Arrays of shape (arms, lanes). A mass function's arms start and end between outcomes."""

    start: Array
    direction: Array
    length: Array
    scale: Array
    zone: Array  # BELOW, OBSERVED or ABOVE
    reach: Array  # the density may rise again up to this distance
    summit: Array  # the main peak's log weight, less `top`
    # Subtracted from the log weight and the scores, to keep sums in range and free of cancellation.
    top: Array
    offsets: Array


def lay_out(density: Density) -> Arms:
    lower, upper, below, above = _edges(density)
    cuts = [cut for cut in (below, above) if cut is not None]
    cuts += [jnp.round(kink) if density.discrete else kink for kink in density.kinks]
    cuts = [_clipped(cut, lower, upper) for cut in cuts]
    peaks = stop_gradient(density.peaks)
    centres = []
    for centre, width in peaks:
        centre = _clipped(jnp.round(centre) if density.discrete else centre, lower, upper)
        # On a sliver of an arm, rounding would put nodes on the wrong side of a cut.
        for cut in () if density.discrete else (lower, upper, *cuts):
            centre = jnp.where(jnp.abs(centre - cut) < _SNAP * width, cut, centre)
        centres.append(centre)
    cuts = [jnp.where(jnp.abs(cut) < FARTHEST, cut, centres[0]) for cut in cuts]
    anchors = jnp.stack(jnp.broadcast_arrays(*centres, *cuts))

    fixed = stop_gradient(anchors)
    scale = jnp.stack([width + jnp.abs(fixed - centre) for centre, width in peaks]).min(axis=0)
    inside = stop_gradient(jnp.minimum(fixed, upper - 0.5) if density.discrete else fixed)
    inside = jnp.floor(inside) if density.discrete else inside
    height, slope = stop_gradient(value_and_slope(density.log_weight, inside))
    mass = jnp.where(jnp.isnan(height), -jnp.inf, height + jnp.log(scale))
    main = jnp.argmax(mass, axis=0, keepdims=True)
    at_main = jnp.take_along_axis(inside, main, axis=0)
    offsets = jnp.stack([jnp.broadcast_to(s, at_main.shape) for s in density.scores(at_main)])

    start, direction = jnp.tile(anchors, (2, 1)), np.repeat([-1.0, 1.0], len(anchors))[:, None]
    scale, descent = jnp.tile(scale, (2, 1)), -direction * jnp.tile(slope, (2, 1))
    # An anchor far out in a tail has a steep side, whose scale is not that of the peak.
    scale = jnp.where(descent * scale > 4, jnp.maximum(4 / descent, 1e-9 * scale), scale)
    zone = jnp.full(start.shape, OBSERVED)
    if below is not None:
        zone = jnp.where(jnp.where(direction > 0, start < below, start <= below), BELOW, zone)
    if above is not None:
        zone = jnp.where(jnp.where(direction > 0, start >= above, start > above), ABOVE, zone)
    length = _lengths(anchors, lower, upper, density.discrete)
    arms = Arms(
        start - 0.5 if density.discrete else start,
        jnp.asarray(direction),
        length,
        scale,
        zone,
        reach=jnp.zeros(start.shape),
        summit=jnp.take_along_axis(height - mass, main, axis=0),
        top=jnp.take_along_axis(mass, main, axis=0),
        offsets=jnp.nan_to_num(stop_gradient(offsets), posinf=0, neginf=0),
    )
    return arms._replace(reach=_reach(density, stop_gradient(arms)))


def _edges(density: Density) -> tuple[Array, Array, Array | None, Array | None]:
    """Return the ends and the cuts. Outcome n of a mass function spans n to n + 1."""

    def edge(limit: Array, is_upper: bool) -> Array:
        if density.discrete:
            return jnp.floor(limit) + 1 if is_upper else jnp.ceil(limit)
        # An infinite limit has NaN for its derivative.
        return jnp.where(jnp.abs(limit) < FARTHEST, limit, jnp.sign(stop_gradient(limit)) * np.inf)

    below, above = density.censor_below, density.censor_above
    return (
        edge(density.lower, False),
        edge(density.upper, True),
        None if below is None else edge(below, False),
        None if above is None else edge(above, True),
    )


def _clipped(y: Array, lower: Array, upper: Array) -> Array:
    """Unlike `clip`, this never averages two derivatives."""
    return jnp.where(y <= lower, lower, jnp.where(y >= upper, upper, y))


def _lengths(anchors: Array, lower: Array, upper: Array, discrete: bool) -> Array:
    """Return how far each arm runs: half way to the next anchor, or else to the end."""
    order = np.arange(len(anchors))[:, None]
    left, right = jnp.full_like(anchors, -np.inf), jnp.full_like(anchors, np.inf)
    for index, other in enumerate(anchors):
        tied = other == anchors
        before, after = (other < anchors) | tied & (index < order), (other > anchors)
        after |= tied & (index > order)
        left = jnp.where(before & (other > left), other, left)
        right = jnp.where(after & (other < right), other, right)
    back, ahead = (anchors - left) / 2, (right - anchors) / 2
    if discrete:
        back, ahead = jnp.floor(back), jnp.ceil(ahead)
    back = jnp.where(left > -np.inf, back, anchors - lower)
    return jnp.concatenate([back, jnp.where(right < np.inf, ahead, upper - anchors)])


def _reach(density: Density, arms: Arms) -> Array:
    """Look along each arm for a rise, which shows in the logarithm where the weight is nil."""
    if density.horizon is None:
        return arms.reach
    farthest = jnp.minimum(arms.length - 0.5 * density.discrete, density.horizon)
    distance = jnp.minimum(_SURVEY[:, None, None] * arms.scale, farthest)
    distance = jnp.floor(distance) + 0.5 if density.discrete else distance
    height = stop_gradient(density.log_weight(arms.start + arms.direction * distance))
    height = jnp.where(jnp.isnan(height), -np.inf, height)
    rises = height[1:] - height[:-1] > 0.01 + 1e-9 * jnp.nan_to_num(jnp.abs(height[1:]))
    # An arm that only climbs toward the next anchor hides nothing.
    falls = (height[1:] < height[:-1]).any(axis=0)
    return 1.5 * jnp.where(rises & falls, distance[1:], 0).max(axis=0)
