"""Settle the boundary of a matching prior. Nothing here looks at the grid."""

from collections.abc import Iterable

import numpy as np

from solvers.equations.field import Flow
from solvers.equations.first_order import FirstOrderField
from solvers.model.model import Model, kinks_of
from solvers.model.programs import compiled
from solvers.model.scalar import Gradient, Scalar
from solvers.priors import closed_form
from solvers.priors.matching import Transported, TransportedPrior, Verified
from solvers.priors.prior import Prior
from solvers.priors.reference import probes
from solvers.priors.residual import Inspection, Residual
from solvers.priors.surfaces import POINTER, Surface, default_candidates, read_surface
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.priors import MatchingSpec
from solvers.spec.status import Status

_TANGENT = 1e-10


def matching_prior(
    spec: MatchingSpec,
    model: Model,
    field: FirstOrderField,
    boundary: Residual,
    interest_text: str,
    reference: Floats,
) -> Prior:
    inputs = model.inputs.with_reference(reference)

    def inspect(theta: Floats) -> Inspection:
        return compiled(boundary)(theta, inputs, 1.0)

    def surface_from(text: str) -> Surface:
        return read_surface(text, model, field, field.interest, inputs)

    warnings = []
    surface = None if spec.boundary.surface is None else surface_from(spec.boundary.surface)
    if surface is None or not surface.characteristics.monotone:
        flow = inspect(reference[:, None]).flow
        velocity, spread = np.ravel(flow.velocity), np.ravel(flow.spread)
        around = np.hstack([reference[:, None], probes(reference, spread, model.bounds)])
        nearby = inspect(around)
    if surface is None:
        if _solves_equation(nearby, model):
            return Prior(model, spec, Verified(boundary), inputs)
        regular = nearby.flow.status == Status.OK
        texts = default_candidates(
            model, field.interest, interest_text, reference, velocity, spread
        )
        surface, missed = _most_often_crossed(map(surface_from, texts), around[:, regular])
        if missed:
            warnings.append(
                f"No default surface is crossed once by every characteristic: {missed} of "
                f"{regular.sum()} probes get no value. A `reference` of the size that your "
                "parameters have, or another `boundary.surface`, may do better."
            )
    elif not surface.characteristics.monotone:
        _require_transversal(surface, model, around, nearby.flow)

    resolved = spec.boundary.model_copy(update={"surface": surface.text})
    written = [field.interest, surface.characteristics.level]
    if isinstance(boundary.density, closed_form.Written):
        written.append(boundary.density.scalar.node)
    return TransportedPrior(
        model,
        spec.model_copy(update={"boundary": resolved}),
        Transported(surface.characteristics, boundary.density),
        surface.inputs,
        warnings,
        is_smooth=not (model.formulas.kinks or kinks_of(written)),
    )


def _solves_equation(nearby: Inspection, model: Model) -> bool:
    # A jump in the field is a source that no pointwise residual shows.
    if model.formulas.kinks or nearby.mismatched.any():
        return False
    checked, regular = nearby.residual.status == Status.OK, nearby.flow.status == Status.OK
    return bool(2 * checked.sum() >= regular.sum())


def _most_often_crossed(candidates: Iterable[Surface], theta: Floats) -> tuple[Surface, int]:
    """Return the first surface that every probe reaches, or else the best, and its misses."""
    tried = []
    for surface in candidates:
        missed = int(np.sum(surface.characteristics.arrivals(theta, surface.inputs) != Status.OK))
        tried.append((surface, missed))
        if not missed:
            break
    return min(tried, key=lambda entry: entry[1])


@np.errstate(all="ignore")
def _require_transversal(surface: Surface, model: Model, theta: Floats, flow: Flow) -> None:
    level = Scalar(model.formulas, surface.characteristics.level)
    gradient = compiled(Gradient(level))(theta, surface.inputs)
    slope, size = (gradient * flow.velocity).sum(axis=0), np.abs(gradient * flow.spread).sum(axis=0)
    known = (flow.status == Status.OK) & np.isfinite(slope)
    if known.any() and np.all(np.abs(slope[known]) <= _TANGENT * size[known]):
        detail = (
            "The characteristics run along this surface and never cross it, so it picks no "
            "solution. Use a level of the interest, or leave `surface` out."
        )
        raise Refusal("invalid_surface", detail, POINTER)
