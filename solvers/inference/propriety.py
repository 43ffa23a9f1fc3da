"""Refuse an improper posterior, with the way in which it diverges and a prior that would do."""

from dataclasses import astuple

import numpy as np

from solvers.inference.climb import Sites
from solvers.inference.fit import Fit
from solvers.inference.landscape import Landscape, Target, cut_rows
from solvers.inference.modes import find_modes, starting_sites, with_scanned
from solvers.inference.scans import hills, on_ridges, pole_among
from solvers.inference.tails import Divergence, find_divergence
from solvers.priors.closed_form import Written, by_rule
from solvers.priors.prior import Prior
from solvers.spec.errors import Refusal, listed, pointer_to
from solvers.spec.families import Domain
from solvers.spec.fields import Floats
from solvers.spec.priors import LocalSpec, PredictiveSpec, RuleSpec


class Improper(Refusal):
    moves: Floats | None = None  # the way in which each parameter escapes, if they do

    @staticmethod
    def since(cause: str, pointer: str = "/prior") -> Improper:
        return Improper("improper_posterior", f"The posterior is improper: {cause}", pointer)


def posterior_modes(fit: Fit, guide: Landscape) -> Sites:
    _require_one_turn(guide)
    known = fit.modes
    if not (known.is_settled.all() and np.array_equal(astuple(guide.bounds), astuple(fit.bounds))):
        known = with_scanned(guide, find_modes(guide))
    if not _written_in(guide) or not np.isfinite(known.height[0]):
        return find_modes(guide, known)
    # A prior of the user's may have peaks and poles of its own, wherever the data lie.
    peak = known.take([0])
    tops = hills(guide.log_prior, guide, peak)
    if pole := pole_among(guide, tops, peak):
        raise Improper.since(
            f"its integral diverges as {guide.sample.model.space.labels[pole[0]]} → {pole[1]:g}, "
            'where the prior has a pole. Give a prior without one, such as "jeffreys".'
        )
    starts = [known, on_ridges(guide, tops, peak), starting_sites(guide)]
    return find_modes(guide, Sites.joined(starts))


def require_proper(fit: Fit, target: Target, mode: Sites) -> None:
    if not (divergence := find_divergence(target, mode)):
        return
    if divergence.moves.any():
        raise improper(fit, target, divergence)
    detail = (
        f"The posterior's density is infinite at {target.guide.describe(mode.x[0])}. If the model "
        "ends there, declare that as a bound, such as -1 for a gev or gpd shape."
    )
    raise Refusal("posterior_failed", detail, "/model/parameters")


def improper(fit: Fit, target: Target, divergence: Divergence) -> Improper:
    model, bounds, spec = fit.sample.model, target.guide.bounds, target.prior.spec
    upper = bounds.upper[:, 0].copy()
    upper[cut_rows(model, bounds)] = np.inf
    ends = np.where(divergence.moves > 0, upper, bounds.lower[:, 0])
    ways = listed(
        f"{model.space.labels[row]} → " + f"{ends[row]:g}".replace("inf", "∞")
        for row in np.flatnonzero(divergence.moves)
    )
    remedy = _remedy(fit, target)
    is_tilted = isinstance(spec, LocalSpec) or (isinstance(spec, PredictiveSpec) and spec.local)
    if is_tilted and not getattr(spec, "tempered", False):
        remedy += ' A tilt with "tempered": true is bounded.'
    refusal = Improper.since(f"its integral diverges as {ways}. {remedy}")
    refusal.moves = divergence.moves
    return refusal


def _remedy(fit: Fit, target: Target) -> str:
    model = fit.sample.model
    # The survey stops short of where the information of a GEV makes its priors diverge.
    is_cut = len(cut_rows(model, fit.bounds))
    for kind in ["flat"] if is_cut else ["jeffreys", "independence", "flat"]:
        spec, density = RuleSpec.model_validate({"kind": kind}), by_rule(kind, model.formulas)
        if density != target.prior.density:
            other = Target(fit.sample, Prior(model, spec, density, target.prior.inputs), 1.0, 1.0)
            mode = posterior_modes(fit, other.guide).take([0])
            if np.isfinite(mode.height[0]) and not find_divergence(other, mode):
                return f'With "prior": "{kind}" it is proper.'
    return (
        "Jeffreys', the independence and the flat prior fail too. Add data, bound the parameters, "
        'or give a proper prior, as {"kind": "expression", "density": "..."}.'
    )


def _require_one_turn(guide: Landscape) -> None:
    for name, family, domain in guide.sample.domains:
        is_angle = (family, domain) == ("von_mises", Domain.REAL) and name not in _written_in(guide)
        spans = (guide.bounds.upper - guide.bounds.lower)[guide.sample.model.space.places[name]]
        if is_angle and np.isinf(spans).any():
            raise Improper.since(
                f"it repeats with every turn of {name}. Give {name} a `lower` and an `upper` that "
                "are 2π apart, with the data near the middle.",
                pointer_to("model", "parameters", name),
            )


def _written_in(guide: Landscape) -> frozenset[str]:
    density = guide.density
    return density.scalar.node.parameters if isinstance(density, Written) else frozenset()
