"""The parameter of interest."""

from solvers.model.expressions.graph import Node
from solvers.model.expressions.parser import parse_scalar
from solvers.model.model import Model
from solvers.spec.errors import Refusal


def read_interest(text: str | None, model: Model, needed_by: str) -> Node:
    if text is None:
        detail = f"{needed_by} needs an `interest`. Add one, such as {model.space.labels[0]!r}."
        raise Refusal("interest_needed", detail, "/interest")
    interest = parse_scalar(text, model.scope, "/interest")
    model.scope.note_source(interest, text, 0, len(text))  # it may have been reshaped
    if not interest.parameters:
        detail = "The interest is a constant. Give an expression of the parameters."
        raise Refusal("degenerate_interest", detail, "/interest")
    return interest
