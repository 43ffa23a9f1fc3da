"""Pick the observation to predict: one row of a statement, or a few independent ones."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from solvers.model.expressions import graph
from solvers.model.expressions.graph import ExpressionError, Node, Shape
from solvers.model.expressions.parser import parse_distribution
from solvers.model.model import Model
from solvers.model.observations.laws import Component, Named
from solvers.model.observations.read import read_observation
from solvers.model.observations.statement import Statement
from solvers.model.observations.zeros import without_dead_rows
from solvers.model.prediction.covariates import Covariates
from solvers.model.terms import Condition
from solvers.model.written.rule import WrittenDensity
from solvers.model.written.term import read_density
from solvers.spec import limits
from solvers.spec.errors import Refusal, listed, pointer_to, quoted, suggestion
from solvers.spec.families import FAMILIES
from solvers.spec.model import ObservationSpec
from solvers.spec.priors import PredictiveCriterion

MULTI_NORMAL = "multi_normal"
_ROW_OR_AT = " Give either a row of the model, or new covariates."
_PICK = re.compile(r"\s*(\w+)\s*(?:\[\s*(\d{1,9})\s*\]\s*)?")


class NewObservation(NamedTuple):
    model: Model  # with the constants and the conditions of the new observation
    components: list[Component]
    picked: str | list[str]
    warnings: list[str]


class Rows(NamedTuple):
    shape: Shape
    component: Component  # of every row at once


def read_new_observation(model: Model, spec: PredictiveCriterion, role: str) -> NewObservation:
    """`role` is the field of the request that holds the criterion."""
    pointer = pointer_to(role, "observation")
    picks = _picks(model, spec, pointer)
    covariates = Covariates(model, [position for position, _ in picks], spec.at, role)
    with rereading(role):
        statements = covariates.statements()
        read = [read_rows(statement, covariates) for statement in statements]

    if covariates.resized and not any(rows.shape for rows, _ in read):
        detail = "The observation has no rows for `at` to replace. Give each constant whole."
        raise Refusal("invalid_observation", detail, pointer_to(role, "at"))

    components: list[Component] = []
    for statement, (rows, _), (_, row) in zip(statements, read, picks, strict=True):
        name, count = statement.spec.name, math.prod(rows.shape)
        _require_predictable(name, rows.component, spec, len(picks), pointer)
        if row is not None and row >= count:
            source = "With `at`, " * bool(spec.at)
            detail = f"{source}{name} has {count} row(s), counted from 0, and no row {row}."
            raise Refusal("invalid_observation", detail + _ROW_OR_AT * bool(spec.at), pointer)
        if rows.component.law == Named(MULTI_NORMAL):
            if row is not None and not rows.shape:
                detail = (
                    f"{name} is one vector, and its region is that of the whole. Give {name!r}."
                )
                raise Refusal("invalid_observation", detail, pointer)
            count = math.prod(rows.component.arguments[0].shape[:-2])  # only Sigma matters
        is_joint = spec.region == "hpd" and rows.component.law != Named(MULTI_NORMAL)
        if row is None and len(components) + count > (limits.COMPONENTS if is_joint else 1):
            raise _several_rows(name, count, covariates, spec, role)
        components += [row_of(rows, k) for k in (range(count) if row is None else [row])]
    remedy = "Pick fewer rows."
    limits.require_within(len(components), limits.COMPONENTS, "components", remedy, pointer)

    names = [s.spec.name for s in statements]
    picked = spec.observation or (names if names[1:] else names[0])
    warnings = []
    if components[1:] and spec.observation is None:
        warnings.append(
            f"The region is a joint one, for the {len(components)} components of {listed(names)}. "
            f"For one of them alone, give an `observation` such as {names[0] + '[0]'!r}."
        )
    conditions = [condition for _, own in read for condition in own]
    extended = model.with_constants(covariates.constants).with_conditions(conditions)
    return NewObservation(extended, components, picked, warnings)


@contextmanager
def rereading(role: str) -> Iterator[None]:
    try:
        yield
    except (Refusal, ExpressionError) as fault:
        detail = fault.detail if isinstance(fault, Refusal) else f"{fault}."
        detail = f"With the values in `at`, the observation cannot be read. {detail}"
        raise Refusal("invalid_observation", detail, pointer_to(role, "at")) from None


def pick(text: str, names: Sequence[str], pointer: str) -> tuple[int, int | None]:
    """Return the position of a statement, and its row if one is named."""
    match = _PICK.fullmatch(text)
    if not match or match[1] not in names:
        detail = f"{quoted(text)} is not an observation or a row. {suggestion(text, names)}"
        raise Refusal("unknown_name", detail, pointer)
    return names.index(match[1]), None if match[2] is None else int(match[2])


def _picks(model: Model, spec: PredictiveCriterion, pointer: str) -> list[tuple[int, int | None]]:
    if model.spec.observations is None:
        detail = (
            "A predictive prior needs the distribution of the next observation, which the "
            "information does not determine. Give `observations` in its place."
        )
        raise Refusal("observations_needed", detail, "/model/information")
    names = [observation.name for observation in model.spec.observations]
    continuous = [o.name for o in model.spec.observations if not _is_discrete(o, model)]
    given = [spec.observation] if isinstance(spec.observation, str) else spec.observation
    is_joint = spec.region == "hpd" and continuous == names and len(names) <= limits.COMPONENTS
    if given is None and continuous[1:] and not is_joint:
        detail = f"Say which `observation` is to be predicted. Choose from: {listed(continuous)}."
        raise Refusal("observation_needed", detail, pointer)
    picks = []
    for text in given or continuous or names:
        picks.append(pick(text, names, pointer))
        if (name := names[picks[-1][0]]) not in continuous:
            detail = (
                f"{name} is discrete, and predictive matching needs a continuous observation: "
                "the coverage of a count moves in steps, which no prior removes. "
            ) + (f"Choose from: {listed(continuous)}." if continuous else "Use `jeffreys`.")
            raise Refusal("discrete_observation", detail, pointer)
    for (first, row), (second, other) in combinations(picks, 2):
        if first == second and (row == other or None in (row, other)):
            detail = f"A row of {names[first]} is listed twice. Name each component once."
            raise Refusal("invalid_observation", detail, pointer)
    if picks[1:] and spec.region != "hpd":
        detail = 'A quantile is that of one observation. Name one, or give "region": "hpd".'
        raise Refusal("invalid_observation", detail, pointer)
    return picks


def _is_discrete(observation: ObservationSpec, model: Model) -> bool:
    if observation.distribution is None:
        return observation.discrete
    return FAMILIES[parse_distribution(observation.distribution, model.scope, "")[0]].discrete


def read_rows(statement: Statement, covariates: Covariates) -> tuple[Rows, list[Condition]]:
    law: Named | WrittenDensity
    if statement.spec.distribution is None:
        rule, shape, arguments, inputs, conditions = read_density(statement)
        law = rule or Named("")
    else:
        conditions = read_observation(statement).conditions
        name, arguments = parse_distribution(statement.spec.distribution, statement.scope, "")
        law = Named(name, tuple(statement.limits))
        arguments = without_dead_rows(arguments, statement.constants)
        inputs = [*arguments, *statement.limit_nodes.values()]
        if name == MULTI_NORMAL:  # the mean moves the region, and leaves its volume
            shape = arguments[0].shape[:-1] or arguments[1].shape[:-2]
            arguments = inputs = arguments[1:]
        else:
            shape = graph.common_shape(inputs)
    component = Component(law, *(tuple(map(covariates.adopted, n)) for n in (arguments, inputs)))
    conditions = [
        replace(c, value=covariates.adopted(c.value), complaint=f"{c.complaint}, for the new one")
        for c in conditions
    ]
    return Rows(shape, component), conditions


def _require_predictable(
    name: str, component: Component, spec: PredictiveCriterion, statements: int, pointer: str
) -> None:
    if component.law != Named(MULTI_NORMAL):
        if component.varying:
            return
        detail = f"{name} does not depend on the parameters, so no prior changes its prediction."
    elif spec.region != "hpd":
        detail = f'{name} is a vector, and has no quantiles. Give "region": "hpd".'
    elif statements > 1:
        detail = f"{name} is a multi_normal vector. Predict it by itself."
    else:
        return
    raise Refusal("invalid_observation", detail, pointer)


def _several_rows(
    name: str, count: int, covariates: Covariates, spec: PredictiveCriterion, role: str
) -> Refusal:
    remedy = f"Pick one as the {role}'s `observation`, such as {name + '[0]'!r}"
    if missing := [constant for constant in covariates.by_row if constant not in spec.at]:
        remedy += f", or give the new observation's {listed(missing)} in `at`"
    elif spec.at:
        remedy = "Give one row in `at`, and ask again for each other"
    joint = f" A joint region takes up to {limits.COMPONENTS} numbers." * (spec.region == "hpd")
    detail = f"{'With `at`, ' * bool(spec.at)}{name} has {count:,} rows.{joint} {remedy}."
    return Refusal("observation_needed", detail, pointer_to(role, "observation"))


def row_of(rows: Rows, row: int) -> Component:
    law, *lists = rows.component
    if law == Named(MULTI_NORMAL):
        (matrix,) = rows.component.arguments
        matrix = graph.take(matrix, lambda at: at[row]) if matrix.shape[2:] else matrix
        return Component(law, (matrix,), (matrix,))

    def element(node: Node) -> Node:
        if not node.shape:
            return node
        return graph.take(node, lambda at: np.broadcast_to(at, rows.shape).flat[row])

    return Component(rows.component.law, *(tuple(map(element, nodes)) for nodes in lists))
