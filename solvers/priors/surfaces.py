"""Boundary surfaces: reading one, and the candidates for the default."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from solvers.equations.first_order import FirstOrderField
from solvers.model.expressions import graph
from solvers.model.expressions.graph import Node, Op
from solvers.model.expressions.monotone import core_of, solved_for_core
from solvers.model.expressions.parser import parse_equation
from solvers.model.model import Inputs, Model
from solvers.model.programs import compiled
from solvers.model.scalar import Gradient, Scalar
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.transport.characteristics import Characteristics

POINTER = "/prior/boundary/surface"
_COORDINATE_PLANES = 3


@dataclass(frozen=True)
class Surface:
    text: str
    characteristics: Characteristics
    inputs: Inputs  # with the numbers in the equation


def read_surface(text: str, model: Model, field: FirstOrderField, inputs: Inputs) -> Surface:
    left, right = parse_equation(text, model.scope, POINTER)
    if not left.parameters:
        left, right = right, left
    if not left.parameters:
        raise Refusal("invalid_surface", "This names no parameter. Give one, as in s = 1.", POINTER)
    left, right = solved_for_core(left, right)
    level = graph.operate("-", left, right)
    monotone = core_of(field.interest).node in (
        core_of(level).node,
        graph.operate("-", right, left),
    )
    if not monotone and (label := model.scope.source_of(left)) in model.space.labels:
        level = graph.operate("-", _coordinate(label, model), right)
    level, numbers = graph.lift_numbers(level, "surface")
    return Surface(text, Characteristics(field, level, monotone), inputs.with_constants(numbers))


def _coordinate(label: str, model: Model) -> Node:
    """Return one parameter as a weighted sum of all, so that such planes share a program."""
    weights = model.space.split(np.equal(model.space.labels, label).astype(float))
    terms = (
        graph.reduce(Op.SUM, graph.operate("*", graph.number(weight), model.scope.nodes[name]))
        for name, weight in weights.items()
    )
    return reduce(partial(graph.operate, "+"), terms)


def default_candidates(
    model: Model, interest: Node, reference: Floats, steepness: Floats
) -> Iterator[str]:
    """Yield surfaces through the reference, the most natural first.

    They are the interest's level surface, its tangent plane in unconstrained coordinates, and
    the coordinate planes that the field crosses most steeply.
    """
    core, wrapped, _ = core_of(interest)
    written = next(filter(model.scope.source_of, (core, *wrapped)))
    level = model.value_at(written, reference)
    if np.isfinite(level):
        yield f"{model.scope.source_of(written)} = {_number(level)}"

    theta, bounds = reference[:, None], model.bounds
    gradient = compiled(Gradient(Scalar(model.formulas, core)))
    slopes = (gradient(theta, model.inputs) / bounds.stretch(theta))[:, 0]
    rows = np.flatnonzero(slopes)
    free = bounds.unconstrain(theta)[rows, 0]
    if len(rows) > 1 and np.isfinite([slopes[rows], free]).all():
        terms = [f"{_number(slopes[row])} * {_unconstrained(model, row)}" for row in rows.tolist()]
        yield f"{' + '.join(terms).replace('+ -', '- ')} = {_number(slopes[rows] @ free)}"

    for row in np.argsort(-steepness, kind="stable")[:_COORDINATE_PLANES]:
        if steepness[row] > 0:
            yield f"{model.space.labels[row]} = {_number(reference[row])}"


def _unconstrained(model: Model, row: int) -> str:
    label = model.space.labels[row]
    lower, upper = model.bounds.lower[row, 0], model.bounds.upper[row, 0]
    above = label if lower == 0 else f"({label} - {_number(lower)})".replace("- -", "+ ")
    below = f"({_number(upper)} - {label})"
    if np.isfinite(upper):
        return f"log({above if np.isfinite(lower) else 1} / {below})"
    return f"log({above.strip('()')})" if np.isfinite(lower) else label


def _number(value: float | Floats) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")
