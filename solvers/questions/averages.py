"""The weighted mean of a bounded quantity over a box of parameters."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.integrate import cubature
from scipy.stats import qmc

from solvers.model.estimates import Estimates
from solvers.questions.proposal import ImproperWeightError, Proposal
from solvers.questions.region import Mean, Region
from solvers.spec.fields import Floats
from solvers.spec.status import Status

_SUBDIVISIONS = {1: 300, 2: 150, 3: 25}  # by the number of ranges. With more, points are sampled.
_OFFSET = 2  # makes a relative tolerance an absolute one, for values from -1 to 1
_REPLICATES, _STANDARD_ERRORS = 8, 4
_FIRST_SAMPLE, _LAST_SAMPLE = 2**11, 2**17  # in each replicate
_NUMBERS_AT_ONCE, _NUMBERS_IN_ALL = 2**22, 2**31
_ROUGHEST_MASS, _ROUGHEST_CUBATURE = 0.05, 1e-3  # relative errors of the weight's integral


class _Found(NamedTuple):
    means: Floats  # of each value, and then of the error
    error: float


class Averager:
    """The quantity lies from -1 to 1, so a point with no value adds its weight to the error."""

    def __init__(
        self, region: Region, quantity: Callable[[Floats], Estimates], working_numbers: int
    ) -> None:
        self._region, self._quantity, self._size = region, quantity, len(region.ranges)
        self._working_numbers, self._causes = working_numbers, np.zeros(len(Status))

    @np.errstate(all="ignore")
    def mean(self, log_weight: Callable[[Floats], Floats], tolerance: float) -> Mean:
        """Return the best that a fixed budget gives. Its error is infinite if the weight's is."""
        try:
            proposal = Proposal(self._region, log_weight)
        except ImproperWeightError:
            return Mean(np.empty(0), np.inf, {})
        exact = self._by_cubature(proposal, tolerance) if self._size in _SUBDIVISIONS else None
        for sampled in self._by_sampling(proposal):
            # Cubature can step over a feature, which the sample's many more points then show.
            if (
                exact
                and np.abs(exact.means - sampled.means).max()
                > 2 * sampled.error + exact.error + tolerance / 4
            ):
                exact = None
            best = exact if exact and exact.error < sampled.error else sampled
            if best.error <= tolerance / 2:
                break
        error = max(float(best.means[-1]), 0)
        shares = self._causes / self._causes.sum() * error
        missing = {status: float(shares[status]) for status in Status if shares[status] > 0}
        return Mean(best.means[:-1], best.error + error, missing)

    def _integrand(self, theta: Floats, log_weight: Floats, log_scale: float) -> Floats:
        """Return rows for the weight, and for it times each value and the error."""
        weight, (value, error, status, _) = np.exp(log_weight - log_scale), self._quantity(theta)
        self._causes += np.bincount(status, weight * (status != Status.OK), len(Status))
        rows = np.vstack([np.nan_to_num(value).reshape(-1, len(weight)), np.fmin(error, 1)])
        return np.vstack([weight, weight * (_OFFSET + rows)])

    def _by_cubature(self, proposal: Proposal, tolerance: float) -> _Found | None:
        is_narrow = (np.ptp(proposal.bulk, axis=0) < 1).any()
        found = cubature(
            lambda unit: self._integrand(*proposal.weigh(unit.T), proposal.log_scale).T,
            np.zeros(self._size),
            np.ones(self._size),
            rule="gk15",
            rtol=min(tolerance, _ROUGHEST_CUBATURE) / (6 * _OFFSET),
            points=list(np.clip(proposal.bulk, 1e-9, 1 - 1e-9)) if is_narrow else None,
            max_subdivisions=_SUBDIVISIONS[self._size],
        )
        ratios, errors = found.estimate[1:] / found.estimate[0], found.error / found.estimate[0]
        error = float(np.max(errors[1:] + ratios * errors[0]))
        return _Found(ratios - _OFFSET, error) if errors[0] < _ROUGHEST_CUBATURE else None

    def _by_sampling(self, proposal: Proposal) -> Iterator[_Found]:
        """Double a sample of scrambled Sobol points. Independent scramblings give the error."""
        streams = [qmc.Sobol(self._size, rng=seed, bits=52) for seed in range(_REPLICATES)]
        at_once = 2 ** int(np.log2(max(_NUMBERS_AT_ONCE // len(self._region.low), 1)))
        totals, drawn = np.zeros(1), 0
        while (
            drawn < _LAST_SAMPLE
            and 2 * drawn * _REPLICATES * self._working_numbers <= _NUMBERS_IN_ALL
        ):
            more = max(drawn, _FIRST_SAMPLE)
            for _ in range(0, more, at_once):
                samples = (proposal.draw(s.random(min(more, at_once)).T) for s in streams)
                sums = [self._integrand(*s, proposal.log_scale).sum(axis=1) for s in samples]
                totals = totals + np.array(sums)
            drawn, masses = drawn + more, totals[:, :1] / totals[:, 0].mean()
            spreads = np.hstack([masses, totals[:, 1:] / totals[:, :1]]).std(axis=0, ddof=1)
            errors = _STANDARD_ERRORS * spreads / np.sqrt(_REPLICATES)
            error = float(errors[1:].max()) if errors[0] <= _ROUGHEST_MASS else np.inf
            yield _Found(totals[:, 1:].sum(axis=0) / totals[:, 0].sum() - _OFFSET, error)
