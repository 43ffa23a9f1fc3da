"""Interpret graphs with JAX. A node of shape S gives an array of shape (*S, points or 1)."""

from collections.abc import Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.expressions.graph import Node, Op, fold, walk
from solvers.spec.fields import Floats

Values = Mapping[str, Array]
# Shorter products are written out, so that they fuse with their neighbours.
_SHORTEST_DOT = 8
_UNIT_ROUNDOFF = 2.0**-53


def evaluate(roots: Sequence[Node], values: Values) -> list[Array]:
    """Evaluate the roots, given the parameters and constants by name."""
    return fold(roots, lambda node, inputs: _value(node, inputs, values))


def evaluate_at(node: Node, named: Mapping[str, Floats]) -> Floats:
    """Evaluate one node at one point. This runs op by op, so keep it off hot paths."""
    leaves = (leaf.payload for leaf in walk([node]) if leaf.op in (Op.CONSTANT, Op.PARAMETER))
    values = {name: jax.device_put(np.asarray(named[name])[..., None]) for name in leaves}
    return np.asarray(evaluate([node], values)[0])[..., 0]


def rounding_errors(roots: Sequence[Node], values: Values) -> list[Array]:
    """Bound each root's absolute rounding error to first order, with exact names and numbers."""
    return _carried(roots, values, {}, _UNIT_ROUNDOFF)


def slope_sizes(roots: Sequence[Node], values: Values, direction: Values) -> list[Array]:
    """Return each root's derivative as it would be if none of its terms cancelled."""
    return _carried(roots, values, direction, 0.0)


def _carried(roots: Sequence[Node], values: Values, errors: Values, roundoff: float) -> list[Array]:
    def rule(node: Node, inputs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        operands = [operand for operand, _ in inputs]
        value = _value(node, operands, values)
        rounds = inputs and node.op not in (Op.STACK, Op.TAKE)
        error = roundoff * jnp.abs(value) if rounds else jnp.zeros_like(value)
        if node.op is Op.PARAMETER and node.payload in errors:
            error += errors[node.payload]
        if node.op is not Op.APPLY:
            operands = [jnp.abs(operand) for operand in operands]  # errors must not cancel

        def varied(position: int, operand: Array) -> Array:
            return _value(node, [*operands[:position], operand, *operands[position + 1 :]], values)

        for position, (child, (_, carried)) in enumerate(zip(node.inputs, inputs, strict=True)):
            if child.inputs or (errors and child.parameters):
                change = jax.jvp(partial(varied, position), (operands[position],), (carried,))[1]
                error += jnp.abs(change)
        # NaN is an infinite slope times no error, or a value that fails by itself.
        return value, jnp.where(jnp.isnan(error) | jnp.isinf(value), 0, error)

    return [error for _, error in fold(roots, rule)]


def _value(node: Node, inputs: Sequence[Array], values: Values) -> Array:
    match node.op:
        case Op.NUMBER:
            return jnp.asarray(node.payload[..., None])
        case Op.CONSTANT | Op.PARAMETER | Op.VARIABLE:
            return values[node.payload]
        case Op.APPLY:
            return jnp.asarray(node.payload.apply(*inputs))
        case Op.STACK:
            return jnp.stack(jnp.broadcast_arrays(*inputs))
        case Op.TAKE:
            return _take(_flat(inputs[0]), node.payload)
        case Op.MATMUL:
            return matmul(*inputs).reshape(*node.shape, -1)
        case Op.SUM:
            return _flat(inputs[0]).sum(axis=0)
        case Op.PRODUCT:
            return _flat(inputs[0]).prod(axis=0)


def _flat(value: Array) -> Array:
    return value.reshape(-1, value.shape[-1])


def _take(flat: Array, positions: np.ndarray) -> Array:
    first = int(positions.flat[0])
    if np.array_equal(positions.ravel(), first + np.arange(positions.size)):
        return flat[first : first + positions.size].reshape(*positions.shape, -1)
    return flat[positions]


def matmul(left: Array, right: Array) -> Array:
    """Multiply at each point. The result has the shape (rows, columns, points)."""
    inner = right.shape[0]
    left, right = left.reshape(-1, inner, left.shape[-1]), right.reshape(inner, -1, right.shape[-1])
    if inner < _SHORTEST_DOT:
        first, *rest = (left[:, k, None] * right[k] for k in range(inner))
        return sum(rest, first)
    return jnp.einsum("ikz,kjz->ijz", left, right)
