"""Check a model's specification, and build its formulas."""

from collections.abc import Callable, Mapping

import numpy as np

from solvers.model.expressions.graph import Node, Op
from solvers.model.expressions.habits import RANDOM_EFFECT
from solvers.model.expressions.parser import parse_expression, parse_scalar
from solvers.model.expressions.scope import Scope
from solvers.model.model import Formulas, Model
from solvers.model.observations.read import read_observation
from solvers.model.observations.statement import Design, Statement
from solvers.model.points import assign
from solvers.model.space import Bounds, Space
from solvers.model.terms import Condition, Contribution, Term, given_matrix
from solvers.spec import limits
from solvers.spec.errors import Refusal, listed, pointer_to
from solvers.spec.fields import Floats
from solvers.spec.model import ModelSpec


def build_model(spec: ModelSpec, designs: Mapping[int, Design] | None = None) -> Model:
    """`designs` replace the counts and the limits of the statements at their positions."""
    space, bounds, reference = _parameters(spec)
    constants, designs = dict(spec.constants), designs or {}
    scope = scope_of(spec, space)
    parts = [
        read_observation(Statement(observation, position, scope, constants, designs.get(position)))
        for position, observation in enumerate(spec.observations or [])
    ]
    if spec.information is not None:
        parts = [_given_information(spec.information, space, scope)]
    terms = [term for part in parts for term in part.terms]
    conditions = [condition for part in parts for condition in part.conditions]
    _require_every_parameter_seen(space, terms)

    shapes = tuple((name, value.shape) for name, value in constants.items())
    varying = tuple(condition for condition in conditions if condition.value.parameters)
    model = Model(
        spec, Formulas(space, shapes, tuple(terms), varying), scope, constants, bounds, reference
    )
    for condition in conditions:
        if _is_broken_outright(condition, model):
            detail = f"The model is invalid: {condition.complaint}."
            raise Refusal("invalid_model", detail, condition.pointer)
    return model


def _is_broken_outright(condition: Condition, model: Model) -> bool:
    """Return whether the fault is the model's own, so that no choice of point is a remedy."""
    if not condition.value.parameters:
        return model.broken_condition(model.reference, [condition]) is not None
    if not condition.is_identity:
        return False
    trials = model.bounds.constrain(np.random.default_rng(0).normal(size=(model.space.size, 4)))
    return any((model.value_at(condition.value, point) <= 0).any() for point in trials.T)


def _parameters(spec: ModelSpec) -> tuple[Space, Bounds, Floats]:
    declared = spec.parameters
    sizes = [parameter.size or 1 for parameter in declared.values()]
    limits.require_within(
        sum(sizes), limits.PARAMETERS, "parameters", "Use a smaller model.", "/model/parameters"
    )
    space = Space(tuple((name, (p.size,) if p.size else ()) for name, p in declared.items()))
    lower = [-np.inf if p.lower is None else p.lower for p in declared.values()]
    upper = [np.inf if p.upper is None else p.upper for p in declared.values()]
    bounds = Bounds(np.repeat(lower, sizes)[:, None], np.repeat(upper, sizes)[:, None])
    reference = np.full(space.size, np.nan)
    for name, parameter in declared.items():
        if parameter.reference is not None:
            pointer = pointer_to("model", "parameters", name, "reference")
            assign(reference, name, parameter.reference, space, bounds, pointer)
    return space, bounds, reference


def scope_of(spec: ModelSpec, space: Space, new_scope: Callable[..., Scope] = Scope) -> Scope:
    nodes = {name: Node(Op.PARAMETER, shape, payload=name) for name, shape in space.declared}
    scope = new_scope(nodes, spec.constants)

    def claim(section: str, name: str) -> str:
        pointer = pointer_to("model", section, name)
        if name in nodes:
            raise Refusal("duplicate_name", f"{name!r} is declared twice. Rename one.", pointer)
        return pointer

    for name, value in spec.constants.items():
        pointer = claim("constants", name)
        limits.require_within(value.size, limits.ARRAY_ELEMENTS, "numbers", "Use fewer.", pointer)
        nodes[name] = Node(Op.CONSTANT, value.shape, payload=name)
    observed: set[str] = set()
    for position, observation in enumerate(spec.observations or []):
        if observation.name in observed or observation.name in nodes | spec.definitions:
            detail = f"{observation.name!r} is already declared. " + (
                "A prior goes in the request's `prior`, not among the observations. "
                f"{RANDOM_EFFECT}."
                if observation.name in space.shapes
                else "Rename one. A prior needs no data: give the sample size as `count`."
            )
            raise Refusal("duplicate_name", detail, pointer_to("model", "observations", position))
        observed.add(observation.name)
        if observation.log_density is not None:
            nodes[observation.name] = Node(Op.VARIABLE, (), payload=observation.name)

    for name, text in spec.definitions.items():
        nodes[name] = parse_expression(text, scope, claim("definitions", name))
    scope.hide_outcomes(observed)
    return scope


def _given_information(rows: list[list[str]], space: Space, scope: Scope) -> Contribution:
    pointer = "/model/information"
    if len(rows) != space.size or any(len(row) != space.size for row in rows):
        detail = (
            f"Give a square matrix, with a row and a column for each of: {listed(space.labels)}."
        )
        raise Refusal("invalid_model", detail, pointer)
    matrix = [
        [parse_scalar(text, scope, f"{pointer}/{a}/{b}") for b, text in enumerate(row)]
        for a, row in enumerate(rows)
    ]
    elements = [parse_scalar(label, scope, pointer) for label in space.labels]
    return given_matrix(elements, matrix, pointer)


def _require_every_parameter_seen(space: Space, terms: list[Term]) -> None:
    seen = frozenset().union(*(term.parameters for term in terms))
    for name in space.shapes:
        if name not in seen:
            detail = (
                f"{name!r} enters no observation, so the information is singular. "
                "Use it in one, or remove it."
            )
            raise Refusal("singular_information", detail, pointer_to("model", "parameters", name))
