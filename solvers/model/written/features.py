"""What the form of a log density shows: its components, its kinks, and a pure location."""

from itertools import product

from solvers.model.expressions import graph
from solvers.model.expressions.functions import FUNCTIONS
from solvers.model.expressions.graph import ExpressionError, Node, walk
from solvers.spec import limits

_ONE = graph.number(1)
_POLYNOMIAL = ("", "+", "-", "negative", "*", "^2", "^3", "^4")


def is_linear(node: Node) -> bool:
    return graph.is_affine(node, lambda child: bool(child.variables))


def components(body: Node) -> list[Node]:
    """Return the log density again for each term of a mixture, with that term alone.

    No search could find a narrow component that is far from the others, but each by itself
    has one peak.
    """
    found = []
    for node in walk([body]):
        if node.variables and node.function_name in ("log", "log1p"):
            parts = _parts(node.inputs[0]) + [_ONE] * (node.function_name == "log1p")
            curved = [part for part in parts if not _is_polynomial(part)]
            if len(curved) > 1 or (len(parts) > 1 and any(map(_is_peaked, curved))):
                sizes = (graph.apply(FUNCTIONS["abs"], part) for part in curved)
                alone = (graph.apply(FUNCTIONS["log"], size) for size in sizes)
                found += [graph.substitute(body, {node: log}) for log in alone]
    return _few(found, "components")


def _parts(node: Node) -> list[Node]:
    name = node.function_name if node.variables else ""
    if name in ("+", "-"):
        return _parts(node.inputs[0]) + _parts(node.inputs[1])
    if name in ("*", "/"):
        right = _parts(node.inputs[1]) if name == "*" else node.inputs[1:]
        pairs = product(_parts(node.inputs[0]), right)
        return _few([graph.operate(name, *pair) for pair in pairs], "components", slack=4)
    return [node]


def _is_polynomial(node: Node) -> bool:
    return all(
        part.function_name in _POLYNOMIAL
        or (part.function_name == "/" and not part.inputs[1].variables)
        for part in walk([node])
        if part.variables
    )


def _is_peaked(node: Node) -> bool:
    """Return whether something that is not linear stands in an exponent or a denominator."""
    return any(
        not is_linear(part.inputs[-1 if part.function_name == "/" else 0])
        for part in walk([node])
        if part.function_name in ("exp", "/") or part.function_name.startswith("^-")
    )


def kinks(body: Node) -> list[Node]:
    """Return the operations on the outcome that are not smooth."""
    return [node for node in walk([body]) if node.variables and node.inputs and node.payload.branch]


def kink_equations(body: Node) -> list[Node]:
    """Return expressions that are zero at the kinks, each at one of them."""
    found: dict[Node, None] = {}
    for kink in kinks(body):
        gap = graph.operate("-", *kink.inputs) if len(kink.inputs) == 2 else kink.inputs[0]
        if len(kink.inputs) == 2 and graph.whole_number(kink.inputs[1]) == 0:
            gap = kink.inputs[0]
        forms = [gap]
        # abs(z) < k holds between two points, which are those of z < k and of -z < k.
        for inner in (node for node in reversed(kinks(gap)) if node.function_name == "abs"):
            sides = inner.inputs[0], graph.operate("negative", inner.inputs[0])
            forms = _few([graph.substitute(f, {inner: s}) for f in forms for s in sides], "kinks")
        found |= dict.fromkeys(forms)
    return _few(list(found), "kinks")


def is_location(argument: Node, body: Node, outcome: Node) -> bool:
    """Return whether the outcome and an argument appear only as their sum or difference."""
    terms = outcome, graph.operate("negative", outcome)
    for symbol, term in product("+-", terms):
        for pair in (term, argument), (argument, term):
            rest = set(walk([graph.substitute(body, {graph.operate(symbol, *pair): _ONE})]))
            if rest.isdisjoint([outcome, argument]):
                return True
    return False


def _few(nodes: list[Node], what: str, slack: int = 1) -> list[Node]:
    if len(nodes) > slack * limits.MIXTURE_COMPONENTS:
        raise ExpressionError(
            f"This density passes the limit of {limits.MIXTURE_COMPONENTS} {what}. Use fewer",
            "limit_exceeded",
        )
    return nodes
