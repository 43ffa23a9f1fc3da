"""Elements that a zero constant cuts off from the parameters: a control dose, an empty bin.

Their derivatives are zero, but autodiff meets infinity times zero there, as in (0 / K)^h.
They are found from the graph and the constants, never from values, which may only underflow.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from solvers.model.expressions import graph
from solvers.model.expressions.elements import Mask, everywhere
from solvers.model.expressions.functions import FUNCTIONS, Function
from solvers.model.expressions.graph import Node, Op
from solvers.spec.fields import Floats

_HOLD = Function("hold", 2, lambda mask, x: jnp.where(mask != 0, stop_gradient(x), x))
_STEEP_AT_ZERO = ("^", "sqrt")
_ZERO_WITH_FIRST_INPUT = ("/", "^2", "^3", "negative", "sqrt", "expm1", "log1p")


class _Facts(NamedTuple):
    node: Node
    zero: Mask
    fixed: Mask


def without_dead_rows(
    arguments: Sequence[Node], constants: dict[str, Floats], valid_value: float | None = None
) -> list[Node]:
    """Rewrite a family's arguments so that such elements, and rows of them, add nothing.

    With a `valid_value`, a row that is cut off altogether takes it, since its own may be out of
    range. The masks are added to `constants`, so that moving the zeros compiles nothing.
    """

    def constant(mask: Mask) -> Node:
        name = f"mask {len(constants)}"
        constants[name] = np.array(mask, dtype=float)
        return Node(Op.CONSTANT, mask.shape, payload=name)

    def rule(node: Node, inputs: list[_Facts]) -> _Facts:
        if not inputs:
            numbers = constants.get(node.payload, 1) if node.op is not Op.NUMBER else node.payload
            zero = np.broadcast_to(np.equal(numbers, 0), node.shape)
            return _Facts(node, zero, np.broadcast_to(not node.parameters, node.shape))
        zero = _zero(node, [facts.zero for facts in inputs])
        fixed = zero | everywhere(node, [facts.fixed for facts in inputs])
        node = Node(node.op, node.shape, [facts.node for facts in inputs], node.payload)
        if node.parameters and node.function_name in _STEEP_AT_ZERO and fixed.any():
            node = graph.apply(_HOLD, constant(fixed), node)
        return _Facts(node, zero, fixed)

    results = graph.fold(arguments, rule)
    held = [facts.node for facts in results]
    if valid_value is None:
        return held
    dead = reduce(np.logical_and, (facts.fixed for facts in results))
    if not dead.any():
        return held
    mask, where = constant(np.asarray(dead)), FUNCTIONS["where"]
    return [
        graph.apply(where, mask, graph.number(valid_value), node) if node.parameters else node
        for node in held
    ]


def _zero(node: Node, zeros: list[Mask]) -> Mask:
    if node.op is Op.MATMUL:
        return np.asarray(~(~zeros[0] @ ~zeros[1]))
    if node.function_name == "*":
        return np.asarray(zeros[0] | zeros[1])
    if node.function_name == "^":
        exponent = node.inputs[1]  # 0^0 is 1, and a computed constant could be 0
        return np.asarray(zeros[0] & ~zeros[1] & bool(exponent.parameters or not exponent.inputs))
    if node.function_name == "smooth ratio":
        return np.broadcast_to(zeros[2], node.shape)
    if node.function_name in _ZERO_WITH_FIRST_INPUT:
        return np.broadcast_to(zeros[0], node.shape)
    if node.op is not Op.APPLY or node.function_name in ("+", "-"):
        return everywhere(node, zeros)
    return np.broadcast_to(False, node.shape)
