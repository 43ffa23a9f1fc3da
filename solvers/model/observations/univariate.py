"""The term of a family whose arguments are numbers, one of each for every row."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations_with_replacement

import numpy as np

from solvers.model.expressions import graph
from solvers.model.expressions.evaluate import evaluate_at
from solvers.model.expressions.functions import FUNCTIONS, Function
from solvers.model.expressions.graph import Node
from solvers.model.families import FORMULAS
from solvers.model.families.family import Entries, Family
from solvers.model.metrics import Entrywise
from solvers.model.observations.rules import ClosedForm, Integrated, Tabulated
from solvers.model.observations.statement import Statement
from solvers.model.observations.zeros import without_dead_rows
from solvers.model.quadrature.arms import FARTHEST
from solvers.model.skewness import EntrywiseSkewness
from solvers.model.tangents import Rule
from solvers.model.terms import Condition, Contribution, Term
from solvers.spec.families import Domain, FamilyInfo

_ONE = graph.number(1)


def contribution(
    family: FamilyInfo, arguments: Sequence[Node], statement: Statement
) -> Contribution:
    for limit in statement.limits.values() if family.name == "von_mises" else ():
        if ((np.abs(limit) > np.pi + 1e-9) & (np.abs(limit) < FARTHEST)).any():
            raise statement.refusal(
                "Limits on a circle lie from -pi to pi. Turn the angles to fit."
            )
    return rows_of(family, arguments, statement.count, statement.limit_nodes, statement)


def rows_of(
    family: FamilyInfo,
    arguments: Sequence[Node],
    count: Node,
    limits: Mapping[str, Node],
    statement: Statement,
) -> Contribution:
    name, formulas = family.name, FORMULAS[family.name]
    arguments, domains = list(arguments), list(family.arguments.values())
    is_past_closed_form = _is_past_closed_form(formulas, arguments, statement)
    rule, skew_rule = (_rule(name, order, limits, is_past_closed_form) for order in (2, 3))
    forms, last = {order: formulas.form(order) or {} for order in (2, 3)}, len(arguments) - 1
    if rule is None and domains[last] == Domain.PROBABILITY:
        arguments[last], _ = either_outcome(arguments[last])
    if rule is None and (link := arguments[last].function_name) in formulas.links:
        name = f"{name} {link}"
        forms = {n: {(last,) * n: formula} for n, formula in enumerate(formulas.links[link], 2)}
        arguments[last] = arguments[last].inputs[0]
        is_log_chance = domains[last] == Domain.PROBABILITY and link == "exp"
        domains[last] = Domain.NEGATIVE if is_log_chance else Domain.REAL
    shape = graph.common_shape([*arguments, *limits.values()])
    valid_value = -1.0 if domains[last] == Domain.NEGATIVE else 0.5
    arguments = without_dead_rows(arguments, statement.constants, valid_value)
    conditions = [
        Condition(value, domain, f"{label} in {family.signature} must be {kind}", statement.pointer)
        for (label, kind), value, domain in zip(
            family.arguments.items(), arguments, domains, strict=True
        )
    ]

    # A log-linear argument is differentiated through its logarithm, whose Jacobian is constant.
    logged = {a for a, node in enumerate(arguments) if _is_log_linear(node)}

    def entries(order: int, rule: Rule | None) -> Iterator[tuple[tuple[int, ...], Node]]:
        is_sparse = rule is None or isinstance(rule, ClosedForm)
        every = combinations_with_replacement(range(len(arguments)), order)
        for at in forms[order] if is_sparse else every:
            if all(arguments[a].parameters for a in at):
                factors = [] if rule else [_entry(name, forms[order], at, arguments)]
                factors += [arguments[a] for a in at if a in logged]
                yield at, reduce(_times, [*factors, count])

    inputs = (*arguments, *limits.values()) if rule else ()
    metric = Entrywise(tuple(entries(2, rule)), rule, inputs)
    if not metric.entries:
        return Contribution([], conditions)
    skewness = EntrywiseSkewness(tuple(entries(3, skew_rule)), skew_rule, inputs)
    moved = tuple(node.inputs[0] if a in logged else node for a, node in enumerate(arguments))
    term = Term(shape, moved, metric, skewness, pointer=statement.pointer)
    return Contribution([term], conditions)


def _is_past_closed_form(formulas: Family, arguments: Sequence[Node], statement: Statement) -> bool:
    if formulas.most_trials == np.inf:
        return False
    return not evaluate_at(arguments[0], statement.constants).max() <= formulas.most_trials


def _rule(
    name: str, order: int, limits: Mapping[str, Node], is_past_closed_form: bool
) -> Rule | None:
    formulas = FORMULAS[name]
    if not limits and formulas.form(order) is not None and not is_past_closed_form:
        return ClosedForm(name, order) if formulas.is_costly else None
    is_truncated = "lower" in limits or "upper" in limits
    kind = Tabulated if limits and formulas.censored_form and not is_truncated else Integrated
    return kind(name, order, tuple(limits))


def _entry(name: str, form: Entries, at: tuple[int, ...], arguments: Sequence[Node]) -> Node:
    function = Function(f"{name} moment {at}", len(arguments), form[at])
    return graph.apply(function, *arguments)


def _times(left: Node, right: Node) -> Node:
    return graph.operate("*", left, right)


def _is_log_linear(node: Node) -> bool:
    return node.function_name == "exp" and node.size > 1 and graph.is_affine(node.inputs[0])


def either_outcome(p: Node) -> tuple[Node, bool]:
    """Return p or 1 - p, in a form that does not round to 1, and whether it is the latter."""
    first, last = (p.inputs[0], p.inputs[-1]) if p.inputs else (p, p)
    if p.function_name == "-" and first == _ONE:
        either, is_complement = either_outcome(last)
        return either, not is_complement
    if p.function_name == "negative" and first.function_name == "expm1":
        return graph.apply(FUNCTIONS["exp"], *first.inputs), True
    if p.function_name == "/" and last.function_name == "+" and _ONE in last.inputs:
        odds = last.inputs[last.inputs[0] == _ONE]
        if odds.function_name == "exp" and first in (_ONE, odds):
            return graph.apply(FUNCTIONS["inv_logit"], *odds.inputs), first == _ONE
    return p, False
