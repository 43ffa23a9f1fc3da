"""Run a costly rule for G once, with its slopes, however many derivatives are then taken."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.expressions.evaluate import Values, evaluate
from solvers.model.expressions.graph import Node
from solvers.model.programs import unfused
from solvers.spec.status import Status

Tensor = dict[tuple[int, ...], Array]  # symmetric: positions are in rising order, without zeros
# Few enough on a CPU to stay in cache, and to wait for few stragglers.
_LANES_PER_PASS, _LANES_PER_GPU_PASS = 32, 2**15


class Outcome(NamedTuple):
    entries: Tensor
    errors: dict[int, Array]  # of the diagonal
    status: Array


class Rule(Hashable, Protocol):
    """A way to get G or T, row by row. Its inputs are the arguments, and then any others."""

    @property
    def lane_numbers(self) -> int:
        """How many numbers it holds for each row. Zero if it is elementwise."""

    def __call__(self, inputs: Sequence[Array], varying: Sequence[int]) -> Outcome: ...


def rule_numbers(rule: Rule | None, inputs: Sequence[Node]) -> int:
    rows = math.prod(np.broadcast_shapes(*(node.shape for node in inputs)))
    return rows * rule.lane_numbers if rule else 0


_Result = tuple[Outcome, dict[int, Tensor]]  # with the slopes by each argument


class Tangent:
    """A rule's entries to first order about a batch of points."""

    def __init__(
        self,
        rule: Rule,
        nodes: Sequence[Node],
        values: Values,
        varying: Sequence[int],
        with_slopes: bool,
    ) -> None:
        self._values, self._nodes, self._inputs = values, nodes, evaluate(nodes, values)
        moving = [a for a in varying if nodes[a].parameters and with_slopes]
        schedule = in_passes if rule.lane_numbers else unfused
        self.outcome, self._slopes = schedule(partial(_run, rule, varying, moving), self._inputs)

    def entries(self, values: Values) -> Tensor:
        entries = self.outcome.entries
        if values is self._values:
            return entries
        moved = evaluate([self._nodes[a] for a in self._slopes], values)
        for (a, slopes), value in zip(self._slopes.items(), moved, strict=True):
            entries = {p: entries[p] + slopes[p] * (value - self._inputs[a]) for p in entries}
        return entries


def _run(rule: Rule, varying: Sequence[int], moving: list[int], inputs: list[Array]) -> _Result:
    if not moving:
        return rule(inputs, varying), {}

    def entries(moves: Array) -> tuple[Tensor, Outcome]:
        moved = list(inputs)
        for a, move in zip(moving, moves, strict=True):
            moved[a] = inputs[a] + move
        outcome = rule(moved, varying)
        return outcome.entries, outcome

    slopes, outcome = jax.vmap(
        lambda seed: jax.jvp(entries, (jnp.zeros(len(moving)),), (seed,), has_aux=True)[1:],
        out_axes=(0, None),
    )(np.eye(len(moving)))
    if rule.lane_numbers:
        is_finite = jnp.isfinite(sum(slopes.values(), jnp.zeros(1)).sum(axis=0))
        is_lost = (outcome.status == Status.OK) & ~is_finite
        status = jnp.where(is_lost, Status.INTEGRATION_FAILED, outcome.status)
        outcome = outcome._replace(status=status)
    return outcome, {a: {p: s[i] for p, s in slopes.items()} for i, a in enumerate(moving)}


def in_passes[Tree](run: Callable[[list[Array]], Tree], inputs: list[Array]) -> Tree:
    """Run a costly function of flat lanes on arrays that broadcast."""
    full = jnp.broadcast_arrays(*inputs)
    lanes = full[0].size
    width = min(lanes, _LANES_PER_PASS if jax.default_backend() == "cpu" else _LANES_PER_GPU_PASS)
    passes = math.ceil(lanes / width)
    padded = [jnp.pad(a.ravel(), (0, passes * width - lanes), mode="edge") for a in full]
    results = jax.lax.map(run, [a.reshape(passes, width) for a in padded])
    return jax.tree.map(lambda a: a.ravel()[:lanes].reshape(full[0].shape), results)
