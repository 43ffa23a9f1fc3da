"""The outcomes that a law allows at some value of the parameters."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from solvers.model.expressions.evaluate import evaluate_at
from solvers.model.families import FORMULAS
from solvers.model.observations.laws import Component, Named
from solvers.spec.families import FAMILIES, Domain
from solvers.spec.fields import Floats


class Support(NamedTuple):
    lower: Floats
    upper: Floats
    is_open: bool  # whether the density may be zero or infinite on the ends


def support_of(component: Component, constants: Mapping[str, Floats]) -> Support:
    law, _, inputs = component
    limits = dict(zip(law.limits, inputs[len(inputs) - len(law.limits) :], strict=True))
    lower, upper, is_open = np.array(-np.inf), np.array(np.inf), False
    if isinstance(law, Named):
        low, high, is_open = _widest(law.family)
        lower, upper = np.array(low), np.array(high)
        for domain, node in zip(FAMILIES[law.family].arguments.values(), inputs, strict=False):
            if domain.sets_support:
                end = evaluate_at(node, constants)
                lower, upper = (lower, end) if domain == Domain.TRIALS else (end, upper)
    if "lower" in limits:
        lower = np.maximum(lower, evaluate_at(limits["lower"], constants))
    if "upper" in limits:
        upper = np.minimum(upper, evaluate_at(limits["upper"], constants))
    return Support(lower, upper, is_open)


@cache
@np.errstate(all="ignore")
def _widest(family: str) -> tuple[float, float, bool]:
    formulas, domains = FORMULAS[family], FAMILIES[family].arguments.values()
    assert formulas.shape is not None
    plain = [np.array(0.0 if domain == Domain.REGULAR_TAIL else 0.5) for domain in domains]
    ends = [formulas.shape.outcome(np.array(y), *plain) for y in formulas.shape.ends(*plain)]
    lower, upper = (
        sign * np.inf if np.isnan(float(end)) else float(end)
        for sign, end in zip((-1, 1), ends, strict=True)
    )
    is_open = not FAMILIES[family].discrete and bool(np.isfinite(lower))
    if is_open:
        at_end = formulas.log_density(np.array(lower), *plain)
        is_open = not (np.isfinite(float(at_end)) and formulas.in_support(np.array(lower), *plain))
    return lower, upper, bool(is_open)
