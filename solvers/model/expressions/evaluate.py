"""Interpret graphs with JAX. A node of shape S gives an array of shape (*S, points or 1)."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.expressions.graph import Node, Op, fold

Values = Mapping[str, Array]
# Shorter products are written out, so that they fuse with their neighbours.
_SHORTEST_DOT = 8


def evaluate(roots: Sequence[Node], values: Values) -> list[Array]:
    """Evaluate the roots, given the parameters and constants by name."""

    def rule(node: Node, inputs: list[Array]) -> Array:
        match node.op:
            case Op.NUMBER:
                return jnp.asarray(node.payload[..., None])
            case Op.CONSTANT | Op.PARAMETER:
                return values[node.payload]
            case Op.APPLY:
                return jnp.asarray(node.payload.apply(*inputs))
            case Op.STACK:
                return jnp.stack(jnp.broadcast_arrays(*inputs))
            case Op.TAKE:
                return _take(_flat(inputs[0]), node.payload)
            case Op.MATMUL:
                return _matmul(*inputs).reshape(*node.shape, -1)
            case Op.SUM:
                return _flat(inputs[0]).sum(axis=0)
            case Op.PRODUCT:
                return _flat(inputs[0]).prod(axis=0)

    return fold(roots, rule)


def _flat(value: Array) -> Array:
    return value.reshape(-1, value.shape[-1])


def _take(flat: Array, positions: np.ndarray) -> Array:
    first = int(positions.flat[0])
    if np.array_equal(positions.ravel(), first + np.arange(positions.size)):
        return flat[first : first + positions.size].reshape(*positions.shape, -1)
    return flat[positions]


def _matmul(left: Array, right: Array) -> Array:
    inner = right.shape[0]
    left, right = left.reshape(-1, inner, left.shape[-1]), right.reshape(inner, -1, right.shape[-1])
    if inner < _SHORTEST_DOT:
        first, *rest = (left[:, k, None] * right[k] for k in range(inner))
        return sum(rest, first)
    return jnp.einsum("ikz,kjz->ijz", left, right)
