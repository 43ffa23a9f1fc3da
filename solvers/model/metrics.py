"""G, the information about a term's arguments: a small matrix for each row."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.model.expressions.evaluate import Values, evaluate, rounding_errors
from solvers.model.expressions.graph import Node, Shape
from solvers.model.special import ROUNDING
from solvers.model.tangents import Rule, Tangent, rule_numbers
from solvers.spec.status import Status

ByArgument = dict[int, Array]  # each ends in the axes (rows, points or 1)


class LocalMetric(Protocol):
    """G at a batch of points."""

    def times(self, vector: ByArgument, values: Values) -> ByArgument:
        """Multiply by G. The values are those of the batch, perhaps with a derivative attached."""

    @property
    def rounding(self) -> ByArgument:
        """The rounding error of G's diagonal, and of what is then computed from it."""

    @property
    def error(self) -> ByArgument:
        """The error of G's diagonal, which collinear rows do not magnify."""

    @property
    def noise(self) -> Array:
        """Any error that is relative to the whole of G."""

    @property
    def status(self) -> Array: ...


class Metric(Hashable, Protocol):
    @property
    def context(self) -> tuple[Node, ...]:
        """What G depends on besides the term's arguments."""

    @property
    def working_numbers(self) -> int: ...

    def at(
        self, shape: Shape, values: Values, varying: Sequence[int], with_slopes: bool
    ) -> LocalMetric:
        """Prepare to multiply vectors that have parts for the `varying` arguments."""


@dataclass(frozen=True)
class Entrywise:
    """Entries that are expressions, each times that of a rule if there is one."""

    entries: tuple[tuple[tuple[int, ...], Node], ...]  # the upper triangle, without its zeros
    rule: Rule | None = None
    inputs: tuple[Node, ...] = ()  # of the rule
    context: tuple[Node, ...] = ()

    @property
    def working_numbers(self) -> int:
        return rule_numbers(self.rule, self.inputs)

    def at(
        self, shape: Shape, values: Values, varying: Sequence[int], with_slopes: bool
    ) -> _LocalEntries:
        entries = {(a, b): node for (a, b), node in self.entries if a in varying and b in varying}
        rule = self.rule
        tangent = Tangent(rule, self.inputs, values, varying, with_slopes) if rule else None
        return _LocalEntries(entries, tangent, shape, values)


@dataclass
class _LocalEntries:
    nodes: dict[tuple[int, int], Node]
    tangent: Tangent | None
    shape: Shape
    values: Values

    @property
    def noise(self) -> Array:
        return jnp.zeros(1)

    def times(self, vector: ByArgument, values: Values) -> ByArgument:
        pairs = [(a, b) for a, b in self.nodes if a in vector or b in vector]
        weights = evaluate([self.nodes[pair] for pair in pairs], values)
        if self.tangent:
            factors = self.tangent.entries(values)
            weights = [weight * factors[p] for p, weight in zip(pairs, weights, strict=True)]
        result: ByArgument = {}
        for (a, b), weight in zip(pairs, weights, strict=True):
            for target, source in sorted({(a, b), (b, a)}):
                if source in vector:
                    add_to(result, target, as_rows(weight, self.shape) * vector[source])
        return result

    @cached_property
    def _diagonal(self) -> dict[int, tuple[Array, Array]]:
        nodes = {a: node for (a, b), node in self.nodes.items() if a == b}
        roots, values = list(nodes.values()), stop_gradient(self.values)
        pairs = zip(evaluate(roots, values), rounding_errors(roots, values), strict=True)
        return dict(zip(nodes, pairs, strict=True))

    @property
    def rounding(self) -> ByArgument:
        factors = stop_gradient(self.tangent.outcome.entries) if self.tangent else {}
        return {
            a: as_rows(
                (error + ROUNDING * abs(value)) * jnp.abs(factors.get((a, a), 1)), self.shape
            )
            for a, (value, error) in self._diagonal.items()
        }

    @property
    def error(self) -> ByArgument:
        errors = stop_gradient(self.tangent.outcome.errors) if self.tangent else {}
        return {
            a: as_rows(errors[a] * value, self.shape)
            for a, (value, _) in self._diagonal.items()
            if a in errors
        }

    @property
    def status(self) -> Array:
        status = self.tangent.outcome.status if self.tangent else jnp.array([Status.OK])
        return status.reshape(-1, status.shape[-1]).max(axis=0)


def add_to[KeyT](parts: dict[KeyT, Array], key: KeyT, part: Array) -> None:
    """Add to a sparse array, whose absent parts are zero."""
    parts[key] = parts[key] + part if key in parts else part


def inner(left: ByArgument, right: ByArgument) -> Array:
    """Return the inner product in each row."""
    return sum((left[a] * right[a] for a in sorted(left.keys() & right.keys())), jnp.zeros((1, 1)))


def as_rows(value: Array, shape: Shape) -> Array:
    points = value.shape[-1]
    return jnp.broadcast_to(value, (*shape, points)).reshape(-1, points)
