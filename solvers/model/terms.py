"""The information as a sum of terms J' G J, one for each observation statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

from solvers.model.expressions import graph
from solvers.model.expressions.functions import Function
from solvers.model.expressions.graph import Node, Shape
from solvers.model.families import Family, Formula
from solvers.spec.families import Domain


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
    """Independent rows. J is the Jacobian of `arguments`, and G the information about them."""

    shape: Shape
    arguments: tuple[Node, ...]
    metric: tuple[tuple[int, int, Node], ...] = ()  # the upper triangle of G, without zeros
    rounding_gain: Node | None = None

    @property
    def parameters(self) -> frozenset[str]:
        return frozenset().union(*(argument.parameters for argument in self.arguments))


def observation_term(
    family: Family, arguments: Sequence[Node], count: Node, pointer: str
) -> tuple[Term, list[Condition]]:
    name, signature = family.info.name, family.info.signature
    arguments, domains = list(arguments), list(family.info.arguments.values())
    entries, gain = family.information(), family.rounding_gain
    last = len(arguments) - 1
    link = arguments[last].function_name
    if link in family.links:
        name = f"{name} {link}"
        arguments[last], domains[last] = arguments[last].inputs[0], Domain.REAL
        entries, gain = {(last, last): family.links[link]}, None

    def node(label: str, formula: Formula) -> Node:
        return graph.apply(Function(f"{name} {label}", len(arguments), formula), *arguments)

    metric = tuple(
        (a, b, graph.operate("*", count, node(f"information {a} {b}", formula)))
        for (a, b), formula in entries.items()
        if arguments[a].parameters and arguments[b].parameters
    )
    conditions = [
        Condition(argument, domain, f"{label} in {signature} must be {domain}", pointer)
        for argument, domain, label in zip(arguments, domains, family.info.arguments, strict=True)
    ]
    gain_node = None if gain is None else node("rounding gain", gain)
    return Term(graph.common_shape(arguments), tuple(arguments), metric, gain_node), conditions


_SYMMETRY_TOLERANCE = 1e-9
_SYMMETRY_MARGIN = Function(
    "symmetry margin",
    4,
    lambda upper, lower, a, b: (
        1e-300 + _SYMMETRY_TOLERANCE * abs(a * b) ** 0.5 - abs(upper - lower)
    ),
)


def matrix_term(
    elements: Sequence[Node], matrix: Sequence[Sequence[Node]], pointer: str
) -> tuple[Term, list[Condition]]:
    """An information matrix given directly is G, with J the identity."""
    metric, conditions = [], []
    for a, b in combinations_with_replacement(range(len(elements)), 2):
        upper, lower, place = matrix[a][b], matrix[b][a], f"{pointer}/{a}/{b}"
        if a == b or graph.whole_number(upper) != 0:
            metric.append((a, b, upper))
            conditions.append(
                Condition(upper, Domain.REAL, "this entry must be a finite number", place)
            )
        if upper != lower:
            margin = graph.apply(_SYMMETRY_MARGIN, upper, lower, matrix[a][a], matrix[b][b])
            complaint = (
                f"the matrix must be symmetric, and entries [{a}][{b}] and [{b}][{a}] differ"
            )
            conditions.append(
                Condition(margin, Domain.POSITIVE, complaint, place, is_identity=True)
            )
    return Term((), tuple(elements), tuple(metric)), conditions
