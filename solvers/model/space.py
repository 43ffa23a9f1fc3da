"""The parameters: their places in one flat vector, and their bounds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jax import Array

from solvers.model.expressions.graph import Shape
from solvers.spec.fields import Floats


@dataclass(frozen=True)
class Space:
    """The declared parameters, laid end to end."""

    declared: tuple[tuple[str, Shape], ...]

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return dict(self.declared)

    @cached_property
    def places(self) -> dict[str, range]:
        places, start = {}, 0
        for name, shape in self.declared:
            places[name] = range(start, start + math.prod(shape))
            start = places[name].stop
        return places

    @cached_property
    def labels(self) -> list[str]:
        return [
            f"{name}[{element}]" if shape else name
            for name, shape in self.declared
            for element in range(math.prod(shape))
        ]

    @cached_property
    def names(self) -> list[str]:
        """The declared name of each flat parameter."""
        return [name for name, place in self.places.items() for _ in place]

    @property
    def size(self) -> int:
        return len(self.labels)

    def split[ArrayT: (Array, Floats)](self, theta: ArrayT) -> dict[str, ArrayT]:
        """Name the parts of an array whose first axis runs over the flat parameters."""
        return {
            name: theta[place.start : place.stop] if self.shapes[name] else theta[place.start]
            for name, place in self.places.items()
        }


@dataclass(frozen=True)
class Bounds:
    """Columns of shape (parameters, 1), infinite where there is no bound.

    Unconstrained coordinates are the log of the distance from a single bound, the logit
    between two, and the parameter itself otherwise. Each increases with its parameter.
    """

    lower: Floats
    upper: Floats

    @property
    def bounded(self) -> np.ndarray:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @np.errstate(all="ignore")
    def unconstrain[ArrayT: (Array, Floats)](self, theta: ArrayT) -> ArrayT:
        xp: Any = theta.__array_namespace__()
        has_lower, has_upper = xp.isfinite(self.lower), xp.isfinite(self.upper)
        above = xp.where(has_lower, theta - self.lower, 1)
        below = xp.where(has_upper, self.upper - theta, 1)
        return xp.where(has_lower | has_upper, xp.log(above / below), theta)

    @np.errstate(all="ignore")
    def constrain[ArrayT: (Array, Floats)](self, free: ArrayT) -> ArrayT:
        xp: Any = free.__array_namespace__()
        has_lower, has_upper = xp.isfinite(self.lower), xp.isfinite(self.upper)
        # No branch may overflow where it is not taken, or a gradient would be NaN.
        lower, upper = xp.where(has_lower, self.lower, 0), xp.where(has_upper, self.upper, 0)
        has_both, sign = has_lower & has_upper, has_lower * 1.0 - has_upper
        gap = xp.exp(xp.where(has_both, xp.where(free < 0, free, -free), sign * free))
        gap = xp.where(has_both, (upper - lower) * gap / (1 + gap), gap)
        from_lower = has_lower & ~(has_upper & (free >= 0))
        return xp.where(from_lower, lower + gap, xp.where(has_upper, upper - gap, free))

    @np.errstate(all="ignore")
    def stretch[ArrayT: (Array, Floats)](self, theta: ArrayT) -> ArrayT:
        """Return the derivative of the unconstrained coordinates."""
        xp: Any = theta.__array_namespace__()
        slope = 1 / (theta - self.lower) + 1 / (self.upper - theta)
        return xp.where(xp.isfinite(self.lower) | xp.isfinite(self.upper), slope, 1.0)
