"""Read one observation statement."""

from solvers.model.expressions import graph
from solvers.model.expressions.graph import ExpressionError, Node
from solvers.model.expressions.habits import respelling
from solvers.model.expressions.parser import parse_distribution
from solvers.model.observations import categories, normal_vectors, univariate
from solvers.model.observations.statement import MOVING_SUPPORT, Statement
from solvers.model.terms import Contribution
from solvers.model.written.term import written_density
from solvers.spec.errors import quoted
from solvers.spec.families import FAMILIES, FamilyInfo

_ALL_SUPPORT = ("uniform", "discrete_range", "dunif")
_READERS = {
    "categorical": categories.contribution,
    "multinomial": categories.contribution,
    "multi_normal": normal_vectors.contribution,
}


def read_observation(statement: Statement) -> Contribution:
    try:
        if statement.spec.distribution is None:
            return written_density(statement)
        name, arguments = parse_distribution(
            statement.spec.distribution, statement.scope, statement.pointer
        )
        family = _family(name, statement)
        if name == "multinomial" and len(arguments) == 1:
            arguments.append(graph.number(1))
        _require_arguments(family, arguments, statement)
        return _READERS.get(name, univariate.contribution)(family, arguments, statement)
    except ExpressionError as error:
        raise statement.refusal(f"{error}.", error.code) from None


def _family(name: str, statement: Statement) -> FamilyInfo:
    if name in _ALL_SUPPORT:
        detail = f"A {name} observation says nothing of a parameter unless {MOVING_SUPPORT}."
        raise statement.refusal(detail, "irregular_model")
    if name not in FAMILIES:
        detail = (
            f"{quoted(name)} is not a family here. {respelling(name, FAMILIES)} "
            "For another distribution, write its `log_density`."
        )
        raise statement.refusal(detail, "unknown_family")
    return FAMILIES[name]


def _require_arguments(family: FamilyInfo, arguments: list[Node], statement: Statement) -> None:
    if len(arguments) != len(family.arguments):
        raise statement.refusal(
            f"{family.name} has {len(arguments)} argument(s) here. Write it as {family.signature}."
        )
    for (label, domain), argument in zip(family.arguments.items(), arguments, strict=True):
        if domain.sets_support and argument.parameters:
            detail = (
                f"{label} in {family.signature} depends on a parameter, so {MOVING_SUPPORT}. "
                "Make it a constant, or check the order of the arguments."
            )
            raise statement.refusal(detail, "irregular_model")
