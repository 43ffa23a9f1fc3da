"""Settle the boundary of a matching prior. Nothing here looks at the grid."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from solvers.equations.brackets import Bracketed
from solvers.equations.field import Flow, length
from solvers.equations.predictive import PredictiveFields
from solvers.model.dense import DenseInformation
from solvers.model.model import Model, kinks_of
from solvers.model.programs import compiled
from solvers.model.scalar import Gradient, Scalar
from solvers.model.special import ROUNDING
from solvers.priors import candidates, closed_form
from solvers.priors.criteria import Criterion
from solvers.priors.evidence import EVERY_PRIOR_MATCHES
from solvers.priors.existence import Existence, Frame, examine
from solvers.priors.interpolated import InterpolatedPrior
from solvers.priors.matching import Transported, TransportedPrior, Verified
from solvers.priors.prior import LogDensity, Prior
from solvers.priors.reference import PROBE_RADII, probes
from solvers.priors.residual import Inspection, Residual
from solvers.priors.surfaces import POINTER, Span, Surface, read_surface
from solvers.spec import limits
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.priors import SolvedSpec
from solvers.spec.status import Status
from solvers.transport.paths import ORIENTATION, TYPICAL_MOVE

_TANGENT = 1e-9
_NOISE_MARGIN = 10
_TELLING = 1e-6  # with a larger error, a residual that looks like zero verifies nothing
_BESIDE = 1e-4  # of the way from the reference to a probe
_SINGULAR = (
    "The field of this `level` is singular near the reference: it changes sign. The prior has "
    "values on the reference's side only, and as a rule is infinite at that place."
)


def matching_prior(
    spec: SolvedSpec, criterion: Criterion, value: LogDensity, reference: Floats
) -> Prior:
    model, fields, interests = criterion.model, criterion.fields, criterion.interests
    site, warnings = _Site(model, Residual(fields, value), reference), list(criterion.warnings)
    written = [value.scalar.node] if isinstance(value, closed_form.Written) else []
    has_kinks = bool(model.formulas.kinks or kinks_of(written))
    is_vacuous = not interests and site.vanishes
    if is_vacuous and spec.boundary.surface is not None:
        raise Refusal("invalid_surface", f"{EVERY_PRIOR_MATCHES} Leave `surface` out.", POINTER)
    if is_vacuous:
        warnings.append(f"{EVERY_PRIOR_MATCHES} This one is the boundary's `value`.")
    # A jump is a source that no pointwise residual shows.
    is_solution = is_vacuous or (not has_kinks and _solves_equation(site.nearby))
    if spec.boundary.surface is None and is_solution:
        density = Verified(site.boundary)
        parts = model, spec, density, site.inputs, warnings
        return InterpolatedPrior(*parts, is_smooth=not has_kinks, cheaper=value)

    span = Span(fields, 1, interests, criterion.measure)
    span = _span_of(site.existence, criterion) if fields.names[1:] else span
    if spec.boundary.surface is None:
        surfaces = (site.surface(text, span) for text in site.candidates(span))
        skipped = span.rank > 1 and not site.has_full_rank  # no path leads from such a reference
        used = np.flatnonzero(site.nearby.flow.status == Status.OK)[int(skipped) :]
        radii = np.r_[PROBE_RADII[0], PROBE_RADII][used]
        surface, doubts = _first_reached(surfaces, site.probes[:, used], radii)
        doubts *= not model.has_data  # a posterior measures the share that has no value
        warnings += [_SINGULAR] if model.space.size == 1 and site.turns_back else doubts
    else:
        surface = site.surface(spec.boundary.surface, span)
        if span.rank > 1 or not surface.transport.monotone:
            _require_transversal(site.cosines(surface))

    is_flat = not any(node.parameters for node in written) and bool(written)
    resolved = spec.boundary.model_copy(update={"surface": surface.text})
    return TransportedPrior(
        model,
        spec.model_copy(update={"boundary": resolved}),
        Transported(surface.transport, value),
        surface.inputs,
        warnings,
        is_smooth=not (has_kinks or kinks_of([*interests, *surface.levels])),
        # A flat value says nothing of how the prior falls away from its surface.
        cheaper=closed_form.by_rule("independence", model.formulas) if is_flat else value,
    )


class _Site:
    """What is known of a criterion around the reference. Each part is found when first needed."""

    def __init__(self, model: Model, boundary: Residual, reference: Floats) -> None:
        self._model, self._reference, self.boundary = model, reference, boundary
        self.inputs = model.inputs.with_reference(reference)

    def _flow_at(self, theta: Floats) -> Flow:
        return compiled(self.boundary)(theta, self.inputs, 1.0).flow

    @cached_property
    def probes(self) -> Floats:
        """The reference, and then the points around it."""
        centre = self._reference[:, None]
        spread = np.ravel(self._flow_at(centre).spread)
        return np.hstack([centre, probes(self._reference, spread, self._model)])

    @cached_property
    def nearby(self) -> Inspection:
        return compiled(self.boundary)(self.probes, self.inputs, 1.0)

    @property
    @np.errstate(all="ignore")
    def vanishes(self) -> bool:
        """Whether every field is nothing but noise, at every probe."""
        flow = self.nearby.flow
        floor = _NOISE_MARGIN * (flow.noise + ROUNDING) * flow.velocity_size
        is_nil = (length(flow.velocity, flow.spread) <= floor) & flow.vanishes
        return bool(is_nil[:, flow.status == Status.OK].all())

    @property
    def turns_back(self) -> bool:
        """Whether a predictive field points both ways along the first parameter."""
        flow = self.nearby.flow
        is_predictive = isinstance(self.boundary.fields, PredictiveFields)
        return is_predictive and len({*(flow.velocity[0, 0, flow.status == Status.OK] > 0)}) > 1

    @cached_property
    def existence(self) -> Existence:
        return examine(self._model, self.boundary.fields, self._flow_at, self._reference)

    @property
    def has_full_rank(self) -> bool:
        return np.array_equal(self.existence.frames[0].point, self._reference)

    def candidates(self, span: Span) -> Iterable[str | list[str]]:
        model, reference, flow = self._model, self._reference, self.nearby.flow
        if span.rank > 1:
            frame, places = self.existence.frames[0], [reference]
            if not self.has_full_rank:
                places.append(frame.point)
                beside = reference + _BESIDE * (frame.point - reference)
                found = examine(model, self.boundary.fields, self._flow_at, beside)
                frame = found.frames[0] if len(found.basis) == span.rank else frame
            return candidates.for_several_fields(model, span.interests, places, frame)
        probe = int(np.argmax((flow.status == Status.OK) & ~flow.vanishes.all(axis=0)))
        point, spread = self.probes[:, probe], flow.spread[:, probe]
        if span.interests:
            return candidates.for_an_interest(
                model, span.interests[0], point, flow.velocity[0, :, probe] / spread
            )
        levels = []
        if span.measure and len(point) > 1 and np.isfinite(level := flow.measure[0, probe]):
            levels.append(candidates.level_of(span.measure, level))
        return chain(levels, self._planes(probe))

    def _planes(self, probe: int) -> Iterator[str]:
        if self.boundary.fields.names[1:]:
            frame = self.existence.frames[0]
        else:
            flow, theta = self.nearby.flow, self.probes[:, [probe]]
            matrix = compiled(DenseInformation(self._model.formulas))(theta, self.inputs).matrix
            parts = theta, flow.velocity[..., [probe]], flow.spread[:, [probe]], np.asarray(matrix)
            frame = Frame(*(part[..., 0] for part in parts))
        yield from candidates.for_a_prediction(self._model, frame)

    def surface(self, text: str | list[str], span: Span) -> Surface:
        surface = read_surface(text, self._model, span, self.inputs)
        if span.rank == 1:
            return surface
        volumes = np.linalg.det(self.cosines(surface))
        orientation = np.sign(next(iter(volumes[np.abs(volumes) > _TANGENT]), 1.0))
        steering = {TYPICAL_MOVE: self.probes.std(axis=1), ORIENTATION: np.array(orientation)}
        return replace(surface, inputs=surface.inputs.with_constants(steering))

    @np.errstate(all="ignore")
    def cosines(self, surface: Surface) -> Floats:
        """Return, for some probes, those of each level's normal with an orthonormal basis."""
        if surface.levels[1:]:
            frames = [(f.point, f.velocities, f.spread) for f in self.existence.frames]
            theta, velocities, spread = (np.stack(p, axis=-1) for p in zip(*frames, strict=True))
        else:
            flow = self.nearby.flow
            regular = flow.status == Status.OK
            theta = self.probes[:, regular]
            velocities, spread = flow.velocity[:1, :, regular], flow.spread[:, regular]
        levels = (Scalar(self._model.formulas, level) for level in surface.levels)
        normals = np.stack([compiled(Gradient(f))(theta, surface.inputs) for f in levels]) * spread
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + np.finfo(float).tiny
        basis, triangle = np.linalg.qr((velocities / spread).T)
        basis *= np.sign(np.diagonal(triangle, axis1=1, axis2=2))[:, None]
        cosines = normals.transpose(2, 0, 1) @ basis
        return np.asarray(cosines[np.isfinite(cosines).all(axis=(1, 2))])


