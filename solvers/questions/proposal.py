"""A density on the unit cube that follows a weight, as a product over the axes."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import qmc

from solvers.questions.region import Region
from solvers.spec.fields import Floats

_PILOT_POINTS, _CELLS = 2048, 1024
_FLAT_SHARE = 0.1  # of the sample, which does not follow the weight
_NEGLIGIBLE_LOG, _MOST_ZOOMS = 40, 3
_BY_AN_END, _SLOWEST_FALL = np.array([1e-6, 1e-7]), -0.2  # of the log weight per decade there
_FAITHFUL = 0.7  # the effective share of a sample, at which the weight counts as a product
_SWEEPS, _POWERS = 4, (0.4, 0.15, 0.05, 0.01, 0.001)


class _Profile(NamedTuple):
    """The weight along one axis, through its peak, in cells."""

    edges: Floats
    log_weight: Floats
    log_volume: Floats
    bulk: Floats  # the ends of the part where the weight is not negligible


class ImproperWeightError(Exception):
    """The weight has no finite integral."""


class Proposal:
    def __init__(self, region: Region, log_weight: Callable[[Floats], Floats]) -> None:
        self._region, self._log_weight, axes = region, log_weight, range(len(region.ranges))
        self._pilot = qmc.Sobol(len(axes), rng=0).random(_PILOT_POINTS).T
        self._peak = self._pilot[:, log_weight(region.at(self._pilot)[0]).argmax()].copy()
        self._profiles = [self._profile(axis) for axis in axes]
        if self._efficiency(1) < _FAITHFUL:
            # A line through a correlated weight is narrower than its margin, so it is flattened.
            for _ in range(_SWEEPS):
                self._profiles = [self._profile(axis) for axis in axes]
            self._efficiency(max(_POWERS, key=self._efficiency))
        self.log_scale = self.draw(self._pilot)[1].max()

    @property
    def bulk(self) -> Floats:
        """Two corners, outside which the weight is negligible if it is a product."""
        return np.transpose([profile.bulk for profile in self._profiles])

    def draw(self, uniform: Floats) -> tuple[Floats, Floats]:
        """Return parameters that follow the proposal, and the log of the weight over it."""
        unit, log_density = np.empty_like(uniform), np.zeros(uniform.shape[1])
        for axis, (profile, shares) in enumerate(zip(self._profiles, self._shares, strict=True)):
            below, widths = np.cumsum(shares) - shares, np.diff(profile.edges)
            cell = np.searchsorted(below, uniform[axis], side="right") - 1
            within = np.minimum((uniform[axis] - below[cell]) / shares[cell], 1)
            unit[axis] = profile.edges[cell] + within * widths[cell]
            log_density += np.log(shares / widths)[cell]
        theta, log_weight = self.weigh(unit)
        return theta, log_weight - log_density

    def weigh(self, unit: Floats) -> tuple[Floats, Floats]:
        """Return the parameters at points of the cube, and the log weight in the cube."""
        theta, log_slopes = self._region.at(unit)
        return theta, self._log_weight(theta) + log_slopes.sum(axis=0)

    def _efficiency(self, power: float) -> float:
        """Follow this power of the weight, and return the effective share of a sample."""
        self._shares = []
        for _, log_weight, log_volume, _ in self._profiles:
            follow = np.nan_to_num(softmax(power * log_weight + log_volume))
            mixed = follow + _FLAT_SHARE / len(self._profiles) * softmax(log_volume)
            self._shares.append(mixed / mixed.sum())
        return (
            float(np.nan_to_num(1 / (softmax(self.draw(self._pilot)[1]) ** 2).sum()))
            / _PILOT_POINTS
        )

    def _line(self, axis: int, places: Floats) -> tuple[Floats, Floats]:
        line = np.repeat(self._peak[:, None], len(places), axis=1)
        line[axis] = places
        theta, log_slopes = self._region.at(line)
        return self._log_weight(theta), log_slopes[axis]

    def _profile(self, axis: int) -> _Profile:
        """Follow the weight along an axis, and move the peak to its highest point there."""
        by_the_ends = np.add(*self._line(axis, np.r_[_BY_AN_END, 1 - _BY_AN_END])).reshape(2, 2)
        if (np.diff(by_the_ends + np.log(_BY_AN_END)) > _SLOWEST_FALL).any():
            raise ImproperWeightError
        edges = bulk = np.linspace(0, 1, _CELLS + 1)
        for zooms in itertools.count():
            middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
            log_weight, log_slope = self._line(axis, middles)
            in_cube = log_weight + log_slope
            cells = np.flatnonzero(in_cube >= in_cube.max() - _NEGLIGIBLE_LOG)
            if len(cells) > _CELLS / 8 or zooms == _MOST_ZOOMS:
                break
            ends = edges[np.clip([cells[0] - 1, cells[-1] + 2], 0, len(widths))]
            bulk = np.linspace(ends[0], ends[1], _CELLS + 1)
            edges = np.union1d(edges[(edges < ends[0]) | (edges > ends[1])], bulk)
        self._peak[axis] = middles[in_cube.argmax()]
        return _Profile(edges, log_weight, log_slope + np.log(widths), bulk[[0, -1]])
