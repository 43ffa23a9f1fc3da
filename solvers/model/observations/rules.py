"""The ways to get the moments of a score that are too costly to be written as expressions."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from solvers.model.families import FORMULAS
from solvers.model.quadrature.density import Density
from solvers.model.quadrature.moments import information_of, skewness_of
from solvers.model.quadrature.panels import NODES
from solvers.model.special import ROUNDING
from solvers.model.tangents import Outcome
from solvers.spec.families import FAMILIES, Domain
from solvers.spec.status import Status

# Long closed forms cancel a little, which no running error bound sees.
_CLOSED_FORM_ERROR = 2e-13


@dataclass(frozen=True)
class ClosedForm:
    family: str
    order: int  # of the moments
    lane_numbers = 0

    def __call__(self, inputs: Sequence[Array], varying: Sequence[int]) -> Outcome:
        formulas = FORMULAS[self.family].form(self.order) or {}
        entries = {at: entry(*inputs) for at, entry in formulas.items() if {*at} <= {*varying}}
        errors = {at[0]: _CLOSED_FORM_ERROR * entries[at] for at in entries if len({*at}) == 1}
        return Outcome(entries, errors, jnp.array([Status.OK]))


@dataclass(frozen=True)
class _Limited:
    family: str
    order: int
    limits: tuple[str, ...]  # the names of the last inputs

    def split(self, inputs: Sequence[Array]) -> tuple[Sequence[Array], dict[str, Array]]:
        count = len(inputs) - len(self.limits)
        return inputs[:count], dict(zip(self.limits, inputs[count:], strict=True))


@dataclass(frozen=True)
class Tabulated(_Limited):
    lane_numbers = 0

    def __call__(self, inputs: Sequence[Array], varying: Sequence[int]) -> Outcome:
        arguments, limits = self.split(inputs)
        form = FORMULAS[self.family].censored_form
        assert form is not None
        below, above = limits.get("censor_below"), limits.get("censor_above")
        entries, errors = form(self.order, below, above, *arguments)
        return Outcome(entries, {a: errors[a] for a in varying}, jnp.array([Status.OK]))


@dataclass(frozen=True)
class Integrated(_Limited):
    @property
    def lane_numbers(self) -> int:
        return lane_numbers(anchors=1 + len(self.limits), scores=2 * (self.order - 1))

    def __call__(self, inputs: Sequence[Array], varying: Sequence[int]) -> Outcome:
        arguments, limits = self.split(inputs)
        shape = FORMULAS[self.family].shape
        assert shape is not None
        outcome = by_quadrature(shape.density(arguments, varying, **limits), varying, self.order)
        for a, domain in enumerate(FAMILIES[self.family].arguments.values()):
            if domain == Domain.PROBABILITY and a in varying:  # near 1, its complement is rounded
                outcome.errors[a] += (
                    ROUNDING / (1 - arguments[a]) * abs(outcome.entries[(a,) * self.order])
                )
        return outcome


def lane_numbers(anchors: int, scores: int) -> int:
    return 2 * anchors * NODES * (1 + scores) ** 2


def by_quadrature(density: Density, varying: Sequence[int], order: int) -> Outcome:
    integral = information_of(density) if order == 2 else skewness_of(density)
    entries = {tuple(varying[i] for i in at): entry for at, entry in integral.entries.items()}
    return Outcome(entries, dict(zip(varying, integral.error, strict=True)), integral.status)
