"""Priors that need no characteristics."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from scipy.cluster.hierarchy import DisjointSet

from solvers.model.estimates import Estimates, first_failure
from solvers.model.expressions import graph
from solvers.model.expressions.functions import FUNCTIONS
from solvers.model.expressions.parser import parse_scalar
from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs, Model
from solvers.model.scalar import Scalar
from solvers.model.structure import Structure, structure_within
from solvers.priors.prior import LogDensity
from solvers.spec.errors import Refusal
from solvers.spec.families import FAMILIES
from solvers.spec.status import Status

RULES = ("independence", "jeffreys", "flat")


@dataclass(frozen=True)
class BlockJeffreys:
    """The product over the blocks of √det(I_block), with the other blocks at the reference."""

    formulas: Formulas
    blocks: tuple[tuple[str, ...], ...]

    @cached_property
    def _structures(self) -> list[Structure]:
        space, terms = self.formulas.space, self.formulas.terms
        return [structure_within(space, terms, block) for block in self.blocks]

    @property
    def working_numbers(self) -> int:
        return max(structure.working_numbers for structure in self._structures)

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Estimates:
        moving = self.formulas.space.split(theta)
        held = self.formulas.values(inputs.reference, inputs)
        value = error = jnp.zeros(theta.shape[-1])
        status = jnp.zeros(theta.shape[-1], dtype=int)
        for block, structure in zip(self.blocks, self._structures, strict=True):
            values = held | {name: moving[name] for name in block}
            information = Information(self.formulas, structure, values)
            value += information.factorisation.log_determinant() / 2
            error += stop_gradient(information.noise)
            status = first_failure(status, information.status())
        return Estimates(value, error, status)


@dataclass(frozen=True)
class Written:
    """A log density that the user wrote."""

    scalar: Scalar

    @property
    def working_numbers(self) -> int:
        return self.scalar.working_numbers

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Estimates:
        value = self.scalar(theta, inputs)
        status = jnp.where(jnp.isfinite(value), Status.OK, Status.PRIOR_UNDEFINED)
        return Estimates(value, self.scalar.rounding_error(theta, inputs), status)


def by_rule(rule: str, formulas: Formulas) -> LogDensity:
    if rule == "flat":
        return Written(Scalar(formulas, graph.number(0)))
    everything = (tuple(formulas.space.shapes),)
    return BlockJeffreys(formulas, everything if rule == "jeffreys" else _sharing_blocks(formulas))


def written(text: str, is_log: bool, model: Model, pointer: str) -> Written:
    if "~" in text or not FAMILIES.keys().isdisjoint(re.findall(r"\b(\w+)\([^()]*,", text)):
        detail = "Write the density itself, up to a constant: b^2 * exp(-b) for b ~ gamma(3, 1)."
        raise Refusal("invalid_expression", detail, pointer)
    node = parse_scalar(text, model.scope, pointer)
    if not is_log:
        # exp(x) overflows long before its logarithm does.
        node = (
            node.inputs[0] if node.function_name == "exp" else graph.apply(FUNCTIONS["log"], node)
        )
    return Written(Scalar(model.formulas, node))


def _sharing_blocks(formulas: Formulas) -> tuple[tuple[str, ...], ...]:
    """Join the parameters that enter the same argument of a family."""
    names = list(formulas.space.shapes)
    joined = DisjointSet(names)
    for term in formulas.terms:
        for argument in term.arguments:
            for name in argument.parameters:
                joined.merge(name, min(argument.parameters))
    return tuple(tuple(name for name in names if name in block) for block in joined.subsets())
