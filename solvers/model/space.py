"""The parameters: their places in one flat vector, and their bounds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from jax import Array
from scipy.special import expit

from solvers.model.expressions.graph import Shape
from solvers.spec.fields import Floats

ArrayT = TypeVar("ArrayT", Array, Floats)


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

    def split(self, theta: ArrayT) -> dict[str, ArrayT]:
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
    def unconstrain(self, theta: Floats) -> Floats:
        above, below = theta - self.lower, self.upper - theta
        ratio = np.where(np.isfinite(above), above, 1) / np.where(np.isfinite(below), below, 1)
        return np.where(self.bounded, np.log(ratio), theta)

    @np.errstate(all="ignore")
    def constrain(self, free: Floats) -> Floats:
        between = self.lower + (self.upper - self.lower) * expit(free)
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        one_sided = [self.lower + np.exp(free), self.upper - np.exp(-free)]
        return np.select([has_lower & has_upper, has_lower, has_upper], [between, *one_sided], free)

    @np.errstate(all="ignore")
    def stretch(self, theta: Floats) -> Floats:
        """Return the derivative of the unconstrained coordinates."""
        slope = 1 / (theta - self.lower) + 1 / (self.upper - theta)
        return np.where(self.bounded, slope, 1.0)
