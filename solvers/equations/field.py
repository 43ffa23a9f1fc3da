"""What the rest of the solver knows about a criterion."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

from jax import Array

from solvers.model.model import Formulas, Inputs


class Flow(NamedTuple):
    """A field at a batch of points. XLA drops the parts that a caller does not read."""

    velocity: Array  # (parameters, points)
    divergence: Array
    divergence_size: Array  # before its terms cancel, which sets the scale of its rounding error
    spread: Array  # (parameters, points): the unit in which to measure each parameter's error
    noise: Array  # relative rounding error
    branch: Array  # changes where the field may be discontinuous
    status: Array


class Field(Hashable, Protocol):
    @property
    def formulas(self) -> Formulas: ...

    @property
    def working_numbers(self) -> int: ...

    def __call__(self, theta: Array, inputs: Inputs) -> Flow: ...
