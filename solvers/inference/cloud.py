"""The whole posterior as weighted points: for prediction, and for an interest that has no chart."""

import numpy as np
from scipy.special import expit, log_softmax, logit

from solvers.inference.climb import Height, Sites
from solvers.inference.landscape import Target
from solvers.inference.marginal import Quantiles, scales, unmet, with_neighbours
from solvers.inference.nodes import Rule, Unreliable
from solvers.inference.weights import weigh
from solvers.spec.fields import Floats

_WIDE_GAP = 10  # times that of a smooth curve, since points give a rough slope
_MOST_POINTS = 4_000_000


class Cloud:
    def __init__(self, target: Target, mode: Sites, rule: Rule) -> None:
        self._target, self._mode, self.rule = target, mode, rule
        self._use(rule.first_levels[0])

    def _use(self, level: int) -> None:
        self._level, (self.nodes,) = level, self.rule.nodes(self._target.guide, self._mode, [level])
        if not len(self.nodes.x):
            raise Unreliable("its density could not be computed")
        self.weighed = weigh(self._target, self.nodes, log_softmax(self.nodes.log_weight))
        self.theta = self._target.guide.theta(self.nodes.x)
        self.weights = self.weighed.probabilities
        # The weights in each replicate, on the rim, in the prior's gaps, and times its error.
        replicates = np.arange(self.rule.replicates)[:, None] == self.nodes.replicate
        others = [self.nodes.is_rim, self.weighed.status != 0, self.weighed.error]
        self.parts: Floats = np.vstack([replicates, *others]) * self.weights

    def refine(self, excess: float) -> bool:
        level = self.rule.finer(self._level, excess, self.nodes)
        if level is not None:
            self._use(level)
        return level is not None

    def diagnostics(self) -> dict[str, float]:
        return self.rule.diagnostics(self.nodes._replace(log_weight=self.weighed.log_weight))

    @np.errstate(all="ignore")
    def quantiles(self, interest: Height, levels: Floats, tolerance: float) -> Quantiles:
        around, gap = with_neighbours(levels)
        every, gap = around[1], _WIDE_GAP * gap
        while True:
            values = interest(self.nodes.x)
            if self.weights[np.isnan(values)].sum() > 1e-3 * tolerance * gap.min():
                raise Unreliable(
                    "the interest is undefined on part of the posterior. Bound the parameters"
                )
            order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
            below = np.cumsum(self.weights[order]) - self.weights[order] / 2
            low, found, high = (
                np.interp(every + k * gap, below, values[order]) for k in (-1, 0, 1)
            )
            spread, scale = scales(found, found[-3:])
            slope = (high - low) / (2 * gap)
            # Near each level too, so that no chance agreement of the replicates ends the work.
            near = every + np.array([[-1], [0], [1]]) * gap / 3
            errors = self._errors(order, np.searchsorted(below, near.ravel()), near.ravel())
            error, fixed = errors.reshape(2, *near.shape).max(axis=1)
            excess = float(((error - fixed) * slope / (tolerance * scale))[:-3].max())
            if excess <= 1:
                return Quantiles(found[:-3], ((error + fixed) * slope)[:-3], spread)
            most = _MOST_POINTS / (1 + 10 * bool(self._target.prior.cheaper))
            if len(self.weights) * excess > most or not self.refine(excess):
                raise Unreliable(unmet(tolerance * excess))

    def density(self, interest: Height, at: Floats | None) -> tuple[Floats, Floats]:
        """Return a histogram, whose bins have even steps in the log odds."""
        values, effective = (
            np.nan_to_num(interest(self.nodes.x), nan=np.inf),
            1 / (self.weights**2).sum(),
        )
        reach, bins = (
            logit(np.clip(30 / effective, 5e-4, 0.01)),
            np.clip(effective**0.5 / 3, 20, 150),
        )
        order, levels = np.argsort(values), expit(np.linspace(reach, -reach, int(bins)))
        edges = np.interp(levels, np.cumsum(self.weights[order]), values[order])
        with np.errstate(all="ignore"):
            centres, logs = (edges[1:] + edges[:-1]) / 2, np.log(np.diff(levels) / np.diff(edges))
        at = centres if at is None else at
        return at, np.exp(np.interp(at, centres, logs, np.nan, np.nan))

    def _errors(self, order: np.ndarray, counts: np.ndarray, levels: Floats) -> Floats:
        """Return the errors in probability that a finer rule would reduce, and the others."""
        sums = np.cumsum(self.parts[:, order], axis=1)
        *_, rim, _, prior = sums[:, -1]
        moved = sums[:, np.clip(counts - 1, 0, len(order) - 1)] - levels * sums[:, -1:]
        count = self.rule.replicates
        scatter = (
            self.rule.caution
            * count
            * np.linalg.norm(moved[:count] - moved[:count].mean(axis=0), axis=0)
        )
        step = self.weights[order[np.clip(counts, 0, len(order) - 1)]] / 2
        return np.array(
            [scatter + rim + step, np.abs(moved[-2]) + 2 * prior * levels * (1 - levels)]
        )
