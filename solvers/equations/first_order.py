"""Peers' equation for first-order quantile matching."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add, mul

import jax.numpy as jnp
from jax import Array

from solvers.equations.field import Flow
from solvers.model import tiles
from solvers.model.derivatives import Rows, by_name, flatten
from solvers.model.expressions.evaluate import Values, evaluate
from solvers.model.expressions.graph import Node, Op
from solvers.model.expressions.monotone import core_of
from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs, branch_code, kinks_of
from solvers.model.structure import Structure, read_structure
from solvers.model.terms import Term
from solvers.model.tiles import Matrix, Vector
from solvers.spec.status import Status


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

    @cached_property
    def _interest_term(self) -> Term:
        """Write a sum over the blocks as rows, so that it does not couple them."""
        core = core_of(self.interest).node
        rows = core.inputs[0] if core.op is Op.SUM else core
        return Term(rows.shape, (rows,))

    @cached_property
    def _structure(self) -> Structure:
        space = self.formulas.space
        return read_structure(
            space, [*self.formulas.terms, self._interest_term], list(space.shapes)
        )

    @property
    def working_numbers(self) -> int:
        return self._structure.working_numbers

    def __call__(self, theta: Array, inputs: Inputs) -> Flow:
        values, points = self.formulas.values(theta, inputs), theta.shape[-1]
        information = Information(self.formulas, self._structure, values, with_slopes=True)
        interest = Rows(self._interest_term, self._structure)

        def row_gradients(values: Values) -> dict[int, Array]:
            return {index: interest.jacobian(index, values)[0] for index in interest.groups}

        gradient = {
            i: interest.gather(rows[:, None], i) for i, rows in row_gradients(values).items()
        }
        hessian: Matrix = {}
        interest.add_derivative(hessian, row_gradients, values)
        direction = information.factorisation.solve(gradient)
        variance = tiles.total(gradient[i] * direction[i] for i in gradient)
        factors = evaluate(core_of(self.interest).factors, values)
        sense = reduce(mul, map(jnp.sign, factors), jnp.ones(1))
        per_length = sense / jnp.sqrt(variance)
        velocity = {index: tile * per_length for index, tile in direction.items()}
        change = information.derivative_times(direction)
        summands = [
            *_summands(information.inverse, velocity, 1.0, hessian),
            *_summands(information.inverse, velocity, 0.5, {k: -t for k, t in change.items()}),
        ]
        divergence = per_length * tiles.total(reduce(add, fs) * t for fs, t in summands)
        size = abs(per_length) * tiles.total(sum(map(abs, fs)) * abs(t) for fs, t in summands)

        defined = ~jnp.isnan(evaluate([self.interest], values)[0])
        usable = defined & (sense != 0) & (variance > 0) & (variance < jnp.inf)
        status = information.status()
        status = jnp.where((status == Status.OK) & ~usable, Status.DEGENERATE_INTEREST, status)
        kinks = self.formulas.kinks + kinks_of([self.interest], poles=True)
        return Flow(
            velocity=self._flat(velocity, points),
            divergence=jnp.broadcast_to(divergence, points),
            divergence_size=jnp.broadcast_to(size, points),
            spread=jnp.sqrt(self._flat(information.variances, points)),
            noise=jnp.broadcast_to(information.noise, points),
            branch=jnp.broadcast_to(branch_code(kinks, values), points),
            status=jnp.broadcast_to(status, points),
        )

    def _flat(self, vector: Vector, points: int) -> Array:
        space = self.formulas.space
        return flatten(by_name(vector, self._structure, space), space, points)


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
