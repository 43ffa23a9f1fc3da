"""The field that second-order quantile matching adds to η."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from solvers.equations.interest import Heading
from solvers.model import tiles
from solvers.model.derivatives import Rows, along, along_group, by_name
from solvers.model.expressions.evaluate import Values
from solvers.model.information import Information
from solvers.model.metrics import LocalMetric, add_to, inner
from solvers.model.programs import unfused
from solvers.model.skewness import Motion, Skew
from solvers.model.tiles import Vector
from solvers.spec.status import Status


class SecondOrder(NamedTuple):
    velocity: Vector
    error: Array  # from the third moments
    status: Array


def second_order_field(information: Information, heading: Heading) -> SecondOrder:
    """Return w = (I⁻¹ − ηηᵀ)(∇log N + t/2) + (t·η) η/6, where t = T(η, η, ·).

    With H the Hessian of ψ, ∇log N = Hη/N − ∇(ηᵀIη)/2 at fixed η. So w is a true vector field,
    whatever the interest and the coordinates.
    """
    eta = heading.velocity
    pull, skew, error, failed = unfused(partial(_covectors, information, heading), eta)
    skewness = tiles.dot(skew, eta)
    share = skewness / 6 - tiles.dot(pull, eta)
    velocity = information.factorisation.solve(pull)
    for index, tile in eta.items():
        add_to(velocity, index, share * tile)
    failed |= ~jnp.isfinite(skewness + error)
    return SecondOrder(velocity, error, jnp.where(failed, Status.NO_THIRD_MOMENTS, Status.OK))


def _covectors(
    information: Information, heading: Heading, eta: Vector
) -> tuple[Vector, Vector, Array, Array]:
    """Return ∇log N + t/2, then t, its error, and where it could not be had."""
    values, structure = information.values, information.structure
    direction = by_name(eta, structure, information.space)
    bend = along(heading.gradient, values, direction)
    pull = {index: tile * heading.per_length for index, tile in bend.items()}
    skew: Vector = {}
    error, failed = jnp.zeros(1), jnp.array([False])
    for rows, metric in information.terms:
        assert rows.term.skewness is not None
        moving = {name: direction[name] for name in direction if name in rows.term.parameters}
        change = along(partial(rows.arguments, frozenset(moving)), values, moving)
        if not change:
            continue
        third = rows.term.skewness.along(Motion(rows.term.shape, values, moving, change, metric))
        error, failed = error + third.error, failed | (third.status != Status.OK)
        potentials = partial(_potentials, rows, metric, third, moving)
        for index in rows.groups:
            gradients = along_group(potentials, values, structure.groups[index])
            stretch, own_skew = (rows.gather(gradient[:, None], index) for gradient in gradients)
            add_to(skew, index, own_skew)
            add_to(pull, index, (own_skew - stretch) / 2)
    return pull, skew, error, failed


def _potentials(
    rows: Rows, metric: LocalMetric, third: Skew, direction: Values, values: Values
) -> tuple[Array, Array]:
    """Return a term's rows of ηᵀIη, and rows whose gradient is its part of t."""
    change = along(partial(rows.arguments, frozenset(direction)), values, direction)
    arguments = rows.arguments(rows.term.parameters, values)
    return inner(change, metric.times(change, values)), third.potential(arguments, values)
