"""One law at many values of its inputs: its tails, its quantiles and its masses."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import expit

from solvers.model.expressions.evaluate import evaluate
from solvers.model.expressions.graph import Node
from solvers.model.model import Formulas, Inputs
from solvers.model.programs import compiled
from solvers.model.space import Bounds
from solvers.spec.fields import Floats

_CERTAIN = 1e3  # log odds
_WIDEST = 700.0


class Law(Hashable, Protocol):
    @property
    def discrete(self) -> bool: ...

    def is_valid(self, inputs: Sequence[Array]) -> Array: ...

    def log_weight(self, x: Array, inputs: Sequence[Array]) -> Array: ...

    def log_total(self, inputs: Sequence[Array]) -> Array: ...

    def log_tails(self, x: Array, inputs: Sequence[Array]) -> tuple[Array, Array]: ...


@dataclass(frozen=True)
class Arguments:
    formulas: Formulas
    nodes: tuple[Node, ...]

    @property
    def working_numbers(self) -> int:
        return self.formulas.space.size + sum(node.size for node in self.nodes)

    def __call__(self, theta: Array, inputs: Inputs) -> list[Array]:
        values = evaluate(self.nodes, self.formulas.values(theta, inputs))
        return [jnp.broadcast_to(a, (*a.shape[:-1], theta.shape[-1])) for a in values]


@dataclass(frozen=True)
class _LogOdds:
    law: Law
    working_numbers = 64

    def __call__(self, rows: Array) -> Array:
        below, above = self.law.log_tails(rows[0], list(rows[1:]))
        return below - above


@dataclass(frozen=True)
class _LogMass:
    law: Law
    working_numbers = 64

    def __call__(self, rows: Array) -> Array:
        return self.law.log_weight(rows[0], list(rows[1:])) - self.law.log_total(list(rows[1:]))


@dataclass(frozen=True)
class _Validity:
    law: Law
    working_numbers = 64

    def __call__(self, rows: Array) -> Array:
        is_valid = self.law.is_valid(list(rows)) & jnp.isfinite(self.law.log_total(list(rows)))
        return jnp.broadcast_to(is_valid, rows.shape[1:])


@dataclass(frozen=True)
class Distributions:
    """Each method takes values, and the lanes that they belong to, in shapes that broadcast."""

    law: Law
    inputs: Floats  # (inputs, lanes)
    lower: Floats
    upper: Floats

    @property
    def are_valid(self) -> bool:
        return bool(compiled(_Validity(self.law))(self.inputs).all())

    def below(self, x: Floats, lanes: Any) -> Floats:
        """Return the chance of an outcome at or below each value."""
        return np.asarray(expit(self._log_odds(x, lanes)))

    def masses(self, counts: Floats, lanes: Any) -> Floats:
        is_inside = (counts >= self.lower[lanes]) & (counts <= self.upper[lanes])
        return np.where(is_inside, np.exp(self._run(_LogMass(self.law), counts, lanes)), 0)

    @np.errstate(all="ignore")
    def quantiles(self, log_odds: Floats, lanes: Any) -> Floats:
        """NaN where the law's tails could not be computed."""

        def excess(t: Floats, log_odds: Floats, lanes: np.ndarray) -> Floats:
            return (
                np.clip(self._log_odds(self._at(t, lanes), lanes), -_CERTAIN, _CERTAIN) - log_odds
            )

        log_odds, lanes = np.broadcast_arrays(log_odds, lanes)
        x = self._at(rising_root(excess, np.zeros(lanes.shape), 1.0, log_odds, lanes), lanes)
        return np.round(x) if self.law.discrete else x

    def _at(self, t: Floats, lanes: Any) -> Floats:
        x = np.sinh(np.clip(t, -_WIDEST, _WIDEST))
        if self.law.discrete:
            return np.asarray(x)
        bounds = Bounds(self.lower[lanes], self.upper[lanes])
        return bounds.constrain(np.where(bounds.bounded, t, x))

    @np.errstate(all="ignore")
    def _log_odds(self, x: Floats, lanes: Any) -> Floats:
        lower, upper = self.lower[lanes], self.upper[lanes]
        is_below = x < lower if self.law.discrete else x <= lower
        inside = np.where(is_below | (x >= upper), np.nan, np.floor(x) if self.law.discrete else x)
        found = self._run(_LogOdds(self.law), inside, lanes)
        return np.where(is_below, -np.inf, np.where(x >= upper, np.inf, found))

    def _run(self, kernel: _LogOdds | _LogMass, x: Floats, lanes: Any) -> Floats:
        x, lanes = np.broadcast_arrays(x, lanes)
        found, is_asked = np.full(x.shape, np.nan), ~np.isnan(x)
        if is_asked.any():
            rows = np.vstack([x[is_asked], self.inputs[:, lanes[is_asked]]])
            found[is_asked] = compiled(kernel)(rows)
        return found


def rising_root(function: Callable[..., Floats], start: Floats, width: float, *each: Any) -> Floats:
    """Return where each of many monotone functions passes zero, or NaN."""
    from scipy.optimize import elementwise  # slow to import, and seldom needed

    found = elementwise.bracket_root(function, start - width, start + width, args=each, maxiter=60)
    tolerances = {"xatol": 1e-14 * width, "xrtol": 1e-14}
    root = elementwise.find_root(function, found.bracket, args=each, tolerances=tolerances)
    return np.where(root.success, root.x, np.nan)
