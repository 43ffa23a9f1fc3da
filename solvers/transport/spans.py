"""The span of a criterion's fields at a batch of points. The first few are its basis."""

from dataclasses import dataclass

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
    size, contradicted = len(flow.spread), jnp.array([False])
    basis: list[tuple[Array, Array]] = []
    for position, velocity in enumerate(flow.velocity):
        row = jnp.concatenate([velocity / flow.spread, flow.divergence[position, None]])
        sizes = jnp.stack([flow.velocity_size[position], flow.divergence_size[position]])
        for unit, unit_sizes in basis:
            share = jnp.sum(row[:size] * unit[:size], axis=0)
            row, sizes = row - share * unit, sizes + jnp.abs(share) * unit_sizes
        remainder = jnp.linalg.norm(row[:size], axis=0)
        if position < rank:
            basis.append((row / remainder, stop_gradient(sizes / remainder)))
        else:
            allowed = (_NEGLIGIBLE + _NOISE_MARGIN * flow.noise) * sizes.sum(axis=0)
            contradicted |= ~(remainder + jnp.abs(row[size]) <= allowed)

    rows, sizes = (jnp.stack(parts) for parts in zip(*basis, strict=True))
    magnification = sizes[:, 0].max(axis=0)
    status = first_failure(
        flow.status,
        jnp.where(magnification < _MOST_MAGNIFICATION, Status.OK, Status.RANK_DROPS),
        jnp.where(contradicted, Status.NO_PRIOR_HERE, Status.OK),
    )
    return flow._replace(
        velocity=rows[:, :size] * flow.spread,
        divergence=rows[:, size],
        velocity_size=sizes[:, 0],
        divergence_size=sizes[:, 1],
        noise=flow.noise * magnification,
        status=status,
    )


@dataclass(frozen=True)
class Parallel:
    """Fields of rank one: the first, with a check that the others agree with it."""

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
        return flow.rows([0])._replace(status=orthonormal(flow, rank=1).status)
