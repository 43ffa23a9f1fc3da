"""Expected Fisher information by the chain rule: the sum over the terms of J' G J."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import combinations

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from scipy.cluster.hierarchy import DisjointSet

from solvers.model import tiles
from solvers.model.derivatives import Rows, along, by_name, flatten
from solvers.model.estimates import first_failure
from solvers.model.expressions.evaluate import Values
from solvers.model.inexact import Inexact, singular_where
from solvers.model.metrics import ByArgument, LocalMetric, add_to
from solvers.model.model import Formulas
from solvers.model.structure import Structure
from solvers.model.terms import Term
from solvers.model.tiles import Factorisation, Matrix, Vector
from solvers.spec.status import Status


class Information(Inexact):
    """The information at a batch of points, about the parameters in the structure's groups."""

    def __init__(
        self, formulas: Formulas, structure: Structure, values: Values, with_slopes: bool = False
    ) -> None:
        """`derivative_times` needs `with_slopes`. Differentiating from outside does not."""
        self._formulas, self.space = formulas, formulas.space
        self.structure, self.values = structure, values
        super().__init__(structure.groups, {}, {}, {}, jnp.zeros(1))
        self.terms: list[tuple[Rows, LocalMetric]] = []
        names = frozenset().union(*(group.names for group in structure.groups))
        for term in structure.row_blocks:
            varying = [a for a, node in enumerate(term.arguments) if node.parameters & names]
            if term.metric and varying:
                metric = term.metric.at(term.shape, values, varying, with_slopes)
                self.terms.append((Rows(term, structure), metric))
                self._add_term(*self.terms[-1])

    def _add_term(self, rows: Rows, metric: LocalMetric) -> None:
        jacobians = {index: rows.jacobian(index, self.values) for index in rows.groups}
        rounding, error = metric.rounding, metric.error
        self._common_noise = jnp.maximum(self._common_noise, metric.noise)
        for j, jacobian in jacobians.items():
            _add_column(self.matrix, rows, jacobians, j, metric.times(jacobian, self.values))
            doubt = {a: error[a] * jacobian[a] for a in jacobian if a in error}
            _add_column(self._error, rows, stop_gradient(jacobians), j, stop_gradient(doubt))
            for argument in sorted(jacobian.keys() & rounding.keys()):
                size = jacobian[argument][:, None] ** 2 * rounding[argument]
                add_to(self._uncertainty, j, rows.gather(size, j))

    @cached_property
    def factorisation(self) -> Factorisation:
        """Factorise, with room for each entry of the inverse that a term's derivative meets."""
        groups, matrix = self.structure.groups, dict(self.matrix)
        connected = DisjointSet(range(len(groups)))
        for pair in matrix:
            connected.merge(*pair)
        for term in self.structure.row_blocks:
            for j, i in combinations(self.structure.groups_in(term.parameters), 2):
                if (i, j) not in matrix and connected.connected(i, j):
                    blocks = self.structure.blocks if groups[j].per_block else 1
                    matrix[i, j] = jnp.zeros((groups[i].size, groups[j].size, blocks, 1))
        return Factorisation(matrix, groups)

    @property
    def term_statuses(self) -> dict[Term, Array]:
        return {rows.term: metric.status for rows, metric in self.terms}

    def model_status(self) -> Array:
        """Return whether there is a matrix at all, singular or not."""
        valid = jnp.where(self._formulas.is_valid(self.values), Status.OK, Status.INVALID_MODEL)
        return first_failure(valid, *self.term_statuses.values())

    def status(self) -> Array:
        noise = jnp.where(self.factorisation.is_positive_definite(), self.noise, jnp.inf)
        return first_failure(self.model_status(), singular_where(noise))

    def derivative_times(self, vector: Vector) -> Matrix:
        """Return the derivative of I @ vector, with the vector held fixed, as a folded triangle."""
        direction = by_name(vector, self.structure, self.space)
        derivative: Matrix = {}
        for rows, metric in self.terms:
            moving = {name: direction[name] for name in direction if name in rows.term.parameters}
            if moving:
                times = partial(_times, rows, metric, moving)
                rows.add_derivative(derivative, times, self.values, partial(times, is_pooled=True))
        return derivative

    def flat(self, vector: Vector, points: int) -> Array:
        """Return a vector with the shape (parameters, points)."""
        return flatten(by_name(vector, self.structure, self.space), self.space, points)

    def grouped(self, flat: Array) -> Vector:
        """Undo `flat`."""
        return {index: flat[places][:, None] for index, places in enumerate(self.positions)}

    def dense(self, points: int, among: Sequence[int] | None = None) -> Array:
        """Return the matrix, or some of its rows and columns, with the points last."""
        among = range(self.space.size) if among is None else among
        places = np.full(self.space.size, len(among))  # the rest fall outside, and are dropped
        places[list(among)] = np.arange(len(among))
        dense = jnp.zeros((len(among), len(among), points))
        for (i, j), tile in self.matrix.items():
            rows, columns = places[self.positions[i]][:, None], places[self.positions[j]][None]
            if max(rows.min(), columns.min()) < len(among):
                tile = jnp.broadcast_to(tile, (*tile.shape[:3], points))
                dense = dense.at[rows, columns].set(tile, mode="drop")
                dense = dense.at[columns, rows].set(tile, mode="drop")
        return dense

    @cached_property
    def positions(self) -> list[np.ndarray]:
        """Where each group's parameters stand in the flat vector, as (group, blocks or 1)."""
        places = self.space.places
        return [
            np.reshape([places[name][e] for name, part in g.members for e in part], (g.size, -1))
            for g in self.structure.groups
        ]


def _add_column(
    matrix: Matrix, rows: Rows, jacobians: dict[int, ByArgument], j: int, weighted: ByArgument
) -> None:
    """Add J' @ weighted to a column of the lower triangle."""
    for i in (index for index in rows.groups if index >= j):
        for argument in sorted(jacobians[i].keys() & weighted.keys()):
            left, right = jacobians[i][argument][:, None], weighted[argument][None]
            if rows.keeps_blocks(i, j):
                tile = rows.gather(left * right, i, j)
            else:
                tile = tiles.product(left, right, pool=True)
            add_to(matrix, (i, j), tile)


def _times(
    rows: Rows, metric: LocalMetric, direction: Values, values: Values, is_pooled: bool = False
) -> ByArgument:
    """Return J' G J @ direction by group, with the rows kept apart where blocks need them."""
    change = along(partial(rows.arguments, frozenset(direction)), values, direction)
    weighted = metric.times(change, values)
    result: dict[int, Array] = {}
    for index in rows.groups:
        if is_pooled and weighted and rows.repays_reversal(index):
            result[index] = rows.pulled_back(index, weighted, values)
            continue
        jacobian = rows.jacobian(index, values)
        for argument in sorted(jacobian.keys() & weighted.keys()):
            left, right = jacobian[argument], weighted[argument]
            if len(left) > 1 and not rows.keeps_blocks(*rows.groups):
                add_to(result, index, jnp.einsum("grz,rz->gz", left, right)[:, None])
            else:
                add_to(result, index, left * right)
    return result
