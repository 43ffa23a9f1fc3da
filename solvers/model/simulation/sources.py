"""Each statement at one true value, as a source of outcomes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from solvers.model.expressions.graph import Shape
from solvers.model.families import FORMULAS
from solvers.model.observations.laws import Named
from solvers.model.simulation.distributions import Distributions
from solvers.spec.fields import Floats

_UNLISTED_ODDS = 25.0  # in the log: what lies beyond is left out of a table of counts
_LARGEST_TABLE = 2**22


def chances_in(theta: Floats) -> Floats:
    """On the edge of a simplex, the last probability may round to just below zero."""
    return np.where((theta < 0) & (theta > -1e-12), 0, theta)


class TooMany(Exception):
    """The outcomes cannot be listed."""


@dataclass(frozen=True)
class Choice:
    """One independent step in making a repeat: it adds one of the `amounts` at its `places`."""

    places: np.ndarray
    amounts: Floats
    chances: Floats


class Source(Protocol):
    @property
    def is_valid(self) -> bool: ...

    def draw(self, random: np.random.Generator, repeats: int) -> Floats:
        """Return the outcomes, with a first axis for the repeats."""

    def choices(self) -> Iterator[Choice]:
        """Raise `TooMany` unless the outcomes are discrete."""


def censored(x: Floats, limits: Mapping[str, Floats], discrete: bool) -> Floats:
    """Give one value to all that lie beyond a limit. A count on its limit is seen."""
    low, high = limits.get("censor_below", -np.inf), limits.get("censor_above", np.inf)
    return np.clip(x, np.ceil(low) - 1, np.floor(high) + 1) if discrete else np.clip(x, low, high)


@dataclass(frozen=True)
class Numbers:
    rows: Distributions
    shape: Shape
    limits: Mapping[str, Floats]  # with a value for each row

    @property
    def is_valid(self) -> bool:
        return self.rows.are_valid

    def draw(self, random: np.random.Generator, repeats: int) -> Floats:
        rows, size = self.rows, (repeats, math.prod(self.shape))
        if isinstance(rows.law, Named) and not rows.law.limits:
            x = np.asarray(FORMULAS[rows.law.family].sample(random, size, *rows.inputs), float)
        elif self._table is not None:
            counts, chances = self._table
            pairs = zip(chances.cumsum(axis=1), random.random(size).T, strict=True)
            x = counts[:, 0] + np.array([sums.searchsorted(u * sums[-1]) for sums, u in pairs]).T
        else:
            x = rows.quantiles(random.logistic(size=size), np.arange(size[1]))
        if not rows.law.discrete:  # an outcome may round onto the end of its support
            inward = (np.nextafter(rows.lower, rows.upper), np.nextafter(rows.upper, rows.lower))
            x = np.clip(x, inward[0] + 1e-300, inward[1])
        return censored(x, self.limits, rows.law.discrete).reshape(repeats, *self.shape)

    def choices(self) -> Iterator[Choice]:
        if self._table is None:
            raise TooMany
        counts, chances = self._table
        for row, amounts in enumerate(censored(counts.T, self.limits, discrete=True).T):
            yield Choice(np.full(len(amounts), row), amounts, chances[row])

    @cached_property
    def _table(self) -> tuple[Floats, Floats] | None:
        """The counts that each row can take, and their chances."""
        if not self.rows.law.discrete:
            return None
        lanes = np.arange(math.prod(self.shape))
        low, high = self.rows.quantiles(np.array([[-_UNLISTED_ODDS], [_UNLISTED_ODDS]]), lanes)
        if not (width := np.max(high - low) + 1) * len(lanes) <= _LARGEST_TABLE:
            return None
        counts = low[:, None] + np.arange(width)
        return counts, self.rows.masses(counts, lanes[:, None])


@dataclass(frozen=True)
class Vectors:
    family: str
    arguments: Sequence[Floats]
    shape: Shape

    @property
    def is_valid(self) -> bool:
        first, second = self.arguments
        if self.family == "multinomial":
            return bool((first >= 0).all())
        is_finite = np.isfinite(first).all() and np.isfinite(second).all()
        return bool(is_finite and (np.linalg.eigvalsh(second) > 0).all())

    def draw(self, random: np.random.Generator, repeats: int) -> Floats:
        size = (repeats, *self.shape[:-1])
        return np.asarray(FORMULAS[self.family].sample(random, size, *self.arguments), float)

    def choices(self) -> Iterator[Choice]:
        if self.family != "multinomial":
            raise TooMany
        chances = np.broadcast_to(self.arguments[0], self.shape).reshape(-1, self.shape[-1])
        places = np.arange(chances.size).reshape(chances.shape)
        for row, trials in enumerate(np.broadcast_to(self.arguments[1], self.shape[:-1]).flat):
            for _ in range(int(trials)):
                yield Choice(places[row], np.ones(self.shape[-1]), chances[row])


@dataclass(frozen=True)
class Idle:
    """Any one outcome of a statement that is free of the parameters, and so changes no limit."""

    source: Source

    @property
    def is_valid(self) -> bool:
        return self.source.is_valid

    @cached_property
    def _outcome(self) -> Floats:
        return self.source.draw(np.random.default_rng(0), 1).ravel()

    def draw(self, random: np.random.Generator, repeats: int) -> Floats:
        return np.tile(self._outcome, (repeats, 1))

    def choices(self) -> Iterator[Choice]:
        for place, amount in enumerate(self._outcome):
            yield Choice(np.array([place]), np.array([amount]), np.ones(1))


@dataclass(frozen=True)
class Categories:
    chances: Floats  # with the categories last, and none for those that truncation excludes
    limits: Mapping[str, Floats]

    @property
    def is_valid(self) -> bool:
        return bool((self.chances >= 0).all() and self.chances.any(axis=1).all())

    def draw(self, random: np.random.Generator, repeats: int) -> Floats:
        x = FORMULAS["categorical"].sample(random, (repeats, len(self.chances)), self.chances)
        return censored(1.0 * x, self.limits, discrete=True)

    def choices(self) -> Iterator[Choice]:
        outcomes = np.arange(self.chances.shape[-1])[:, None] + np.ones(len(self.chances))
        for row, amounts in enumerate(censored(outcomes, self.limits, discrete=True).T):
            chances = self.chances[row]
            yield Choice(np.full(len(amounts), row), amounts, chances / chances.sum())
