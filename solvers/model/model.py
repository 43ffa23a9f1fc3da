"""A model, split into what is compiled (`Formulas`) and what is passed in (`Inputs`)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.expressions.evaluate import Values, evaluate, evaluate_at
from solvers.model.expressions.graph import Node, Op, Shape, walk
from solvers.model.expressions.scope import Scope
from solvers.model.space import Bounds, Space
from solvers.model.structure import Structure, read_structure
from solvers.model.terms import Condition, Term, in_domain
from solvers.spec.errors import listed
from solvers.spec.fields import Floats
from solvers.spec.model import ModelSpec

# The part of a branch code below this marks creases, where a field is continuous but not smooth.
_CREASES = 2**16
_EVERY_ROW = slice(None)


class Inputs(NamedTuple):
    """The numbers that can change without compiling. Each has a last axis for the points."""

    constants: dict[str, Array]
    lower: Array
    upper: Array
    reference: Array

    def with_constants(self, constants: Mapping[str, Floats]) -> Inputs:
        columns = jax.device_put({name: value[..., None] for name, value in constants.items()})
        return self._replace(constants=self.constants | columns)

    def with_reference(self, reference: Floats) -> Inputs:
        return self._replace(reference=jax.device_put(reference[:, None]))


@dataclass(frozen=True)
class Formulas:
    """The structure of a model. Equal formulas share their compiled programs."""

    space: Space
    constants: tuple[tuple[str, Shape], ...]
    terms: tuple[Term, ...]
    conditions: tuple[Condition, ...]

    def values(self, theta: Array, inputs: Inputs) -> dict[str, Array]:
        return inputs.constants | self.space.split(theta)

    def is_valid(self, values: Values) -> Array:
        valid = jnp.array([True])
        results = evaluate([condition.value for condition in self.conditions], values)
        for condition, result in zip(self.conditions, results, strict=True):
            inside = in_domain(condition.domain, result)
            valid &= inside.reshape(-1, inside.shape[-1]).all(axis=0)
        return valid

    @cached_property
    def structure(self) -> Structure:
        """That of the information about all the parameters."""
        return read_structure(self.space, self.terms, list(self.space.shapes))

    @cached_property
    def kinks(self) -> tuple[Node, ...]:
        return kinks_of(condition.value for condition in self.conditions)

    @cached_property
    def has_joints(self) -> bool:
        nodes = walk(condition.value for condition in self.conditions)
        return any(n.op is Op.APPLY and n.payload.has_joints and n.parameters for n in nodes)


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    formulas: Formulas
    scope: Scope
    constants: Mapping[str, Floats]
    bounds: Bounds
    reference: Floats  # shape (parameters,), NaN where the model gives none
    has_data: bool = False  # so that its information sets the scale on which a prior matters

    @property
    def space(self) -> Space:
        return self.formulas.space

    @cached_property
    def inputs(self) -> Inputs:
        columns = jax.device_put((self.bounds.lower, self.bounds.upper, self.reference[:, None]))
        return Inputs({}, *columns).with_constants(self.constants)

    def with_constants(self, constants: Mapping[str, Floats]) -> Model:
        shapes = tuple((name, value.shape) for name, value in constants.items())
        formulas = replace(self.formulas, constants=self.formulas.constants + shapes)
        return replace(self, formulas=formulas, constants={**self.constants, **constants})

    def with_conditions(self, conditions: Iterable[Condition]) -> Model:
        every = (*self.formulas.conditions, *conditions)
        return replace(self, formulas=replace(self.formulas, conditions=every))

    def named(self, point: Floats) -> dict[str, float | list[float]]:
        return {name: part.tolist() for name, part in self.space.split(point).items()}

    def describe(self, point: Floats, rows: np.ndarray | slice = _EVERY_ROW) -> str:
        pairs = zip(np.array(self.space.labels)[rows], point[rows], strict=True)
        return listed(f"{label} = {value:.4g}" for label, value in pairs)

    def value_at(self, node: Node, point: Floats) -> Floats:
        return evaluate_at(node, {**self.constants, **self.space.split(point)})

    def broken_condition(self, point: Floats, among: Iterable[Condition]) -> Condition | None:
        for condition in among:
            if not in_domain(condition.domain, self.value_at(condition.value, point)).all():
                return condition
        return None


def kinks_of(roots: Iterable[Node], poles: bool = False) -> tuple[Node, ...]:
    """Return the nodes at which a function of the parameters may stop being smooth."""

    def may_break(node: Node) -> bool:
        if poles and node.function_name == "/":
            return bool(node.inputs[1].parameters)
        return node.op is Op.APPLY and node.payload.branch is not None and bool(node.parameters)

    return tuple(filter(may_break, walk(roots)))


def branch_code(kinks: Sequence[Node], values: Values) -> Array:
    """Return a hash of the side of each kink that a point is on."""
    code = jnp.zeros(1, dtype=jnp.int64)
    weights = np.random.default_rng(0)
    for kink in kinks:
        operands = evaluate(kink.inputs, values)
        side = operands[1] > 0 if kink.function_name == "/" else kink.payload.branch(*operands)
        side = side.reshape(-1, side.shape[-1])
        code += jnp.sum(side * weights.integers(1, 2**40, (len(side), 1)), axis=0)
    return code * _CREASES


def with_creases(branch: Array, creases: Array) -> Array:
    return branch + creases % _CREASES


def lies_between(first: Array, second: Array) -> tuple[Array, Array]:
    """Return whether a kink, and whether a crease, separates the points of two branch codes."""
    return first // _CREASES != second // _CREASES, first % _CREASES != second % _CREASES
