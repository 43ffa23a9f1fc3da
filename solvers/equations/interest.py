"""The parameter of interest."""

from solvers.model.expressions.graph import Node, Op
from solvers.model.expressions.parser import parse_scalar
from solvers.model.model import Model
from solvers.spec.errors import Refusal


def read_interest(text: str | None, model: Model, needed_by: str) -> Node:
    if text is None:
        detail = f"{needed_by} needs an `interest`. Add one, such as {model.space.labels[0]!r}."
        raise Refusal("interest_needed", detail, "/interest")
    interest = parse_scalar(text, model.scope, "/interest")
    if not interest.parameters:
        detail = "The interest is a constant. Give an expression of the parameters."
        raise Refusal("degenerate_interest", detail, "/interest")
    return interest


def core_of(node: Node) -> Node:
    """Strip outer increasing functions. They change neither the level sets nor the field."""
    while node.op is Op.APPLY:
        first, last, name = node.inputs[0], node.inputs[-1], node.function_name
        shifted = name in ("+", "-") and not last.parameters
        if node.payload.increasing or shifted or (name in ("*", "/") and _is_positive(last)):
            node = first
        elif (name == "+" and not first.parameters) or (name == "*" and _is_positive(first)):
            node = last
        else:
            break
    return node


def _is_positive(node: Node) -> bool:
    return node.op is Op.NUMBER and bool((node.payload > 0).all())
