"""The ways to find how a region's probability changes with the new observation's arguments."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from solvers.model import tiles
from solvers.model.estimates import first_failure
from solvers.model.expressions import graph
from solvers.model.expressions.evaluate import Values, evaluate
from solvers.model.expressions.functions import Function
from solvers.model.expressions.graph import Node, Op
from solvers.model.families import FORMULAS
from solvers.model.observations.laws import Component, Named
from solvers.model.prediction.observation import MULTI_NORMAL
from solvers.model.quadrature.joint import DEGREE, within_joint_contours
from solvers.model.quadrature.regions import Shares, above_quantiles, within_contours
from solvers.model.special import ROUNDING
from solvers.spec.fields import Floats
from solvers.spec.priors import Region
from solvers.spec.status import Status

_CLOSED_FORM_ERROR = 100 * ROUNDING
_HALF_LOG_PIVOTS = Function(
    "half log pivots",
    1,
    lambda m: jnp.eye(len(m))[..., None] * jnp.log(tiles.invert(m[:, :, None])[1][:, :, 0]) / 2,
)


class Rule(Hashable, Protocol):
    @property
    def arguments(self) -> tuple[Node, ...]:
        """The scalars through which the parameters enter, in the order of the shares."""

    @property
    def lane_numbers(self) -> int: ...

    def for_levels(self, log_odds: Floats) -> Floats:
        """Do on the host what depends on the levels alone."""

    def __call__(self, values: Values, levels: Array, points: int) -> Shares:
        """`levels` came from `for_levels`, and has a last axis for the points."""


def direct_rule(components: Sequence[Component], region: Region) -> Rule:
    """Return a rule that takes any levels, even a different one at each point."""
    law, arguments, _ = first = components[0]
    if law == Named(MULTI_NORMAL):
        return Ellipsoid(arguments[0])
    if (
        region == "quantile"
        and isinstance(law, Named)
        and not law.limits
        and FORMULAS[law.family].pivot
    ):
        return Pivotal(law.family, first)
    return Integrated(tuple(components), region)


def _exact(value: Array, size: Array, measure: Array) -> Shares:
    zero = jnp.zeros(1, dtype=int)
    return Shares(value, size, zero + _CLOSED_FORM_ERROR, zero, zero + Status.OK, measure)


@dataclass(frozen=True)
class Integrated:
    components: tuple[Component, ...]
    region: Region

    @property
    def arguments(self) -> tuple[Node, ...]:
        return tuple(c.arguments[a] for c in self.components for a in c.varying)

    @property
    def lane_numbers(self) -> int:
        joint = DEGREE**2 * len(self.arguments) if self.components[1:] else 0
        return joint + sum(component.law.lane_numbers for component in self.components)

    def for_levels(self, log_odds: Floats) -> Floats:
        return log_odds

    def __call__(self, values: Values, levels: Array, points: int) -> Shares:
        densities, turns, faults = [], [], []
        # Components with one law share its compiled code, side by side in the lanes.
        for (law, varying), group in groupby(self.components, lambda c: (c.law, c.varying)):
            rows = [
                [jnp.broadcast_to(x, points) for x in evaluate(c.inputs, values)] for c in group
            ]
            density, fault = law.density(list(map(jnp.hstack, zip(*rows, strict=True))), varying)
            densities.append((density, len(rows)))
            turns.append(2 * law.most_modes - 1)
            faults += list(jnp.broadcast_to(fault, len(rows) * points).reshape(-1, points))
        if self.components[1:]:
            shares = within_joint_contours(densities, levels, turns)
        elif self.region == "hpd":
            shares = within_contours(densities[0][0], levels, turns[0])
        else:
            shares = above_quantiles(densities[0][0], levels)
        return shares._replace(status=first_failure(*faults, shares.status))


@dataclass(frozen=True)
class Pivotal:
    """A quantile stays at one value of the coordinate, so only the coordinate's drift counts."""

    family: str
    component: Component
    lane_numbers = 0

    @property
    def arguments(self) -> tuple[Node, ...]:
        return tuple(self.component.arguments[a] for a in self.component.varying)

    def for_levels(self, log_odds: Floats) -> Floats:
        pivot = FORMULAS[self.family].pivot
        assert pivot is not None
        return pivot(log_odds)

    def __call__(self, values: Values, levels: Array, points: int) -> Shares:
        shape, at = FORMULAS[self.family].shape, evaluate(self.component.inputs, values)
        assert shape is not None
        weight, drifts = jnp.exp(shape.log_weight(levels, *at)), shape.drift(levels, *at)
        rates = shape.drift(jnp.ones(1), *at)
        weight = jnp.broadcast_to(weight, (len(levels), points))
        value = jnp.stack([-weight * drifts[a] for a in self.component.varying])
        size = jnp.stack([weight * jnp.abs(rates[a]) for a in self.component.varying])
        return _exact(value, size, shape.outcome(levels, *at))


@dataclass(frozen=True)
class Ellipsoid:
    """A normal vector's region has a volume in proportion to the root of det Sigma."""

    covariance: Node
    lane_numbers = 0

    @property
    def arguments(self) -> tuple[Node, ...]:
        return (graph.reduce(Op.SUM, graph.apply(_HALF_LOG_PIVOTS, self.covariance)),)

    def for_levels(self, log_odds: Floats) -> Floats:
        """Return the fall in log density from the centre to the edge."""
        half = self.covariance.shape[0] / 2
        inner = special.gammaincinv(half, special.expit(log_odds))
        return np.where(log_odds < 0, inner, special.gammainccinv(half, special.expit(-log_odds)))

    def __call__(self, values: Values, levels: Array, points: int) -> Shares:
        half = self.covariance.shape[0] / 2
        log_ball = half * jnp.log(levels) - math.lgamma(half + 1)
        size = jnp.exp(log_ball - levels)[None]  # the density on the edge, times the volume
        log_unit = half * math.log(2 * math.pi) + evaluate(self.arguments, values)[0]
        return _exact(-size, size, jnp.exp(log_ball + log_unit))
