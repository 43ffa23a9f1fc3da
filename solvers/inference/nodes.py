"""Weighted points that stand for a density, in replicates whose differences show their error."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from solvers.inference.climb import Height, Sites
from solvers.spec.fields import Floats

RANDOM_REPLICATES = 8
# Student's t with 7 degrees of freedom passes 4.5 as seldom as a normal passes 3.
RANDOM_CAUTION = 4.5 / math.sqrt(RANDOM_REPLICATES * (RANDOM_REPLICATES - 1))


class Nodes(NamedTuple):
    x: Floats
    log_weight: Floats
    site: np.ndarray  # whose integral each belongs to
    replicate: np.ndarray
    is_rim: np.ndarray  # the last before what is left out, and so a measure of that

    @staticmethod
    def joined(parts: Sequence[Nodes]) -> Nodes:
        return Nodes._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: np.ndarray) -> Nodes:
        return Nodes._make(part[chosen] for part in self)


class Rule(Protocol):
    """A way to integrate over the directions of each site's frame, at ever finer levels."""

    method: str
    replicates: int
    # Times the root of the replicates' sum of squared deviations, this bounds their mean's error.
    caution: float
    slowness: float  # the nodes must grow by at least this power of the gain in accuracy
    first_levels: tuple[int, int]  # for the guide, and for the prior's smooth ratio to it

    def nodes(self, function: Height, sites: Sites, levels: Sequence[int]) -> list[Nodes]: ...

    def finer(self, level: int, excess: float, nodes: Nodes) -> int | None:
        """Return a level that may divide the error by `excess`, or None if none is affordable."""

    def diagnostics(self, nodes: Nodes) -> dict[str, float]:
        """Raise `Unreliable` if the nodes cannot be trusted."""


class Unreliable(Exception):
    """A method failed. Its text is a clause that says how."""
