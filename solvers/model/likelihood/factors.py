"""The log likelihood of each kind of statement, up to a constant.

It is -inf where the data are impossible, and NaN where it cannot be computed. Data have a first
axis for their repeats.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.expressions import graph
from solvers.model.expressions.evaluate import Values, evaluate
from solvers.model.expressions.functions import Function
from solvers.model.expressions.graph import Node
from solvers.model.families import FORMULAS
from solvers.model.families.counts import LOG_CHANCES
from solvers.model.model import Formulas, Inputs
from solvers.model.observations.laws import Component
from solvers.model.observations.normal_vectors import apply_precision
from solvers.model.observations.univariate import either_outcome
from solvers.model.tiles import invert
from solvers.spec.data import Side


class Factor(Hashable, Protocol):
    @property
    def data(self) -> Node: ...

    def __call__(self, values: Values, /) -> Array:
        """Return that of each observation, with the points last."""


@dataclass(frozen=True)
class Likelihood:
    formulas: Formulas
    factors: tuple[Factor, ...]

    @property
    def working_numbers(self) -> int:
        return self.formulas.space.size + sum(factor.data.size for factor in self.factors)

    def __call__(self, theta: Array, inputs: Inputs) -> Array:
        values, points = self.formulas.values(theta, inputs), theta.shape[-1]
        total, is_impossible = jnp.zeros(points), jnp.zeros(points, dtype=bool)
        for factor in self.factors:
            each = factor(values)
            each = each.reshape(-1, each.shape[-1])
            total += each.sum(axis=0)
            is_impossible |= (each == -np.inf).any(axis=0)
        return jnp.where(is_impossible, -np.inf, total)


@dataclass(frozen=True)
class Numbers:
    """Outcomes of a law, of which some may be known only to lie to one side of their value."""

    data: Node
    component: Component
    sides: Node | None = None

    def __call__(self, values: Values) -> Array:
        law = self.component.outcomes
        x, *inputs = evaluate([self.data, *self.component.inputs], values)
        weight, total = law.log_weight(x, inputs), law.log_total(inputs)
        if self.sides is not None:
            (sides,) = evaluate([self.sides], values)
            below, above = law.log_tails(x - ((sides == Side.LEFT) & law.discrete), inputs)
            weight = jnp.where(sides == Side.LEFT, below, weight)
            weight = jnp.where(sides == Side.RIGHT, above, weight)
        return jnp.where(law.is_valid(inputs) & (total != np.inf), weight - total, -np.inf)


@dataclass(frozen=True)
class FractionalCounts:
    """Poisson's formula, which holds between the whole numbers too."""

    data: Node
    mean: Node

    def __call__(self, values: Values) -> Array:
        x, mean = evaluate([self.data, self.mean], values)
        is_valid = (mean >= 0) & (mean < np.inf)
        return jnp.where(is_valid, FORMULAS["poisson"].log_density(x, mean), -np.inf)


@dataclass(frozen=True)
class Trials:
    """Successes and failures, exact where their chance rounds to 0 or 1."""

    data: Node
    trials: Node
    log_chances: tuple[Node, Node]

    @staticmethod
    def of(data: Node, trials: Node, chance: Node) -> Trials | None:
        either, is_complement = either_outcome(chance)
        if (link := either.function_name) not in LOG_CHANCES:
            return None
        first, second = (
            graph.apply(Function(f"log chance {k} of {link}", 1, formula), *either.inputs)
            for k, formula in enumerate(LOG_CHANCES[link])
        )
        return Trials(data, trials, (second, first) if is_complement else (first, second))

    def __call__(self, values: Values) -> Array:
        x, trials, won, lost = evaluate([self.data, self.trials, *self.log_chances], values)
        total = _times(x, won) + _times(trials - x, lost)
        return jnp.where((won <= 0) & (lost <= 0), total, -np.inf)


@dataclass(frozen=True)
class Categories:
    """`data` flags, on a last axis, the categories that each outcome may have been."""

    data: Node
    chances: Node
    kept: Node  # by truncation

    def __call__(self, values: Values) -> Array:
        flags, chances, kept = evaluate([self.data, self.chances, self.kept], values)
        ratio = (flags * kept * chances).sum(axis=-2) / (kept * chances).sum(axis=-2)
        return jnp.where((chances >= 0).all(axis=-2), jnp.log(ratio), -np.inf)


@dataclass(frozen=True)
class Tallies:
    data: Node
    chances: Node

    def __call__(self, values: Values) -> Array:
        x, chances = evaluate([self.data, self.chances], values)
        return jnp.where(chances >= 0, _times(x, jnp.log(chances)), -np.inf)


@dataclass(frozen=True)
class NormalVectors:
    data: Node
    mean: Node
    covariance: Node

    def __call__(self, values: Values) -> Array:
        x, mean, covariance = evaluate([self.data, self.mean, self.covariance], values)
        size, matrices = self.data.shape[-1], math.prod(self.covariance.shape[:-2])
        covariance = covariance.reshape(matrices, size, size, -1)
        inverse, pivots = invert(jnp.moveaxis(covariance, 0, 2))
        gaps = x - mean
        gaps = gaps.reshape(len(x), matrices, -1, size, gaps.shape[-1])
        squares = (gaps * apply_precision(jnp.moveaxis(inverse, 2, 0), gaps)).sum(axis=-2)
        log_determinants = jnp.log(pivots).sum(axis=(0, 1))[:, None]
        is_valid = (pivots > 0).all(axis=(0, 1))[:, None]
        return jnp.where(is_valid, -(squares + log_determinants) / 2, -np.inf)


def _times(count: Array, log_chance: Array) -> Array:
    return jnp.where(count == 0, 0, count * log_chance)
