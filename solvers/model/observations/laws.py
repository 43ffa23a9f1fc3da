"""A law is the distribution of one number: a family, perhaps truncated, or a written density."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.expressions.graph import Node
from solvers.model.families import FORMULAS
from solvers.model.observations.rules import lane_numbers
from solvers.model.quadrature.arms import ABOVE, OBSERVED
from solvers.model.quadrature.density import Density
from solvers.model.quadrature.moments import log_masses
from solvers.model.special import log_difference
from solvers.model.tangents import in_passes
from solvers.model.terms import in_domain
from solvers.model.written.rule import WrittenDensity
from solvers.spec.families import FAMILIES, Domain
from solvers.spec.status import Status

Tails = tuple[Array, Array]  # the logs of P(X <= x) and P(X > x), up to the law's total


@dataclass(frozen=True)
class Named:
    """A family as a law: its inputs are its arguments, and then any limits that truncate it."""

    family: str
    limits: tuple[str, ...] = ()

    @property
    def discrete(self) -> bool:
        return FAMILIES[self.family].discrete

    @property
    def most_modes(self) -> int:
        return 2 if self.family == "von_mises" else 1  # the cut in the circle may split it

    @property
    def lane_numbers(self) -> int:
        return lane_numbers(anchors=self.most_modes, scores=2)

    def density(self, inputs: Sequence[Array], varying: Sequence[int]) -> tuple[Density, Status]:
        shape, (arguments, ends) = FORMULAS[self.family].shape, self._split(inputs)
        assert shape is not None
        return shape.density(arguments, varying, **ends), Status.OK

    def is_valid(self, inputs: Sequence[Array]) -> Array:
        """A likelihood holds on the edges too, and where the information would be infinite."""
        valid = jnp.array(True)
        for position, domain in enumerate(FAMILIES[self.family].arguments.values()):
            value = inputs[position]
            inside = in_domain(Domain.REAL if domain == Domain.REGULAR_TAIL else domain, value)
            if domain == Domain.PROBABILITY:
                inside |= (value == 0) | (value == 1)
            valid &= inside | (self.discrete & (position == 0) & (value == 0))
        return valid

    def log_weight(self, x: Array, inputs: Sequence[Array]) -> Array:
        formulas, (arguments, _) = FORMULAS[self.family], self._split(inputs)
        inside = formulas.in_support(x, *arguments)
        return jnp.where(inside, formulas.log_density(x, *arguments), -np.inf)

    def log_total(self, inputs: Sequence[Array]) -> Array:
        if not self.limits:
            return jnp.zeros(1)
        return _between(*self._at_ends(inputs))

    def log_tails(self, x: Array, inputs: Sequence[Array]) -> Tails:
        here = self._whole_tails(x, self._split(inputs)[0])
        if not self.limits:
            return here
        start, end = self._at_ends(inputs)
        return _between(start, here), _between(here, end)

    def _split(self, inputs: Sequence[Array]) -> tuple[Sequence[Array], dict[str, Array]]:
        count = len(inputs) - len(self.limits)
        return inputs[:count], dict(zip(self.limits, inputs[count:], strict=True))

    def _at_ends(self, inputs: Sequence[Array]) -> tuple[Tails, Tails]:
        arguments, ends = self._split(inputs)
        nothing, whole = jnp.array([-np.inf]), jnp.zeros(1)
        start, end = (nothing, whole), (whole, nothing)
        if "lower" in ends:
            below = jnp.ceil(ends["lower"]) - 1 if self.discrete else ends["lower"]
            start = self._whole_tails(below, arguments)
        if "upper" in ends:
            end = self._whole_tails(ends["upper"], arguments)
        return start, end

    def _whole_tails(self, x: Array, arguments: Sequence[Array]) -> Tails:
        formulas = FORMULAS[self.family]
        if formulas.log_tails is not None:
            return formulas.log_tails(x, *arguments)

        def cut_at(x: Array, arguments: list[Array]) -> tuple[Density, Status]:
            assert formulas.shape is not None
            return formulas.shape.density(
                arguments, [len(arguments) - 1], censor_above=x
            ), Status.OK

        below, above = _by_quadrature(cut_at, x, arguments)
        total = jnp.logaddexp(below, above)
        return below - total, above - total


@dataclass(frozen=True)
class Written:
    """A written density, read without its censoring limits."""

    rule: WrittenDensity

    @property
    def discrete(self) -> bool:
        return self.rule.discrete

    def is_valid(self, inputs: Sequence[Array]) -> Array:
        return jnp.isfinite(sum(inputs[: len(self.rule.arguments)]))

    def log_weight(self, x: Array, inputs: Sequence[Array]) -> Array:
        return self.rule.log_weight_at(x, inputs)

    def log_total(self, inputs: Sequence[Array]) -> Array:
        rule, zero = self.rule, jnp.zeros(1)
        centred = [zero if k in rule.shifts else value for k, value in enumerate(inputs)]
        total, _ = _by_quadrature(lambda _, lanes: rule.density(lanes, [0]), zero, centred)
        return total - rule.log_span(inputs)

    def log_tails(self, x: Array, inputs: Sequence[Array]) -> Tails:
        below, above = _by_quadrature(self.rule.cut_at, x, inputs)
        return below - self.rule.log_span(inputs), above - self.rule.log_span(inputs)


class Component(NamedTuple):
    law: Named | WrittenDensity
    arguments: tuple[Node, ...]
    inputs: tuple[Node, ...]  # of the law

    @property
    def varying(self) -> tuple[int, ...]:
        return tuple(a for a, node in enumerate(self.arguments) if node.parameters)

    @property
    def outcomes(self) -> Named | Written:
        """The law, as a source of the chances of outcomes."""
        return self.law if isinstance(self.law, Named) else Written(self.law)


def _between(start: Tails, end: Tails) -> Array:
    """Subtract in the smaller tail, which keeps its digits."""
    is_low = end[0] < start[1]
    return log_difference(jnp.where(is_low, end[0], start[1]), jnp.where(is_low, start[0], end[1]))


def _by_quadrature(
    cut_at: Callable[[Array, list[Array]], tuple[Density, Array | Status]],
    x: Array,
    inputs: Sequence[Array],
) -> Tails:
    def run(lanes: list[Array]) -> Tails:
        density, fault = cut_at(lanes[0], lanes[1:])
        masses, status = log_masses(density)
        # With no finite integral there is no distribution, but any other failure is ignorance.
        is_improper = (status == Status.NO_FINITE_INTEGRAL) | (fault == Status.NO_FINITE_INTEGRAL)
        is_known = (status == Status.OK) & (fault == Status.OK)
        failed = jnp.where(is_improper, np.inf, np.nan)
        below, above = masses[OBSERVED], masses.get(ABOVE, -np.inf)
        return jnp.where(is_known, below, failed), jnp.where(is_known, above, failed)

    return in_passes(run, [x, *inputs])
