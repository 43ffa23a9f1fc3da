"""The sets on which some height is at least a threshold: upper tails, and regions of high density.

The searches here carry no derivative. Arrays end in the axes (thresholds, lanes).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.quadrature.cumulative import Cumulative, Tail
from solvers.model.quadrature.density import Peak
from solvers.model.quadrature.search import solve_rising
from solvers.model.special import value_and_slope

_LOWEST = -1e30
_LEVEL_GROUND = 1e-11  # a smaller change in the log density may be rounding
_FAINT = 1e-6
_HALVINGS = 28  # a peak's height has twice the digits of its place


class Ends(NamedTuple):
    """A set has the probability `reaches_top + sum(sign * F(y))`."""

    y: Array  # one on each stretch along which the height is monotone
    sign: Array  # zero on a stretch that does not cross the threshold
    reaches_top: Array

    @property
    def reaches_bottom(self) -> Array:
        return self.reaches_top + self.sign.sum(axis=0)

    def chances(self, tail: Tail) -> tuple[Array, Array]:
        """Return the probabilities of the set and of the rest, each with all its digits."""
        whole = self.reaches_top + (self.sign * tail.is_upper).sum(axis=0)
        part = self.total(tail.mass)
        return whole + part, (1 - whole) - part

    def total(self, values: Array) -> Array:
        return jnp.where(self.sign != 0, self.sign * values, 0).sum(axis=-3)


class Contours:
    """The upper tails, whose height is the coordinate itself."""

    def __init__(self, cumulative: Cumulative) -> None:
        self.cumulative = cumulative

    def height(self, y: Array) -> Array:
        return y

    def ends(self, threshold: Array) -> Ends:
        return Ends(threshold[None], -jnp.ones((1, *threshold.shape)), jnp.ones(threshold.shape))

    def measure(self, ends: Ends) -> Array:
        """Return the quantile, or the region's volume."""
        return self.cumulative.density.outcome(ends.y[0])

    def form(self, ends: Ends) -> Array:
        """Return a code that changes where a set splits, or meets an edge abruptly."""
        return jnp.zeros(ends.reaches_top.shape, int)

    def threshold(self, log_odds: Array) -> Array:
        """Return that of the set with the given probability."""

        def shortfall(threshold: Array) -> tuple[Array, Array]:
            ends = self.ends(threshold)
            inside, outside = (jnp.maximum(c, 0) for c in ends.chances(self.cumulative.at(ends.y)))
            slope = value_and_slope(self.height, ends.y)[1]
            flux = ends.total(self.cumulative.weight(ends.y) / slope)
            return log_odds - jnp.log(inside / outside), -flux / (inside * outside)

        return solve_rising(shortfall, *self._search(log_odds))

    def _search(self, log_odds: Array) -> tuple[tuple[Array, Array], Array, Peak]:
        frame = self.cumulative.frame
        return self.cumulative.extent, frame.centre - frame.width * jnp.arcsinh(log_odds), frame


class Turns(NamedTuple):
    """The density is monotone between neighbouring places. Spare ones lie at the top."""

    places: Array
    heights: Array
    modes: Array  # how many there are, those on an edge included
    has_room: Array  # whether every turn has a place


