"""The weighted mean of a bounded quantity over a box of parameters."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import cubature
from scipy.special import softmax
from scipy.stats import qmc

from solvers.model.estimates import Estimates
from solvers.questions.region import Mean, Region
from solvers.spec.fields import Floats
from solvers.spec.status import Status

_SUBDIVISIONS = {1: 300, 2: 150, 3: 25}  # by the number of ranges. With more, points are sampled.
_OFFSET = 2  # makes a relative tolerance an absolute one, for values from -1 to 1
_PILOT_POINTS, _CELLS = 1024, 1024
_FLAT_SHARE = 0.1  # of the sample, which does not follow the weight
_REPLICATES, _STANDARD_ERRORS = 8, 4
_FIRST_SAMPLE, _LAST_SAMPLE = 2**9, 2**17  # in each replicate
_NUMBERS_AT_ONCE, _NUMBERS_IN_ALL = 2**22, 2**31
_ROUGHEST_MASS, _ROUGHEST_CUBATURE = 0.02, 1e-3  # relative errors of the weight's integral
_NEGLIGIBLE_LOG, _MOST_ZOOMS = 40, 3
_BY_AN_END, _SLOWEST_FALL = np.array([1e-6, 1e-7]), -0.2  # of the log weight per decade there


class _Profile(NamedTuple):
    """The weight along one axis of the cube. Their product is the weight, if that is a product."""

    edges: Floats
    shares: Floats  # of the cells between them
    bulk: Floats  # the ends of the part where it is not negligible


class Averager:
    """The quantity lies from -1 to 1, so a point with no value adds its weight to the error."""

    def __init__(
        self,
        region: Region,
        log_weight: Callable[[Floats], Floats],
        quantity: Callable[[Floats], Estimates],
        working_numbers: int,
    ) -> None:
        self._region, self._log_weight, self._quantity = region, log_weight, quantity
        self._working_numbers, self._causes = working_numbers, np.zeros(len(Status))
        self._shift = 0.0

    @np.errstate(all="ignore")
    def mean(self, tolerance: float) -> Mean:
        """Return the best that a fixed budget gives. Its error is infinite if the weight's is."""
        size = len(self._region.ranges)
        pilot = qmc.Sobol(size, rng=0).random(_PILOT_POINTS).T
        peak = pilot[:, self._log_weight(self._region.at(pilot)[0]).argmax()]
        profiles = list(filter(None, (self._profile(peak, axis) for axis in range(size))))
        if len(profiles) < size:
            return Mean(np.empty(0), np.inf, {})
        theta, log_slopes = self._region.at(peak[:, None])
        densest = sum(np.log(p.shares / np.diff(p.edges)).max() for p in profiles)
        self._shift = self._log_weight(theta)[0] + log_slopes.sum() - densest
        tried = [self._by_cubature(profiles, tolerance)] if size in _SUBDIVISIONS else []
        if not (tried and tried[0][1] <= tolerance):
            tried.append(self._by_sampling(profiles, tolerance))
        means, error = min(tried, key=lambda found: found[1])
        shares = self._causes / self._causes.sum() * means[-1]
        missing = {status: float(shares[status]) for status in Status if shares[status] > 0}
        return Mean(means[:-1], error + max(float(means[-1]), 0), missing)

    def _integrand(self, unit: Floats, log_density: Floats | float = 0.0) -> Floats:
        """Return rows for the weight, and for it times each value and the error."""
        theta, log_slopes = self._region.at(unit)
        weight = np.exp(
            self._log_weight(theta) + log_slopes.sum(axis=0) - log_density - self._shift
        )
        value, error, status, _ = self._quantity(theta)
        self._causes += np.bincount(status, weight * (status != Status.OK), len(Status))
        rows = np.vstack([np.nan_to_num(value).reshape(-1, len(weight)), np.fmin(error, 1)])
        return np.vstack([weight, weight * (_OFFSET + rows)])

    def _by_cubature(self, profiles: list[_Profile], tolerance: float) -> tuple[Floats, float]:
        size, corners = len(profiles), np.transpose([profile.bulk for profile in profiles])
        is_narrow = (np.ptp(corners, axis=0) < 1).any()
        found = cubature(
            lambda unit: self._integrand(unit.T).T,
            np.zeros(size),
            np.ones(size),
            rule="gk15",
            rtol=min(tolerance, _ROUGHEST_CUBATURE) / (4 * _OFFSET),
            points=list(np.clip(corners, 1e-9, 1 - 1e-9)) if is_narrow else None,
            max_subdivisions=_SUBDIVISIONS[size],
        )
        ratios, errors = found.estimate[1:] / found.estimate[0], found.error / found.estimate[0]
        error = (
            np.max(errors[1:] + ratios * errors[0]) if errors[0] < _ROUGHEST_CUBATURE else np.inf
        )
        return ratios - _OFFSET, float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))

    def _by_sampling(self, profiles: list[_Profile], tolerance: float) -> tuple[Floats, float]:
        """Use scrambled Sobol points. Independent scramblings give the error."""
        streams = [qmc.Sobol(len(profiles), rng=seed, bits=52) for seed in range(_REPLICATES)]
        at_once = 2 ** int(np.log2(max(_NUMBERS_AT_ONCE // len(self._region.low), 1)))
        totals, drawn = np.zeros(1), 0
        while True:
            more = max(drawn, _FIRST_SAMPLE)
            for _ in range(0, more, at_once):
                samples = (
                    _drawn(stream.random(min(more, at_once)).T, profiles) for stream in streams
                )
                totals = totals + np.array([self._integrand(*s).sum(axis=1) for s in samples])
            drawn, masses = drawn + more, totals[:, :1] / totals[:, 0].mean()
            spreads = np.hstack([masses, totals[:, 1:] / totals[:, :1]]).std(axis=0, ddof=1)
            errors = _STANDARD_ERRORS * spreads / np.sqrt(_REPLICATES)
            error = errors[1:].max() if errors[0] <= _ROUGHEST_MASS else np.inf
            cost = 2 * drawn * _REPLICATES * self._working_numbers
            if error <= tolerance / 2 or drawn == _LAST_SAMPLE or cost > _NUMBERS_IN_ALL:
                return totals[:, 1:].sum(axis=0) / totals[:, 0].sum() - _OFFSET, float(error)

    def _line(self, point: Floats, axis: int, places: Floats) -> tuple[Floats, Floats]:
        """Return the log weight in the cube along one axis, and what it would be if flat."""
        line = np.repeat(point[:, None], len(places), axis=1)
        line[axis] = places
        theta, log_slopes = self._region.at(line)
        return self._log_weight(theta) + log_slopes[axis], log_slopes[axis]

    def _profile(self, point: Floats, axis: int) -> _Profile | None:
        """Follow the weight along an axis, and move the point to its peak. None if it diverges."""
        places = np.r_[_BY_AN_END, 1 - _BY_AN_END]
        per_decade = self._line(point, axis, places)[0].reshape(2, 2) + np.log(_BY_AN_END)
        if (np.diff(per_decade) > _SLOWEST_FALL).any():
            return None
        edges = bulk = np.linspace(0, 1, _CELLS + 1)
        for zooms in itertools.count():
            middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
            weighted, flat = self._line(point, axis, middles)
            cells = np.flatnonzero(weighted >= weighted.max() - _NEGLIGIBLE_LOG)
            if len(cells) > _CELLS / 8 or zooms == _MOST_ZOOMS:
                break
            ends = edges[np.clip([cells[0] - 1, cells[-1] + 2], 0, len(widths))]
            bulk = np.linspace(ends[0], ends[1], _CELLS + 1)
            edges = np.union1d(edges[(edges < ends[0]) | (edges > ends[1])], bulk)
        point[axis] = middles[weighted.argmax()]
        follow, even = (np.nan_to_num(softmax(logs + np.log(widths))) for logs in (weighted, flat))
        shares = follow + _FLAT_SHARE / len(point) * even
        return _Profile(edges, shares / shares.sum(), bulk[[0, -1]])


def _drawn(uniform: Floats, profiles: list[_Profile]) -> tuple[Floats, Floats]:
    """Return points that fall in each cell by its share, and the log of their density."""
    unit, log_density = np.empty_like(uniform), np.zeros(uniform.shape[1])
    for axis, (edges, shares, _) in enumerate(profiles):
        below, widths = np.cumsum(shares) - shares, np.diff(edges)
        cell = np.searchsorted(below, uniform[axis], side="right") - 1
        within = np.minimum((uniform[axis] - below[cell]) / shares[cell], 1)
        unit[axis] = edges[cell] + within * widths[cell]
        log_density += np.log(shares / widths)[cell]
    return unit, log_density
