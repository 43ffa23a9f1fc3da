"""The information is a sum of terms J' G J, and holds where some conditions do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from solvers.model.expressions import graph
from solvers.model.expressions.functions import Function
from solvers.model.expressions.graph import Node, Shape
from solvers.model.metrics import Entrywise, Metric
from solvers.model.skewness import Skewness
from solvers.spec.families import Domain

_IDENTITY_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Condition:
    """A value that must lie in a domain for the model to be valid."""

    value: Node
    domain: Domain
    complaint: str
    pointer: str
    is_identity: bool = False  # it must hold wherever the value is defined


@dataclass(frozen=True)
class Term:
    """Rows of arguments. J is their Jacobian, and G, the metric, the information about them."""

    shape: Shape
    arguments: tuple[Node, ...]
    metric: Metric | None = None
    skewness: Skewness | None = None
    coupled_axes: int = 0  # rows are independent, except along this many last axes
    pointer: str = field(default="/model", compare=False)

    @property
    def parameters(self) -> frozenset[str]:
        context = self.metric.context if self.metric else ()
        return frozenset().union(*(node.parameters for node in (*self.arguments, *context)))


class Contribution(NamedTuple):
    """What one statement adds to the model."""

    terms: list[Term]
    conditions: list[Condition]


def in_domain(domain: Domain, value: Any) -> Any:
    """Return flags for the elements of a NumPy or a JAX array."""
    finite = abs(value) < np.inf
    match domain:
        case Domain.POSITIVE | Domain.FIXED_POSITIVE:
            return finite & (value > 0)
        case Domain.NEGATIVE:
            return finite & (value < 0)
        case Domain.PROBABILITY:
            return (value > 0) & (value < 1)
        case Domain.REGULAR_TAIL:
            return finite & (value > -0.5)
        case Domain.TRIALS:
            return finite & (value >= 0) & (value == value.round())
    return finite


_MARGIN = Function(
    "margin",
    3,
    lambda left, right, square: (
        1e-300 + _IDENTITY_TOLERANCE * abs(square) ** 0.5 - abs(left - right)
    ),
)


def identity(
    left: Node, right: Node, size_squared: Node, complaint: str, pointer: str
) -> Condition:
    """Require two values to be equal, but for rounding in numbers of the given size."""
    margin = graph.apply(_MARGIN, left, right, size_squared)
    return Condition(margin, Domain.POSITIVE, complaint, pointer, is_identity=True)


def given_matrix(
    elements: Sequence[Node], matrix: Sequence[Sequence[Node]], pointer: str
) -> Contribution:
    """An information matrix given directly is G, with J the identity."""
    entries, conditions = [], []
    for a, b in combinations_with_replacement(range(len(elements)), 2):
        upper, lower, place = matrix[a][b], matrix[b][a], f"{pointer}/{a}/{b}"
        if a == b or graph.whole_number(upper) != 0:
            entries.append(((a, b), upper))
            conditions.append(
                Condition(upper, Domain.REAL, "this entry must be a finite number", place)
            )
        if upper != lower:
            complaint = (
                f"the matrix must be symmetric, and entries [{a}][{b}] and [{b}][{a}] differ"
            )
            size = graph.operate("*", matrix[a][a], matrix[b][b])
            conditions.append(identity(upper, lower, size, complaint, place))
    return Contribution([Term((), tuple(elements), Entrywise(tuple(entries)))], conditions)
