"""What the data alone say: the reference point, and the maximum of the likelihood."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from solvers.inference.climb import Height, Sites, best_of, climb
from solvers.inference.landscape import Landscape, natural_bounds
from solvers.inference.modes import find_modes, polished, with_scanned
from solvers.model.likelihood.sample import Sample
from solvers.model.model import Model
from solvers.priors.closed_form import by_rule
from solvers.spec import limits
from solvers.spec.fields import Floats

_REFERENCE_DIGITS = 5  # beyond the first of its standard error
_NO_LOSS = 1e-7  # of log likelihood
_ADRIFT = 300  # times the posterior's width
_SEARCHES, _MOVES = 300, 512
_NEAR = 30  # widths


class Fit:
    """The mode of the likelihood times Jeffreys' prior, in unconstrained coordinates."""

    def __init__(self, sample: Sample) -> None:
        model, remedy = sample.model, "Use a smaller model."
        most, what = limits.POSTERIOR_PARAMETERS, "parameters for a posterior"
        limits.require_within(model.space.size, most, what, remedy, "/model/parameters")
        self.sample, self.bounds = sample, natural_bounds(sample, needs_information=True)
        parts = sample, self.bounds, by_rule("jeffreys", model.formulas), model.inputs
        self._landscape = Landscape(*parts)
        self.modes = with_scanned(self._landscape, find_modes(self._landscape))
        self._declared = Landscape(*parts, measure=model.bounds)

    @cached_property
    def maximum(self) -> Maximum | None:
        """None if there is no mode to climb from."""
        if not self.modes.is_settled[0]:
            return None
        likeliest = self.modes.take([self._landscape.log_likelihood(self.modes.x).argmax()])
        return maximum_likelihood(self._landscape, likeliest)

    @cached_property
    def model(self) -> Model:
        """With the mode for whatever part of its reference it does not give."""
        model, mode = self.sample.model, self.modes.take([0])
        if not mode.is_settled[0]:
            return model
        return with_reference(model, reference_points(self._landscape, self._declared, mode)[0])


def with_reference(model: Model, point: Floats) -> Model:
    return replace(model, reference=np.where(np.isnan(model.reference), point, model.reference))


def reference_points(landscape: Landscape, declared: Landscape, modes: Sites) -> Floats:
    """Return, in rows, the peaks of the density in the declared coordinates, rounded."""
    local, size, bounds = polished(declared, modes), landscape.size, landscape.bounds
    is_near = np.abs(local.x - modes.x)[:, :size] < _NEAR * modes.widths[:, :size]
    # The declared coordinates may have no mode, as where a pole of the information takes it.
    if (is_lost := ~(local.is_settled & is_near.all(axis=1))).any():
        local.x[is_lost] = polished(landscape, modes.take(is_lost)).x
    theta = landscape.theta(local.x)
    errors = modes.widths.T[:size] / bounds.stretch(theta)
    errors = np.minimum(errors, np.minimum(theta - bounds.lower, bounds.upper - theta))
    digits = _REFERENCE_DIGITS - np.floor(np.log10(errors)).astype(int)
    rounded = list(map(round, theta.ravel().tolist(), digits.ravel().tolist(), strict=True))
    return np.reshape(rounded, theta.shape).T + 0.0


class Maximum(NamedTuple):
    theta: Floats  # NaN where the likelihood only approaches its greatest value
    log_likelihood: float


@np.errstate(all="ignore")
def maximum_likelihood(landscape: Landscape, mode: Sites) -> Maximum:
    """Return the maximum that lies uphill from a mode."""
    function, size = landscape.log_likelihood, landscape.size
    top, held = _raised(function, mode, most=6, gain=1e-3), np.zeros(size, dtype=bool)
    for rounds in 20, 60:
        # A bound is at infinity here, so it is tried, and not approached.
        while (row := _best_bound(landscape, top, held)) is not None:
            top = top.holding(row[0])[1]
            top.x[0, row[0]], held[row[0]] = row[1], True
            top = top._replace(height=function(top.x))
        top = _raised(function, top, most=rounds, gain=1e-9, probe=5e-4)
        if _best_bound(landscape, top, held) is None and top.is_settled[0]:
            break
    top = _searched(function, top, mode.frame[0] * ~held[:, None])
    theta = landscape.theta(top.x)[:, 0]
    is_adrift = _is_adrift(landscape, top, mode)
    return Maximum(np.where(is_adrift, np.nan, theta), float(top.height[0]))


def _raised(function: Height, start: Sites, **settings: Any) -> Sites:
    """Climb, but never end lower, as the last step may where it meets a wall."""
    top = climb(function, start, **settings)
    before, after = function(np.vstack([start.x, top.x]))
    is_better = after >= before - _NO_LOSS
    return (top if is_better else start)._replace(height=np.array([after if is_better else before]))


def _searched(function: Height, top: Sites, frame: Floats) -> Sites:
    """Newton's method stalls along a kink or a wall, where random moves still gain."""
    random, x, height = np.random.default_rng(0), top.x, top.height
    for _ in range(_SEARCHES):
        sizes = 10 ** random.uniform(-6, 0, (_MOVES, 1))
        moves = sizes * random.normal(size=(_MOVES, frame.shape[1])) @ frame.T
        place, value = best_of(function, (x + moves)[None])
        if not value[0] > height[0] + _NO_LOSS / 10:
            break
        x, height = place, value
    return top._replace(x=x, height=height)


def _best_bound(landscape: Landscape, top: Sites, held: np.ndarray) -> tuple[int, float] | None:
    ends = np.hstack([landscape.bounds.lower, landscape.bounds.upper])
    rows, sides = np.nonzero(np.isfinite(ends) & ~held[:, None])
    if not len(rows):
        return None
    trials = np.repeat(top.x, len(rows), axis=0)
    trials[np.arange(len(rows)), rows] = ends = np.where(sides, np.inf, -np.inf)
    values = np.nan_to_num(landscape.log_likelihood(trials), nan=-np.inf)
    best = int(values.argmax())
    return (int(rows[best]), ends[best]) if values[best] >= top.height[0] - _NO_LOSS else None


def _is_adrift(landscape: Landscape, top: Sites, mode: Sites) -> np.ndarray:
    """Flag the parameters that can move far, alone or with the climb, and lose nothing."""
    is_free = np.isfinite(top.x[0])
    moved = np.where(is_free, top.x[0] - mode.x[0], 0)
    moves = np.vstack([moved * 2, np.diag(3 * mode.widths[0]), np.diag(-3 * mode.widths[0])])
    is_level = landscape.log_likelihood(top.x + moves) >= top.height[0] - _NO_LOSS
    has_run = is_level[0] & (np.abs(moved) > mode.widths[0])
    is_wide = top.widths[0] > _ADRIFT * mode.widths[0]
    return np.asarray(is_free & (has_run | is_wide | is_level[1:].reshape(2, -1).any(axis=0)))
