"""Lie brackets. A prior that solves the equations of u and v also solves that of [u, v]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
from jax import Array

from solvers.equations.field import Fields, Flow, length
from solvers.model.derivatives import along_each
from solvers.model.model import Formulas, Inputs

Word = tuple[int, ...]  # (a, b, c) is [a, [b, c]], where each number is a field of the criterion
FlowAt = Callable[[Any], Flow]
# (fields, theta, directions) -> the derivatives of their velocities and divergences along each
Differentiate = Callable[[FlowAt, Any, Any], tuple[Any, Any]]


def spelled(word: Word, names: Sequence[str]) -> str:
    return f"[{names[word[0]]}, {spelled(word[1:], names)}]" if word[1:] else names[word[0]]


def brackets(
    fields: FlowAt, words: Sequence[Word], differentiate: Differentiate, theta: Any
) -> Flow:
    """Return one row for each word, in NumPy or JAX arrays.

    [u, v] = (u·∇)v − (v·∇)u, and its divergence is (u·∇) div v − (v·∇) div u.
    """
    depth = max(map(len, words))
    if depth == 1:
        return fields(theta).rows([word[0] for word in words])
    deepest = [word for word in words if len(word) == depth]
    heads, tails = sorted({w[:1] for w in deepest}), sorted({w[1:] for w in deepest})
    known = sorted({*heads, *tails, *words} - {*deepest})
    here = brackets(fields, known, differentiate, theta)

    def slopes(of: list[Word], along: list[Word]) -> Callable[[Word, Word], tuple[Any, ...]]:
        directions = here.rows([known.index(word) for word in along]).velocity
        table = differentiate(partial(brackets, fields, of, differentiate), theta, directions)
        return lambda word, way: tuple(part[along.index(way), of.index(word)] for part in table)

    if depth == 2:  # one pass serves both terms
        of_tails = of_heads = slopes(sorted({*heads, *tails}), sorted({*heads, *tails}))
    else:
        of_tails, of_heads = slopes(tails, heads), slopes(heads, tails)
    rows = dict(zip(known, zip(*here.by_field, strict=True), strict=True))
    for word in deepest:
        (forth, rise), (back, fall) = of_tails(word[1:], word[:1]), of_heads(word[:1], word[1:])
        size = length(forth, here.spread) + length(back, here.spread)
        rows[word] = (forth - back, rise - fall, size, abs(rise) + abs(fall))
    stack = theta.__array_namespace__().stack
    return here.with_fields(map(stack, zip(*(rows[word] for word in words), strict=True)))


@dataclass(frozen=True)
class Bracketed:
    """Brackets of a criterion's fields, by autodiff. Each level triples the work of compiling."""

    fields: Fields
    words: tuple[Word, ...]

    @property
    def formulas(self) -> Formulas:
        return self.fields.formulas

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(spelled(word, self.fields.names) for word in self.words)

    @property
    def working_numbers(self) -> int:
        return self.fields.working_numbers * 2 ** (max(map(len, self.words)) - 1)

    def __call__(self, theta: Array, inputs: Inputs) -> Flow:
        traced_once = jax.jit(lambda moved: self.fields(moved, inputs))
        return brackets(traced_once, self.words, _by_autodiff, theta)


def _by_autodiff(fields: FlowAt, theta: Array, directions: Array) -> tuple[Array, Array]:
    slopes, _ = along_each(lambda moved: (fields(moved)[:2], None), theta, directions)
    return slopes
