"""Categorical and multinomial observations.

While the probabilities sum to 1, their information is that of Poisson counts with those means.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solvers.model.expressions import graph
from solvers.model.expressions.graph import Node
from solvers.model.observations.statement import Statement
from solvers.model.observations.univariate import rows_of
from solvers.model.terms import Condition, Contribution, identity
from solvers.spec.families import FAMILIES, Domain, FamilyInfo

_ONE = graph.number(1)


def contribution(
    family: FamilyInfo, arguments: Sequence[Node], statement: Statement
) -> Contribution:
    theta, pointer = arguments[0], statement.pointer
    if len(theta.shape) not in (1, 2) or theta.shape[-1] < 2:
        raise statement.refusal(
            f"theta in {family.signature} has shape {theta.shape}. Give a list of probabilities, "
            "or a matrix with one such list in each row."
        )
    complaint = f"theta in {family.signature} must be {Domain.SIMPLEX}"
    remedy = "write the last as 1 minus the others, or use softmax"
    conditions = [
        identity(_row_sums(theta), _ONE, _ONE, f"{complaint}: {remedy}", pointer),
        Condition(
            graph.operate("+", theta, graph.number(1e-300)), Domain.POSITIVE, complaint, pointer
        ),
    ]
    count = statement.count
    if family.name == "multinomial":
        if statement.limits:
            raise statement.refusal("A vector of counts cannot be censored or truncated.")
        trials = arguments[1]
        if (trials.shape and theta.shape[:-1] not in ((), trials.shape)) or len(trials.shape) > 1:
            raise statement.refusal(f"Give N in {family.signature} one number, or one per row.")
        wanted = f"N in {family.signature} must be {Domain.TRIALS}"
        conditions.append(Condition(trials, Domain.TRIALS, wanted, pointer))
        count = graph.operate("*", count, graph.as_column(trials))
        theta = graph.broadcast_to(theta, (*(trials.shape or theta.shape[:-1]), theta.shape[-1]))

    terms = []
    for chances in _as_recorded(theta, statement):
        poisson = rows_of(FAMILIES["poisson"], [chances], count, {}, statement)
        terms += poisson.terms
        conditions += [replace(condition, complaint=complaint) for condition in poisson.conditions]
    return Contribution(terms, conditions)


def _row_sums(theta: Node) -> Node:
    return graph.operate("@", theta, graph.number(np.ones(theta.shape[-1])))


def _as_recorded(theta: Node, statement: Statement) -> list[Node]:
    """Return the probabilities of the outcomes that are seen, and of each censored group."""
    if not statement.limits:
        return [theta]
    outcomes = np.arange(theta.shape[-1]) + 1
    limits = {name: value[..., None] for name, value in statement.limits.items()}
    kept = (outcomes >= limits.get("lower", 0)) & (outcomes <= limits.get("upper", np.inf))
    below = outcomes < limits.get("censor_below", 0)
    above = outcomes > limits.get("censor_above", np.inf)

    def masked(label: str, mask: np.ndarray) -> Node:
        return graph.operate("*", theta, statement.constant(label, (kept & mask).astype(float)))

    total = _row_sums(masked("kept", np.ones_like(below | above)))
    seen = graph.operate("/", masked("seen", ~below & ~above), graph.as_column(total))
    tails = [_row_sums(masked(*tail)) for tail in [("below", below), ("above", above)]]
    return [seen, *(graph.operate("/", tail, total) for tail in tails)]
