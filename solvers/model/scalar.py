"""Scalar expressions of the parameters, and their gradients."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from solvers.model.expressions.evaluate import evaluate, rounding_errors
from solvers.model.expressions.graph import Node, walk
from solvers.model.model import Formulas, Inputs


@dataclass(frozen=True)
class Scalar:
    """A scalar expression, as a function of a batch of points."""

    formulas: Formulas
    node: Node

    @property
    def working_numbers(self) -> int:
        return self.formulas.space.size + max(node.size for node in walk([self.node]))

    def __call__(self, theta: Array, inputs: Inputs) -> Array:
        value = evaluate([self.node], self.formulas.values(theta, inputs))[0]
        return jnp.broadcast_to(value, theta.shape[-1])

    def rounding_error(self, theta: Array, inputs: Inputs) -> Array:
        values = jax.lax.stop_gradient(self.formulas.values(theta, inputs))
        return jnp.broadcast_to(rounding_errors([self.node], values)[0], theta.shape[-1])


@dataclass(frozen=True)
class Gradient:
    scalar: Scalar

    @property
    def working_numbers(self) -> int:
        return self.scalar.working_numbers

    def __call__(self, theta: Array, inputs: Inputs) -> Array:
        return jax.grad(lambda moved: self.scalar(moved, inputs).sum())(theta)
