"""Rewrite a log density so that it keeps its digits in the tails and beside the ends.

What stands under a logarithm or a power is held as a factor times exp(exponent). That is an
identity whatever the signs, and nothing underflows. The outcome's distance from each end comes
from the quadrature as a logarithm, so (1 - x)^-0.9 is exact where x rounds to 1.
"""

import math
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.scipy.special import gammasgn

from solvers.model.expressions import graph
from solvers.model.expressions.functions import FUNCTIONS, Function
from solvers.model.expressions.graph import Node, operate
from solvers.model.special import divide, log, log1p, log_inv_logit, log_normal_cdf, log_rising
from solvers.model.written.features import is_linear
from solvers.model.written.scalars import placeholder, signed_sum, signed_terms

LOG_ABOVE_LOWER, LOG_BELOW_UPPER = placeholder("log above lower"), placeholder("log below upper")
_ZERO, _ONE = graph.number(0), graph.number(1)


class Ends(NamedTuple):
    lower: Node | None
    upper: Node | None


class _Scaled(NamedTuple):
    factor: Node
    exponent: Node = _ZERO


def _larger_exponent(a: Array, a_exponent: Array, b: Array, b_exponent: Array) -> Array:
    larger = jnp.fmax(a_exponent + jnp.log(jnp.abs(a)), b_exponent + jnp.log(jnp.abs(b)))
    return stop_gradient(jnp.where(jnp.isfinite(larger), larger, 0))


def _rescaled(factor: Array, exponent: Array, common: Array) -> Array:
    # The cap matters only to a factor of zero, and the floor to an exponent that has overflowed.
    excess = exponent - common
    return jnp.where(excess < -1400, 0, factor * jnp.exp(jnp.where(excess > 700, 700, excess)))


def _lgamma_difference(x: Array, a: Array, b: Array, plain: Array) -> Array:
    start, end = x + jnp.where(a < b, a, b), jnp.where(a < b, b - a, a - b)
    return jnp.where(start > 0, jnp.where(a < b, -1, 1) * log_rising(start, end), plain)


def _snapped(value: Array, size: Array) -> Array:
    """Make exact a zero that rounding has missed, such as 1 - 7 / 7 where XLA multiplies."""
    return jnp.where(jnp.abs(value) < 1e-15 * jnp.abs(size), 0, value)


_SNAPPED = Function("snapped", 2, _snapped)
_LARGER = Function("larger exponent", 4, _larger_exponent)
_RESCALED = Function("rescaled", 3, _rescaled)
_LGAMMA_DIFFERENCE = Function("lgamma difference", 4, _lgamma_difference)
_LOG1P_OR = Function("log1p or", 2, lambda x, far: jnp.where(jnp.abs(x) < 0.5, log1p(x), far))
_GAMMA_PARTS = Function("gamma sign", 1, lambda x: gammasgn(stop_gradient(x))), FUNCTIONS["lgamma"]
_LOGARITHMS = {
    "exp": Function("identity", 1, lambda x: x),
    "Phi": Function("log Phi", 1, log_normal_cdf),
    "erfc": Function("log erfc", 1, lambda x: log_normal_cdf(-math.sqrt(2) * x) + math.log(2)),
    "inv_logit": Function("log inv_logit", 1, log_inv_logit),
    "cosh": Function("log cosh", 1, lambda x: x - log_inv_logit(2 * x) - math.log(2)),
}


_FAR_REACHING = {
    "log": Function("far log", 1, log),
    "log1p": Function("far log1p", 1, log1p),
    "/": Function("far division", 2, divide),
}


def _call(name: str, *inputs: Node) -> Node:
    return graph.apply(_FAR_REACHING.get(name) or FUNCTIONS[name], *inputs)


def _plus(a: Node, b: Node, symbol: str = "+") -> Node:
    return a if b == _ZERO else b if a == _ZERO and symbol == "+" else operate(symbol, a, b)


def _times(a: Node, b: Node, symbol: str = "*") -> Node:
    if a == _ZERO or b == _ONE:
        return a
    return b if symbol == "*" and (a == _ONE or b == _ZERO) else operate(symbol, a, b)


def _log(value: _Scaled) -> Node:
    factor = _ZERO if value.factor == _ONE else _call("log", value.factor)
    return _plus(factor, value.exponent)


def _plain(value: _Scaled) -> Node:
    return _times(value.factor, _ONE if value.exponent == _ZERO else _call("exp", value.exponent))


def _sum(a: _Scaled, b: _Scaled, symbol: str = "+") -> _Scaled:
    if symbol == "-" and a.factor == b.factor == _ONE and _ZERO in (a.exponent, b.exponent):
        # 1 - e^b, or else e^a - 1 as e^a (1 - e^-a), which cannot overflow where it is positive.
        gap = b.exponent if b.exponent != _ZERO else operate("negative", a.exponent)
        return _Scaled(operate("negative", _call("expm1", gap)), a.exponent)
    if a.exponent == b.exponent:
        return _Scaled(operate(symbol, a.factor, b.factor), a.exponent)
    common = graph.apply(_LARGER, *a, *b)
    parts = (graph.apply(_RESCALED, *term, common) for term in (a, b))
    return _Scaled(operate(symbol, *parts), common)


