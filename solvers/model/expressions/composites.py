"""Functions that are built from other operations."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from solvers.model.expressions import graph
from solvers.model.expressions.functions import FUNCTIONS, Function
from solvers.model.expressions.graph import ExpressionError, Node, Op, operate

_LOG_ADD_EXP = Function("log_sum_exp", 2, jnp.logaddexp)


def _exp(x: Node) -> Node:
    return graph.apply(FUNCTIONS["exp"], x)


def _log(x: Node) -> Node:
    return graph.apply(FUNCTIONS["log"], x)


def _log_sum_exp(a: Node, b: Node) -> Node:
    # In a density the sum is left in sight, since its terms are the components of a mixture.
    if a.variables or b.variables:
        return _log(operate("+", _exp(a), _exp(b)))
    return graph.apply(_LOG_ADD_EXP, a, b)


def _log_mix(weight: Node, a: Node, b: Node) -> Node:
    rest = operate("-", graph.number(1), weight)
    return _log(operate("+", operate("*", weight, _exp(a)), operate("*", rest, _exp(b))))


def _softmax(x: Node) -> Node:
    if not x.shape:
        raise ExpressionError("Give `softmax` a list, or a matrix with one list in each row")
    return _exp(operate("-", x, _log_total(x)))


def _log_total(x: Node) -> Node:
    """Return log(sum(exp(x))) along the last axis, by halves."""
    half, is_odd = divmod(x.shape[-1], 2)
    if not half:
        return x

    def columns(start: int, stop: int) -> Node:
        return graph.take(x, lambda positions: positions[..., start:stop])

    total = _log_total(_log_sum_exp(columns(0, half), columns(half, 2 * half)))
    return _log_sum_exp(total, columns(2 * half, 2 * half + 1)) if is_odd else total


def _diagonal_matrix(x: Node) -> Node:
    if len(x.shape) != 1:
        raise ExpressionError("Give `diag_matrix` a vector")
    graph.require_small(x.shape * 2)
    return operate("*", graph.number(np.eye(x.size)), x)


def _concatenated(*parts: Node) -> Node:
    if not parts or any(len(part.shape) > 1 for part in parts):
        raise ExpressionError("Give `concat` numbers and vectors")
    sizes = np.array([part.size for part in parts])
    graph.require_small((len(parts), int(sizes.max())))
    places = np.arange(sizes.max())
    padded = [graph.take(p, lambda at: at.reshape(-1).take(places, mode="clip")) for p in parts]
    return graph.take(graph.stack(padded), lambda at: at[places < sizes[:, None]])


Composite = tuple[int | None, Callable[..., Node]]  # with its number of arguments, if that is fixed

TABLE: dict[str, Composite] = {
    "concat": (None, _concatenated),
    "sum": (1, lambda x: graph.reduce(Op.SUM, x)),
    "prod": (1, lambda x: graph.reduce(Op.PRODUCT, x)),
    "mean": (1, lambda x: operate("/", graph.reduce(Op.SUM, x), graph.number(x.size))),
    "transpose": (1, lambda x: graph.take(x, np.transpose)),
    "diag_matrix": (1, _diagonal_matrix),
    "softmax": (1, _softmax),
    "log_sum_exp": (2, _log_sum_exp),
    "log_mix": (3, _log_mix),
}
