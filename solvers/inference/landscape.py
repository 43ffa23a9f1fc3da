"""The likelihood, and its product with a prior, as densities in unconstrained coordinates."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.inference.climb import MANY_DIRECTIONS
from solvers.model.estimates import Estimates
from solvers.model.likelihood.factors import Likelihood
from solvers.model.likelihood.sample import Sample
from solvers.model.model import Inputs, Model
from solvers.model.points import Points, scattered
from solvers.model.programs import Kernel, Program, compiled
from solvers.model.space import Bounds
from solvers.priors.closed_form import Written
from solvers.priors.prior import LogDensity, Prior
from solvers.spec.families import Domain
from solvers.spec.fields import Floats
from solvers.spec.status import Status

_LOOSENESS, _LOOSEST = 100.0, 0.1  # of the prior's tolerance, where a rough value serves
_FEW_JOINTED = 8  # parameters
FARTHEST_LOG = 690.0
_RESOLUTION = 1e-13  # of the distance from a bound, relative to that bound
_RANGES = {Domain.POSITIVE: (0, np.inf), Domain.PROBABILITY: (0, 1)}
# The GEV's information grows like Γ(2 xi), and so outgrows any likelihood. Short of a few
# observations, that takes over only past a valley in which this cut changes nothing.
HEAVIEST_GEV = 5.0
LIGHTEST_TAIL = -0.5


def natural_bounds(sample: Sample, needs_information: bool) -> Bounds:
    """Add to the declared bounds those of each argument that is a parameter by itself."""
    model = sample.model
    lower, upper = model.bounds.lower.copy(), model.bounds.upper.copy()
    for name, family, domain in sample.domains:
        rows, (low, high) = model.space.places[name], _RANGES.get(domain, (-np.inf, np.inf))
        if domain == Domain.REGULAR_TAIL and needs_information:
            is_open = family == "gev" and np.isinf(upper[rows]).all() and lower[rows].max() < 1
            low, high = LIGHTEST_TAIL, HEAVIEST_GEV if is_open else np.inf
        lower[rows], upper[rows] = np.maximum(lower[rows], low), np.minimum(upper[rows], high)
    return Bounds(lower, upper)


def cut_rows(model: Model, bounds: Bounds) -> np.ndarray:
    """Return the GEV shapes that have been given an upper bound."""
    return np.flatnonzero((bounds.upper == HEAVIEST_GEV) & np.isinf(model.bounds.upper))


class Placement(NamedTuple):
    theta: Any
    log_likelihood: Any
    log_volume: Any  # NaN where a parameter is too near a bound to be told from it


@dataclass(frozen=True)
class Place:
    likelihood: Likelihood

    @property
    def working_numbers(self) -> int:
        return self.likelihood.working_numbers

    def __call__(self, free: Array, inputs: Inputs, chart: Any, measure: Any) -> Placement:
        """The volume is that in the unconstrained coordinates of the `measure`'s bounds."""
        bounds = Bounds(*chart)
        theta = bounds.constrain(free)
        is_lost = jnp.zeros_like(theta, dtype=bool)
        for bound in chart:
            is_near = jnp.abs(theta - bound) <= _RESOLUTION * jnp.abs(bound)
            is_lost |= jnp.isfinite(bound) & (is_near | (jnp.abs(free) > FARTHEST_LOG))
        log_volume = -jnp.log(Bounds(*measure).stretch(theta)).sum(axis=0)
        log_volume = jnp.where(is_lost.any(axis=0), np.nan, log_volume)
        return Placement(theta, self.likelihood(theta, inputs), log_volume)


