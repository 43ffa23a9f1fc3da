"""Determinants of an information whose rows differ in weight by any number of digits.

Far out in a regression one observation outweighs the rest, and J' G J is then singular to working
precision. Its square root √G J is not. Elimination with pivots among its rows writes that as L U,
where L' L is well conditioned (Peters and Wilkinson), and U holds the scales.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.model import tiles
from solvers.model.derivatives import by_name, flatten
from solvers.model.information import Information
from solvers.model.metrics import Entrywise
from solvers.model.model import Formulas
from solvers.model.special import ROUNDING

_MOST_PARAMETERS = 12


def has_root(formulas: Formulas) -> bool:
    """Return whether G is diagonal, and the model small and dense enough to use that."""
    is_small = formulas.space.size <= _MOST_PARAMETERS and formulas.structure.blocks == 1
    return is_small and all(
        isinstance(term.metric, Entrywise) and all(a == b for (a, b), _ in term.metric.entries)
        for term in formulas.terms
    )


def leading_determinants(
    information: Information, order: Sequence[int], points: int
) -> tuple[Array, Array]:
    """Return the logs of the leading minors, with the parameters in this order, and their noise."""
    root, weight_noise = _root(information, points)
    columns = [root[row] for row in order]
    errors = [ROUNDING * stop_gradient(jnp.abs(column)) for column in columns]
    rows, units, logs, noises = jnp.arange(len(weight_noise))[:, None], [], [], []
    while columns:
        column, error = columns.pop(0), errors.pop(0)
        best = jnp.argmax(jnp.abs(column), axis=0)[None]
        pivot = jnp.take_along_axis(column, best, axis=0)
        unit, size = column / pivot, stop_gradient(jnp.abs(column / pivot))
        blur = (error + size * jnp.take_along_axis(error, best, axis=0)) / stop_gradient(abs(pivot))
        for k, other in enumerate(columns):
            lead, lead_error = (jnp.take_along_axis(a, best, axis=0) for a in (other, errors[k]))
            more = size * lead_error + stop_gradient(jnp.abs(lead)) * (blur + ROUNDING * size)
            # The pivot's own row is exactly zero, which is what lets the lighter rows be seen.
            columns[k] = jnp.where(rows == best, 0, other - unit * lead)
            errors[k] = jnp.where(rows == best, 0, errors[k] + more)
        units.append(unit)
        logs.append(2 * jnp.log(jnp.abs(pivot[0])))
        noises.append((blur * (2 * size + blur) + weight_noise * size**2).sum(axis=0))
    gram = jnp.stack([jnp.stack([(a * b).sum(axis=0) for b in units]) for a in units])
    pivots = tiles.invert(gram[:, :, None])[1][:, 0, 0]
    noise = jnp.stack(noises) / stop_gradient(pivots)
    return jnp.cumsum(jnp.stack(logs) + jnp.log(pivots), axis=0), jnp.cumsum(noise, axis=0)


def _root(information: Information, points: int) -> tuple[Array, Array]:
    """Return √G J as (parameters, rows, points), and the relative error of each row's weight."""
    values, structure, parts, noises = information.values, information.structure, [], []
    for rows, metric in information.terms:
        jacobians = {index: rows.jacobian(index, values) for index in rows.groups}
        rounding, error = metric.rounding, metric.error
        for a in rounding:
            weight = metric.times({a: jnp.ones(1)}, values)[a]
            shape = (len(weight), points)
            slopes = {
                index: jnp.broadcast_to(by_argument[a], (len(by_argument[a]), *shape))
                for index, by_argument in jacobians.items()
                if a in by_argument
            }
            lanes = {index: tile.reshape(len(tile), -1) for index, tile in slopes.items()}
            named = by_name(lanes, structure, information.space)
            jacobian = flatten(named, information.space, len(weight) * points).reshape(-1, *shape)
            is_nil = weight == 0  # where the root has no derivative
            parts.append(jacobian * jnp.where(is_nil, 0, jnp.sqrt(jnp.where(is_nil, 1, weight))))
            noise = jnp.where(is_nil, 0, (rounding[a] + error.get(a, 0)) / weight)
            noises.append(jnp.broadcast_to(stop_gradient(noise), shape))
    return jnp.concatenate(parts, axis=1), jnp.concatenate(noises)
