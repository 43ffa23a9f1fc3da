"""The law of a statement about single numbers, and the shape of its rows."""

import numpy as np

from solvers.model.expressions import graph
from solvers.model.expressions.graph import Node, Shape
from solvers.model.observations.laws import Component, Named
from solvers.model.observations.statement import Statement
from solvers.model.written.term import read_density


def named_rows(statement: Statement, family: str, arguments: list[Node]) -> tuple[Component, Shape]:
    ends = statement.truncated
    inputs = (*arguments, *ends.limit_nodes.values())
    component = Component(Named(family, tuple(ends.limits)), tuple(arguments), inputs)
    return component, graph.common_shape([*arguments, *statement.limit_nodes.values()])


def written_rows(statement: Statement) -> tuple[Component, Shape] | None:
    """None if the density is free of the parameters."""
    rule, shape, arguments, inputs, _ = read_density(statement.truncated)
    if rule is None:
        return None
    shape = np.broadcast_shapes(shape, *(x.shape for x in statement.limits.values()))
    return Component(rule, tuple(arguments), tuple(inputs)), shape
