"""T, the third moments of the score. It is a tensor, so the chain rule gives it as it gives G."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.model.expressions.evaluate import Values, evaluate
from solvers.model.expressions.graph import Node, Shape
from solvers.model.metrics import ByArgument, LocalMetric, add_to, as_rows, inner
from solvers.model.special import ROUNDING
from solvers.model.tangents import Rule, Tangent, rule_numbers
from solvers.spec.status import Status


class Motion(NamedTuple):
    """A term at a batch of points, whose parameters move in some direction."""

    shape: Shape
    values: Values
    direction: Values
    change: ByArgument  # u, the rate at which the arguments then move
    metric: LocalMetric


class Skew(NamedTuple):
    # (arguments, values) -> rows, whose derivative in any direction s is T(u, u, s).
    potential: Callable[[ByArgument, Values], Array]
    error: Array  # of T(u, u, u), summed over the rows
    status: Array


class Skewness(Hashable, Protocol):
    """T of one term."""

    @property
    def working_numbers(self) -> int: ...

    def along(self, motion: Motion) -> Skew: ...


@dataclass(frozen=True)
class EntrywiseSkewness:
    """Entries that are expressions, each times that of a rule if there is one."""

    entries: tuple[tuple[tuple[int, ...], Node], ...]  # positions in rising order, without zeros
    rule: Rule | None = None
    inputs: tuple[Node, ...] = ()  # of the rule

    @property
    def working_numbers(self) -> int:
        return rule_numbers(self.rule, self.inputs)

    def along(self, motion: Motion) -> Skew:
        shape, values, _, change, _ = motion
        triples = [triple for triple, _ in self.entries]
        entries = dict(zip(triples, evaluate([n for _, n in self.entries], values), strict=True))
        errors, status = {}, jnp.array([Status.OK])
        if self.rule and triples:
            varying = sorted({a for triple in triples for a in triple})
            outcome = Tangent(self.rule, self.inputs, values, varying, with_slopes=False).outcome
            errors = {a: e * entries[a, a, a] for a, e in outcome.errors.items()}
            entries = {t: entries[t] * outcome.entries[t] for t in triples}
            status = outcome.status.reshape(-1, outcome.status.shape[-1]).max(axis=0)

        weights: ByArgument = {}
        error = jnp.zeros(1)
        for triple, entry in entries.items():
            for a, b, c in sorted(set(permutations(triple))):
                if b <= c and b in change and c in change:
                    part = (1 + (b < c)) * as_rows(entry, shape) * change[b] * change[c]
                    add_to(weights, a, part)
            if len(set(triple)) == 1 and (a := triple[0]) in change:
                doubt = 16 * ROUNDING * jnp.abs(entry) + jnp.abs(errors.get(a, 0))
                error += jnp.sum(as_rows(doubt, shape) * jnp.abs(change[a]) ** 3, axis=0)
        return Skew(lambda arguments, _: inner(weights, arguments), stop_gradient(error), status)