def _require_transversal(cosines: Floats) -> None:
    if len(cosines) and np.all(np.linalg.svd(cosines, compute_uv=False)[:, -1] <= _TANGENT):
        detail = (
            "The characteristics run along this surface and never cross it, so it picks no "
            "solution. Use a level of the interest, or leave `surface` out."
            if cosines.shape[1] == 1
            else "Some combination of the fields changes none of these equations, so they pick no "
            "solution. Give independent ones, or leave `surface` out to see the default."
        )
        raise Refusal("invalid_surface", detail, POINTER)


def _solves_equation(nearby: Inspection) -> bool:
    if nearby.mismatched.any():
        return False
    checked = (nearby.residual.status == Status.OK) & (nearby.residual.error <= _TELLING)
    return bool(2 * checked.sum() >= np.sum(nearby.flow.status == Status.OK))


def _span_of(existence: Existence, criterion: Criterion) -> Span:
    existence.require_a_prior(criterion.remedy)
    basis, fields = existence.basis, criterion.fields
    remedy = "The prior exists, and `check` can test a formula for it."
    limits.require_within(len(basis), limits.RANK, "independent fields", remedy, "/prior")
    depth = max(map(len, basis))
    limits.require_within(depth, limits.BRACKET_DEPTH, "fields in one bracket", remedy, "/prior")
    others = [(field,) for field in range(len(fields.names)) if (field,) not in basis]
    return Span(Bracketed(fields, (*basis, *others)), len(basis), criterion.interests)


def _first_reached(
    surfaces: Iterable[Surface], theta: Floats, radii: Floats
) -> tuple[Surface, list[str]]:
    """Return the first surface that every probe reaches, or else the best, with a warning."""
    tried = []
    for surface in surfaces:
        missed = ~surface.transport.arrives(theta, surface.inputs)
        if not missed.any():
            return surface, []
        # A near miss matters most. And between the probes, only a level is never crossed twice.
        cost = np.sum(radii[missed] ** -2.0) * (1 if surface.transport.monotone else 2)
        tried.append((cost, surface, missed.sum()))
    _, surface, count = min(tried, key=lambda entry: entry[0])
    return surface, [
        f"No default surface is crossed once by every characteristic: {count} of "
        f"{theta.shape[1]} probes get no value. Where that matters, try a `reference` among the "
        "points that you need, or another `boundary.surface`."
    ]
