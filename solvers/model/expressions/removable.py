"""Remove the singularity of (a^xi - 1) / xi at xi = 0, which every return level has."""

from collections.abc import Iterator
from functools import reduce

import jax.numpy as jnp
from jax import Array

from solvers.model.expressions import graph
from solvers.model.expressions.functions import FUNCTIONS, Function
from solvers.model.expressions.graph import Node, operate
from solvers.model.special import exp_remainder

_ONE, _MINUS_ONE = graph.number(1), graph.number(-1)
_DEEPEST = 18  # a step to the right counts six, which bounds the number of factors


def _ratio(rate: Array, sign: Array, top: Array, bottom: Array) -> Array:
    near_zero = sign * rate * exp_remainder(rate * bottom, 1)
    return jnp.where(jnp.abs(rate * bottom) < 0.5, near_zero, top / bottom)


_RATIO = Function("smooth ratio", 4, _ratio)


def without_removable_zero(node: Node) -> Node:
    """Rewrite a product in which such a difference stands above its own exponent."""
    if node.function_name not in ("*", "/") or node.variables or not node.parameters:
        return node
    factors = list(_factors(node))
    for top in (factor for factor, is_above in factors if is_above):
        sign, exponent = _as_exp_minus_one(top)
        for bottom in (f for f, is_above in factors if not is_above and f.parameters):
            if (bottom, True) in exponent:
                exponent.remove((bottom, True))
                ratio = graph.apply(_RATIO, _product(exponent), sign, top, bottom)
                factors.remove((bottom, False))
                factors[factors.index((top, True))] = (ratio, True)
                return _product(factors)
    return node


def _factors(node: Node, is_above: bool = True, depth: int = 0) -> Iterator[tuple[Node, bool]]:
    """Yield the factors of a product, each with whether it stands above the line."""
    name = node.function_name if depth < _DEEPEST and node.parameters else ""
    if name in ("*", "/"):
        yield from _factors(node.inputs[0], is_above, depth + 1)
        yield from _factors(node.inputs[1], is_above == (name == "*"), depth + 6)
    elif name == "negative":
        yield _MINUS_ONE, True
        yield from _factors(node.inputs[0], is_above, depth + 1)
    else:
        yield node, is_above


def _product(factors: list[tuple[Node, bool]]) -> Node:
    return reduce(lambda total, f: operate("*" if f[1] else "/", total, f[0]), factors, _ONE)


def _as_exp_minus_one(node: Node) -> tuple[Node, list[tuple[Node, bool]]]:
    """Return s and the factors of g, for a node that is s (exp(g) - 1). Otherwise g has none."""
    if node.function_name == "expm1":
        return _ONE, list(_factors(node.inputs[0]))
    if node.function_name != "-" or _ONE not in node.inputs:
        return _ONE, []
    sign, power = (_MINUS_ONE, node.inputs[1]) if node.inputs[0] == _ONE else (_ONE, node.inputs[0])
    if power.function_name == "exp":
        return sign, list(_factors(power.inputs[0]))
    if power.function_name == "^":
        base, exponent = power.inputs
        return sign, [*_factors(exponent), (graph.apply(FUNCTIONS["log"], base), True)]
    return _ONE, []
