"""The multivariate normal. With P the precision, G is P for the mean, and P ⊗ P / 2 for Sigma."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.model.derivatives import along
from solvers.model.expressions import graph
from solvers.model.expressions.evaluate import Values, evaluate
from solvers.model.expressions.graph import Node, Shape
from solvers.model.metrics import ByArgument, as_rows, inner
from solvers.model.observations.statement import Statement
from solvers.model.observations.zeros import without_dead_rows
from solvers.model.skewness import Motion, Skew
from solvers.model.special import ROUNDING
from solvers.model.terms import Condition, Contribution, Term, identity
from solvers.model.tiles import invert
from solvers.spec import limits
from solvers.spec.families import Domain, FamilyInfo
from solvers.spec.status import Status

_LONGEST_UNROLLED_SUM = 8


def contribution(
    family: FamilyInfo, arguments: Sequence[Node], statement: Statement
) -> Contribution:
    mean, covariance = without_dead_rows(arguments, statement.constants)
    rows, size = vector_shape(mean, covariance, statement)
    pointer = statement.pointer
    variances = graph.take(covariance, lambda at: np.diagonal(at, axis1=-2, axis2=-1)[..., None])
    sizes = graph.operate("*", variances, _transposed(variances))
    wanted = f"Sigma in {family.signature} must be {Domain.COVARIANCE}"
    conditions = [
        Condition(mean, Domain.REAL, f"mu in {family.signature} must be finite", pointer),
        Condition(variances, Domain.POSITIVE, wanted, pointer),
        identity(covariance, _transposed(covariance), sizes, wanted, pointer),
    ]
    terms = []
    if mean.parameters:
        metric = _Precision(covariance, statement.count, sides=1)
        terms.append(Term((*rows, size), (mean,), metric, metric, 1, pointer))
    if covariance.parameters:
        repeats = math.prod(rows) / math.prod(covariance.shape[:-2])
        weight = graph.operate("*", statement.count, graph.number(repeats / 2))
        metric = _Precision(covariance, weight, sides=2)
        terms.append(Term(covariance.shape, (covariance,), metric, metric, 2, pointer))
    return Contribution(terms, conditions)


def _transposed(node: Node) -> Node:
    return graph.take(node, lambda positions: positions.swapaxes(-1, -2))


def vector_shape(mean: Node, covariance: Node, statement: Statement) -> tuple[Shape, int]:
    if statement.limits:
        raise statement.refusal("A multi_normal vector cannot be censored or truncated.")
    if len(covariance.shape) not in (2, 3) or covariance.shape[-1] != covariance.shape[-2]:
        raise statement.refusal(f"Sigma has shape {covariance.shape}. Give a square matrix.")
    size, stacked = covariance.shape[-1], covariance.shape[:-2]
    remedy = "Write independent groups as the rows of mu."
    limits.require_within(size, limits.NORMAL_DIMENSIONS, "dimensions", remedy, statement.pointer)
    rows = mean.shape[:-1]
    if (
        mean.shape[-1:] not in ((), (size,))
        or len(rows) > 1
        or (rows and stacked not in ((), rows))
    ):
        raise statement.refusal(
            f"mu has shape {mean.shape}, and Sigma {covariance.shape}. Give mu {size} elements, "
            "or one row of that many for each observation."
        )
    return rows or stacked, size


@dataclass(frozen=True)
class _Precision:
    covariance: Node
    weight: Node
    sides: int  # on which P multiplies: one for a vector, and two for a matrix

    @property
    def context(self) -> tuple[Node, ...]:
        return (self.covariance,)

    @property
    def working_numbers(self) -> int:
        return self.covariance.size * self.covariance.shape[-1]

    def at(
        self, shape: Shape, values: Values, varying: Sequence[int], with_slopes: bool
    ) -> _LocalPrecision:
        return _LocalPrecision(self, shape, values)

    def along(self, motion: Motion) -> Skew:
        """T comes from G's derivative D by Sigma, since only Sigma's score is skewed.

        For Sigma alone it is -D. The mean has -D once for each of the three places of Sigma.
        """
        _, values, direction, change, metric = motion
        turned = along(partial(metric.times, change), values, direction) if self.sides == 1 else {}

        def potential(arguments: ByArgument, moved: Values) -> Array:
            return -inner(change, metric.times(change, moved)) - 2 * inner(turned, arguments)

        return Skew(potential, jnp.zeros(1), jnp.array([Status.OK]))


class _LocalPrecision:
    """Its matrices have the shape (rows or 1, size, size, points or 1)."""

    def __init__(self, metric: _Precision, shape: Shape, values: Values) -> None:
        self._metric, self._values, self._size = metric, values, shape[-1]
        self._weight = evaluate([metric.weight], values)[0]
        self._covariance = self._covariance_at(values)
        inverse, pivots = invert(jnp.moveaxis(self._covariance, 0, 2))
        self._precision = jnp.moveaxis(inverse, 2, 0)
        self.status = jnp.where(
            (pivots > 0).all(axis=(0, 1, 2)), Status.OK, Status.NOT_A_COVARIANCE
        )

        precisions, variances = (
            jnp.einsum("riiz->riz", stop_gradient(m)) for m in (self._precision, self._covariance)
        )
        self.noise = ROUNDING * (precisions * variances).sum(axis=1).max(axis=0)
        sizes = precisions if metric.sides == 1 else precisions[:, None] * precisions[:, :, None]
        sizes = sizes if len(sizes) > 1 else sizes[0]
        self.rounding = {0: as_rows(ROUNDING * self._weight * sizes, shape)}
        self.error: ByArgument = {}

    def _covariance_at(self, values: Values) -> Array:
        matrix = evaluate([self._metric.covariance], values)[0]
        return matrix.reshape(-1, self._size, self._size, matrix.shape[-1])

    def times(self, vector: ByArgument, values: Values) -> ByArgument:
        if not vector:
            return {}
        precision = self._precision
        if values is not self._values and self._metric.covariance.parameters:
            # To first order, so that no direction inverts the matrix again.
            precision -= _sandwich(precision, self._covariance_at(values) - self._covariance)
        *groups, _, points = vector[0].shape
        if self._metric.sides == 1:
            rows = vector[0].reshape(*groups, len(precision), -1, self._size, points)
            product = apply_precision(precision, rows)
        else:
            product = _sandwich(precision, vector[0].reshape(*groups, *precision.shape[:3], points))
        return {0: self._weight * product.reshape(*groups, -1, product.shape[-1])}


def apply_precision(precision: Array, rows: Array) -> Array:
    if (size := precision.shape[1]) > _LONGEST_UNROLLED_SUM:
        return jnp.einsum("rijz,...rmjz->...rmiz", precision, rows)
    first, *rest = (precision[:, None, :, j] * rows[..., j, None, :] for j in range(size))
    return sum(rest, first)


def _sandwich(precision: Array, matrix: Array) -> Array:
    return apply_precision(precision, apply_precision(precision, matrix).swapaxes(-2, -3))
