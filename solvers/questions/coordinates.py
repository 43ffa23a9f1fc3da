"""The coordinates in which the information is asked for, and the interests' places among them."""

from dataclasses import replace
from typing import NamedTuple

from solvers.equations.interest import read_interests, row_of, rows_of_interests
from solvers.model.expressions import graph
from solvers.model.expressions.graph import Node
from solvers.model.expressions.monotone import core_of
from solvers.model.expressions.parser import parse_expression
from solvers.model.model import Model
from solvers.model.space import Space
from solvers.spec import limits
from solvers.spec.errors import Refusal, pointer_to, quoted
from solvers.spec.requests import InformationRequest

POINTER = "/reparameterisation"


class Coordinates(NamedTuple):
    labels: list[str]
    rows: tuple[int, ...]  # of the interests
    is_listed: bool  # whether they are given as a list
    nodes: tuple[Node, ...] = ()  # of new coordinates

    @property
    def interest(self) -> str | list[str] | None:
        names = [self.labels[row] for row in self.rows]
        return names if self.is_listed and names else next(iter(names), None)


def read_coordinates(request: InformationRequest, model: Model) -> tuple[Coordinates, list[str]]:
    """Return them, with a warning if the interest is not among them."""
    interest, labels = request.interest, model.space.labels
    if request.reparameterisation:
        return _new_coordinates(request.reparameterisation, interest, model), []
    if interest is None and request.region is None:
        return Coordinates(labels, (), False), []
    what = "`relative_information`" if request.region is None else "The orthogonality index"
    try:
        rows = rows_of_interests(interest, model, what, "Or give a `reparameterisation`.")
    except Refusal as refusal:
        if refusal.code != "parameter_needed" or request.region is not None:
            raise
        return Coordinates(labels, (), False), [refusal.detail]  # the matrix stands without it
    return Coordinates(labels, tuple(rows), isinstance(interest, list)), []


def _new_coordinates(
    texts: dict[str, str], interest: str | list[str] | None, model: Model
) -> Coordinates:
    size = model.space.size
    limits.require_within(
        size, limits.NEW_COORDINATES, "parameters to map", "Write the model in them.", POINTER
    )
    nodes = {name: _read(name, text, model) for name, text in texts.items()}
    space = Space(tuple((name, node.shape) for name, node in nodes.items()))
    if (count := sum(node.size for node in nodes.values())) != size:
        detail = (
            f"This gives {count:,} coordinate(s), and the model has {size:,}, so the map is "
            'singular. Give as many, with those that stay as they are, such as "b": "b".'
        )
        raise Refusal("singular_map", detail, POINTER)
    first = next(iter(nodes.values()))
    if interest is None:
        limits.require_within(first.size, limits.INTERESTS, "interests", "Put one first.", POINTER)
        rows, is_listed = range(first.size), bool(first.shape)
    else:
        _require_interests_first(interest, nodes, space, model)
        is_listed = isinstance(interest, list)
        rows = range(len(interest) if is_listed else 1)
    return Coordinates(space.labels, tuple(rows), is_listed, tuple(nodes.values()))


def _read(name: str, text: str, model: Model) -> Node:
    pointer = pointer_to("reparameterisation", name)
    try:
        node = parse_expression(text, model.scope, pointer)
    except Refusal as refusal:
        hint = " Each new coordinate is written in the model's own names." * (
            refusal.code == "unknown_name"
        )
        raise replace(refusal, detail=refusal.detail + hint) from None
    if len(node.shape) > 1:
        detail = f"This has shape {node.shape}. Give a number or a vector."
        raise Refusal("invalid_expression", detail, pointer)
    if not node.parameters:
        detail = "This is a constant, so the map is singular. Give a function of the parameters."
        raise Refusal("singular_map", detail, pointer)
    return node


def _require_interests_first(
    interest: str | list[str], nodes: dict[str, Node], space: Space, model: Model
) -> None:
    """An interest may be written in the old names, or be a new one."""

    def element(row: int) -> Node:
        name = space.names[row]
        position = row - space.places[name].start
        return (
            graph.take(nodes[name], lambda at: at[position]) if nodes[name].shape else nodes[name]
        )

    def is_at(row: int, text: str) -> bool:
        if text.strip() == space.labels[row]:
            return True
        if text.strip() in space.labels and text.strip() not in model.space.labels:
            return False
        pair = read_interests(text, model, "prior")[0], element(row)
        places = {row_of(node, model.space) for node in pair}
        return len({core_of(node).node for node in pair}) == 1 or (
            len(places) == 1 and None not in places
        )

    for row, text in enumerate([interest] if isinstance(interest, str) else interest):
        if row >= space.size or not is_at(row, text):
            detail = (
                f"The new coordinates start with the interests, in order, and {quoted(text)} is "
                "not in its place. Write it there as it is in `interest`, or leave `interest` out."
            )
            raise Refusal("invalid_request", detail, POINTER)
