"""How much of the interests' information the nuisance parameters leave, in any coordinates."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.derivatives import along, join
from solvers.model.estimates import Estimates, first_failure
from solvers.model.expressions.evaluate import Values, evaluate, matmul, slope_sizes
from solvers.model.expressions.graph import Node
from solvers.model.inexact import SINGULAR_NOISE, singular_where
from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs
from solvers.model.special import ROUNDING
from solvers.spec.fields import Floats
from solvers.spec.status import Status


class Report(NamedTuple):
    matrix: Estimates  # its error is relative to the diagonal
    block: Any  # the interests' part of it
    covariance: Estimates  # their part of its inverse


@dataclass(frozen=True)
class Orthogonality:
    formulas: Formulas
    rows: tuple[int, ...]  # of the interests
    coordinates: tuple[Node, ...] = ()  # new ones, if any, in which `rows` are then counted
    is_whole: bool = True  # whether the whole matrix is wanted, or the interests' part alone

    @property
    def _is_dense(self) -> bool:
        return self.is_whole or bool(self.coordinates)

    @property
    def working_numbers(self) -> int:
        size = self.formulas.space.size
        return self.formulas.structure.working_numbers + size * (
            size if self._is_dense else len(self.rows)
        )

    def __call__(self, theta: Array, inputs: Inputs) -> Report:
        (size, points), rows = theta.shape, np.array(self.rows)
        values = self.formulas.values(theta, inputs)
        information = Information(self.formulas, self.formulas.structure, values)
        error, status = information.entry_noise, information.model_status()
        matrix = information.dense(points, None if self._is_dense else self.rows)
        gradients = jnp.eye(size)[rows, :, None]
        if self.coordinates:
            jacobian, sizes = self._jacobian(values, points)
            matrix, error, singular = _transformed(matrix, error, jacobian, sizes)
            gradients, status = jacobian[rows], first_failure(status, singular)
        block = matrix[rows][:, rows] if self._is_dense else matrix

        def solve(gradient: Array) -> Array:
            solved = information.factorisation.solve(information.grouped(gradient))
            return information.flat(solved, points)

        covariance = matmul(gradients, jnp.stack([solve(g) for g in gradients], axis=1))
        zero = jnp.zeros(points, dtype=int)
        regular = zero + first_failure(status, information.status())
        return Report(
            Estimates(matrix if self.is_whole else block, zero + error, zero + status),
            block,
            Estimates(covariance, zero + information.noise, regular),
        )

    def _jacobian(self, values: Values, points: int) -> tuple[Array, Array]:
        """Return it, and the size of each entry before its terms cancel."""

        def flat(parts: list[Array]) -> Array:
            joined = join([part.reshape(-1, part.shape[-1]) for part in parts])
            return jnp.broadcast_to(joined, (len(joined), points))

        def column(seed: Array) -> tuple[Array, Array]:
            direction = self.formulas.space.split(seed)
            slope = along(lambda moved: flat(evaluate(self.coordinates, moved)), values, direction)
            return slope, flat(slope_sizes(self.coordinates, values, direction))

        slopes, sizes = jax.vmap(column, out_axes=1)(jnp.eye(self.formulas.space.size)[..., None])
        is_undefined = jnp.isnan(flat(evaluate(self.coordinates, values)))
        return jnp.where(is_undefined[:, None], jnp.nan, slopes), sizes


def _transformed(
    matrix: Array, error: Array, jacobian: Array, sizes: Array
) -> tuple[Array, Array, Array]:
    """Return J⁻ᵀ I J⁻¹, its error, and whether J is regular. Neither side's units matter."""
    root = jnp.sqrt(jnp.einsum("iiz->iz", matrix))
    old_unit = jnp.where((root > 0) & (root < jnp.inf), 1 / root, 1)
    new_unit = jnp.abs(jacobian * old_unit).max(axis=1)
    scaled = _inverse(jacobian * old_unit / new_unit[:, None])
    uncertain = (sizes * old_unit).sum(axis=1) / new_unit
    rounding = 2 * ROUNDING * (jnp.abs(scaled) * uncertain).sum(axis=1).max(axis=0)
    inverse = scaled * old_unit[:, None] / new_unit
    new = matmul(inverse.swapaxes(0, 1), matmul(matrix, inverse))
    uncancelled = (jnp.abs(inverse) * root[:, None]).sum(axis=0) ** 2
    cancellation = jnp.where(uncancelled > 0, uncancelled / jnp.abs(jnp.einsum("iiz->iz", new)), 1)
    singular = singular_where(rounding, Status.SINGULAR_MAP)
    loss = cancellation.max(axis=0)
    return (new + new.swapaxes(0, 1)) / 2, error * loss + rounding * jnp.sqrt(loss), singular


def _inverse(matrix: Array) -> Array:
    """Gauss-Jordan elimination, each point with its own pivots."""
    size = len(matrix)
    rows = jnp.arange(size)[:, None, None]

    def eliminate(both: Array, k: Array) -> tuple[Array, None]:
        best = jnp.argmax(jnp.where(rows >= k, jnp.abs(both[:, k, None]), -1), axis=0)
        pivot = jnp.take_along_axis(both, best[None], axis=0)[0]
        both, pivot = jnp.where(rows == best, both[k], both), pivot / pivot[k]
        return jnp.where(rows == k, pivot, both - both[:, k, None] * pivot), None

    identity = jnp.broadcast_to(jnp.eye(size)[..., None], matrix.shape)
    both = jnp.concatenate([matrix, identity], axis=1)
    return jax.lax.scan(eliminate, both, jnp.arange(size))[0][:, size:]


@np.errstate(all="ignore")
def relative_information(report: Report) -> Estimates:
    """Return A^(-1/2) S A^(-1/2), where A is the interests' block and S its Schur complement."""
    block, (covariance, noise, status, _) = report.block, report.covariance
    error = noise + report.matrix.error
    if len(block) == 1:
        share = np.minimum(1 / (block * covariance), 1)
        return Estimates(share, error * share[0, 0], status)
    is_usable = (status == Status.OK) & (error < SINGULAR_NOISE)
    pair = (np.where(is_usable, m, np.eye(len(m))[..., None]).T for m in (block, covariance))
    share, asymmetry = _whitened(*pair)
    return Estimates(share.T, np.where(is_usable, error + asymmetry, np.inf), status)


def _whitened(block: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Whiten by Cholesky's factor, which units cannot upset, and turn that into the square root."""
    factor = np.linalg.cholesky(block)
    left, _, right = np.linalg.svd(factor)
    turn = left @ right
    root, size = factor @ turn.mT, np.sqrt(np.einsum("zii->zi", block))
    asymmetry = np.abs(root - root.mT) / (size[:, None] + size[..., None])
    share = turn @ np.linalg.inv(factor.mT @ covariance @ factor) @ turn.mT
    return (share + share.mT) / 2, asymmetry.max(axis=(1, 2))
