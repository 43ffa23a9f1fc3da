"""The limit of a sequence of values on growing boxes, with its error.

The boxes are evenly spaced in log R. Powers of R then fall geometrically, which Wynn's epsilon
algorithm removes, and powers of log R algebraically, which his rho algorithm removes. Each of
their estimates is judged by how it still moves, and the best that no later box contradicts wins.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

METHODS = ("the values themselves", *["extrapolated in powers of R"] * 2)
METHODS += ("extrapolated in powers of log R",) * 2
_NOISE_GAINS = np.array([1, 3, 3, 3, 3])[:, None, None]
_IS_RAW = _NOISE_GAINS == 1
_FEWEST_BOXES = 6
_SLOWEST_DECAY = 1.5  # of the steps, as a power of the box's number


class Limit(NamedTuple):
    value: Any
    error: Any
    method: Any


@np.errstate(all="ignore")
def limit_of(values: Any, errors: Any, is_large: Any) -> Limit:
    """The arguments are NumPy or JAX arrays, of (boxes, points). Only large boxes can serve."""
    xp, count = values.__array_namespace__(), np.arange(1, len(values) + 1)[:, None]
    values = xp.where(xp.isfinite(errors), values, np.nan)
    estimates = xp.stack([values, *_wynn(values, False), *_wynn(values, True)])
    # What is left of 1/k is k times its step. The step before guards against a chance zero.
    steps = abs(estimates - _earlier(estimates))
    noise = xp.maximum(errors, xp.maximum(_earlier(errors), _earlier(_earlier(errors))))
    doubt = count * (2 * steps + _earlier(steps) / 2) + _NOISE_GAINS * noise
    # The algorithms also give a steady answer for a sequence that flies away from it.
    is_slowing = steps[0] < _earlier(steps[0])
    is_sound = is_large & (count >= _FEWEST_BOXES) & (is_slowing & _earlier(is_slowing) | _IS_RAW)
    # A steady drift, however slight, may go on for ever.
    is_dying = steps <= _earlier(steps) * (1 - 1 / count) ** _SLOWEST_DECAY
    is_sound &= (is_dying & _earlier(is_dying)) | (steps <= _NOISE_GAINS**2 * noise)
    doubt = xp.where(is_sound & (doubt >= 0), doubt, np.inf)

    low, high = _later_bounds(estimates, doubt)
    doubt = xp.fmax(doubt, xp.fmax(low - estimates, estimates - high))
    low, high = _later_bounds(values[None], 2 * errors[None])
    drift = xp.fmax(low - estimates, estimates - high) - abs(values - estimates)
    doubt = xp.fmax(doubt, count * (drift - 2 * errors)).reshape(-1, values.shape[-1])
    best = xp.argmin(doubt, axis=0)
    value = xp.take_along_axis(estimates.reshape(doubt.shape), best[None], axis=0)[0]
    return Limit(value, doubt.min(axis=0), best // len(values))


def _earlier(rows: Any) -> Any:
    """Move each box's entry to the next box."""
    xp = rows.__array_namespace__()
    blank = xp.full_like(rows[..., :1, :], False if rows.dtype == bool else np.nan)
    return xp.concatenate([blank, rows[..., :-1, :]], axis=-2)


def _wynn(values: Any, is_rho: bool) -> list[Any]:
    """Return the estimates from three boxes and from five, each at the last box that it uses."""
    columns = [0 * values, values]
    for order in range(1, 5):
        difference = columns[-1] - _earlier(columns[-1])
        columns.append(_earlier(columns[-2]) + (order if is_rho else 1) / difference)
    return columns[3::2]


def _later_bounds(estimates: Any, doubt: Any) -> tuple[Any, Any]:
    """Return the tightest bounds that any estimate on this box, or a later one, puts."""
    xp = estimates.__array_namespace__()
    ends = xp.stack([estimates - doubt, -estimates - doubt])
    ends = xp.where(xp.isfinite(ends), ends, -np.inf).max(axis=1)
    low, high = xp.maximum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    return low, -high


@jax.custom_jvp
def smooth_limit(values: Array, errors: Array, is_large: Array) -> tuple[Array, Array]:
    """Return the limit and its error. The error's slope is the error of the limit's slope."""
    return limit_of(values, errors, is_large > 0)[:2]


@smooth_limit.defjvp
def _limit_of_slopes(primals: Any, tangents: Any) -> Any:
    # Near the centre the values agree on every box, long before their slopes do.
    _, errors, is_large = primals
    size = jnp.maximum(jax.lax.stop_gradient(jnp.abs(tangents[0])), 1)
    return smooth_limit(*primals), smooth_limit(tangents[0], errors * size, is_large)
