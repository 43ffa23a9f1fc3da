"""What the form of a log density shows: its components, its kinks, and a pure location."""

from itertools import product

from solvers.model.expressions import graph
from solvers.model.expressions.functions import FUNCTIONS
from solvers.model.expressions.graph import ExpressionError, Node, walk
from solvers.model.written.scalars import signed_terms
from solvers.spec import limits

_ONE = graph.number(1)
_TURNING = ("abs", "sin", "cos", "tan", "cosh", "lgamma", "tgamma")
_POLYNOMIAL = ("", "+", "-", "negative", "*", "^2", "^3", "^4")


def is_linear(node: Node) -> bool:
    return graph.is_affine(node, lambda child: bool(child.variables))


def components(body: Node) -> list[Node]:
    """Return the log density again for each term of a mixture, with that term alone.

    No search could find a narrow component that is far from the others, but each by itself
    has one peak.
    """
    found, opened = [], set[Node]()
    for node in reversed([*walk([body])]):
        if node.variables and node.function_name in ("log", "log1p") and node not in opened:
            parts = _parts(node.inputs[0], opened) + [_ONE] * (node.function_name == "log1p")
            curved = [part for part in parts if not _is_polynomial(part)]
            if len(curved) > 1 or (len(parts) > 1 and not all(map(_is_monotone, curved))):
                sizes = (graph.apply(FUNCTIONS["abs"], part) for part in curved)
                alone = (graph.apply(FUNCTIONS["log"], size) for size in sizes)
                found += [graph.substitute(body, {node: log}) for log in alone]
    return _few(found, "components")


def _parts(node: Node, opened: set[Node]) -> list[Node]:
    """Multiply out a sum, through any logarithms of sums, which are added to `opened`."""
    name, inputs = node.function_name if node.variables else "", node.inputs
    if name in ("+", "-"):
        return _parts(inputs[0], opened) + _parts(inputs[1], opened)
    if name in ("*", "/"):
        right = _parts(inputs[1], opened) if name == "*" else inputs[1:]
        pairs = product(_parts(inputs[0], opened), right)
        return _few([graph.operate(name, *pair) for pair in pairs], "components", slack=4)
    if name == "where":
        choices = [*_parts(inputs[1], opened), *_parts(inputs[2], opened)]
        return choices if len(choices) > 2 else [node]
    for sign, term in signed_terms(inputs[0]) if name == "exp" else ():
        if sign > 0 and term.variables and term.function_name == "log":
            parts = _parts(term.inputs[0], opened)
            if sum(not _is_polynomial(part) for part in parts) > 1:
                opened.add(term)
                rest = graph.substitute(node, {term: graph.number(0)})
                pairs = product(_parts(rest, opened), parts)
                return _few([graph.operate("*", *pair) for pair in pairs], "components", slack=4)
    return [node]


def _is_polynomial(node: Node) -> bool:
    return all(
        part.function_name in _POLYNOMIAL
        or (part.function_name == "/" and not part.inputs[1].variables)
        for part in walk([node])
        if part.variables
    )


def _is_monotone(node: Node) -> bool:
    """Return whether the outcome stands once, and in nothing that turns."""

    def rule(part: Node, inputs: list[bool]) -> bool:
        if not part.variables or is_linear(part):
            return True
        name, varying = part.function_name, [child for child in part.inputs if child.variables]
        is_even_power = name[1:].lstrip("-").isdigit() and int(name[1:]) % 2 == 0
        return all(inputs) and len(varying) == 1 and not (is_even_power or name in _TURNING)

    return graph.fold([node], rule)[0]


def needs_positive_outcome(body: Node, outcome: Node) -> bool:
    """Return whether a multiple of the outcome stands, unguarded, under a logarithm or a root."""

    def is_multiple(node: Node) -> bool:
        varying = [child for child in node.inputs if child.variables]
        is_product = node.function_name in ("*", "/") and len(varying) == 1
        return node == outcome or (is_product and is_multiple(varying[0]))

    roots = (node for node in walk([body]) if node.function_name in ("log", "sqrt"))
    return not kinks(body) and any(is_multiple(node.inputs[0]) for node in roots)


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
    if not all(map(_is_monotone, found)):
        raise ExpressionError(
            "A comparison, `abs`, `fmin` or `fmax` may switch at several outcomes, which could "
            "not all be found. Use the outcome once in each, as in abs(z) < k for z^2 < k^2"
        )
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
