"""Find the peaks and the kinks of a density that comes with no hint of where it lies.

The searches run in asinh(y / unit), which gives every order of magnitude an equal share.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.quadrature.density import Peak
from solvers.model.special import Curve

_GRID = np.linspace(0, 1, 17)[:, None, None]
_MOST_ZOOMS = 19  # each is eightfold, so this reaches the spacing of floating point
_FLAT_TOP = 0.3
_LOG_WIDTHS = (-100.0, 70.0)
_WIDTH_HALVINGS = 9
_ROOT_HALVINGS = 52
_NEWTON_STEPS = 3  # each doubles the number of derivatives that are exact


def find_peaks(log_weight: Curve, lower: Array, upper: Array, unit: float) -> Peak:
    """Return the highest point of each of a stack of curves, and the distance to a fall by 1.

    The limits have the shape (curves, lanes).
    """

    def height(y: Array) -> Array:
        value = log_weight(y)
        return jnp.where(jnp.isnan(value), -np.inf, value)

    def zoom(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, going, left, right, centre, top = state
        spacing = (right - left) * _GRID[1]
        heights = height(unit * jnp.sinh(left + (right - left) * _GRID))
        index, highest = jnp.argmax(heights, axis=0), heights.max(axis=0)
        is_near = jnp.abs(np.arange(len(_GRID))[:, None, None] - index) <= 1
        fall = highest - jnp.where(is_near, heights, np.inf).min(axis=0)
        best = left + spacing * index
        return (
            count + 1,
            going & (fall > _FLAT_TOP) & (count < _MOST_ZOOMS),
            jnp.maximum(best - spacing, left),
            jnp.minimum(best + spacing, right),
            jnp.where(going, best, centre),
            jnp.where(going, highest, top),
        )

    left, right = jnp.arcsinh(lower / unit), jnp.arcsinh(upper / unit)
    first: tuple[Array, ...] = (jnp.array(1), jnp.ones(left.shape, bool), left, right, left, left)
    *_, best, top = jax.lax.while_loop(lambda state: state[1].any(), zoom, first)
    centre = jnp.clip(unit * jnp.sinh(best), lower, upper)

    sides = np.array([-1.0, 1.0])[:, None, None]
    near, far = (jnp.full((2, *centre.shape), end) for end in _LOG_WIDTHS)
    log_width = _bisect(
        lambda log_width: height(centre + sides * jnp.exp(log_width)) > top - 1,
        near,
        far,
        _WIDTH_HALVINGS,
    )
    return Peak(jnp.where(top > -np.inf, centre, np.nan), jnp.exp(log_width.min(axis=0)))


def find_roots(fixed: Curve, moving: Curve, lower: Array, upper: Array, unit: float) -> Array:
    """Return a zero of each of a stack of curves, or infinity where its ends have one sign.

    `moving` is the same as `fixed`, but carries derivatives by the density's arguments.
    """
    at_lower, at_upper = fixed(jnp.stack([lower, upper]))
    rises = at_upper > at_lower
    ends = jnp.arcsinh(lower / unit), jnp.arcsinh(upper / unit)
    place = _bisect(lambda w: (fixed(unit * jnp.sinh(w)) < 0) == rises, *ends, _ROOT_HALVINGS)
    root = unit * jnp.sinh(place)
    for _ in range(_NEWTON_STEPS):
        value, slope = jax.jvp(moving, (root,), (jnp.ones_like(root),))
        root = jnp.where(jnp.isfinite(value / slope), root - value / slope, root)
    return jnp.where(jnp.sign(at_lower) * jnp.sign(at_upper) <= 0, root, np.inf)


def _bisect(is_short: Callable[[Array], Array], low: Array, high: Array, halvings: int) -> Array:
    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        short = is_short(middle)
        return jnp.where(short, middle, ends[0]), jnp.where(short, ends[1], middle)

    low, high = jax.lax.fori_loop(0, halvings, halve, (low, high))
    return (low + high) / 2
