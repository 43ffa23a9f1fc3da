"""Turn a density's expression into a scalar function of the outcome and of a few arguments."""

from collections.abc import Iterator
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from solvers.model.expressions import graph
from solvers.model.expressions.functions import FUNCTIONS
from solvers.model.expressions.graph import ExpressionError, Node, Op, fold, walk
from solvers.spec import limits

_ONE_OBSERVATION = (
    "Write the density of one observation: vectors in it make the rows, with no `sum`"
)
_TERMS = ("+", "-", "negative")


class Separated(NamedTuple):
    body: Node  # of the outcome, of numbers, and of one `placeholder` for each input
    inputs: list[Node]  # free of the outcome. Those with parameters come first.
    dropped: list[Node]  # terms that only normalise the density


def placeholder(name: str | int) -> Node:
    return Node(Op.CONSTANT, (), payload=f"input {name}")


def separate(density: Node) -> Separated:
    _require_short(density)
    density = _elementwise(density)
    _require_short(density)
    terms = list(signed_terms(density))
    density = _gathered(signed_sum([term for term in terms if term[1].variables]))
    arguments = _arguments(density)
    fixed = [
        child
        for node in _above(density, arguments)
        for child in node.inputs
        if not (child.parameters or child.variables or (child.op is Op.NUMBER and not child.shape))
    ]
    inputs = list(dict.fromkeys([*arguments, *fixed]))
    places = {node: placeholder(index) for index, node in enumerate(inputs)}
    dropped = [term for _, term in terms if not term.variables]
    return Separated(graph.substitute(density, places), inputs, dropped)


def signed_terms(node: Node) -> Iterator[tuple[int, Node]]:
    """Yield the terms of a sum, as far as they hold the outcome."""
    pending = [(1, node)]
    while pending:
        sign, node = pending.pop()
        if node.variables and node.function_name in _TERMS:
            last_sign = sign if node.function_name == "+" else -sign
            pending += [(last_sign, node.inputs[-1]), *((sign, n) for n in node.inputs[:-1])]
        else:
            yield sign, node


def signed_sum(terms: list[tuple[int, Node]]) -> Node:
    (sign, total), *rest = terms
    total = total if sign > 0 else graph.operate("negative", total)
    for sign, term in rest:
        total = graph.operate("+" if sign > 0 else "-", total, term)
    return total


def _require_short(density: Node) -> None:
    # Counted as a tree, since the sums and mixtures in it are expanded as one.
    (count,) = fold([density], lambda node, inputs: 1 + sum(inputs) if node.variables else 0)
    if count > limits.DENSITY_OPERATIONS:
        raise ExpressionError(
            f"This passes the limit of {limits.DENSITY_OPERATIONS} operations on the outcome. "
            + _ONE_OBSERVATION,
            "limit_exceeded",
        )


def _elementwise(density: Node) -> Node:
    """Write out the sums and the elements of vectors that hold the outcome."""

    @cache
    def element(node: Node, index: tuple[int, ...]) -> Node:
        if not node.shape:
            return node
        if not node.variables:
            return graph.take(node, lambda positions: positions[index])
        if node.op is Op.STACK:
            return element(node.inputs[index[0]], index[1:])
        parts = []
        for child in node.inputs:
            own = zip(index[len(index) - len(child.shape) :], child.shape, strict=True)
            parts.append(element(child, tuple(min(i, length - 1) for i, length in own)))
        return graph.apply(node.payload, *parts)

    def elements(node: Node) -> list[Node]:
        if node.size > limits.MIXTURE_COMPONENTS:
            raise ExpressionError(
                f"A sum over the outcome passes the limit of {limits.MIXTURE_COMPONENTS} terms. "
                + _ONE_OBSERVATION,
                "limit_exceeded",
            )
        return [element(node, index) for index in np.ndindex(node.shape)]

    def rule(node: Node, inputs: list[Node]) -> Node:
        if not node.variables or node.op in (Op.VARIABLE, Op.APPLY, Op.STACK):
            return Node(node.op, node.shape, inputs, node.payload) if node.variables else node
        if node.op is Op.TAKE and not node.shape:
            return element(
                inputs[0], tuple(map(int, np.unravel_index(node.payload, inputs[0].shape)))
            )
        if node.op in (Op.SUM, Op.PRODUCT) or (node.op is Op.MATMUL and not node.shape):
            terms = elements(graph.operate("*", *inputs) if node.op is Op.MATMUL else inputs[0])
            symbol = "*" if node.op is Op.PRODUCT else "+"
            return reduce(lambda a, b: graph.operate(symbol, a, b), terms)
        raise not_a_number

    not_a_number = ExpressionError(
        "The outcome is one number. A list or a matrix that holds it must be summed"
    )
    (density,) = fold([density], rule)
    if any(node.variables and node.op is Op.STACK for node in walk([density])):
        raise not_a_number
    return density


