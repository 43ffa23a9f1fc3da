"""The parameters of interest, and the direction in which each is estimated."""

from collections.abc import Sequence
from functools import reduce
from operator import mul

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model import tiles
from solvers.model.derivatives import Rows
from solvers.model.expressions.elements import uses_only
from solvers.model.expressions.evaluate import Values, evaluate
from solvers.model.expressions.graph import Node, Op
from solvers.model.expressions.monotone import core_of
from solvers.model.expressions.parser import as_scalar, parse_expression
from solvers.model.information import Information
from solvers.model.model import Formulas, Model, branch_code, kinks_of
from solvers.model.space import Space
from solvers.model.structure import Structure, read_structure
from solvers.model.terms import Term
from solvers.model.tiles import Vector
from solvers.spec.errors import Refusal
from solvers.spec.status import Status


def read_interests(given: str | list[str] | None, model: Model, role: str) -> tuple[Node, ...]:
    if given is None:
        remedy = f'For prediction, give "{role}": "predictive" in its place.'
        raise _interest_needed(model, f"A matching {role}", remedy)
    if isinstance(given, str):
        return (_read(given, model, "/interest"),)
    return tuple(_read(text, model, f"/interest/{k}") for k, text in enumerate(given))


def required_interests(
    given: str | list[str] | None, model: Model, needed_by: str, remedy: str = ""
) -> tuple[Node, ...]:
    if given is None:
        raise _interest_needed(model, needed_by, remedy)
    return read_interests(given, model, "prior")


def _interest_needed(model: Model, needed_by: str, remedy: str) -> Refusal:
    detail = f"{needed_by} needs an `interest`. Add one, such as {model.space.labels[0]!r}."
    return Refusal("interest_needed", f"{detail} {remedy}".strip(), "/interest")


def _read(text: str, model: Model, pointer: str) -> Node:
    node = parse_expression(text, model.scope, pointer)
    if (size := node.size) > 1:
        detail = (
            f"This has {size} elements, and an interest is one number. Use an index, sum or prod. "
            'To match several at once, give a list of expressions, such as ["b[0]", "b[1]"].'
        )
        raise Refusal("invalid_expression", detail, pointer)
    interest = as_scalar(node, pointer)
    model.scope.note_source(interest, text, 0, len(text))  # it may have been reshaped
    if not interest.parameters:
        detail = "The interest is a constant. Give an expression of the parameters."
        raise Refusal("degenerate_interest", detail, pointer)
    return interest


def rows_of_interests(
    given: str | list[str] | None, model: Model, needed_by: str, remedy: str = ""
) -> list[int]:
    """Return the flat parameter that each interest is, or is a function of."""
    rows = [
        row_of(node, model.space) for node in required_interests(given, model, needed_by, remedy)
    ]
    if None in rows:
        detail = (
            f"{needed_by} needs a parameter as the interest, since it depends on which nuisance "
            "parameters go with it. Declare the interest as a parameter, and write the one that "
            "it replaces among the `definitions`."
        )
        raise Refusal("parameter_needed", f"{detail} {remedy}".strip(), "/interest")
    if len(set(rows)) < len(rows):
        detail = "Two of these are functions of the same parameter. Remove one."
        raise Refusal("degenerate_interest", detail, "/interest")
    return [row for row in rows if row is not None]


def row_of(interest: Node, space: Space) -> int | None:
    """Return the one flat parameter that an interest is a function of, if there is just one."""
    name, *others = interest.parameters
    rows = np.array([] if others else space.places[name])
    return next((int(row) for row in rows if uses_only(interest, name, rows == row)), None)


def _as_term(interest: Node) -> Term:
    """Write a sum over the blocks as rows, so that it does not couple them."""
    core = core_of(interest).node
    rows = core.inputs[0] if core.op is Op.SUM else core
    return Term(rows.shape, (rows,))


def structure_with(formulas: Formulas, interests: Sequence[Node]) -> Structure:
    terms = [*formulas.terms, *map(_as_term, interests)]
    return read_structure(formulas.space, terms, list(formulas.space.shapes))


def branch_with(formulas: Formulas, interests: Sequence[Node], values: Values) -> Array:
    return branch_code(formulas.kinks + kinks_of(interests, poles=True), values)


class Ascent:
    """d = I⁻¹∇ψ and N² = ∇ψ·d at a batch of points, where ψ is the sum of a term's rows."""

    def __init__(self, term: Term, information: Information) -> None:
        self.rows = Rows(term, information.structure)
        gradient = self.gradient(information.values)
        self.direction = information.factorisation.solve(gradient)
        self.variance = tiles.dot(gradient, self.direction)

    def row_gradients(self, values: Values) -> dict[int, Array]:
        return {index: self.rows.jacobian(index, values)[0] for index in self.rows.groups}

    def gradient(self, values: Values) -> Vector:
        return {i: self.rows.gather(g[:, None], i) for i, g in self.row_gradients(values).items()}


class Heading(Ascent):
    """η = d / N."""

    def __init__(self, interest: Node, information: Information) -> None:
        super().__init__(_as_term(interest), information)
        values, variance = information.values, self.variance
        factors = evaluate(core_of(interest).factors, values)
        sense = reduce(mul, map(jnp.sign, factors), jnp.ones(1))
        self.per_length = sense / jnp.sqrt(variance)
        self.velocity = {index: tile * self.per_length for index, tile in self.direction.items()}

        defined = ~jnp.isnan(evaluate([interest], values)[0])
        usable = defined & (sense != 0) & (variance > 0) & (variance < jnp.inf)
        self.status = jnp.where(usable, Status.OK, Status.DEGENERATE_INTEREST)
