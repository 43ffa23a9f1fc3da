"""How finely a batch is integrated, at each attempt."""

from dataclasses import dataclass

import numpy as np

from solvers.inference.batch.hermite import Hermite
from solvers.inference.importance import Importance
from solvers.inference.landscape import Landscape
from solvers.inference.methods import free_rows
from solvers.inference.nested import Nested
from solvers.inference.nodes import Rule
from solvers.spec.fields import Floats

ATTEMPTS = 4
FEW = 3  # parameters, for quadrature. With one more, sampling is quicker.
LARGEST_GAP = 0.1  # of the smallest tail: half of that at which one posterior is refused
_BY_HERMITE = 2  # of the attempts
_TOLERANCES = 0.01, 0.05  # for quadrature, and for sampling
_SPACINGS, _DEPTHS = (0.4, 0.28, 0.28, 0.18), (1e-4, 1e-6, 1e-6, 1e-8)  # at each attempt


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
        return _SPACINGS[self.attempt]

    @property
    def depth(self) -> float:
        """The log of the least share that a step on a line must have."""
        return float(np.log(_DEPTHS[self.attempt] * self.smallest_tail))

    def rule(self, guide: Landscape, held: int | None) -> tuple[Rule, int, int]:
        """Return also its level for a stand-in, and for a costly prior's smooth ratio to that."""
        rows, attempt = free_rows(guide, held), self.attempt
        if guide.size > FEW:
            level = (-1, 1, 2, 4)[attempt] + (held is None)
            return Importance(rows, guide.is_bounded, self.seed, not attempt), level, level - 2
        if held is None:
            level = max(attempt, 1)
            return Nested(rows, self.smallest_tail, replicates=2), level, level
        if attempt < _BY_HERMITE:
            return Hermite(), attempt, attempt - 1
        level = attempt - _BY_HERMITE
        return Nested(rows, replicates=2), level, level - 1
