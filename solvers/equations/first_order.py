"""Peers' equation for first-order quantile matching."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import jax.numpy as jnp
from jax import Array

from solvers.equations.field import Flow
from solvers.equations.interest import Ascent, Heading, branch_with, structure_with
from solvers.model import tiles
from solvers.model.estimates import first_failure
from solvers.model.expressions.graph import Node
from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs
from solvers.model.structure import Structure
from solvers.model.tiles import Matrix, Vector


@dataclass(frozen=True)
class FirstOrderField:
    """η = d / N, where d = I⁻¹∇ψ and N² = ∇ψ·d.

    With H the Hessian of ψ, and M the Jacobian of I d at fixed d,

        N div η = ⟨I⁻¹ − ηηᵀ, H⟩ − ⟨I⁻¹ − ηηᵀ/2, M⟩.

    H and M are as sparse as I, so this needs only the matching entries of I⁻¹: neither the
    field's full Jacobian, nor a derivative of the factorisation.
    """

    formulas: Formulas
    interest: Node
    names = ("eta",)

    @cached_property
    def _structure(self) -> Structure:
        return structure_with(self.formulas, [self.interest])

    @property
    def working_numbers(self) -> int:
        return self._structure.working_numbers

    def __call__(self, theta: Array, inputs: Inputs) -> Flow:
        values, points = self.formulas.values(theta, inputs), theta.shape[-1]
        information = Information(self.formulas, self._structure, values, with_slopes=True)
        heading = Heading(self.interest, information)
        velocity, per_length = heading.velocity, heading.per_length
        divergence, size = divergence_terms(heading, information, velocity)
        divergence, size = per_length * divergence, abs(per_length) * size
        return Flow(
            velocity=information.flat(velocity, points)[None],
            divergence=jnp.broadcast_to(divergence, (1, points)),
            velocity_size=jnp.ones((1, points)),
            divergence_size=jnp.broadcast_to(size, (1, points)),
            spread=jnp.sqrt(information.flat(information.variances, points)),
            noise=jnp.broadcast_to(information.noise, points),
            branch=jnp.broadcast_to(branch_with(self.formulas, [self.interest], values), points),
            status=jnp.broadcast_to(first_failure(information.status(), heading.status), points),
        )


def divergence_terms(ascent: Ascent, information: Information, eta: Vector) -> tuple[Array, Array]:
    """Return N div η, or for an empty η div d, and its size before the terms cancel."""
    hessian: Matrix = {}
    ascent.rows.add_derivative(hessian, ascent.row_gradients, information.values)
    change = information.derivative_times(ascent.direction)
    summands = [
        *_summands(information.inverse, eta, 1.0, hessian),
        *_summands(information.inverse, eta, 0.5, {k: -t for k, t in change.items()}),
    ]
    total = tiles.total(reduce(add, factors) * tile for factors, tile in summands)
    return total, tiles.total(sum(map(abs, factors)) * abs(tile) for factors, tile in summands)


def _summands(
    inverse: Matrix, velocity: Vector, weight: float, folded: Matrix
) -> Iterator[tuple[list[Array], Array]]:
    """Yield ⟨inverse − weight · velocity velocityᵀ, folded⟩ as tiles, each with its factors."""
    for (i, j), tile in folded.items():
        factors = [inverse[i, j]] if (i, j) in inverse else []
        if i in velocity and j in velocity:
            factors.append(-weight * velocity[i] * tiles.transposed(velocity[j]))
        if factors:
            yield factors, tile
