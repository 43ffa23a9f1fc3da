"""A region that holds nearly all of a posterior."""

import numpy as np
from scipy.special import logsumexp

from solvers.export.box import Box, Cell, trial_units
from solvers.inference.methods import spanning_nodes
from solvers.inference.posterior import Posterior
from solvers.model.points import scattered
from solvers.spec.fields import Floats
from solvers.spec.status import Status

SMALLEST_TAIL, _GROWTH = 1e-6, 1.15  # beyond each end, and how much farther the end then moves
_NEAR = 0.05  # of the way from a bound to the median
_DIGITS = 2
_LOOSE = 1e-2


class Spread:
    """Weighted points of a posterior, under its prior's stand-in."""

    def __init__(self, posterior: Posterior) -> None:
        self._guide, self._prior = posterior.target.guide, posterior.target.prior
        nodes = spanning_nodes(posterior)
        self._free, self._weights = nodes.x, np.exp(nodes.log_weight - nodes.log_weight.max())
        self._log_total = logsumexp(nodes.log_weight) - np.log(nodes.replicate.max() + 1)
        self._widths = np.diff(self._guide.theta(self._quantiles([0.25, 0.75])))
        self.median = self._rounded(self._quantiles([0.5]))

    def _quantiles(self, levels: list[float]) -> Floats:
        return np.quantile(self._free, levels, axis=0, weights=self._weights, method="inverted_cdf")

    def _rounded(self, free: Floats) -> Floats:
        """People read these numbers."""
        theta, bounds = self._guide.theta(free), self._guide.bounds
        room = np.minimum(np.minimum(theta - bounds.lower, bounds.upper - theta), self._widths)
        digits = _DIGITS - np.floor(np.log10(np.maximum(room, 1e-300))).astype(int)
        return np.vectorize(lambda x, places: round(float(x), int(places)))(theta, digits)

    def points(self, count: int) -> Floats:
        """They reach farther than draws would."""
        chances = np.sqrt(self._weights) / np.sqrt(self._weights).sum()
        return self._guide.theta(np.random.default_rng(0).choice(self._free, count, p=chances))

    def share_beyond(self, low: Floats, high: Floats) -> float:
        theta = self._guide.theta(self._free)
        return float(
            np.average(((theta < low) | (theta > high)).any(axis=0), weights=self._weights)
        )

    def box(self) -> Box:
        bounds, middle = self._guide.bounds, self._quantiles([0.5])
        ends = middle + _GROWTH * (self._quantiles([SMALLEST_TAIL, 1 - SMALLEST_TAIL]) - middle)
        low, high = self._rounded(ends).T[..., None]
        low, high = self._to_bound(low, bounds.lower), self._to_bound(high, bounds.upper)
        return Box(low, high, bounds, self.median)

    @np.errstate(all="ignore")
    def share_in(self, box: Box, cell: Cell) -> float:
        """The nodes may miss a small cell, and random points a narrow ridge."""
        theta, bounds = box.within(cell, trial_units(len(box.low))), self._guide.bounds
        lengths = np.diff(cell.T) * np.diff(box.ends, axis=0)[0]
        volumes = np.log(lengths * bounds.stretch(theta) / box.chart.stretch(theta)).sum(axis=0)
        logs = self._guide(bounds.unconstrain(theta).T) + volumes - self._log_total
        by_points = np.nan_to_num(np.exp(logs)).mean()
        return max(float(by_points), 1 - self.share_beyond(*box.at(cell.T).T[..., None]))

    @np.errstate(all="ignore")
    def _to_bound(self, ends: Floats, bound: Floats) -> Floats:
        """An end near a bound moves onto it, if the prior is finite there."""
        is_near = np.isfinite(bound) & (np.abs(ends - bound) < _NEAR * np.abs(self.median - bound))
        trials = np.where(np.diag(is_near[:, 0]), bound, self.median)
        found = self._prior.evaluate_scattered(scattered(trials, self._prior.model.space), _LOOSE)
        return np.where(is_near & (found.status == Status.OK)[:, None], bound, ends)
