"""The ways to get a family's information that are too costly to be written as expressions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import jax.numpy as jnp
from jax import Array

from solvers.model.families import FORMULAS
from solvers.model.quadrature.density import Density
from solvers.model.quadrature.information import information_of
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
    lane_numbers = 0

    def __call__(self, inputs: Sequence[Array], varying: Sequence[int]) -> Outcome:
        formulas = FORMULAS[self.family].closed_form or {}
        entries = {
            pair: entry(*inputs) for pair, entry in formulas.items() if {*pair} <= {*varying}
        }
        errors = {a: _CLOSED_FORM_ERROR * entries[a, a] for a in varying}
        return Outcome(entries, errors, jnp.array([Status.OK]))


@dataclass(frozen=True)
class _Limited:
    family: str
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
        entries, errors = form(limits.get("censor_below"), limits.get("censor_above"), *arguments)
        return Outcome(entries, errors, jnp.array([Status.OK]))


@dataclass(frozen=True)
class Integrated(_Limited):
    @property
    def lane_numbers(self) -> int:
        return lane_numbers(anchors=1 + len(self.limits), scores=2)

    def __call__(self, inputs: Sequence[Array], varying: Sequence[int]) -> Outcome:
        arguments, limits = self.split(inputs)
        shape = FORMULAS[self.family].shape
        assert shape is not None
        outcome = by_quadrature(shape.density(arguments, varying, **limits), varying)
        for a, domain in enumerate(FAMILIES[self.family].arguments.values()):
            if domain == Domain.PROBABILITY and a in varying:  # near 1, its complement is rounded
                outcome.errors[a] += ROUNDING / (1 - arguments[a]) * outcome.entries[a, a]
        return outcome


def lane_numbers(anchors: int, scores: int) -> int:
    return 2 * anchors * NODES * (1 + scores) ** 2


def by_quadrature(density: Density, varying: Sequence[int]) -> Outcome:
    integral = information_of(density)
    pairs = combinations_with_replacement(enumerate(varying), 2)
    entries = {(a, b): integral.information[i, j] for (i, a), (j, b) in pairs}
    return Outcome(entries, dict(zip(varying, integral.error, strict=True)), integral.status)
