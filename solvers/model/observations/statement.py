"""What every kind of observation has: a count, and limits that truncate or censor it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solvers.model.expressions.evaluate import evaluate_at
from solvers.model.expressions.graph import Node, Op
from solvers.model.expressions.parser import parse_expression
from solvers.model.expressions.scope import Scope
from solvers.spec.errors import Refusal, pointer_to
from solvers.spec.fields import Floats
from solvers.spec.model import LIMITS, ObservationSpec

MOVING_SUPPORT = (
    "the support moves with it. Such a model has no Fisher information, and the theory of "
    "matching priors does not apply"
)
_ORDERED = [
    ("lower", "upper"),
    ("censor_below", "censor_above"),
    ("lower", "censor_above"),
    ("censor_below", "upper"),
]


class Design(NamedTuple):
    """Counts by row, and limits, that come from data."""

    counts: Floats
    limits: dict[str, Floats]


@dataclass(frozen=True)
class Statement:
    spec: ObservationSpec
    position: int
    scope: Scope
    constants: dict[str, Floats]  # the model's, to which this adds
    design: Design | None = None

    @property
    def pointer(self) -> str:
        return self._pointer_to(*self.spec.formula_path)

    @cached_property
    def count(self) -> Node:
        count = self.design.counts if self.design else np.array(float(self.spec.count))
        return self.constant("count", count)

    @cached_property
    def truncated(self) -> Statement:
        return replace(self, spec=self.spec.uncensored)

    def constant(self, label: str, value: Floats) -> Node:
        """Pass a number to the compiled programs, so that changing it compiles nothing."""
        name = f"{label} {self.position}"  # the space keeps it apart from any name of a user's
        self.constants[name] = value
        return Node(Op.CONSTANT, value.shape, payload=name)

    @cached_property
    def limits(self) -> dict[str, Floats]:
        if self.design:
            return {name: self.design.limits[name] for name in LIMITS if name in self.design.limits}
        given = {name: getattr(self.spec, name) for name in LIMITS}
        limits = {name: self._limit(name, v) for name, v in given.items() if v is not None}
        if len({limit.shape for limit in limits.values()} - {()}) > 1:
            detail = "The limits differ in length. Give each one number, or one for each row."
            raise Refusal("invalid_model", detail, self._pointer_to())
        for low, high in _ORDERED:
            wrong = np.flatnonzero(limits.get(low, -np.inf) > limits.get(high, np.inf))
            if wrong.size:
                row = f" in row {wrong[0]}" if limits[low].shape or limits[high].shape else ""
                detail = f"`{low}` is above `{high}`{row}. Correct one of them."
                raise Refusal("invalid_model", detail, self._pointer_to(low))
        return limits

    @cached_property
    def limit_nodes(self) -> dict[str, Node]:
        return {name: self.constant(name, value) for name, value in self.limits.items()}

    def refusal(self, detail: str, code: str = "invalid_model") -> Refusal:
        return Refusal(code, detail, self.pointer)

    def _pointer_to(self, *path: str) -> str:
        return pointer_to("model", "observations", self.position, *path)

    def _limit(self, name: str, given: str | Floats) -> Floats:
        if not isinstance(given, str):
            return given
        pointer = self._pointer_to(name)
        node = parse_expression(given, self.scope, pointer)
        if node.parameters:
            cause = MOVING_SUPPORT if name in ("lower", "upper") else "the data would reveal it"
            detail = f"`{name}` depends on a parameter, so {cause}. Make it a constant."
            raise Refusal("irregular_model", detail, pointer)
        value = evaluate_at(node, self.constants)
        if not np.isfinite(value).all():
            raise Refusal("invalid_model", f"`{name}` is not finite. Leave it out.", pointer)
        return value
