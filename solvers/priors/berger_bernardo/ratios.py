"""The ratios hⱼ of the information's nested determinants."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.model.estimates import first_failure
from solvers.model.graded import has_root, leading_determinants
from solvers.model.inexact import Inexact, singular_where
from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs
from solvers.model.structure import Structure


class Ratios(NamedTuple):
    logs: Any  # (groups, points), or (groups, blocks, points)
    noise: Any  # of each. It is infinite where a determinant is not positive.
    status: Any  # OK wherever there is a matrix, even a singular one
    spread: Any = None

    @property
    def regularity(self) -> Any:
        return first_failure(self.status, singular_where(self.noise[0]))


@dataclass(frozen=True)
class Minors:
    formulas: Formulas
    ranks: tuple[int, ...]  # the group of each flat parameter

    @property
    def count(self) -> int:
        return max(self.ranks) + 1

    @property
    def working_numbers(self) -> int:
        return self.formulas.structure.working_numbers

    def __call__(self, theta: Array, inputs: Inputs) -> Ratios:
        values, points = self.formulas.values(theta, inputs), theta.shape[-1]
        information = Information(self.formulas, self.formulas.structure, values)
        if has_root(self.formulas):
            order = np.argsort(self.ranks, kind="stable")[::-1].tolist()
            lasts = np.array(
                [sum(r >= first for r in self.ranks) - 1 for first in range(self.count)]
            )
            determinants = [a[lasts] for a in leading_determinants(information, order, points)]
        else:
            determinants = _determinants(
                [information, *self._later(information, information)], points
            )
        status = jnp.broadcast_to(information.model_status(), points)
        spread = jnp.sqrt(information.flat(information.variances, points))
        return Ratios(*_ratios(*determinants), status, spread)

    @cached_property
    def _block_structure(self) -> Structure:
        groups = tuple(replace(group, per_block=True) for group in self.formulas.structure.groups)
        return replace(self.formulas.structure, groups=groups)

    @cached_property
    def block_rows(self) -> list[range]:
        """The vectors that form the blocks, if the first group is the one other parameter."""
        groups, places = self.formulas.structure.groups, self.formulas.space.places
        rows = [places[g.members[0][0]] for g in groups if g.per_block and not g.members[1:]]
        ranks = [set(self.ranks[place.start : place.stop]) for place in rows]
        is_whole = all(len(among) == 1 and 0 not in among for among in ranks)
        return rows if is_whole and sum(map(len, rows)) == len(self.ranks) - 1 else []

    def by_block(self, theta: Array, inputs: Inputs) -> Ratios:
        """Give each block's part of the ratios.

        log hⱼ is the sum of the parts for the later groups. For the first it is h itself that
        is their sum, so that row holds no logarithms, and its noise is relative to the sum.
        """
        structure, points = self._block_structure, theta.shape[-1]
        information = Information(self.formulas, structure, self.formulas.values(theta, inputs))
        whole, shape = information.by_block(structure.blocks, points), (-1, points)
        lanes = structure.blocks * points
        logs, noise = _ratios(*_determinants(self._later(whole, information), lanes))
        share = jnp.broadcast_to(whole.factorisation.last_pivot[0, 0, 0], lanes).reshape(shape)
        # A block that says nothing of the interest has a share of zero, or of rounding alone.
        size = stop_gradient(jnp.abs(share))
        error = jnp.where(size == 0, 0, size * jnp.abs(whole.noise).reshape(shape))
        return Ratios(
            jnp.concatenate([jnp.maximum(share, 0)[None], logs.reshape(len(logs), *shape)]),
            stop_gradient(
                jnp.concatenate(
                    [(error / size.sum(axis=0))[None], noise.reshape(len(logs), *shape)]
                )
            ),
            jnp.broadcast_to(information.model_status(), points),
        )

    def _later(self, matrix: Inexact, information: Information) -> list[Inexact]:
        ranks = [np.array(self.ranks)[places] for places in information.positions]
        return [matrix.restricted([r >= first for r in ranks]) for first in range(1, self.count)]


def _determinants(minors: list[Inexact], points: int) -> list[Array]:
    """Return the log of each, and its noise."""
    pairs = [(minor.factorisation.log_determinant(), minor.noise) for minor in minors]
    return [
        jnp.stack([jnp.broadcast_to(a, points) for a in each]) for each in zip(*pairs, strict=True)
    ]


def _ratios(logs: Array, noise: Array) -> tuple[Array, Array]:
    noise = jnp.where(jnp.isfinite(logs) & (noise >= 0), stop_gradient(noise), jnp.inf)
    return logs.at[:-1].add(-logs[1:]), noise.at[:-1].add(noise[1:])
