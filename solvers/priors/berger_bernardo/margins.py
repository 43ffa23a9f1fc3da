"""The part of the log prior that needs integrals, on each box.

For each group j but the first, that is E[log hⱼ₋₁] / 2 − log ∫ exp(E[log hⱼ] / 2), over that group
and the later ones. Only the coupled parameters move.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.estimates import first_failure
from solvers.model.inexact import singular_where
from solvers.model.model import Inputs, branch_code
from solvers.model.programs import unfused
from solvers.priors.berger_bernardo import sums
from solvers.priors.berger_bernardo.boxes import BOXES
from solvers.priors.berger_bernardo.chart import CENTRE, Chart
from solvers.priors.berger_bernardo.panel import NODES, Mass
from solvers.priors.berger_bernardo.ratios import Minors
from solvers.priors.berger_bernardo.shells import Form, integrate
from solvers.spec.status import Status

EDGES, WIDTH = "box edges", "panel width"
KINKED = 1 << Status.NOT_SMOOTH
_PANELS = 100  # share the error that is aimed for
_FINEST_AIM = 1e-14
Axis = tuple[int, ...]  # the flat parameters that move together: one, or one in each block


class Sequences(NamedTuple):
    values: Any  # (boxes, points)
    errors: Any
    faults: Any  # a bit for each status that spoils a box
    first_mean: Any  # E[log h] of the first group


@dataclass(frozen=True)
class Margins:
    minors: Minors
    coupled: tuple[bool, ...]

    @cached_property
    def _ranks(self) -> np.ndarray:
        return np.where(self.coupled, self.minors.ranks, -1)

    @cached_property
    def _levels(self) -> list[int]:
        return sorted(set(self._ranks.tolist()) - {-1})

    @cached_property
    def integrated(self) -> np.ndarray:
        return self._ranks > self._levels[0]

    @cached_property
    def arguments(self) -> np.ndarray:
        """Flag the parameters on which the result depends."""
        return (self._ranks >= 0) & (self._ranks < self._levels[-1])

    @cached_property
    def is_by_block(self) -> bool:
        vectors = [self.integrated[rows] for rows in self.minors.block_rows]
        is_whole = all(flags.all() or not flags.any() for flags in vectors)
        return self._levels[0] == 0 and bool(vectors) and is_whole

    @cached_property
    def axes(self) -> list[Axis]:
        """In the order of the groups."""
        singles = [range(row, row + 1) for row in np.flatnonzero(self.integrated)]
        every = self.minors.block_rows if self.is_by_block else singles
        moving = [tuple(rows) for rows in every if self.integrated[rows].any()]
        return sorted(moving, key=lambda rows: self.minors.ranks[rows[0]])

    @property
    def working_numbers(self) -> int:
        per_node = self.minors.working_numbers + self._rates * len(self.axes[0])
        return per_node * self.lanes_per_point

    @property
    def lanes_per_point(self) -> int:
        return int((2 * NODES) ** len(self.axes))

    @property
    def passes(self) -> int:
        return int(BOXES ** len(self.axes))

    @property
    def _rates(self) -> int:
        return sums.RATES if self.is_by_block else 0

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Sequences:
        theta = jnp.where(self.arguments[:, None], theta, inputs.constants[CENTRE])
        aim = jnp.maximum(tolerance / (_PANELS * len(self.axes[0])), _FINEST_AIM)
        values, errors, faults = jnp.zeros(1), jnp.zeros(1), jnp.zeros(1, dtype=int)
        # The first group's turn comes last, and leaves its mean.
        for level in reversed(range(1, len(self._levels))):
            mass = _Nest(self, level, inputs, aim).over_group(level, theta)
            if self.is_by_block and level == 1:
                mean, error = sums.mean_log_of_sum(mass.means[: sums.RATES], inputs)
            else:
                mean, error = mass.means[0].sum(axis=1), jnp.zeros(1)
            values += mean / 2 - mass.log.sum(axis=1)
            errors += error / 2 + mass.error.sum(axis=1)
            faults |= jnp.bitwise_or.reduce(mass.faults)
        # The boxes that stop short of a kink say nothing of what lies past it.
        is_sound = jnp.isfinite(values) & (errors >= 0) & (faults & KINKED == 0)
        errors = jnp.where(is_sound, errors, jnp.inf)
        return Sequences(values, errors, faults, mean)

    def axes_of(self, level: int) -> list[Axis]:
        return [rows for rows in self.axes if self.minors.ranks[rows[0]] == self._levels[level]]

    def ranks_from(self, level: int) -> list[int]:
        return self._levels[level:]


@dataclass(frozen=True)
class _Nest:
    """The integrals over one group and the later ones. A level counts coupled groups only."""

    margins: Margins
    first: int
    inputs: Inputs
    aim: Any

    @property
    def _ranks(self) -> list[int]:
        """Those whose ratios are needed. The last gives the weight, and the others the means."""
        return self.margins.ranks_from(self.first - 1)

    @property
    def _has_shares(self) -> bool:
        return self.margins.is_by_block and self.first == 1

    def over_group(self, level: int, theta: Array) -> Mass:
        axes = self.margins.axes_of(level)
        no_floor = jnp.full((BOXES, len(axes[0]), theta.shape[-1]), -jnp.inf)
        return self._over(level, axes, theta, no_floor)

    def _over(self, level: int, axes: list[Axis], theta: Array, floor: Array) -> Mass:
        rows, is_last = np.array(axes[0]), len(self.margins.ranks_from(level)) == 1

        def integrand(values: Array, floor: Array) -> Mass:
            moved = jnp.tile(theta, 2 * NODES).at[rows].set(values)
            if axes[1:]:
                return self._over(level, axes[1:], moved, floor)
            if is_last:
                return unfused(self._weight, moved)
            later = self.over_group(level + 1, moved)
            return later._replace(log=later.means[-1] / 2, means=later.means[:-1])

        form = Form(
            boxes=1 if is_last and not axes[1:] else BOXES,
            quantities=level - self.first + 1,
            followers=sums.RATES if self._has_shares else 0,
        )
        chart, edges = (
            Chart.of(self.inputs, jnp).rows(rows),
            self.inputs.constants[EDGES][rows, ..., 0],
        )
        widest = self.inputs.constants[WIDTH][0]
        return integrate(integrand, chart, edges, widest, form, self.aim, floor)

    def _weight(self, theta: Array) -> Mass:
        minors = self.margins.minors
        found = (minors.by_block if self.margins.is_by_block else minors)(theta, self.inputs)
        logs, noise = (
            jnp.stack([a[rank].reshape(-1, theta.shape[-1]) for rank in self._ranks])
            for a in found[:2]
        )
        means, error = logs[:-1], noise.sum(axis=0)
        if self._has_shares:
            means = jnp.concatenate([sums.transforms(means[0], self.inputs), means[1:]])
        status = first_failure(found.status, self._past_a_kink(theta))
        faults = 1 << first_failure(status, singular_where(error))
        error = jnp.where(status == Status.OK, error, jnp.inf)
        return Mass(logs[-1][None] / 2, means[:, None], error[None], faults)

    def _past_a_kink(self, theta: Array) -> Array:
        """No node would show just where a kink lies, nor autodiff how it moves."""
        formulas = self.margins.minors.formulas
        is_moved = np.isin(self.margins.minors.ranks, self._ranks[1:])[:, None]
        start = jnp.where(is_moved, self.inputs.constants[CENTRE], theta)
        here, there = (
            branch_code(formulas.kinks, formulas.values(at, self.inputs)) for at in (theta, start)
        )
        return jnp.where(here == there, Status.OK, Status.NOT_SMOOTH)
