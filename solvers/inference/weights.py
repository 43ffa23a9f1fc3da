"""Turn a guide's nodes into the posterior's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solvers.inference.landscape import Target
from solvers.inference.nodes import Nodes
from solvers.spec.fields import Floats
from solvers.spec.status import Status


class Weighed(NamedTuple):
    free: Floats
    log_weight: Floats
    error: Floats  # of the log prior
    status: np.ndarray  # of the prior

    @staticmethod
    def joined(parts: Sequence["Weighed"]) -> "Weighed":
        return Weighed._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def probabilities(self) -> Floats:
        weights = np.exp(self.log_weight - self.log_weight.max())
        return np.asarray(weights / weights.sum())

    @property
    def gap(self) -> float:
        """The probability of the nodes at which the prior has no value."""
        return float(self.probabilities[self.status != Status.OK].sum())


def weigh(target: Target, nodes: Nodes) -> Weighed:
    """The nodes are in unconstrained coordinates."""
    log_ratio, error, status = target.correction(nodes.x)
    return Weighed(nodes.x, nodes.log_weight + log_ratio, error, status)


def scaled_weights(logs: Floats, site: np.ndarray, count: int) -> tuple[Floats, Floats]:
    """Return weights relative to the largest of their site, and the logs of those."""
    tops = np.full(count, -np.inf)
    np.maximum.at(tops, site, logs)
    return np.exp(logs - tops[site]), tops
