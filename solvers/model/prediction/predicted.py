"""The one number that is to be predicted from data, of any family."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.expressions import graph
from solvers.model.expressions.evaluate import evaluate
from solvers.model.expressions.functions import FUNCTIONS
from solvers.model.expressions.graph import Node
from solvers.model.expressions.parser import parse_distribution
from solvers.model.likelihood.support import support_of
from solvers.model.model import Formulas, Inputs, Model
from solvers.model.observations.laws import Component, Named, Written
from solvers.model.observations.normal_vectors import vector_shape
from solvers.model.observations.statement import Statement
from solvers.model.prediction.covariates import Covariates
from solvers.model.prediction.observation import (
    MULTI_NORMAL,
    Rows,
    pick,
    read_rows,
    rereading,
    row_of,
)
from solvers.spec.errors import Refusal, listed
from solvers.spec.fields import Floats

OUTCOMES_AT_ONCE = 16
_ROLE = "request"


@dataclass(frozen=True)
class Categorical:
    """Its inputs are the probabilities of the categories from `first` on."""

    first: int
    discrete = True

    def is_valid(self, inputs: Sequence[Array]) -> Array:
        return jnp.all(jnp.stack(jnp.broadcast_arrays(*inputs)) >= 0, axis=0)

    def log_weight(self, x: Array, inputs: Sequence[Array]) -> Array:
        return jnp.log(sum(jnp.where(x == k, p, 0) for k, p in enumerate(inputs, self.first)))

    def log_total(self, inputs: Sequence[Array]) -> Array:
        return jnp.log(sum(inputs))


@dataclass(frozen=True)
class OutcomeDensities:
    formulas: Formulas
    law: Named | Written | Categorical
    nodes: tuple[Node, ...]

    @property
    def working_numbers(self) -> int:
        return self.formulas.space.size + OUTCOMES_AT_ONCE

    def __call__(self, theta: Array, inputs: Inputs, x: Array) -> Array:
        at = evaluate(self.nodes, self.formulas.values(theta, inputs))
        logs = self.law.log_weight(x, at) - self.law.log_total(at)
        logs = jnp.where(self.law.is_valid(at), logs, -np.inf)
        return jnp.broadcast_to(logs, (len(x), theta.shape[-1]))


class Predicted(NamedTuple):
    name: str  # of the statement
    picked: str
    kernel: OutcomeDensities
    inputs: Inputs
    lower: float
    upper: float
    has_criterion: bool  # whether predictive matching applies to it


def read_predicted(
    model: Model, observation: str | None, at: Mapping[str, Floats], component: int | None
) -> Predicted:
    try:
        return _read(model, observation, at, component)
    except Refusal as refusal:  # these fields stand at the top of the request
        raise replace(refusal, pointer=(refusal.pointer or "").removeprefix(f"/{_ROLE}")) from None


def _read(
    model: Model, observation: str | None, at: Mapping[str, Floats], component: int | None
) -> Predicted:
    names = [spec.name for spec in model.spec.observations or []]
    if observation is None and names[1:]:
        detail = f"Say which `observation` is to be predicted. Choose from: {listed(names)}."
        raise Refusal("observation_needed", detail, "/observation")
    picked = observation or names[0]
    position, row = pick(picked, names, "/observation")
    covariates = Covariates(model, [position], at, _ROLE)
    with rereading(_ROLE):
        (statement,) = covariates.statements()
        rows, family = read_rows(statement, covariates)[0] if _is_plain(statement) else None, ""
        if rows is None:
            family, arguments = parse_distribution(
                statement.spec.distribution or "", statement.scope, ""
            )
    if rows is None:
        rows = _of_vectors(family, arguments, statement, covariates, component)
    elif component is not None:
        raise Refusal(
            "invalid_observation", f"{picked} is not a vector. Leave this out.", "/component"
        )
    count, name = math.prod(rows.shape), names[position]
    if (
        (row is None and count > 1)
        or (row or 0) >= count
        or (covariates.resized and not rows.shape)
    ):
        missing = [constant for constant in covariates.by_row if constant not in at]
        remedy = f", or give the new observation's {listed(missing)} in `at`" * bool(missing)
        detail = (
            f"{'With `at`, ' * bool(at)}{name} has {count:,} row(s), counted from 0, and a "
            "prediction is for one. Pick it as the `observation`, "
            f"such as {name + '[0]'!r}{remedy}."
        )
        raise Refusal("observation_needed", detail, "/observation")

    extended, chosen = model.with_constants(covariates.constants), row_of(rows, row or 0)
    law: Named | Written | Categorical = chosen.outcomes
    if family == "categorical":
        ends = (
            np.broadcast_to(statement.limits.get(n, end), rows.shape).flat[row or 0]
            for n, end in [("lower", 1), ("upper", np.inf)]
        )
        lower, upper = (float(np.clip(end, 1, len(chosen.inputs))) for end in ends)
        law = Categorical(math.ceil(lower))
        chosen = chosen._replace(inputs=chosen.inputs[math.ceil(lower) - 1 : math.floor(upper)])
    else:
        lower, upper = map(float, support_of(chosen, extended.constants)[:2])
    kernel = OutcomeDensities(extended.formulas, law, chosen.inputs)
    has_criterion = not (family or law.discrete) and bool(chosen.varying)
    return Predicted(name, picked, kernel, extended.inputs, lower, upper, has_criterion)


def _is_plain(statement: Statement) -> bool:
    if statement.spec.distribution is None:
        return True
    family = parse_distribution(statement.spec.distribution, statement.scope, "")[0]
    return family not in (MULTI_NORMAL, "multinomial", "categorical")


def _of_vectors(
    family: str,
    arguments: list[Node],
    statement: Statement,
    covariates: Covariates,
    component: int | None,
) -> Rows:
    """Return the marginal law of one component, or a category's probabilities one by one."""
    first, size = arguments[0], arguments[family == MULTI_NORMAL].shape[-1]

    def column(node: Node, k: int) -> Node:
        return graph.take(node, lambda positions: positions[..., k]) if node.shape else node

    if family == "categorical":
        law, nodes = Named(family), [column(first, k) for k in range(size)]
    elif component is None or component >= size:
        detail = f"{statement.spec.name} is a vector. Give the `component`, from 0 to {size - 1}."
        raise Refusal("observation_needed", detail, "/component")
    elif family == MULTI_NORMAL:
        vector_shape(first, arguments[1], statement)
        variance = column(column(arguments[1], component), component)
        law, nodes = (
            Named("normal"),
            [column(first, component), graph.apply(FUNCTIONS["sqrt"], variance)],
        )
    else:
        law, nodes = Named("binomial"), [(*arguments, graph.number(1))[1], column(first, component)]
    adopted = tuple(map(covariates.adopted, nodes))
    return Rows(graph.common_shape(nodes), Component(law, adopted, adopted))
