"""Turn a guide's nodes into the posterior's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solvers.inference.landscape import Target
from solvers.inference.nodes import Nodes
from solvers.spec.fields import Floats
from solvers.spec.status import Status

_SLIGHT = 0.01


class Weighed(NamedTuple):
    free: Floats
    log_weight: Floats
    error: Floats  # of the log prior
    status: np.ndarray  # of the prior

    @staticmethod
    def joined(parts: Sequence[Weighed]) -> Weighed:
        return Weighed._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def probabilities(self) -> Floats:
        weights = np.exp(self.log_weight - self.log_weight.max())
        return np.asarray(weights / weights.sum())

    @property
    def gap(self) -> float:
        """The probability of the nodes at which the prior has no value."""
        return float(self.probabilities[self.status != Status.OK].sum())


def weigh(target: Target, nodes: Nodes, log_shares: Floats) -> Weighed:
    """The nodes are in unconstrained coordinates, and have about these shares of the guide."""
    is_slight = log_shares < np.log(_SLIGHT * target.smallest_tail / max(len(log_shares), 1))
    found = Weighed(nodes.x, nodes.log_weight.copy(), 0 * log_shares, np.zeros(len(nodes.x), int))
    # Far out the prior is dearest, and matters least.
    for is_rough in False, True:
        chosen = is_slight == is_rough
        ratio, error, status = target.correction(nodes.x[chosen], is_rough)
        found.error[chosen], found.status[chosen] = error, status
        found.log_weight[chosen] += ratio
    return found


def scaled_weights(logs: Floats, site: np.ndarray, count: int) -> tuple[Floats, Floats]:
    """Return weights relative to the largest of their site, and the logs of those."""
    tops = np.full(count, -np.inf)
    np.maximum.at(tops, site, logs)
    return np.exp(logs - tops[site]), tops
