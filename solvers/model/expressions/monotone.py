"""Take the outer monotone functions off an expression.

They change no level set, but they can saturate: 1 - exp(-x) is exactly 1 for every x above 37.
"""

from collections.abc import Callable
from typing import NamedTuple

from solvers.model.expressions import graph
from solvers.model.expressions.functions import FUNCTIONS
from solvers.model.expressions.graph import Node, Op

# Only inverses that give NaN outside the function's range, and so invent no solution.
_PAIRS = {"exp": "log", "expm1": "log1p", "inv_logit": "logit", "Phi": "inv_Phi", "tanh": "atanh"}
_INVERSES = _PAIRS | {inverse: name for name, inverse in _PAIRS.items()}
_MINUS_ONE = graph.number(-1)


class _Layer(NamedTuple):
    inner: Node
    undo: Callable[[Node], Node] | None
    factor: Node | None = None  # negative where the layer is decreasing


class Core(NamedTuple):
    node: Node
    wrapped: tuple[Node, ...]  # the same in more and more of its layers
    factors: tuple[Node, ...]  # the whole rises with the core where their product is positive


def core_of(node: Node) -> Core:
    wrapped, factors = [], []
    while layer := _outer_layer(node):
        wrapped.append(node)
        factors += [layer.factor] if layer.factor else []
        node = layer.inner
    return Core(node, tuple(reversed(wrapped)), tuple(factors))


def solved_for_core(left: Node, right: Node) -> tuple[Node, Node]:
    """Move the layers of an equation's left side to its right side, if that is constant."""
    while not right.parameters and (layer := _outer_layer(left)) and layer.undo:
        left, right = layer.inner, layer.undo(right)
    return left, right


def _outer_layer(node: Node) -> _Layer | None:
    varying = [child for child in node.inputs if child.parameters]
    if node.op is not Op.APPLY or len(varying) != 1:
        return None
    inner, name = varying[0], node.function_name
    is_first = inner is node.inputs[0]
    other = node.inputs[-1 if is_first else 0]
    if name in _INVERSES:
        return _Layer(inner, lambda y: graph.apply(FUNCTIONS[_INVERSES[name]], y))
    match name, is_first:
        case "+", _:
            return _Layer(inner, lambda y: graph.operate("-", y, other))
        case "-", True:
            return _Layer(inner, lambda y: graph.operate("+", y, other))
        case "-", False:
            return _Layer(inner, lambda y: graph.operate("-", other, y), _MINUS_ONE)
        case "negative", _:
            return _Layer(inner, lambda y: graph.operate("negative", y), _MINUS_ONE)
        case "*", _:
            return _Layer(inner, lambda y: graph.operate("/", y, other), other)
        case "/", True:
            return _Layer(inner, lambda y: graph.operate("*", y, other), other)
    return _Layer(inner, None) if node.payload.increasing else None
