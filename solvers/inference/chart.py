"""Coordinates in which one, the pivot, is a monotone function of the interest.

Parallel lines run in a direction along which the interest is monotone. A point's pivot is the
place on the central line that has the same interest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.inference.climb import Height, Sites, heights
from solvers.inference.landscape import Landscape
from solvers.model.expressions.graph import Node
from solvers.model.expressions.monotone import core_of
from solvers.model.model import Inputs
from solvers.model.scalar import Scalar
from solvers.model.simulation.distributions import rising_root
from solvers.model.space import Bounds
from solvers.spec.fields import Floats

_MOST_ITERATIONS = 200
_RESOLVED = 1e-12
_CLOSE = 1e-11  # of a width
_HALVINGS, _STEEP = 20, 100
_WELL_PAST = 3
_LINES, _SINGLE_PIVOTS = 48, 6
_ALONG = np.r_[-(2.0 ** np.arange(40, -2, -0.5)), 0, 2.0 ** np.arange(-1.5, 40.5, 0.5)]  # in widths
_ENDLESS = np.array([30, 100, 300, 1e9, 1e300])


Lines = tuple[Sites, int, Floats, float, float, bool]  # all of a chart but its interest


class Interest:
    """The interest and its core, as functions of unconstrained points."""

    def __init__(self, landscape: Landscape, node: Node) -> None:
        self.landscape, model = landscape, landscape.sample.model
        self.node, self.core = node, Scalar(model.formulas, core_of(node).node)
        self._programs = (
            landscape.program(Scalar(model.formulas, node)),
            landscape.program(self.core),
        )

    def __call__(self, free: Floats) -> Floats:
        return self._programs[0](self.landscape.theta(free), self.landscape.sample.model.inputs)

    def at(self, theta: Floats) -> float:
        return float(self._programs[0](theta[:, None], self.landscape.sample.model.inputs)[0])

    def core_at(self, free: Floats) -> Floats:
        return self._programs[1](self.landscape.theta(free), self.landscape.sample.model.inputs)


@dataclass(frozen=True)
class Chart:
    interest: Interest
    mode: Sites
    row: int  # of the pivot
    direction: Floats  # 1 in that row
    core_sense: float  # 1 where the core rises along it, and otherwise -1
    sense: float  # likewise for the interest
    is_plain: bool  # whether the interest depends on the pivot's parameter alone

    @property
    def origin(self) -> float:
        return float(self.mode.x[0, self.row])

    def place(self, points: Floats) -> tuple[Floats, Floats | float]:
        """Return the unconstrained points, and the log of the volume that each stands for."""
        if self.is_plain:
            return points, 0.0
        landscape = self.interest.landscape
        axis, width = np.eye(landscape.size)[self.row], float(self.mode.widths[0, self.row])
        line = np.stack([self.mode.x[0], self.direction, axis])[..., None]
        shared = landscape.sample.model.inputs, landscape.shared[1], line, width, self.core_sense
        own, others = np.split(points.T, [landscape.size])
        free, log_volume = landscape.program(_Level(self.interest.core))(own, *shared)
        return np.vstack([free, others]).T, log_volume

    def density(self, function: Height, with_volume: bool = True) -> Height:
        def charted(points: Floats) -> Floats:
            free, log_volume = self.place(points)
            is_placed = np.isfinite(log_volume)
            return np.where(
                is_placed, function(free) + with_volume * np.nan_to_num(log_volume), log_volume
            )

        return function if self.is_plain else charted

    @property
    def start(self) -> Sites:
        """The mode, with its frame carried into these coordinates."""
        return self.mode if self.is_plain else self._carried(self.mode, np.array([self.origin]))

    @property
    def lines(self) -> Lines:
        return self.mode, self.row, self.direction, self.core_sense, self.sense, self.is_plain

    def carried(self, sites: Sites) -> Sites:
        """Return any peaks in these coordinates."""
        if self.is_plain:
            return sites
        core, width = self.interest.core_at, float(self.mode.widths[0, self.row])
        pivots = rising_root(
            lambda pivots, own: heights(core, self._central(pivots)) - own,
            np.full(len(sites.x), self.origin),
            width,
            core(sites.x),
        )
        return self._carried(sites, pivots)

    @np.errstate(all="ignore")
    def _carried(self, sites: Sites, pivots: Floats) -> Sites:
        core, row, width = self.interest.core_at, self.row, self.mode.widths[0, self.row]
        direction = np.pad(self.direction, (0, sites.x.shape[1] - len(self.direction)))
        slopes = _slopes(core, sites.x[:, None], sites.frame.swapaxes(1, 2))
        central = _slopes(core, self._central(pivots)[:, None], width * self.direction[None, None])
        x = sites.x - (sites.x[:, [row]] - self.origin) * direction
        frame = sites.frame - direction[:, None] * sites.frame[:, [row]]
        x[:, row], frame[:, row] = pivots, slopes / central * width
        return sites._replace(x=x, frame=frame)

    @np.errstate(invalid="ignore")
    def _central(self, pivots: Floats) -> Floats:
        return self.mode.x[0] + np.nan_to_num((pivots - self.origin)[..., None] * self.direction)

    def value(self, pivots: Floats) -> Floats:
        """Return the interest at some places on the central line."""
        return heights(self.interest, self._central(pivots))

    def end(self, way: float) -> float:
        """Return the interest's bound at one end of the pivot, which may be infinite."""
        scale = max(1.0, float(self.mode.widths[0, self.row]))
        with np.errstate(over="ignore"):
            values = self.value(self.origin + way * np.minimum(scale * _ENDLESS, 1e300))
        *_, before, last = np.r_[self.value(np.array([self.origin])), 0, values[~np.isnan(values)]]
        start = self.value(np.array([self.origin]))[0]
        is_bound = np.isfinite(last) and abs(last - before) <= 1e-6 * abs(last - start)
        return float(last) if is_bound else way * self.sense * np.inf


