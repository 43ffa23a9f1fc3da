"""A straight line of scalar operations, which any language can repeat and differentiate."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from solvers.spec.fields import Floats

_MOST_RECORDED = 200_000


class NoFormula(Exception):
    """The function has a loop, an operation that some sampler lacks, or too many steps."""


_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_AS_IN_NUMPY = ["exp", "expm1", "log", "log1p", "sqrt", "abs", "sin", "cos", "tan", "tanh", "pow"]
# By the names of JAX's primitives.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "sinh", "cosh")},
    **dict(zip(_ARITHMETIC, [np.add, np.subtract, np.multiply, np.divide], strict=True)),
    **dict(zip(_COMPARISONS, [np.less, np.less_equal, np.greater, np.greater_equal], strict=True)),
    "logistic": special.expit,
    "erf": special.erf,
    "erfc": special.erfc,
    "lgamma": special.gammaln,
    "where": np.where,
}


class Step(NamedTuple):
    operation: str  # or "number" or "parameter", whose one argument is the value or the row
    arguments: tuple[Any, ...]  # earlier steps


class Recorder:
    """Steps are known by their positions. Each is recorded once, and constants are folded."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._positions: dict[Step, int] = {}
        self.zero, self.one = self.number(0), self.number(1)

    def _record(self, operation: str, *arguments: Any) -> int:
        if (step := Step(operation, arguments)) not in self._positions:
            if len(self.steps) == _MOST_RECORDED:
                raise NoFormula
            self._positions[step] = len(self.steps)
            self.steps.append(step)
        return self._positions[step]

    def number(self, value: Any) -> int:
        return self._record("number", float(value))

    def parameter(self, row: int) -> int:
        return self._record("parameter", row)

    @np.errstate(all="ignore")
    def apply(self, operation: str, *at: int) -> int:
        given = [self.steps[position] for position in at]
        if all(step.operation == "number" for step in given):
            return self.number(OPERATIONS[operation](*(step.arguments[0] for step in given)))
        first, last = at[0], at[-1]
        match operation:
            case "where" if given[0].operation == "number" or at[1] == last:
                return last if first == self.zero else at[1]
            case "mul" | "div" if first == self.zero or (operation, last) == ("mul", self.zero):
                return self.zero
            case "add" | "sub" if last == self.zero:
                return first
            case "mul" | "div" | "pow" if last == self.one:
                return first
            case "add" | "mul" if first == (self.zero if operation == "add" else self.one):
                return last
            case "add" | "mul":
                at = tuple(sorted(at))
        return self._record(operation, *at)

    def total(self, operation: str, parts: Sequence[int]) -> int:
        """Sum or multiply by halves, since a long chain is too deep for PyTensor."""
        if len(parts) < 3:
            start = self.zero if operation == "add" else self.one
            return reduce(lambda a, b: self.apply(operation, a, b), parts, start)
        halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        return self.apply(operation, *(self.total(operation, half) for half in halves))


class Formula:
    def __init__(self, steps: Sequence[Step], results: Sequence[int]) -> None:
        needed = set(results)
        for position in reversed(range(len(steps))):
            if position in needed and steps[position].operation in OPERATIONS:
                needed.update(steps[position].arguments)
        self.steps, self.results = {k: steps[k] for k in sorted(needed)}, list(results)
        numbers = (step.arguments[0] for step in self.steps.values() if step.operation == "number")
        if not all(map(math.isfinite, numbers)):
            raise NoFormula

    @np.errstate(all="ignore")
    def __call__(self, theta: Floats) -> Floats:
        """NaN where any step is not finite, which even in an idle branch spoils a gradient."""
        values, is_finite = dict[int, Any](), np.ones(theta.shape[1], dtype=bool)
        for position, (operation, arguments) in self.steps.items():
            if operation in OPERATIONS:
                values[position] = OPERATIONS[operation](*(values[k] for k in arguments))
                is_finite &= np.isfinite(values[position])
            else:
                values[position] = theta[arguments] if operation == "parameter" else arguments[0]
        return np.array([np.where(is_finite, values[k], np.nan) for k in self.results])

    def written(
        self, forms: Mapping[str, str], first_index: int
    ) -> tuple[list[tuple[str, str]], list[str]]:
        """Return each step's name and text, and the results' texts."""
        texts, lines = dict[int, str](), list[tuple[str, str]]()
        for position, (operation, arguments) in self.steps.items():
            if operation == "number":
                texts[position] = f"({arguments[0]!r})" if arguments[0] < 0 else repr(arguments[0])
            elif operation == "parameter":
                texts[position] = f"theta[{arguments[0] + first_index}]"
            else:
                texts[position], parts = f"v{len(lines) + 1}", [texts[k] for k in arguments]
                symbol = (_ARITHMETIC | _COMPARISONS).get(operation)
                text = f" {symbol} ".join(parts) if symbol else forms[operation].format(*parts)
                lines.append((texts[position], text))
        return lines, [texts[k] for k in self.results]


def calls(prefix: str = "", **others: str) -> dict[str, str]:
    """Return how a language writes each function, by default under its name here."""
    return {name: f"{prefix}{name}({{}})" for name in OPERATIONS} | others