def stabilised(body: Node, outcome: Node, ends: Ends, arguments: frozenset[Node]) -> Node:
    @cache
    def plain(node: Node) -> Node:
        name = node.function_name
        if not node.variables or not node.inputs:
            return node
        if name in ("+", "-"):
            return paired_lgammas(node)
        if name == "log":
            summands = node.inputs[0].inputs if node.inputs[0].function_name == "+" else ()
            if _ONE in summands:
                return log_one_plus(summands[summands[0] == _ONE])
            return _log(scaled(node.inputs[0]))
        if name == "log1p":
            return log_one_plus(node.inputs[0])
        if name == "^" and scaled(node.inputs[0]).exponent != _ZERO:
            return _plain(scaled(node))
        if name == "/" and node.inputs[1].variables:
            return _call(name, *map(plain, node.inputs))
        return graph.apply(node.payload, *map(plain, node.inputs))

    def log_one_plus(node: Node) -> Node:
        is_negated = node.function_name == "negative"
        whole = scaled(operate("-", _ONE, *node.inputs) if is_negated else operate("+", _ONE, node))
        if whole.exponent == _ZERO and scaled(node).exponent == _ZERO:
            return _call("log1p", plain(node))
        return graph.apply(_LOG1P_OR, plain(node), _log(whole))

    def paired_lgammas(node: Node) -> Node:
        """Take lgamma(x + a) - lgamma(x + b) as one function, since each grows like x log x."""
        terms, waiting = [], dict[int, list[tuple[Node, Node]]]({1: [], -1: []})
        for sign, term in signed_terms(node):
            parts = [*signed_terms(term.inputs[0])] if term.function_name == "lgamma" else []
            if [part for part in parts if part[1].variables] != [(1, outcome)]:
                terms.append((sign, plain(term)))
                continue
            shift = signed_sum([part for part in parts if not part[1].variables] or [(1, _ZERO)])
            if not waiting[-sign]:
                waiting[sign].append((shift, term))
                continue
            other_shift, other = waiting[-sign].pop()
            inputs = outcome, shift, other_shift, operate("-", term, other)
            terms.append((sign, graph.apply(_LGAMMA_DIFFERENCE, *inputs)))
        return signed_sum(terms + [(sign, term) for sign in waiting for _, term in waiting[sign]])

    @cache
    def scaled(node: Node) -> _Scaled:
        name, inputs = node.function_name, node.inputs
        if not node.variables:
            return _Scaled(node)
        if name in ("*", "/"):
            a, b = map(scaled, inputs)
            exponent = _plus(a.exponent, b.exponent, "+" if name == "*" else "-")
            return _Scaled(_times(a.factor, b.factor, name), exponent)
        if is_linear(node) and ends != (None, None):
            return from_the_ends(node)
        if name in _LOGARITHMS:
            return _Scaled(_ONE, graph.apply(_LOGARITHMS[name], plain(inputs[0])))
        if name == "^" and (
            inputs[1].variables or not arguments.isdisjoint(graph.walk(inputs[1:]))
        ):
            return _Scaled(_ONE, _times(plain(inputs[1]), _log(scaled(inputs[0]))))
        if name.startswith("^") or name in ("sqrt", "abs", "negative"):
            factor, exponent = scaled(inputs[0])
            exponent = _times(exponent, _power_of(node))
            is_unchanged = factor == _ONE and name != "negative"
            factor = factor if is_unchanged else graph.apply(node.payload, factor, *inputs[1:])
            return _Scaled(factor, exponent)
        if name == "-" and inputs[0] == _ONE and _is_square_of_linear(inputs[1]):
            sides = (operate(symbol, _ONE, *inputs[1].inputs) for symbol in "+-")
            return scaled(operate("*", *sides))
        if name in ("+", "-"):
            return _sum(scaled(inputs[0]), scaled(inputs[1]), name)
        if name == "where":
            choices = zip(scaled(inputs[1]), scaled(inputs[2]), strict=True)
            return _Scaled(
                *(a if a == b else _call(name, plain(inputs[0]), a, b) for a, b in choices)
            )
        if name == "tgamma":
            return _Scaled(*(graph.apply(f, plain(inputs[0])) for f in _GAMMA_PARTS))
        return _Scaled(plain(node))

    def from_the_ends(linear: Node) -> _Scaled:
        """Interpolate between the ends, so that a zero at one of them is exact."""
        if linear == outcome and ends.lower == _ZERO:
            return _Scaled(_ONE, LOG_ABOVE_LOWER)
        slope = _slope(linear)

        def at(x: Node) -> Node:
            value = graph.substitute(linear, {outcome: x})
            is_fixed = arguments.isdisjoint(graph.walk([linear]))
            return graph.apply(_SNAPPED, value, _times(slope, x)) if is_fixed else value

        if ends.lower is not None and ends.upper is not None:
            length = operate("-", ends.upper, ends.lower)
            return _sum(
                _Scaled(operate("/", at(ends.lower), length), LOG_BELOW_UPPER),
                _Scaled(operate("/", at(ends.upper), length), LOG_ABOVE_LOWER),
            )
        if ends.lower is not None:
            return _sum(_Scaled(at(ends.lower)), _Scaled(slope, LOG_ABOVE_LOWER))
        assert ends.upper is not None
        return _sum(_Scaled(at(ends.upper)), _Scaled(operate("negative", slope), LOG_BELOW_UPPER))

    return plain(body)


def _is_square_of_linear(node: Node) -> bool:
    return node.function_name == "^2" and is_linear(node.inputs[0])


def _power_of(node: Node) -> Node:
    """Return the power to which an operation raises the size of its first input."""
    name = node.function_name
    if name.startswith("^"):
        return node.inputs[1] if name == "^" else graph.number(int(name[1:]))
    return graph.number(0.5 if name == "sqrt" else 1)


def _slope(linear: Node) -> Node:
    def rule(node: Node, slopes: list[Node]) -> Node:
        if not node.variables or not node.inputs:
            return _ONE if node.variables else _ZERO
        if node.function_name in ("*", "/"):
            pairs = zip(node.inputs, slopes, strict=True)
            slopes = [slope if child.variables else child for child, slope in pairs]
        return graph.apply(node.payload, *slopes)

    return graph.fold([linear], rule)[0]
