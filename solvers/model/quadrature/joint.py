"""The region of highest density of independent components, each with a single mode.

Let r²/2 be a component's fall in log density from its mode. The region is then a ball in the r's,
and each component's probability is a smooth function of its own r. So these functions are found
at Chebyshev nodes, and convolved over quarter circles.
"""

from collections.abc import Sequence
from functools import cache, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from numpy.polynomial import chebyshev
from scipy import special

from solvers.model.estimates import first_failure
from solvers.model.programs import frozen
from solvers.model.quadrature.contours import HighestDensity
from solvers.model.quadrature.density import Density, Peak
from solvers.model.quadrature.regions import (
    POLISHES,
    Shares,
    derivative_only,
    highest_density,
    is_free,
    smaller_chance,
)
from solvers.model.quadrature.search import solve_rising
from solvers.model.special import inv_logit, log_inv_logit, value_and_slope
from solvers.spec.fields import Floats
from solvers.spec.status import Status

DEGREE = 56
_NODES = (1 + chebyshev.chebpts2(DEGREE + 1)) / 2
_ROUGH = 1e-9  # in the last coefficients. The derivative's error could then be far larger.
_SNAP = 1e-6


def within_joint_contours(
    densities: Sequence[tuple[Density, int]], log_odds: Array, turns: Sequence[int]
) -> Shares:
    """Each density holds that many components, end to end in its lanes."""
    counts = [count for _, count in densities]
    # The ball that holds a box of the largest probability is large enough.
    each = log_inv_logit(log_odds.max(axis=0, keepdims=True)) / sum(counts)
    each -= jnp.log(-jnp.expm1(each))
    parts = []
    for (density, count), most in zip(densities, turns, strict=True):
        own = jnp.tile(each, count if each.size > 1 else 1)
        contours = highest_density(density, own, most)
        parts.append((contours, _summit(contours), own))

    def by_component(arrays: Sequence[Array]) -> list[Array]:
        split = (jnp.split(a, n, axis=-1) for a, n in zip(arrays, counts, strict=True))
        return [piece for pieces in split for piece in pieces]

    falls = frozen(lambda: [top - contours.threshold(own)[0] for contours, top, own in parts])
    radii = _NODES[1:, None] * jnp.sqrt(2 * sum(by_component(falls)))
    profiles = by_component(
        [
            _profile(contours, top - jnp.tile(radii, count) ** 2 / 2)
            for (contours, top, _), count in zip(parts, counts, strict=True)
        ]
    )
    series = _series(reduce(_convolved, profiles))

    def at(radius: Array) -> Array:
        angles = np.arange(DEGREE + 1)[:, None, None] * jnp.arccos(2 * radius - 1)
        return (series[:, :, None] * jnp.cos(angles)).sum(axis=1)

    def excess(radius: Array) -> tuple[Array, Array]:
        return value_and_slope(lambda r: at(r)[0] - inv_logit(log_odds), radius)

    half = jnp.full((len(log_odds), series.shape[-1]), 0.5)
    radius = frozen(lambda: solve_rising(excess, (0 * half, 2 * half), half, Peak(0 * half, half)))
    radius = jax.lax.fori_loop(0, POLISHES, lambda _, r: r - jnp.divide(*excess(r)), radius)

    cumulatives, unit = [contours.cumulative for contours, *_ in parts], smaller_chance(log_odds)
    deviations = jnp.concatenate(by_component([c.deviations for c in cumulatives]))
    scales = jnp.concatenate([jnp.ones_like(deviations[:1]), deviations])
    apart = _series(jnp.concatenate([sum(p[:1] for p in profiles), *(p[1:] for p in profiles)]))
    last = jnp.abs(series[:, -4:]) + jnp.abs(apart[:, -4:])
    roughness = stop_gradient((last / scales[:, None]).max(axis=(0, 1)))
    is_single = reduce(jnp.logical_and, by_component([c.turns.modes == 1 for c, *_ in parts]))
    status = first_failure(
        *by_component([c.status for c in cumulatives]),
        jnp.where(is_single & (roughness < _ROUGH), Status.OK, Status.NO_REGION),
    )
    error = sum(by_component([c.error for c in cumulatives])) + 10 * roughness / unit.min(axis=0)
    return Shares(at(radius)[1:], deviations[:, None] * unit, error, 0 * status, status)


def _summit(contours: HighestDensity) -> Array:
    """Return the log density at the mode, which moves with an edge or a kink that it is on."""
    cumulative, turns = contours.cumulative, contours.turns
    mode = jnp.take_along_axis(turns.places, turns.heights.argmax(axis=0)[None], axis=0)[0]
    is_held = jnp.zeros(mode.shape, bool)
    for place in *cumulative.extent, *cumulative.density.kinks:
        is_here = jnp.abs(place - mode) < _SNAP * cumulative.frame.width
        mode, is_held = jnp.where(is_here, place, mode), is_held | is_here

    def climb(_: Array, y: Array) -> Array:
        slope, bend = value_and_slope(lambda y: value_and_slope(contours.height, y)[1], y)
        move = slope / bend
        is_near = jnp.abs(move) < 100 * _SNAP * cumulative.frame.width
        return jnp.where(is_near & ~is_held, y - move, y)

    return contours.height(jax.lax.fori_loop(0, POLISHES, climb, mode))


def _profile(contours: HighestDensity, thresholds: Array) -> Array:
    """Return the probability above each threshold and its slopes, with zeros for the mode."""
    ends = frozen(lambda: contours.ends(thresholds))
    free = frozen(lambda: is_free(contours, ends, thresholds))

    def polish(_: Array, y: Array) -> Array:
        height, slope = value_and_slope(contours.height, y)
        return y + jnp.where(free, derivative_only(thresholds - height) / slope, 0)

    tail = contours.cumulative.at(jax.lax.fori_loop(0, POLISHES, polish, ends.y))
    profile = jnp.concatenate([ends.chances(tail)[0][None], ends.total(tail.slopes)])
    return jnp.pad(profile, ((0, 0), (1, 0), (0, 0)))


def _series(profile: Array) -> Array:
    return jnp.einsum("kn,anz->akz", _matrices()[0], profile)


def _convolved(first: Array, second: Array) -> Array:
    """Return the profile of the two together: its probability, and then the slopes of each."""
    rises, rests = (
        jnp.einsum("nqm,amz->anqz", matrix, profile)
        for matrix, profile in zip(_matrices()[1:], (first, second), strict=True)
    )
    return jnp.concatenate([rises * rests[0], rises[0] * rests[1:]]).sum(axis=2)


@cache
def _matrices() -> tuple[Floats, Floats, Floats]:
    """From a profile W to its coefficients, to dW at r sin(angle), and to W at r cos(angle)."""
    to_series = np.linalg.inv(chebyshev.chebvander(2 * _NODES - 1, DEGREE))
    angles, weights = (np.pi / 2 * part for part in special.roots_sh_legendre(DEGREE))
    along, across = np.outer(_NODES, np.sin(angles)), np.outer(_NODES, np.cos(angles))
    slopes = chebyshev.chebvander(2 * along - 1, DEGREE - 1) @ chebyshev.chebder(to_series, scl=2)
    values = chebyshev.chebvander(2 * across - 1, DEGREE) @ to_series
    return (
        np.asarray(to_series, float),
        slopes * (across * weights)[..., None],
        np.asarray(values, float),
    )
