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
from solvers.model.programs import compiled
from solvers.model.simulation.distributions import Arguments, Distributions
from solvers.spec.errors import Refusal, listed
from solvers.spec.fields import Floats

OUTCOMES_AT_ONCE = 16
_ROLE = "request"
_OF_VECTORS = (MULTI_NORMAL, "multinomial", "categorical")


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

    def log_tails(self, x: Array, inputs: Sequence[Array]) -> tuple[Array, Array]:
        below = sum(jnp.where(k <= x, p, 0) for k, p in enumerate(inputs, self.first))
        above = sum(jnp.where(k > x, p, 0) for k, p in enumerate(inputs, self.first))
        return jnp.log(below), jnp.log(above)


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

    def distributions(self, theta: Floats) -> Distributions:
        """Return the model's own, at each column."""
        inputs = compiled(Arguments(self.kernel.formulas, self.kernel.nodes))(theta, self.inputs)
        ends = (np.full(theta.shape[1], end) for end in (self.lower, self.upper))
        return Distributions(self.kernel.law, np.vstack(inputs), *ends)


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
        formula = statement.spec.distribution
        family, arguments = (
            parse_distribution(formula, statement.scope, "") if formula else ("", [])
        )
        rows = None if family in _OF_VECTORS else read_rows(statement, covariates)[0]
    if component is not None and family not in (MULTI_NORMAL, "multinomial"):
        detail = f"{picked} is not a vector. Leave this out."
        raise Refusal("invalid_observation", detail, "/component")
    rows = rows or _of_vectors(family, arguments, statement, covariates, component)
    _require_one_row(names[position], rows, row, covariates, at)

    extended, chosen = model.with_constants(covariates.constants), row_of(rows, row or 0)
    law: Named | Written | Categorical = chosen.outcomes
    nodes = chosen.inputs
    if family == "categorical":
        ends = {
            n: np.broadcast_to(v, rows.shape).flat[row or 0] for n, v in statement.limits.items()
        }
        lower = max(math.ceil(ends.get("lower", 1)), 1)
        upper = min(math.floor(ends.get("upper", len(nodes))), len(nodes))
        law, nodes, support = (
            Categorical(lower),
            nodes[lower - 1 : upper],
            (1.0 * lower, 1.0 * upper),
        )
    else:
        low, high, _ = support_of(chosen, extended.constants)
        support = float(low), float(high)
    kernel = OutcomeDensities(extended.formulas, law, nodes)
    has_criterion = not (family in _OF_VECTORS or law.discrete) and bool(chosen.varying)
    return Predicted(names[position], picked, kernel, extended.inputs, *support, has_criterion)


def _require_one_row(
    name: str, rows: Rows, row: int | None, covariates: Covariates, at: Mapping[str, Floats]
) -> None:
    count = math.prod(rows.shape)
    is_picked = count == 1 if row is None else row < count
    if not is_picked or (covariates.resized and not rows.shape):
        missing = [constant for constant in covariates.by_row if constant not in at]
        remedy = f", or give the new observation's {listed(missing)} in `at`" * bool(missing)
        detail = (
            f"{'With `at`, ' * bool(at)}{name} has {count:,} row(s), counted from 0, and a "
            f"prediction is for one. Pick it as the `observation`, such as '{name}[0]'{remedy}."
        )
        raise Refusal("observation_needed", detail, "/observation")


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
