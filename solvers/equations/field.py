"""What the rest of the solver knows about a criterion."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from jax import Array

from solvers.model.expressions.graph import Node, Op
from solvers.model.model import Formulas, Inputs

_VANISHING = 1e-6
# Stands for a flow's measure in the equation of a surface.
MEASURE = Node(Op.PARAMETER, (), payload="flow measure")


class Flow(NamedTuple):
    """Some fields at a batch of points. XLA drops the parts that a caller does not read."""

    velocity: Any  # (fields, parameters, points)
    divergence: Any  # (fields, points)
    # Sizes before their terms cancel, which set the scale of the rounding error.
    velocity_size: Any  # (fields, points), in spreads
    divergence_size: Any
    spread: Any  # (parameters, points): the unit in which to measure each parameter's error
    noise: Any  # relative rounding error
    branch: Any  # changes where a field may be discontinuous
    status: Any
    # (2, points): a quantity that is monotone along the first field, and its slope along it.
    measure: Any = None

    @property
    def by_field(self) -> tuple[Any, ...]:
        return self[:4]

    @property
    def vanishes(self) -> Any:
        """Whether each field is next to nothing, at each point."""
        return length(self.velocity, self.spread) <= _VANISHING * self.velocity_size

    def with_fields(self, parts: Iterable[Any]) -> Flow:
        return Flow._make([*parts, *self[4:]])

    def rows(self, positions: Sequence[int]) -> Flow:
        xp = self.velocity.__array_namespace__()
        return self.with_fields(xp.stack([part[k] for k in positions]) for part in self.by_field)


class Fields(Hashable, Protocol):
    """A prior meets the criterion when it solves the equation of every one of these."""

    @property
    def formulas(self) -> Formulas: ...

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def working_numbers(self) -> int: ...

    def __call__(self, theta: Array, inputs: Inputs, /) -> Flow: ...


def length(velocity: Any, spread: Any) -> Any:
    """Measure vectors, whose last axes are (parameters, points), in spreads."""
    return ((velocity / spread) ** 2).sum(axis=-2) ** 0.5