def plain_chart(
    interest: Interest, mode: Sites, row: int, points: Floats | None = None
) -> Chart | None:
    """For an interest of one parameter, which is monotone throughout or well past the `points`."""
    reach = np.inf if points is None else _WELL_PAST * np.abs(points - mode.x)[:, row].max()
    return _checked(interest, mode, mode.x, row, np.eye(mode.x.shape[1])[row], reach, True)


def level_chart(interest: Interest, mode: Sites, points: Floats) -> Chart | None:
    """`points` cover the posterior, far tails included."""
    extremes = np.r_[points.argmin(axis=0), points.argmax(axis=0)]
    lines = points[np.r_[extremes, np.linspace(0, len(points) - 1, _LINES, dtype=int)]]
    for row, direction in _directions(interest, mode):
        chart = _checked(interest, mode, np.vstack([mode.x, lines]), row, direction, np.inf, False)
        if chart and _has_no_fold(chart, points):
            return chart
    return None


@np.errstate(all="ignore")
def _has_no_fold(chart: Chart, points: Floats) -> bool:
    """Lines may change their sense at a pole, as a ratio's do, but not by way of being level."""
    step, core = 1e-3 * chart.mode.widths[0, chart.row] * chart.direction, chart.interest.core_at

    def rises(x: Floats) -> Floats:
        ahead, behind = heights(core, np.stack([x + step, x - step]))
        return np.asarray(chart.core_sense * (ahead - behind))

    far = points[rises(points) < 0]
    if not len(far := far[:: len(far) // _LINES + 1]):
        return True
    near = np.repeat(chart.mode.x, len(far), axis=0)
    for _ in range(_HALVINGS):
        is_near = (rises(middle := (near + far) / 2) > 0)[:, None]
        near, far = np.where(is_near, middle, near), np.where(is_near, far, middle)
    return bool((rises(near) > _STEEP * rises(chart.mode.x)).all())


def _directions(interest: Interest, mode: Sites) -> Iterator[tuple[int, Floats]]:
    widths, is_bounded = mode.widths[0], interest.landscape.is_bounded
    slopes = np.nan_to_num(_slopes(interest.core_at, mode.x[0], np.diag(widths)))
    used = np.flatnonzero(slopes)
    rows = used[np.lexsort([-np.abs(slopes[used]), is_bounded[used]])]
    yield from ((row, np.eye(len(widths))[row]) for row in rows[:_SINGLE_PIVOTS])
    if len(rows) > 1:  # as for a sum of positive parameters
        direction = np.sign(slopes) * np.where(is_bounded, 1, widths)
        yield rows[0], direction / direction[rows[0]]


@np.errstate(all="ignore")
def _checked(
    interest: Interest,
    mode: Sites,
    starts: Floats,
    row: int,
    direction: Floats,
    reach: float,
    is_plain: bool,
) -> Chart | None:
    """Every line must be monotone, and must span the values at which the others start."""
    steps = _ALONG * mode.widths[0, row]
    steps = steps[np.abs(steps) < reach]
    lines = starts[:, None] + steps[:, None] * direction
    values, middle = heights(interest.core_at, lines), len(steps) // 2
    senses, here = np.sign(values[:, middle + 1] - values[:, middle - 1]), values[:, middle]
    core_sense, sizes = senses[0], np.abs(values[:, 1:])
    noise = 1e-9 * np.abs(values[:, 1:] - here[:, None]) + 1e-13 * sizes
    falls = np.where(senses == 0, core_sense, senses)[:, None] * np.diff(values) < -noise
    if not (abs(core_sense) == 1 and np.isfinite(here).all()) or falls.any():
        return None
    lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    if lowest.max() > here.min() or highest.min() < here.max():
        return None
    rise = np.diff(interest(lines[0, [middle - 1, middle + 1]]))[0]
    is_sloped = np.isfinite(rise) and rise != 0
    return (
        Chart(interest, mode, row, direction, core_sense, np.sign(rise), is_plain)
        if is_sloped
        else None
    )


def _slopes(function: Height, x: Floats, moves: Floats) -> Floats:
    ahead, behind = heights(function, x + 1e-3 * np.stack([moves, -moves]))
    return np.asarray((ahead - behind) / 2e-3)


@dataclass(frozen=True)
class _Level:
    """Slide each point along its line, to where the core equals that at its pivot."""

    core: Scalar

    @property
    def working_numbers(self) -> int:
        return 4 * self.core.working_numbers

    def __call__(
        self, points: Array, inputs: Inputs, chart: Any, line: Array, width: Array, sense: Array
    ) -> tuple[Array, Array]:
        bounds, (centre, direction, axis) = Bounds(*chart), line
        pivot, base = (axis * (points - centre)).sum(axis=0), jnp.where(axis == 1, centre, points)

        def along(start: Array, distance: Array) -> tuple[Array, Array]:
            def core(distance: Array) -> Array:
                return self.core(bounds.constrain(start + distance * direction), inputs)

            return jax.jvp(core, (distance,), (jnp.ones_like(distance),))

        target, central_slope = along(centre, pivot)
        own_sense = jnp.sign(along(base, jnp.zeros_like(pivot))[1])
        sense = jnp.where(jnp.abs(own_sense) == 1, own_sense, sense)

        def iterate(state: tuple[Array, ...]) -> tuple[Array, ...]:
            count, at, low, high, reach, _, is_done = state
            value, slope = along(base, at)
            # A value that overflowed lies beyond the root, on the side that was last moved to.
            is_above = jnp.where(jnp.isnan(value), at > pivot, sense * (value - target) > 0)
            low, high = jnp.where(is_above, low, at), jnp.where(is_above, at, high)
            step = jnp.where(value == target, 0, (target - value) / slope)
            step = jnp.where(jnp.isfinite(slope), step, np.nan)
            close = _CLOSE * width + 1e-15 * jnp.abs(at)
            is_found = (jnp.abs(step) <= close) | ((high - low <= close) & jnp.isfinite(step))
            # Newton's steps creep down an exponential, so every fourth is a halving or a leap.
            is_useful = (at + step > low) & (at + step < high) & (jnp.abs(step) <= 1e6 * reach)
            leap = at + jnp.where(is_above, -reach, reach)
            other = jnp.where(jnp.isfinite(high - low), (low + high) / 2, leap)
            is_slow = (count % 4 == 3) & (jnp.abs(step) > 1e-3 * width)
            moved = jnp.where(is_useful & ~is_slow, at + step, other)
            is_done |= is_found | ~jnp.isfinite(target + moved) | (high - low <= close)
            slope = jnp.where(is_found, slope, np.nan)
            return count + 1, jnp.where(is_done, at, moved), low, high, 4 * reach, slope, is_done

        zero = jnp.zeros_like(pivot)
        first: tuple[Array, ...] = (
            jnp.array(0),
            pivot,
            zero - np.inf,
            zero + np.inf,
            zero + width,
            zero,
            zero > 0,
        )
        _, distance, low, high, _, slope, _ = jax.lax.while_loop(
            lambda state: (state[0] < _MOST_ITERATIONS) & ~state[-1].all(), iterate, first
        )
        log_volume = jnp.log(jnp.abs(central_slope / slope))
        is_off_line = jnp.isnan(slope) & jnp.isinf(high - low) & jnp.isfinite(target)
        # Where the core has saturated, as a share does near 1, rounding is all its slope.
        is_resolved = width * jnp.minimum(abs(central_slope), abs(slope)) > _RESOLVED * abs(target)
        log_volume = jnp.where(jnp.isfinite(log_volume) & is_resolved, log_volume, np.nan)
        return base + distance * direction, jnp.where(is_off_line, -np.inf, log_volume)
