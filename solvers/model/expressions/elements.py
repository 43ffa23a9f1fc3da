"""Which elements of its parameters an expression is made from."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from solvers.model.expressions.graph import Node, Op, fold

Mask = NDArray[np.bool_]


def uses_only(root: Node, name: str, allowed: Mask) -> bool:
    """Return whether, of the elements of one parameter, none but the allowed ones enter."""

    def rule(node: Node, inputs: list[Mask]) -> Mask:
        if name not in node.parameters:
            return np.broadcast_to(True, node.shape)
        return everywhere(node, inputs) if inputs else allowed.reshape(node.shape)

    return bool(fold([root], rule)[0].all())


def everywhere(node: Node, masks: list[Mask]) -> Mask:
    """Return where something holds for every input element that an element is made from."""
    match node.op:
        case Op.STACK:
            return np.stack(masks)
        case Op.TAKE:
            return np.asarray(masks[0].reshape(-1)[node.payload])
        case Op.APPLY:
            return np.broadcast_to(reduce(np.logical_and, masks), node.shape)
    return np.broadcast_to(all(mask.all() for mask in masks), node.shape)
