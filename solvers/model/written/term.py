"""The term of an observation that has a `log_density`."""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

from solvers.model.expressions import graph
from solvers.model.expressions.graph import Node, Shape
from solvers.model.expressions.parser import parse_expression
from solvers.model.metrics import Entrywise
from solvers.model.observations.statement import Statement
from solvers.model.observations.zeros import without_dead_rows
from solvers.model.skewness import EntrywiseSkewness
from solvers.model.terms import Condition, Contribution, Term
from solvers.model.written.features import (
    kink_equations,
    kinks,
    needs_positive_outcome,
)
from solvers.model.written.rule import OUTCOME, WrittenDensity
from solvers.model.written.scalars import placeholder, separate
from solvers.spec import limits
from solvers.spec.families import Domain


class Reading(NamedTuple):
    rule: WrittenDensity | None  # None if the density is free of the parameters
    shape: Shape
    arguments: list[Node]
    inputs: list[Node]  # of the rule
    conditions: list[Condition]


def written_density(statement: Statement) -> Contribution:
    rule, shape, arguments, inputs, conditions = read_density(statement)
    if rule is None:
        return Contribution([], conditions)
    for index in rule.shifts:  # rows that differ only by one are integrated once
        inputs[index] = graph.number(0)
    pairs, triples = (
        tuple(
            (at, statement.count) for at in combinations_with_replacement(range(len(arguments)), n)
        )
        for n in (2, 3)
    )
    metric = Entrywise(pairs, rule, tuple(inputs))
    skewness = EntrywiseSkewness(triples, replace(rule, order=3), metric.inputs)
    term = Term(shape, tuple(arguments), metric, skewness, pointer=statement.pointer)
    return Contribution([term], conditions)


def read_density(statement: Statement) -> Reading:
    spec, pointer = statement.spec, statement.pointer
    assert spec.log_density is not None
    ends = statement.limit_nodes
    with statement.scope.with_outcome(spec.name) as outcome:
        density = parse_expression(spec.log_density, statement.scope, pointer)
    if density.variables != {spec.name}:
        raise statement.refusal(
            f"A `log_density` must be an expression in its own outcome, {spec.name}, and no other: "
            "the statements are independent."
        )
    body, inputs, dropped = separate(graph.substitute(density, {outcome: OUTCOME}))
    arguments = without_dead_rows([node for node in inputs if node.parameters], statement.constants)
    inputs[: len(arguments)] = arguments
    complaint = "each part of the `log_density` that is free of the outcome must be finite"
    conditions = [Condition(node, Domain.REAL, complaint, pointer) for node in inputs + dropped]
    if not arguments:
        return Reading(None, (), [], [], conditions)
    remedy = "Gather those that move together, such as a regression's, in one expression."
    what = "separate ways in which the parameters enter the density"
    limits.require_within(len(arguments), limits.DENSITY_ARGUMENTS, what, remedy, pointer)

    rule = WrittenDensity(
        body,
        names=tuple(placeholder(name).payload for name in [*range(len(inputs)), *ends]),
        arguments=frozenset(map(placeholder, range(len(arguments)))),
        starts_at_zero="lower" in ends and not statement.limits["lower"].any(),
        discrete=spec.discrete,
    )
    _require_regular(rule, statement)
    shape = graph.common_shape([density, *ends.values()])
    return Reading(rule, shape, arguments, [*inputs, *ends.values()], conditions)


def _require_regular(rule: WrittenDensity, statement: Statement) -> None:
    if rule.discrete and rule.moving_kinks:
        detail = (
            "This mass function has a jump or a kink that moves with a parameter, like the edge "
            "of a support. It then has no derivative, and the theory does not apply."
        )
        raise statement.refusal(detail, "irregular_model")
    if not rule.discrete and any(kink.function_name in ("==", "!=") for kink in kinks(rule.body)):
        raise statement.refusal(
            'A continuous density has no mass at a point. For counts, add "discrete": true. For a '
            "hurdle model, write a bernoulli statement beside one for the continuous part."
        )
    has_end = "lower" in statement.limits or "upper" in statement.limits
    if not has_end and needs_positive_outcome(rule.body, OUTCOME):
        raise statement.refusal(
            "This density is undefined for outcomes of one sign. Give its support, such as "
            "a `lower` of 0."
        )
    kink_equations(rule.body)  # refuses kinks that could not be found
