"""The region in which an exported prior holds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jax import Array

from solvers.model.points import Points
from solvers.model.space import Bounds
from solvers.spec.fields import Floats
from solvers.transport.chebyshev import Axis
from solvers.transport.interpolation import FIRST_COUNT

Cell = Floats  # two rows: the low and the high corner of a part of the unit cube
TRIAL_POINTS = 512
_MARGIN = 0.02  # of the way from a bound to the centre
RIM = 0.02  # of each range, in its own coordinate


@dataclass(frozen=True)
class Box:
    """Columns, like the bounds. An infinite end is only for a formula."""

    low: Floats
    high: Floats
    bounds: Bounds
    centre: Floats  # where the prior matters most

    @cached_property
    @np.errstate(all="ignore")
    def chart(self) -> Bounds:
        """A range goes by the log of the distance from a bound. One that it touches moves out."""
        lower, upper = self.bounds.lower, self.bounds.upper
        below = np.where(self.low == lower, _MARGIN * (self.start - lower), 0)
        above = np.where(self.high == upper, _MARGIN * (upper - self.start), 0)
        return Bounds(lower - below, upper + above)

    @cached_property
    def start(self) -> Floats:
        """A point well inside."""
        first, last = self.bounds.unconstrain(np.stack([self.low, self.high]))
        with np.errstate(all="ignore"):
            rim = np.nan_to_num(2 * RIM * (last - first), posinf=0)
            place, middle = self.bounds.unconstrain(self.centre), self.low / 2 + self.high / 2
        return np.where((first + rim < place) & (place < last - rim), self.centre, middle)

    @cached_property
    def ends(self) -> Floats:
        """In the chart."""
        return self.chart.unconstrain(np.stack([self.low, self.high]))

    def at(self, unit: Floats) -> Floats:
        first, last = self.ends
        theta = np.clip(self.chart.constrain(first + (last - first) * unit), self.low, self.high)
        return np.where(unit == 0, self.low, np.where(unit == 1, self.high, theta))

    def unit_of[ArrayT: (Array, Floats)](self, theta: ArrayT) -> ArrayT:
        first, last = self.ends
        return (self.chart.unconstrain(theta) - first) / (last - first)

    def within(self, cell: Cell, unit: Floats) -> Floats:
        return self.at(cell[0, :, None] + np.diff(cell.T) * unit)

    def axes(self, points: Points, cell: Cell) -> list[Axis]:
        rows = zip(
            points.coordinates, self.chart.lower, self.chart.upper, self.at(cell.T), strict=True
        )
        return [
            Axis(coordinate, Bounds(lower, upper), (low, high), FIRST_COUNT, False)
            for coordinate, lower, upper, (low, high) in rows
        ]

    @property
    def is_whole(self) -> bool:
        return bool(((self.low == self.bounds.lower) & (self.high == self.bounds.upper)).all())

    @cached_property
    def clear(self) -> tuple[Floats, Floats]:
        """The box less its rim. A draw in the rim shows that the box cuts the posterior short."""
        if self.is_whole:
            return self.low, self.high
        low, high = self.at(np.array([[RIM]])), self.at(np.array([[1 - RIM]]))
        is_lower, is_upper = self.low == self.bounds.lower, self.high == self.bounds.upper
        return np.where(is_lower, self.low, low), np.where(is_upper, self.high, high)


def trial_units(size: int) -> Floats:
    """Some lie on faces and in corners, where an interpolant is worst."""
    unit = np.random.default_rng(0).uniform(-0.05, 1.05, (size, TRIAL_POINTS))
    return np.clip(unit, 1e-9, 1 - 1e-9)
