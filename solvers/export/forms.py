"""The two forms of an exported prior, each checked against the prior itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from solvers.export.box import Box, Cell
from solvers.export.patches import Patches, Tabulation
from solvers.export.refusals import gap_refusal
from solvers.export.steps import Formula, NoFormula
from solvers.export.tracing import formula_of
from solvers.model.points import scattered
from solvers.priors.prior import Prior
from solvers.spec import limits
from solvers.spec.fields import Floats
from solvers.spec.status import Status


class Form(NamedTuple):
    """With `patches`, the formula gives a point's place in the unit cube."""

    box: Box
    formula: Formula
    patches: Patches | None
    error: float


def short_formula(prior: Prior) -> Formula | None:
    def log_prior(theta: Array) -> Array:
        return prior.density(theta, prior.inputs, prior.spec.default_tolerance).value

    try:
        formula = None if prior.has_surface else formula_of(log_prior, prior.model.space.size)
    except NoFormula:
        return None
    return formula if formula and len(formula.steps) <= limits.EXPORTED_STEPS else None


def formula_error(formula: Formula, prior: Prior, theta: Floats, tolerance: float) -> float:
    """Where the model is invalid the likelihood is zero, so those points do not count."""
    found = prior.evaluate_scattered(scattered(theta, prior.model.space), tolerance / 2)
    is_known = found.status == Status.OK
    if not is_known.any() or (found.status == Status.SURFACE_NEEDED).any():
        raise gap_refusal(prior, theta, found)
    return float(np.max((np.abs(formula(theta)[0] - found.value) + found.error)[is_known]))


def tabulated(
    prior: Prior, box: Box, tolerance: float, share_in: Callable[[Cell], float] | None
) -> Form:
    patches = Tabulation(prior, box, tolerance).patches(share_in)
    return Form(box, formula_of(box.unit_of, len(box.low)), patches, patches.error)
