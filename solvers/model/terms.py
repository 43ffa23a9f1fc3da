"""The information as a sum of terms J' G J, one for each observation statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

from solvers.model.expressions import graph
from solvers.model.expressions.functions import FUNCTIONS, Function
from solvers.model.expressions.graph import Node, Shape
from solvers.model.families import Family
from solvers.model.zeros import without_dead_rows
from solvers.spec.families import Domain
from solvers.spec.fields import Floats

_ONE = graph.number(1)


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

    @property
    def parameters(self) -> frozenset[str]:
        return frozenset().union(*(argument.parameters for argument in self.arguments))


def observation_term(
    family: Family,
    arguments: Sequence[Node],
    count: Node,
    constants: dict[str, Floats],
    pointer: str,
) -> tuple[Term, list[Condition]]:
    name, declared = family.info.name, family.info.arguments
    complaints = [f"{a} in {family.info.signature} must be {kind}" for a, kind in declared.items()]
    arguments, domains = list(arguments), list(declared.values())
    entries, last = family.information(), len(arguments) - 1
    is_probability = domains[last] == Domain.PROBABILITY
    if is_probability:
        arguments[last] = _either_outcome(arguments[last])
    link = arguments[last].function_name
    if link in family.links:
        name, entries = f"{name} {link}", {(last, last): family.links[link]}
        arguments[last] = arguments[last].inputs[0]
        domains[last] = Domain.NEGATIVE if is_probability and link == "exp" else Domain.REAL
    shape = graph.common_shape(arguments)
    valid_value = -1.0 if domains[last] == Domain.NEGATIVE else 0.5
    arguments = without_dead_rows(arguments, constants, valid_value)

    def entry(a: int, b: int) -> Node:
        function = Function(f"{name} information {a} {b}", len(arguments), entries[a, b])
        return graph.operate("*", count, graph.apply(function, *arguments))

    free = [(a, b) for a, b in entries if arguments[a].parameters and arguments[b].parameters]
    term = Term(shape, tuple(arguments), tuple((a, b, entry(a, b)) for a, b in free))
    requirements = zip(arguments, domains, complaints, strict=True)
    return term, [Condition(*requirement, pointer) for requirement in requirements]


def _either_outcome(p: Node) -> Node:
    """Return p or 1 - p, which carry the same information, in a form that does not round to 1."""
    first, last = (p.inputs[0], p.inputs[-1]) if p.inputs else (p, p)
    if p.function_name == "-" and first == _ONE:
        return _either_outcome(last)
    if p.function_name == "negative" and first.function_name == "expm1":
        return graph.apply(FUNCTIONS["exp"], *first.inputs)
    if p.function_name == "/" and last.function_name == "+" and _ONE in last.inputs:
        odds = last.inputs[last.inputs[0] == _ONE]
        if odds.function_name == "exp" and first in (_ONE, odds):
            return graph.apply(FUNCTIONS["inv_logit"], *odds.inputs)
    return p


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