class HighestDensity(Contours):
    def __init__(self, cumulative: Cumulative, turns: Turns) -> None:
        self.cumulative, self.turns = cumulative, turns

    def height(self, y: Array) -> Array:
        return _log_density(self.cumulative, y)

    def ends(self, threshold: Array) -> Ends:
        places, frame = self.turns.places[:, None], self.cumulative.frame
        is_inside = self.turns.heights[:, None] >= threshold
        sign = is_inside[:-1].astype(float) - is_inside[1:]

        def gap(y: Array) -> tuple[Array, Array]:
            return value_and_slope(lambda y: sign * jnp.arcsinh(threshold - self.height(y)), y)

        low, high = (jnp.where(sign != 0, end, frame.centre) for end in (places[:-1], places[1:]))
        start = jnp.where(sign > 0, low + frame.width, high - frame.width)
        return Ends(solve_rising(gap, (low, high), start, frame), sign, is_inside[-1].astype(float))

    def measure(self, ends: Ends) -> Array:
        outcome = self.cumulative.density.outcome
        bottom, top = map(outcome, self.cumulative.extent)
        edges = jnp.where(ends.reaches_top, top, 0) - jnp.where(ends.reaches_bottom, bottom, 0)
        return ends.total(outcome(ends.y)) + edges

    def form(self, ends: Ends) -> Array:
        """An end slides smoothly onto an edge at which the density is nil or infinite."""
        edges, reached = jnp.stack(self.cumulative.extent), (ends.reaches_bottom, ends.reaches_top)
        is_level = jnp.abs(value_and_slope(self.height, edges)[1]) < _FAINT
        is_abrupt = is_level | (self.cumulative.weight(edges) > _FAINT**2)
        met = 3 * reached[0] * is_abrupt[0] + 5 * reached[1] * is_abrupt[1]
        return (jnp.abs(ends.sign).sum(axis=0) + sum(reached) + met).astype(int)

    def _search(self, log_odds: Array) -> tuple[tuple[Array, Array], Array, Peak]:
        heights = self.turns.heights
        frame = Peak(self.height(self.cumulative.frame.centre), jnp.ones(1))
        start = frame.centre - 0.6 * jnp.logaddexp(0, log_odds)
        return (heights.min(axis=0), heights.max(axis=0)), start, frame


def _log_density(cumulative: Cumulative, y: Array) -> Array:
    """That of the outcome itself, up to a constant."""
    height = cumulative.density.log_weight(y) - cumulative.density.log_stretch(y)
    return jnp.where(height > _LOWEST, height, _LOWEST)


def find_turns(cumulative: Cumulative, most: int) -> Turns:
    """Look for where the samples turn from rising to falling or back, and then zoom in."""
    y = cumulative.samples
    heights = _log_density(cumulative, y)
    rises, index = jnp.diff(heights, axis=0), np.arange(len(y) - 1)[:, None]
    is_clear = jnp.abs(rises) > _LEVEL_GROUND * (1 + jnp.abs(jnp.fmax(heights[1:], heights[:-1])))
    last_clear = jax.lax.associative_scan(jnp.maximum, jnp.where(is_clear, index, -1))
    way = jnp.where(last_clear < 0, 0, jnp.sign(_pick(rises, last_clear)))
    is_turn = way[1:] * way[:-1] < 0
    counts = jax.lax.associative_scan(jnp.add, is_turn.astype(int))
    wanted = np.arange(1, most + 1)[:, None]
    before = jnp.minimum((counts < wanted[..., None]).sum(axis=1), len(counts) - 1)
    upward = _pick(way, before)

    def zoom(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        left, centre, right, best = state
        near = jnp.stack([left + centre, centre + right]) / 2
        at_left, at_right = upward * _log_density(cumulative, near)
        go_left = (at_left > best) & (at_left >= at_right)
        go_right = (at_right > best) & ~go_left
        return tuple(
            jnp.where(go_left, first, jnp.where(go_right, last, middle))
            for first, middle, last in [
                (left, near[0], centre),
                (near[0], centre, near[1]),
                (centre, near[1], right),
                (at_left, best, at_right),
            ]
        )

    left, centre, right = (_pick(y, i) for i in (_pick(last_clear, before), before + 1, before + 2))
    first: tuple[Array, ...] = (left, centre, right, upward * _pick(heights, before + 1))
    centre = jax.lax.fori_loop(0, _HALVINGS, zoom, first)[1]
    places = jnp.concatenate([y[:1], jnp.where(wanted <= counts[-1], centre, y[-1]), y[-1:]])
    modes = (counts[-1] + 2 + (way[-1] > 0)) // 2
    return Turns(places, _log_density(cumulative, places), modes, counts[-1] <= most)


def _pick(values: Array, index: Array) -> Array:
    return jnp.take_along_axis(values, index, axis=0, mode="clip")
