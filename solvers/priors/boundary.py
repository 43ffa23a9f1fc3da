"""Settle the boundary of a matching prior. Nothing here looks at the grid."""

import numpy as np

from solvers.equations.field import Flow
from solvers.equations.first_order import FirstOrderField
from solvers.model.model import Inputs, Model, kinks_of
from solvers.model.programs import compiled
from solvers.model.scalar import Gradient, Scalar
from solvers.priors import closed_form
from solvers.priors.matching import Transported, TransportedPrior, Verified
from solvers.priors.prior import LogDensity, Prior
from solvers.priors.reference import probes
from solvers.priors.residual import Inspection, Residual
from solvers.priors.surfaces import POINTER, Surface, default_candidates, read_surface
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.priors import MatchingSpec
from solvers.spec.status import Status

_TANGENT = 1e-10


def matching_prior(
    spec: MatchingSpec, model: Model, field: FirstOrderField, value: LogDensity, reference: Floats
) -> Prior:
    boundary, inputs = Residual(field, value), model.inputs.with_reference(reference)
    written = [value.scalar.node] if isinstance(value, closed_form.Written) else []
    has_kinks = bool(model.formulas.kinks or kinks_of(written))

    def probe() -> tuple[Floats, Inspection]:
        """Inspect the reference, and then the probes around it."""
        spread = np.ravel(compiled(boundary)(reference[:, None], inputs, 1.0).flow.spread)
        theta = np.hstack([reference[:, None], probes(reference, spread, model.bounds)])
        return theta, compiled(boundary)(theta, inputs, 1.0)

    if spec.boundary.surface is None:
        theta, nearby = probe()
        # A jump is a source that no pointwise residual shows.
        if not has_kinks and _solves_equation(nearby):
            return Prior(model, spec, Verified(boundary), inputs)
        surface, warnings = _default_surface(model, field, inputs, theta, nearby.flow)
    else:
        surface, warnings = read_surface(spec.boundary.surface, model, field, inputs), []
        if not surface.characteristics.monotone:
            theta, nearby = probe()
            _require_transversal(surface, model, theta, nearby.flow)

    resolved = spec.boundary.model_copy(update={"surface": surface.text})
    return TransportedPrior(
        model,
        spec.model_copy(update={"boundary": resolved}),
        Transported(surface.characteristics, value),
        surface.inputs,
        warnings,
        is_smooth=not (has_kinks or kinks_of([field.interest, surface.characteristics.level])),
    )


def _solves_equation(nearby: Inspection) -> bool:
    if nearby.mismatched.any():
        return False
    checked, regular = nearby.residual.status == Status.OK, nearby.flow.status == Status.OK
    return bool(2 * checked.sum() >= regular.sum())


def _default_surface(
    model: Model, field: FirstOrderField, inputs: Inputs, theta: Floats, flow: Flow
) -> tuple[Surface, list[str]]:
    """Return the first candidate that every probe reaches, or else the best, with a warning."""
    regular = theta[:, flow.status == Status.OK]
    steepness = np.abs(flow.velocity[:, 0]) / flow.spread[:, 0]
    tried = []
    for text in default_candidates(model, field.interest, theta[:, 0], np.asarray(steepness)):
        surface = read_surface(text, model, field, inputs)
        missed = np.sum(~surface.characteristics.arrives(regular, surface.inputs))
        if not missed:
            return surface, []
        tried.append((surface, missed))
    surface, missed = min(tried, key=lambda entry: entry[1])
    return surface, [
        f"No default surface is crossed once by every characteristic: {missed} of "
        f"{regular.shape[1]} probes get no value. A `reference` of the size that your parameters "
        "have, or another `boundary.surface`, may do better."
    ]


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
