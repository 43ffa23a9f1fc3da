"""Quantiles and regions of highest density for the next observation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from solvers.inference.cloud import Cloud
from solvers.inference.curve import Curve
from solvers.inference.limits import Summary, diagnostics_of
from solvers.inference.marginal import LANDMARKS, Quantiles, density_of, doubts_of, settle
from solvers.inference.methods import Method, integrate
from solvers.inference.mixture import Invalid, Mixture
from solvers.inference.nodes import Unreliable
from solvers.inference.posterior import Posterior
from solvers.inference.regions import Region, highest_density, likeliest_counts
from solvers.model.prediction.predicted import Predicted
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats

_MOST_COUNTS = 4096  # that are summed one by one
_ROUGH = 0.05
_TIGHTENINGS = (0.1, 0.01)
_COUNT_REFINEMENTS = 2


class Forecast(NamedTuple):
    quantiles: Quantiles
    region: Region | None  # None where the density is too flat to have one
    density: Callable[[Floats | None], tuple[Floats, Floats]]
    inverse: Callable[[Floats], Floats]  # of the distribution function


def predict(
    posterior: Posterior, new: Predicted, seen: Floats, levels: Floats, confidence: float
) -> tuple[Summary, Forecast]:
    centre = posterior.target.guide.theta(posterior.mode.x)[:, 0]

    def begin(method: Method) -> Callable[[float], tuple[Summary, Forecast]]:
        cloud = Cloud(posterior.target, posterior.mode, method.rule(None))
        posterior.require_sound(cloud.weighed)
        try:
            mixture = Mixture(new, centre, seen, cloud)
        except Invalid as fault:
            detail = f"At the posterior's mode, {fault}. Check its covariates."
            raise Refusal("invalid_observation", detail, "/at") from None

        def finish(tolerance: float) -> tuple[Summary, Forecast]:
            found = forecast(mixture, new, levels, confidence, tolerance)
            nodes, figures = cloud.weighed, cloud.diagnostics()
            diagnostics = diagnostics_of(posterior, cloud.rule, tolerance, nodes, figures)
            return Summary(found.quantiles, diagnostics, nodes, found.density), found

        return finish

    return integrate(posterior, begin, can_slice=False)


def forecast(
    mixture: Mixture, new: Predicted, levels: Floats, confidence: float, tolerance: float
) -> Forecast:
    is_discrete = new.kernel.law.discrete
    if is_discrete:
        far = 1e-3 * np.minimum(levels, 1 - levels).min()
        low, high = settle(mixture, np.array([far, 1 - far]), _ROUGH)[0].values
        margin = 2 + (high - low) / 4
        low, high = max(np.floor(low - margin), np.ceil(new.lower)), min(high + margin, new.upper)
        if high - low < _MOST_COUNTS:
            return _of_counts(mixture, np.arange(low, np.floor(high) + 1), levels, confidence)

    quantiles, curve = settle(mixture, levels, tolerance)
    if not _is_whole(curve, tolerance):
        mixture.look_wider()
        quantiles, curve = settle(mixture, levels, tolerance)
    if not _is_whole(curve, tolerance):
        raise Unreliable(
            f"the new observation's probabilities sum to {curve.total:.4f}, so its distribution "
            "has a far peak, or is invalid on part of the posterior"
        )
    region = highest_density(mixture, curve, confidence, quantiles.spread, tolerance)
    for tightening in _TIGHTENINGS if region is None else ():
        try:
            quantiles, curve = settle(mixture, levels, tightening * tolerance)
        except Unreliable:
            break
        if region := highest_density(mixture, curve, confidence, quantiles.spread, tolerance):
            break

    def whole(values: Floats) -> Floats:
        return np.clip(np.round(values), new.lower, new.upper) if is_discrete else values

    quantiles = Quantiles(whole(quantiles.values), quantiles.errors + is_discrete, quantiles.spread)
    return Forecast(
        quantiles,
        region and Region(whole(region.ends), region.errors + is_discrete),
        lambda at: density_of(mixture, curve, at),
        lambda chances: whole(mixture.outcome(curve.table.quantile(chances))),
    )


def _is_whole(curve: Curve, tolerance: float) -> bool:
    error = curve.interval_errors.sum() + curve.end_errors.sum()
    return bool(abs(curve.total - 1) < max(tolerance / 2, 3 * error))


def _of_counts(mixture: Mixture, counts: Floats, levels: Floats, confidence: float) -> Forecast:
    """A quantile is the least count that has at least its level at or below it."""
    for attempt in range(_COUNT_REFINEMENTS + 1):
        heights = mixture.masses(counts)
        masses = np.exp(heights.logs)
        below, lost = np.cumsum(masses), abs(1 - masses.sum())
        if not lost < 0.01 * np.minimum(levels, 1 - levels).min():
            raise Unreliable(f"the new observation's probabilities sum to {masses.sum():.4f}")

        def inverse(chances: Floats, below: Floats = below) -> Floats:
            return np.asarray(counts[np.minimum(np.searchsorted(below, chances), len(counts) - 1)])

        doubt = sum(doubts_of(heights, masses).values(), 0 * masses)
        margin = lost + doubt.sum() * np.sqrt(levels * (1 - levels))
        errors = inverse(levels + margin) - inverse(levels - margin)
        is_last = attempt == _COUNT_REFINEMENTS
        if not errors.any() or is_last or not mixture.refine("", np.array([3.0])):
            break

    def density(at: Floats | None) -> tuple[Floats, Floats]:
        if at is None:
            return counts, masses
        return at, np.exp(mixture.masses(np.round(at)).logs) * (at == np.round(at))

    low, _, high = inverse(LANDMARKS)
    quantiles = Quantiles(inverse(levels), errors, float(high - low) / 2)
    return Forecast(
        quantiles, likeliest_counts(counts, masses, doubt, confidence), density, inverse
    )
