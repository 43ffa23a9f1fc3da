"""The span of a criterion's fields at a batch of points. The first few are its basis."""

from dataclasses import dataclass
from functools import reduce

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.equations.field import Fields, Flow
from solvers.model.estimates import first_failure
from solvers.model.model import Formulas, Inputs
from solvers.spec.status import Status

_MOST_MAGNIFICATION = 1e9
_NEGLIGIBLE, _NOISE_MARGIN = 1e-10, 1000


def orthonormal(flow: Flow, rank: int) -> Flow:
    """Combine the basis into fields of unit length at right angles, measured in spreads.

    A prior solves any combination of its equations, with the same combination of divergences.
    The verdict on existence came from a few probes, so the other fields are checked here too.
    """
    contradicted = jnp.array([False])
    basis: list[list[Array]] = []
    # Velocity and divergence stay apart. Joined, XLA makes one kernel that it cannot vectorise.
    for position, (velocity, divergence, *sizes) in enumerate(zip(*flow.by_field, strict=True)):
        velocity /= flow.spread
        for unit, unit_divergence, *unit_sizes in basis:
            share = reduce(jnp.add, jnp.unstack(velocity * unit))
            velocity, divergence = velocity - share * unit, divergence - share * unit_divergence
            sizes = [own + abs(share) * other for own, other in zip(sizes, unit_sizes, strict=True)]
        remainder = jnp.sqrt(reduce(jnp.add, jnp.unstack(velocity**2)))
        if position < rank:
            basis.append([part / remainder for part in (velocity, divergence, *sizes)])
        else:
            allowed = (_NEGLIGIBLE + _NOISE_MARGIN * flow.noise) * sum(sizes)
            contradicted |= ~(remainder + jnp.abs(divergence) <= allowed)

    flow = flow.with_fields(map(jnp.stack, zip(*basis, strict=True)))
    magnification = stop_gradient(flow.velocity_size).max(axis=0)
    status = first_failure(
        flow.status,
        jnp.where(magnification < _MOST_MAGNIFICATION, Status.OK, Status.RANK_DROPS),
        jnp.where(contradicted, Status.NO_PRIOR_HERE, Status.OK),
    )
    return flow._replace(
        velocity=flow.velocity * flow.spread, noise=flow.noise * magnification, status=status
    )


@dataclass(frozen=True)
class Parallel:
    """Fields of rank one: the first, with a check that it moves and that the others agree."""

    fields: Fields

    @property
    def formulas(self) -> Formulas:
        return self.fields.formulas

    @property
    def names(self) -> tuple[str, ...]:
        return self.fields.names[:1]

    @property
    def working_numbers(self) -> int:
        return self.fields.working_numbers

    def __call__(self, theta: Array, inputs: Inputs) -> Flow:
        flow = self.fields(theta, inputs)
        singular = jnp.where(flow.vanishes[0], Status.SINGULAR_FIELD, Status.OK)
        status = first_failure(flow.status, singular, orthonormal(flow, rank=1).status)
        return flow.rows([0])._replace(status=status)
