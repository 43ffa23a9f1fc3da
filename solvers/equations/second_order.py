"""The field that second-order quantile matching adds to η."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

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
    size: Array  # of its terms, before they cancel
    error: Array  # from the third moments
    status: Array


class _Covectors(NamedTuple):
    bend: Vector  # Hη/N
    stretch: Vector  # ∇(ηᵀIη), at fixed η
    skew: Vector  # t
    error: Array
    failed: Array


def second_order_field(information: Information, heading: Heading) -> SecondOrder:
    """Return w = (I⁻¹ − ηηᵀ)(∇log N + t/2) + (t·η) η/6, where t = T(η, η, ·).

    With H the Hessian of ψ, ∇log N = Hη/N − ∇(ηᵀIη)/2 at fixed η. So w is a true vector field,
    whatever the interest and the coordinates.
    """
    eta, solve = heading.velocity, information.factorisation.solve
    bend, stretch, skew, error, failed = unfused(partial(_covectors, information, heading), eta)
    pull = dict(bend)
    for index in skew:
        add_to(pull, index, (skew[index] - stretch[index]) / 2)
    skewness = tiles.dot(skew, eta)
    share = skewness / 6 - tiles.dot(pull, eta)
    velocity = solve(pull)
    for index, tile in eta.items():
        add_to(velocity, index, share * tile)

    size = sum(jnp.sqrt(jnp.abs(tiles.dot(term, solve(term)))) for term in (bend, stretch, skew))
    failed |= ~jnp.isfinite(skewness + error)
    status = jnp.where(failed, Status.NO_THIRD_MOMENTS, Status.OK)
    return SecondOrder(velocity, stop_gradient(jnp.asarray(size)), error, status)


def _covectors(information: Information, heading: Heading, eta: Vector) -> _Covectors:
    values, structure = information.values, information.structure
    direction = by_name(eta, structure, information.space)
    turn = along(heading.gradient, values, direction)
    stretch: Vector = {}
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
            for total, gradient in zip((stretch, skew), gradients, strict=True):
                add_to(total, index, rows.gather(gradient[:, None], index))
    bend = {index: tile * heading.per_length for index, tile in turn.items()}
    return _Covectors(bend, stretch, skew, error, failed)


def _potentials(
    rows: Rows, metric: LocalMetric, third: Skew, direction: Values, values: Values
) -> tuple[Array, Array]:
    """Return a term's rows of ηᵀIη, and rows whose gradient is its part of t."""
    change = along(partial(rows.arguments, frozenset(direction)), values, direction)
    arguments = rows.arguments(rows.term.parameters, values)
    return inner(change, metric.times(change, values)), third.potential(arguments, values)
