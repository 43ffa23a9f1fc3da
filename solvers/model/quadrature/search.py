"""Find the peaks, kinks and levels of a density that comes with no hint of where it lies.

The searches run in asinh(y / unit), which gives every order of magnitude an equal share.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.quadrature.density import Peak
from solvers.model.special import Curve, value_and_slope

_GRID = np.linspace(0, 1, 17)[:, None, None]
_MOST_ZOOMS = 19  # each is eightfold, so this reaches the spacing of floating point
_FLAT_TOP = 0.3
_LOG_WIDTHS = (-100.0, 70.0)
_WIDTH_HALVINGS = 9
_ROOT_HALVINGS = 52
_NEWTON_STEPS = 3  # each doubles the number of derivatives that are exact
_MOST_SAFE_STEPS, _LAST_MOVE, _FINEST_MOVE = 120, 1e-8, 1e-15
_CLOSE, _EXACT = 1e-11, 1e-15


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
        value, slope = value_and_slope(moving, root)
        root = jnp.where(jnp.isfinite(value / slope), root - value / slope, root)
    return jnp.where(jnp.sign(at_lower) * jnp.sign(at_upper) <= 0, root, np.inf)


def solve_rising(
    function: Callable[[Array], tuple[Array, Array]],
    bracket: tuple[Array, Array],
    start: Array,
    frame: Peak,
) -> Array:
    """Return where a rising function, of order 1, passes zero. It gives its value and its slope.

    This is Newton's method, with a halving in place of any step that does not gain enough.
    """

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, going, w, low, high, last, before_last = state
        value, slope = function(frame.centre + frame.width * jnp.sinh(w))
        low, high = jnp.where(value < 0, w, low), jnp.where(value < 0, high, w)
        move = -value / (slope * frame.width * jnp.cosh(w))
        is_good = (low <= w + move) & (w + move <= high) & (2 * jnp.abs(move) <= before_last)
        is_good &= move != 0
        move = jnp.where(is_good, move, (low + high) / 2 - w)
        # The last move is checked too, since even a tiny one can pass a place of infinite slope.
        going &= ~(jnp.abs(value) <= jnp.where(last < _LAST_MOVE, _CLOSE, _EXACT))
        goes_on = going & (jnp.abs(move) > _FINEST_MOVE * (0.1 + jnp.abs(w)))
        return count + 1, goes_on, jnp.where(going, w + move, w), low, high, jnp.abs(move), last

    low, high, w = jnp.broadcast_arrays(
        *(jnp.arcsinh((y - frame.centre) / frame.width) for y in (*bracket, start))
    )
    w, wide = jnp.where((low < w) & (w < high), w, (low + high) / 2), 2 * (high - low)
    first: tuple[Array, ...] = (jnp.array(0), high > low, w, low, high, wide, wide)
    w = jax.lax.while_loop(lambda s: s[1].any() & (s[0] < _MOST_SAFE_STEPS), advance, first)[2]
    return frame.centre + frame.width * jnp.sinh(w)


def _bisect(is_short: Callable[[Array], Array], low: Array, high: Array, halvings: int) -> Array:
    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        short = is_short(middle)
        return jnp.where(short, middle, ends[0]), jnp.where(short, ends[1], middle)

    low, high = jax.lax.fori_loop(0, halvings, halve, (low, high))
    return (low + high) / 2
