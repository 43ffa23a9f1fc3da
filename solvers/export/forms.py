"""The two forms of an exported prior, each checked against the prior itself."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.export.box import Box, Cell
from solvers.export.patches import Patches, Tabulation
from solvers.export.refusals import gap_refusal
from solvers.export.steps import Formula, NoFormula
from solvers.export.tracing import formula_of
from solvers.model.points import scattered
from solvers.priors.closed_form import Written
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


def short_formula(prior: Prior, tolerance: float) -> Formula | None:
    """It gives the value, and then its rounding error as a share of the tolerance."""

    def log_prior(theta: Array) -> Array:
        found = prior.density(theta, prior.inputs, tolerance)
        error = jnp.zeros(1) if isinstance(prior.density, Written) else found.error / tolerance
        return jnp.concatenate([found.value, error])

    try:
        formula = None if prior.has_surface else formula_of(log_prior, prior.model.space.size)
    except NoFormula:
        return None
    return formula if formula and len(formula.steps) <= limits.EXPORTED_STEPS else None


def formula_error(
    formula: Formula, prior: Prior, theta: Floats, tolerance: float, needs_all: bool
) -> float:
    """The code itself refuses a point that rounding spoils. An invalid one has no likelihood."""
    found = prior.evaluate_scattered(scattered(theta, prior.model.space), tolerance / 2)
    is_known, is_fatal = found.status == Status.OK, found.status == Status.SURFACE_NEEDED
    is_fatal |= ~is_known & (found.status != Status.INVALID_MODEL) & needs_all
    if is_fatal.any() or not is_known.any():
        raise gap_refusal(prior, theta, found.status * (is_fatal | ~is_known.any()))
    return float(np.max((np.abs(formula(theta)[0] - found.value) + found.error)[is_known]))


def tabulated(
    prior: Prior, box: Box, tolerance: float, share_in: Callable[[Cell], float] | None
) -> Form:
    patches = Tabulation(prior, box, tolerance).patches(share_in)
    return Form(box, formula_of(box.unit_of, len(box.low)), patches, patches.error)
