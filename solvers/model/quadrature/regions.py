"""How the probability of a fixed prediction region changes with the arguments of a density."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.model.estimates import first_failure
from solvers.model.programs import frozen
from solvers.model.quadrature.contours import Contours, Ends, HighestDensity, find_turns
from solvers.model.quadrature.cumulative import Cumulative
from solvers.model.quadrature.density import Density
from solvers.model.special import ROUNDING, inv_logit, value_and_slope
from solvers.spec.status import Status

# From a solution, n steps of Newton's method make 2^n - 1 derivatives exact.
POLISHES = 2
_JUMP = 1e-6
_MISSED = 1e-5


class Shares(NamedTuple):
    """The integral of each argument's score over a region, at some levels."""

    value: Array  # (arguments, levels, lanes)
    size: Array  # that the value has when nothing cancels: smooth, and not zero
    error: Array  # (lanes,), relative to the size
    crease: Array  # changes where the value's derivative may jump
    status: Array
    measure: Array | None = None  # (levels, lanes): the quantile, or the region's volume


def smaller_chance(log_odds: Array) -> Array:
    """Return p (1 - p), which is about the smaller of the two."""
    return inv_logit(log_odds) * inv_logit(-log_odds)


def above_quantiles(density: Density, log_odds: Array) -> Shares:
    """The levels have the shape (levels, lanes or 1)."""
    return _shares(Contours(Cumulative(density, smaller_chance(log_odds).min(axis=0))), -log_odds)


def highest_density(density: Density, log_odds: Array, turns: int) -> HighestDensity:
    cumulative = Cumulative(density, inv_logit(-log_odds).min(axis=0))
    return HighestDensity(cumulative, frozen(lambda: find_turns(cumulative, turns)))


def within_contours(density: Density, log_odds: Array, turns: int) -> Shares:
    contours = highest_density(density, log_odds, turns)
    shares = _shares(contours, log_odds)
    crowded = jnp.where(contours.turns.has_room, Status.OK, Status.NO_REGION)
    return shares._replace(status=first_failure(shares.status, crowded))


def _shares(contours: Contours, log_odds: Array) -> Shares:
    cumulative, unit = contours.cumulative, smaller_chance(log_odds)

    def search() -> tuple[Array, Ends, Array]:
        threshold = contours.threshold(log_odds)
        ends = contours.ends(threshold)
        return threshold, ends, is_free(contours, ends, threshold)

    threshold, ends, free = frozen(search)

    def polish(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        """Move the threshold and the ends together, so that the probability stays as it is."""
        threshold, y = state[:2]
        tail, (height, slope) = cumulative.at(y), value_and_slope(contours.height, y)
        inside, outside = ends.chances(tail)
        excess = jnp.where(
            log_odds < 0, inside - inv_logit(log_odds), inv_logit(-log_odds) - outside
        )
        gap, weight = derivative_only(height - threshold), cumulative.weight(y)
        flux = jnp.where(free, weight / slope, 0)
        shift = (ends.total(flux * gap) - excess) / ends.total(flux)
        value = ends.total(tail.slopes + flux * (shift - gap) * cumulative.scores(y))
        y += jnp.where(free, derivative_only((shift - gap) / slope), 0)
        blur = ROUNDING * (1 + jnp.abs(threshold)) * jnp.abs(ends.total(flux))
        return threshold + derivative_only(shift), y, value, stop_gradient(jnp.abs(excess) + blur)

    size = cumulative.deviations[:, None] * unit
    first: tuple[Array, ...] = (threshold, ends.y, jnp.zeros(size.shape), 0 * threshold)
    _, y, value, mismatch = jax.lax.fori_loop(0, POLISHES, polish, first)
    mismatch = (mismatch / unit).max(axis=0)
    is_found = (mismatch < _MISSED) & jnp.isfinite(value).all(axis=(0, 1))
    status = first_failure(cumulative.status, jnp.where(is_found, Status.OK, Status.NO_REGION))
    passed = sum(ends.y > kink for kink in cumulative.density.kinks)
    # A hash of the region's form, of the ends that rest on a jump, and of the kinks below each end.
    crease = jnp.where(ends.sign != 0, 13 * ~free + 61 * passed, 0).sum(axis=0)
    crease = (crease + frozen(lambda: contours.form(ends))).sum(axis=0)
    measure = contours.measure(ends._replace(y=y))
    return Shares(value, size, cumulative.error + mismatch, crease, status, measure)


def is_free(contours: Contours, ends: Ends, threshold: Array) -> Array:
    """An end that rests on a jump of the density does not move with the threshold."""
    height, slope = value_and_slope(contours.height, ends.y)
    rounding = 1e3 * ROUNDING * (jnp.abs(height) + jnp.abs(slope * ends.y))
    return (ends.sign != 0) & (jnp.abs(height - threshold) < _JUMP + rounding)


def derivative_only(x: Array) -> Array:
    return x - stop_gradient(x)
