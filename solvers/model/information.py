"""Expected Fisher information by the chain rule: the sum over the terms of J' G J."""

from functools import cached_property, partial
from itertools import combinations

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from scipy.cluster.hierarchy import DisjointSet

from solvers.model import tiles
from solvers.model.derivatives import Rows, along, by_name
from solvers.model.expressions.evaluate import Values, evaluate, rounding_errors
from solvers.model.model import Formulas
from solvers.model.structure import Structure
from solvers.model.tiles import Factorisation, Matrix, Vector
from solvers.spec.status import Status

_ROUNDING = float(np.finfo(np.float64).eps)
# With less than three digits left, the matrix cannot be told from a singular one.
_SINGULAR_NOISE = 1e-3


class Information:
    """The information at a batch of points, about the parameters in the structure's groups."""

    def __init__(self, formulas: Formulas, structure: Structure, values: Values) -> None:
        self._formulas, self._structure, self._values = formulas, structure, values
        self._rows = [Rows(term, structure) for term in structure.row_blocks if term.metric]
        self.matrix: Matrix = {}
        self._uncertainty: Vector = {}  # of the diagonal, before any of its parts cancel
        for rows in self._rows:
            self._add_term(rows)

    def _add_term(self, rows: Rows) -> None:
        jacobians = {index: rows.jacobian(index, self._values) for index in rows.groups}
        uncertainty = self._metric_uncertainty(rows)
        for j in rows.groups:
            weighted = rows.metric_times(jacobians[j], self._values)
            for i in (index for index in rows.groups if index >= j):
                for argument in sorted(jacobians[i].keys() & weighted.keys()):
                    left, right = jacobians[i][argument][:, None], weighted[argument][None]
                    if rows.keeps_blocks(i, j):
                        tile = rows.gather(left * right, i, j)
                    else:
                        tile = tiles.product(left, right, pool=True)
                    tiles.add_to(self.matrix, (i, j), tile)
            for argument in sorted(jacobians[j].keys() & uncertainty.keys()):
                size = jacobians[j][argument][:, None] ** 2 * uncertainty[argument]
                tiles.add_to(self._uncertainty, j, rows.gather(size, j))

    def _metric_uncertainty(self, rows: Rows) -> dict[int, Array]:
        """Return the rounding error of G's diagonal, and of what is then computed from it."""
        diagonal = {a: entry for a, b, entry in rows.term.metric if a == b}
        nodes, values = list(diagonal.values()), stop_gradient(self._values)
        pairs = zip(diagonal, evaluate(nodes, values), rounding_errors(nodes, values), strict=True)
        return {a: rows.spread_out(error + _ROUNDING * abs(value)) for a, value, error in pairs}

    @cached_property
    def factorisation(self) -> Factorisation:
        """Factorise, with room for each entry of the inverse that a term's derivative meets."""
        groups, matrix = self._structure.groups, dict(self.matrix)
        connected = DisjointSet(range(len(groups)))
        for pair in matrix:
            connected.merge(*pair)
        for term in self._structure.row_blocks:
            for j, i in combinations(self._structure.groups_in(term.parameters), 2):
                if (i, j) not in matrix and connected.connected(i, j):
                    blocks = self._structure.blocks if groups[j].per_block else 1
                    matrix[i, j] = jnp.zeros((groups[i].size, groups[j].size, blocks, 1))
        return Factorisation(matrix, groups)

    @cached_property
    def inverse(self) -> Matrix:
        return self.factorisation.selected_inverse()

    @cached_property
    def variances(self) -> Vector:
        """Return the diagonal of the inverse."""
        return {index: tiles.diagonal(self.inverse[index, index]) for index in self._uncertainty}

    @cached_property
    def noise(self) -> Array:
        """Estimate the relative rounding error of the inverse, by variance inflation factors.

        It does not depend on units, and is also the absolute error of the log determinant.
        """
        return tiles.total(self.variances[i] * s for i, s in self._uncertainty.items())

    @property
    def entry_noise(self) -> Array:
        """Estimate the relative rounding error of the matrix's own entries."""
        noise = jnp.zeros(1)
        for index, error in self._uncertainty.items():
            ratios = error / jnp.abs(tiles.diagonal(self.matrix[index, index]))
            noise = jnp.maximum(noise, jnp.where(error > 0, ratios, 0).max(axis=(0, 1, 2)))
        return noise

    def status(self) -> Array:
        regular = self.factorisation.is_positive_definite() & (self.noise < _SINGULAR_NOISE)
        status = jnp.where(regular, Status.OK, Status.SINGULAR_INFORMATION)
        return jnp.where(self._formulas.is_valid(self._values), status, Status.INVALID_MODEL)

    def derivative_times(self, vector: Vector) -> Matrix:
        """Return the derivative of I @ vector, with the vector held fixed, as a folded triangle."""
        direction = by_name(vector, self._structure, self._formulas.space)
        derivative: Matrix = {}
        for rows in self._rows:
            moving = {name: direction[name] for name in direction if name in rows.term.parameters}
            if moving:
                rows.add_derivative(derivative, partial(_times, rows, moving), self._values)
        return derivative

    def dense(self, points: int) -> Array:
        """Return the whole matrix, of shape (parameters, parameters, points)."""
        size = self._formulas.space.size
        dense = jnp.zeros((size, size, points))
        for (i, j), tile in self.matrix.items():
            rows, columns = self._positions(i)[:, None], self._positions(j)[None]
            tile = jnp.broadcast_to(tile, (*tile.shape[:3], points))
            dense = dense.at[rows, columns].set(tile).at[columns, rows].set(tile)
        return dense

    def _positions(self, index: int) -> np.ndarray:
        """Return where a group's parameters stand in the flat vector, as (group, blocks or 1)."""
        group, places = self._structure.groups[index], self._formulas.space.places
        flat = [places[name][element] for name, elements in group.members for element in elements]
        return np.reshape(flat, (group.size, -1))


def _times(rows: Rows, direction: Values, values: Values) -> dict[int, Array]:
    """Return J' G J @ direction by group, with the rows kept apart where blocks need them."""
    change = along(partial(rows.arguments, frozenset(direction)), values, direction)
    weighted = rows.metric_times(change, values)
    result: dict[int, Array] = {}
    for index in rows.groups:
        jacobian = rows.jacobian(index, values)
        for argument in sorted(jacobian.keys() & weighted.keys()):
            left, right = jacobian[argument], weighted[argument]
            if len(left) > 1 and not rows.keeps_blocks(*rows.groups):
                tiles.add_to(result, index, jnp.einsum("grz,rz->gz", left, right)[:, None])
            else:
                tiles.add_to(result, index, left * right)
    return result
