"""Read a boundary surface, and choose the way in which the prior is carried from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from solvers.equations.field import MEASURE, Fields
from solvers.model.expressions import graph
from solvers.model.expressions.graph import Node, Op
from solvers.model.expressions.monotone import core_of, solved_for_core
from solvers.model.expressions.parser import parse_equation
from solvers.model.model import Inputs, Model
from solvers.spec.errors import Refusal
from solvers.transport.characteristics import Characteristics
from solvers.transport.paths import Paths
from solvers.transport.spans import Parallel

POINTER = "/prior/boundary/surface"


@dataclass(frozen=True)
class Span:
    """The directions along which a criterion fixes the prior."""

    fields: Fields  # a basis, and then the criterion's other fields
    rank: int
    interests: tuple[Node, ...]
    measure: str | None = None  # the name of the flow's measure, if a surface may be a level of it


@dataclass(frozen=True)
class Surface:
    text: str | list[str]
    levels: tuple[Node, ...]  # zero on the surface
    transport: Characteristics | Paths
    inputs: Inputs  # with the numbers in the equations


def read_surface(text: str | list[str], model: Model, span: Span, inputs: Inputs) -> Surface:
    with model.scope.with_names({span.measure: MEASURE} if span.measure else {}):
        if isinstance(text, str):
            sides = [_sides(text, model, POINTER)]
        else:
            sides = [_sides(equation, model, f"{POINTER}/{k}") for k, equation in enumerate(text)]
    if len(sides) != span.rank:
        wanted = "one equation" if span.rank == 1 else f"a list of {span.rank} equations"
        detail = (
            f"This criterion has rank {span.rank}, so its surface is {wanted}, and this has "
            f"{len(sides)}. Leave `surface` out to see the default one in the answer."
        )
        raise Refusal("invalid_surface", detail, POINTER)
    monotone, levels = _is_crossed_once(sides, model, span), []
    for position, (left, right) in enumerate(sides):
        names = left.parameters | right.parameters
        if MEASURE.payload in names and (left != MEASURE or right.parameters):
            detail = f"Set `{span.measure}` equal to a number, as in {span.measure} = 2."
            raise Refusal("invalid_surface", detail, POINTER)
        label = model.scope.source_of(left)
        if span.rank == 1 and not monotone and label in model.space.labels:
            left = _coordinate(label, model)
        level, numbers = graph.lift_numbers(graph.operate("-", left, right), f"surface {position}")
        levels.append(level)
        inputs = inputs.with_constants(numbers)
    if span.rank > 1:
        return Surface(text, tuple(levels), Paths(span.fields, tuple(levels), monotone), inputs)
    is_eta = span.interests and not span.fields.names[1:]  # which never vanishes
    field = span.fields if is_eta else Parallel(span.fields)
    return Surface(text, tuple(levels), Characteristics(field, levels[0], monotone), inputs)


def _sides(text: str, model: Model, pointer: str) -> tuple[Node, Node]:
    left, right = parse_equation(text, model.scope, pointer)
    if not left.parameters:
        left, right = right, left
    if not left.parameters:
        raise Refusal("invalid_surface", "This names no parameter. Give one, as in s = 1.", pointer)
    return solved_for_core(left, right)


def _is_crossed_once(sides: Sequence[tuple[Node, Node]], model: Model, span: Span) -> bool:
    """That is so for levels of the interests, and for a point that linear equations fix."""
    cores = {core_of(interest).node for interest in span.interests[: span.rank]} | {MEASURE}
    levels = [graph.operate("-", left, right) for left, right in sides]
    if span.rank == model.space.size and all(map(graph.is_affine, levels)):
        return True
    return all(
        not cores.isdisjoint([core_of(level).node, graph.operate("-", right, left)])
        for level, (left, right) in zip(levels, sides, strict=True)
    )


def _coordinate(label: str, model: Model) -> Node:
    """Return one parameter as a weighted sum of all, so that such planes share a program."""
    weights = model.space.split(np.equal(model.space.labels, label).astype(float))
    terms = (
        graph.reduce(Op.SUM, graph.operate("*", graph.number(weight), model.scope.nodes[name]))
        for name, weight in weights.items()
    )
    return reduce(partial(graph.operate, "+"), terms)
