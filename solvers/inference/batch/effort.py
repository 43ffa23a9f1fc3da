"""How finely a batch is integrated, at each attempt."""

from dataclasses import dataclass

import numpy as np

from solvers.inference.batch.hermite import Hermite
from solvers.inference.importance import Importance
from solvers.inference.landscape import Landscape
from solvers.inference.methods import FEW, free_rows
from solvers.inference.nested import Nested
from solvers.inference.nodes import Rule
from solvers.spec.fields import Floats

ATTEMPTS = 3
LARGEST_GAP = 0.1  # of the smallest tail: half of that at which one posterior is refused
_TOLERANCES = 0.01, 0.05  # for quadrature, and for sampling
_SPACING, _FINER, _DEPTH, _DEEPER = 0.4, 1.5, 1e-4, 1e-2


def default_tolerance(parameters: int) -> float:
    return _TOLERANCES[parameters > FEW]


@dataclass(frozen=True)
class Effort:
    levels: Floats  # the last two are the interval's
    tolerance: float
    seed: int  # each batch has its own, so that the errors of sampling average out
    attempt: int = 0

    @property
    def smallest_tail(self) -> float:
        return float(np.minimum(self.levels, 1 - self.levels).min())

    @property
    def spacing(self) -> float:
        return float(_SPACING / _FINER**self.attempt)

    @property
    def depth(self) -> float:
        """The log of the least share that a step on a line must have."""
        return float(np.log(_DEPTH * _DEEPER**self.attempt * self.smallest_tail))

    def rule(self, guide: Landscape, held: int | None) -> tuple[Rule, int, int]:
        """Return also its level for a stand-in, and for a costly prior's smooth ratio to that."""
        rows, attempt = free_rows(guide, held), self.attempt
        if guide.size <= FEW and held is not None and not attempt:
            return Hermite(), *Hermite.first_levels
        if guide.size <= FEW:
            tail = self.smallest_tail if held is None else 1.0
            return Nested(rows, tail, replicates=2), attempt, attempt - 1
        level = 2 * attempt + (1 if held is None else -1)
        return Importance(rows, guide.is_bounded, self.seed, not attempt), level, level - 2