def _gathered(density: Node) -> Node:
    """Make one argument of the terms that are free of the outcome, as in x - a - b * z."""

    def rule(node: Node, inputs: list[Node]) -> Node:
        if node.variables:
            node = _with_cusp_shown(Node(node.op, node.shape, inputs, node.payload))
        terms = list(signed_terms(node))
        free = [(sign, term) for sign, term in terms if not term.variables]
        if sum(bool(term.parameters) for _, term in free) < 2:
            return node
        lead = free[0][0]
        together = signed_sum([(sign * lead, term) for sign, term in free])
        return signed_sum([*(term for term in terms if term[1].variables), (lead, together)])

    return fold([density], rule)[0]


def _with_cusp_shown(node: Node) -> Node:
    """Write sqrt(z^2) and (z^2)^q with `abs`, which marks a kink."""
    if node.function_name not in ("sqrt", "^"):
        return node
    base, *exponent = node.inputs
    if not base.variables or base.function_name != "^2":
        return node
    size = graph.apply(FUNCTIONS["abs"], *base.inputs)
    return graph.operate("^", size, graph.operate("+", *exponent * 2)) if exponent else size


def _arguments(density: Node) -> list[Node]:
    """Choose a few nodes through which alone the parameters reach the density.

    The quadrature's cost grows with the cube of their number. So sigma stands for 2 * sigma^2,
    and w for w / sigma where sigma is one already, but a + b * z stays whole.
    """
    children = (child for node in walk([density]) if node.variables for child in node.inputs)
    chosen = list(dict.fromkeys(c for c in children if c.parameters and not c.variables))
    pending = list(chosen)
    while pending:
        argument = pending.pop(0)
        others = [node for node in chosen if node != argument]
        sources = [node for node in _sources(argument, others) if node not in others]
        if len(sources) > 1:
            direct = [child for child in argument.inputs if child.parameters]
            sources = direct if len(direct) == 1 and _is_transparent(argument) else [argument]
        if sources != [argument]:
            place = chosen.index(argument)
            chosen[place : place + 1] = [node for node in sources if node not in others]
            pending = list(chosen)
    return chosen


def _is_transparent(node: Node) -> bool:
    """Return whether a node can be left in the body: it is smooth, and brings in no rows."""
    is_smooth = node.op is Op.APPLY and node.payload.branch is None
    return is_smooth and all(child.parameters or not child.shape for child in node.inputs)


def _sources(root: Node, known: list[Node]) -> list[Node]:
    def rule(node: Node, inputs: list[dict[Node, None]]) -> dict[Node, None]:
        if not node.parameters:
            return {}
        if node in known or not _is_transparent(node):
            return {node: None}
        return {source: None for sources in inputs for source in sources}

    return list(fold([root], rule)[0])


def _above(density: Node, arguments: list[Node]) -> list[Node]:
    """Return the nodes that stay in the body, between the arguments and the root."""
    found: dict[Node, None] = {}
    pending = [density]
    while pending:
        node = pending.pop()
        if node not in found and node not in arguments and (node.variables or node.parameters):
            found[node] = None
            pending += node.inputs
    return list(found)
