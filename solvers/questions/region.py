"""The `region` of a request: a box of parameters, over which a mean is taken."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solvers.model.model import Model
from solvers.model.points import Coordinate, every_row_by_key, require_inside
from solvers.model.space import Bounds
from solvers.spec.errors import Refusal, pointer_to
from solvers.spec.fields import Floats
from solvers.spec.status import Status


@dataclass(frozen=True)
class Region:
    low: Floats  # columns. A parameter is fixed where they are equal.
    high: Floats
    bounds: Bounds

    @cached_property
    def ranges(self) -> np.ndarray:
        return np.flatnonzero(self.low < self.high)

    def at(self, unit: Floats) -> tuple[Floats, Floats]:
        """Map the unit cube onto it, and give the log of the Jacobian up to a constant.

        Nodes gather toward each end, and go by the log of the distance from a bound outside it.
        """
        low, high = self.low[self.ranges], self.high[self.ranges]
        lower, upper = self.bounds.lower[self.ranges], self.bounds.upper[self.ranges]
        own = Bounds(np.where(lower < low, lower, -np.inf), np.where(high < upper, upper, np.inf))
        start, stop = own.unconstrain(low), own.unconstrain(high)
        moved = np.clip(own.constrain(start + (stop - start) * unit**2 * (3 - 2 * unit)), low, high)
        theta = np.repeat(self.low, unit.shape[1], axis=1)
        theta[self.ranges] = moved
        return theta, np.log(unit * (1 - unit) / own.stretch(moved))


def read_region(given: Mapping[str, Floats], model: Model) -> Region:
    space, ends = model.space, np.empty((model.space.size, 2))
    for key, rows in every_row_by_key(given, space, "region").items():
        value, pointer, shape = given[key], pointer_to("region", key), space.shapes.get(key, ())
        if value.shape not in ((), (2,), (*shape, 2)):
            each = ", or one such pair for each element" if shape else ""
            detail = f"Give {key} [low, high]{each}, or one number at which to hold it."
            raise Refusal("invalid_region", detail, pointer)
        ends[list(rows)] = (
            value[np.array(rows) - space.places[key].start] if value.ndim > 1 else value
        )
        require_inside(Coordinate(key, rows, ends[list(rows)]), model.bounds, pointer)
        with np.errstate(over="ignore"):
            widths = np.diff(ends[list(rows)])
        if not ((widths >= 0) & (widths < np.inf)).all():
            detail = f"Give {key} its low end first, and a range that does not overflow."
            raise Refusal("invalid_region", detail, pointer)
    if (ends[:, 0] == ends[:, 1]).all():
        detail = "This is one point. Give some parameter [low, high], or ask for `points`."
        raise Refusal("invalid_region", detail, "/region")
    return Region(ends[:, :1], ends[:, 1:], model.bounds)


class Mean(NamedTuple):
    value: Floats
    error: float
    missing: dict[Status, float]  # the share of the weight where there is no value, by cause
