"""The factors of the prior that need no integral."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.estimates import Estimates, first_failure
from solvers.model.inexact import singular_where
from solvers.model.model import Inputs
from solvers.model.programs import unfused
from solvers.priors.berger_bernardo.chart import CENTRE
from solvers.priors.berger_bernardo.coupling import beyond_rounding
from solvers.priors.berger_bernardo.ratios import Minors
from solvers.spec.status import Status


@dataclass(frozen=True)
class Factors:
    """√hⱼ for each independent set of parameters, with the others held at the centre.

    The coupled parameters are one set, which takes the ratio of their last group.
    """

    minors: Minors
    coupled: tuple[bool, ...]

    @cached_property
    def _sets(self) -> list[tuple[int, np.ndarray]]:
        ranks, coupled = np.array(self.minors.ranks), np.array(self.coupled)
        sets = [(rank, (ranks == rank) & ~coupled) for rank in range(self.minors.count)]
        sets.append((ranks[coupled].max(initial=0), coupled))
        return [(rank, flags) for rank, flags in sets if flags.any()]

    @property
    def working_numbers(self) -> int:
        return self.minors.working_numbers * (len(self._sets) + 2)

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Estimates:
        sets, centre = self._sets, jnp.broadcast_to(inputs.constants[CENTRE], theta.shape)
        places = [jnp.where(flags[:, None], theta, centre) for _, flags in sets]
        places += [theta, centre] if sets[1:] else []
        found = unfused(lambda at: self.minors(at, inputs)[:3], jnp.concatenate(places, axis=1))
        logs, noise, status = (a.reshape(*a.shape[:-1], len(places), -1) for a in found)

        value = sum(logs[rank, place] for place, (rank, _) in enumerate(sets)) / 2
        error = sum(noise[rank, place] for place, (rank, _) in enumerate(sets)) / 2
        singular = singular_where(error)
        if not sets[1:]:
            return Estimates(value, error, first_failure(status[0], singular))
        # Each point confirms what the probes found.
        mixed = logs[:, -2] - logs[:, :-2].sum(axis=1) + (len(sets) - 1) * logs[:, -1]
        is_tied = beyond_rounding(mixed, len(sets) * noise.sum(axis=1)).any(axis=0)
        tied = jnp.where(is_tied, Status.NOT_SEPARABLE, Status.OK)
        return Estimates(value, error, first_failure(status[-2], *status[:-2], singular, tied))