class Landscape:
    """A log density: -inf where it is zero, and NaN where it cannot be computed."""

    is_bulk = False  # whether it is evaluated at very many points at a time

    def __init__(
        self,
        sample: Sample,
        bounds: Bounds,
        density: LogDensity,
        inputs: Inputs,
        measure: Bounds | None = None,
    ) -> None:
        self.sample, self.bounds, self.density, self.inputs = sample, bounds, density, inputs
        pairs = [(each.lower, each.upper) for each in (bounds, measure or bounds)]
        self.shared = (sample.inputs, *jax.device_put(pairs))
        self._place, self._prior = compiled(Place(sample.likelihood)), compiled(density)

    def program(self, kernel: Kernel[Any]) -> Program[Any]:
        return compiled(kernel, self.is_bulk)

    @property
    def size(self) -> int:
        return self.sample.model.space.size

    @property
    def is_bounded(self) -> np.ndarray:
        return self.bounds.bounded[:, 0]

    @property
    @np.errstate(all="ignore")
    def walls(self) -> Floats:
        """How far down and up each coordinate can go before it is lost in its bound."""
        ends = np.hstack([self.bounds.lower, self.bounds.upper]).T
        span = np.nan_to_num(ends[1] - ends[0], posinf=1)
        reach = -np.log(_RESOLUTION * np.abs(ends) / span)
        return np.where(np.isfinite(reach), reach, FARTHEST_LOG)

    def theta(self, free: Floats) -> Floats:
        """Return the parameters, with the points last."""
        return self.bounds.constrain(free.T[: self.size])

    def describe(self, free: Floats) -> str:
        return self.sample.model.describe(self.theta(free[None])[:, 0])

    def log_likelihood(self, free: Floats) -> Floats:
        return self.placed(free).log_likelihood

    def placed(self, free: Floats) -> Placement:
        return self._place(free.T, *self.shared)

    def log_prior(self, free: Floats) -> Floats:
        """As a density of the parameters themselves."""
        return self._prior(self.theta(free), self.inputs, 1.0).value

    def __call__(self, free: Floats) -> Floats:
        placement = self.placed(free)
        prior = self._prior(placement.theta, self.inputs, 1.0)
        return log_posterior(placement, known_logs(self.density, prior))


def known_logs(density: LogDensity, prior: Estimates) -> Any:
    """Return a prior's log density, and NaN where it has none. In NumPy or JAX."""
    is_zero = (prior.value == -np.inf) & isinstance(density, Written)
    xp = prior.value.__array_namespace__()
    return xp.where((prior.status == Status.OK) | is_zero, prior.value, np.nan)


@np.errstate(all="ignore")
def log_posterior(placement: Placement, log_prior: Any) -> Any:
    (_, log_likelihood, log_volume), xp = placement, log_prior.__array_namespace__()
    total = log_likelihood + log_volume + log_prior
    is_impossible = (log_likelihood == -np.inf) & ~xp.isnan(log_volume)
    return xp.where(is_impossible, -np.inf, xp.where(total == np.inf, np.nan, total))


def is_dear(prior: Prior) -> bool:
    """Whether its values take milliseconds each. Joints shorten a characteristic's steps."""
    formulas = prior.model.formulas
    is_jointed = prior.has_surface and formulas.has_joints and formulas.space.size > _FEW_JOINTED
    return is_jointed or formulas.space.size > MANY_DIRECTIONS


class Correction(NamedTuple):
    log_ratio: Floats  # of the prior to its stand-in, and zero where it has no value
    error: Floats
    status: np.ndarray


class Target:
    """A posterior. Its `guide` has a cheap stand-in for a costly prior, and places the nodes."""

    def __init__(
        self, sample: Sample, prior: Prior, tolerance: float, smallest_tail: float
    ) -> None:
        self.smallest_tail = smallest_tail
        self.prior, self._tolerance, self._offset = prior, tolerance, 0.0
        bounds = natural_bounds(sample, not isinstance(prior.density, Written))
        self.guide = Landscape(sample, bounds, prior.cheaper or prior.density, prior.inputs)

    def join_at(self, centre: Floats) -> None:
        """Scale the stand-in to equal the prior here, so that it can fill the prior's gaps."""
        self._offset += self.correction(centre[None]).log_ratio[0]

    def points(self, free: Floats) -> Points:
        return scattered(self.guide.theta(free), self.prior.model.space)

    def correction(self, free: Floats, is_rough: bool = False) -> Correction:
        prior, count = self.prior, len(free)
        if prior.cheaper is None or not count:
            return Correction(np.zeros(count), np.zeros(count), np.zeros(count, dtype=int))
        points = self.points(free)
        tolerance = min(self._tolerance * (_LOOSENESS if is_rough else 1), _LOOSEST)
        found = prior.evaluate_scattered(points, tolerance)
        with np.errstate(all="ignore"):
            ratio = found.value - compiled(prior.cheaper)(points.theta(), prior.inputs, 1.0).value
        is_known = np.isfinite(ratio)
        ratio, error = (np.where(is_known, x, 0) for x in (ratio - self._offset, found.error))
        return Correction(ratio, error, found.status)
