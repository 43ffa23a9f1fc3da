"""Limits for the next observation, from its density averaged over each posterior's nodes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jax import Array
from scipy.sparse import csr_array
from scipy.special import logit

from solvers.inference.batch.curves import Densities, Found, count_below, quantiles_of
from solvers.inference.batch.effort import LARGEST_GAP, Effort
from solvers.inference.batch.landscapes import Landscapes
from solvers.inference.batch.priors import Priors, Weighing
from solvers.inference.climb import Sites
from solvers.inference.marginal import LANDMARKS
from solvers.inference.nested import stretched
from solvers.inference.weights import scaled_weights
from solvers.model.model import Inputs
from solvers.model.prediction.predicted import OUTCOMES_AT_ONCE, OutcomeDensities, Predicted
from solvers.model.space import Bounds
from solvers.spec.fields import Floats

_BLOCKS = 3, 5, 7, 10  # of places, at each attempt
_COUNT_REACH, _MOST_COUNTS = 8, 2048  # in spreads, and in all


@dataclass(frozen=True)
class _OwnOutcomes:
    """Each point has its outcomes below its parameters."""

    densities: OutcomeDensities

    @property
    def working_numbers(self) -> int:
        return self.densities.working_numbers

    def __call__(self, rows: Array, inputs: Inputs) -> Array:
        return self.densities(rows[:-OUTCOMES_AT_ONCE], inputs, rows[-OUTCOMES_AT_ONCE:])


class Mixtures:
    @np.errstate(all="ignore")
    def __init__(self, guide: Landscapes, modes: Sites, new: Predicted, effort: Effort) -> None:
        self._guide, self._modes, self._new, self._effort = guide, modes, new, effort
        self._bounds = Bounds(np.array(new.lower), np.array(new.upper))
        plug_in, lanes = new.distributions(guide.theta(modes.x)), np.arange(len(modes.x))
        marks = plug_in.quantiles(logit(LANDMARKS)[:, None], lanes)[..., None]
        if new.kernel.law.discrete:
            reach = _COUNT_REACH * 2**effort.attempt * ((marks[2] - marks[0]) / 2 + 1)
            first = np.maximum(np.floor(marks[1] - reach), np.ceil(new.lower))
            widths = np.minimum(marks[1] + reach, new.upper) - first + 1
            width = np.max(widths, initial=1, where=widths <= _MOST_COUNTS)
            self._places = first + np.arange(OUTCOMES_AT_ONCE * np.ceil(width / OUTCOMES_AT_ONCE))
            self._log_cells = np.where(self._places <= new.upper, 0, -np.inf)
            return
        low, self._origin, high = self._bounds.unconstrain(marks)
        self._width, self._steps = (high - low) / 2, OUTCOMES_AT_ONCE * _BLOCKS[effort.attempt]
        steps = np.arange(self._steps, dtype=float)
        self._places = self._outcome(steps)
        stretch = stretched(effort.spacing * (steps - self._steps // 2))[1]
        cells = effort.spacing * self._width * stretch / self._bounds.stretch(self._places)
        self._log_cells = np.log(cells)

    def prepare(self, any_is_costly: bool) -> None:
        self._rule, level, _ = self._effort.rule(self._guide, None)
        (nodes,) = self._rule.nodes(self._guide, self._modes, [level])
        shares = nodes.log_weight - self._modes.log_mass[nodes.site]
        self._weighing = Weighing(self._guide, nodes, nodes.x, shares)

    @np.errstate(all="ignore")
    def limits(self, priors: Priors) -> Found:
        effort, rule, count = self._effort, self._rule, len(self._modes.x)
        nodes, found = self._weighing.by_prior(priors, effort.tolerance)
        weights = scaled_weights(found.log_weight, nodes.site, count)[0]
        weights /= np.bincount(nodes.site, weights, count)[nodes.site]
        # As for one posterior: by replicate, on the rim, in the prior's gaps, and times its error.
        rows = [nodes.replicate, *(np.full(len(weights), rule.replicates + k) for k in range(3))]
        factors = np.concatenate(
            [np.ones(len(weights)), nodes.is_rim, found.status != 0, found.error]
        )
        used = np.flatnonzero(factors)
        node = used % len(weights)
        entries = (
            weights[node] * factors[used],
            (np.concatenate(rows)[used] * count + nodes.site[node], node),
        )
        parts = csr_array(entries, ((rule.replicates + 3) * count, len(weights)))
        totals = parts.sum(axis=1).reshape(-1, count, 1)
        sums = np.hstack([parts @ block for block in self._masses(nodes.site)])
        sums = sums.reshape(-1, count, sums.shape[-1])

        masses = sums[: rule.replicates].sum(axis=0)
        scatter = rule.caution * rule.replicates * (sums / masses - totals)[: rule.replicates]
        lengths, bounds = np.full(count, masses.shape[1]), sums[rule.replicates :].sum(0) / masses
        densities = Densities(np.log(masses), lengths, [scatter], bounds)
        lost, gaps = np.abs(1 - masses.sum(axis=1)), totals[-2, :, 0]
        if self._new.kernel.law.discrete:
            limits = self._of_counts(masses, densities, lost)
        else:
            limits = quantiles_of(densities, self._outcome, effort.levels, effort.tolerance)
        is_whole = lost < effort.tolerance * effort.smallest_tail
        excess = np.maximum(limits.excess, np.where(is_whole, 0, 2))
        is_sound = gaps <= LARGEST_GAP * effort.smallest_tail
        return limits._replace(excess=np.where(is_sound, excess, np.nan))

    def _masses(self, sites: np.ndarray) -> Iterator[Floats]:
        program, theta = self._guide.program(_OwnOutcomes(self._new.kernel)), self._weighing.theta
        for start in range(0, self._places.shape[1], OUTCOMES_AT_ONCE):
            some = sites, slice(start, start + OUTCOMES_AT_ONCE)
            logs = program(np.vstack([theta, self._places[some].T]), self._new.inputs)
            # What cannot be computed is lost, and shows in the total probability.
            yield np.exp(np.fmax(logs.T + self._log_cells[some], -np.inf))

    def _outcome(self, places: Floats) -> Floats:
        distance = stretched(self._effort.spacing * (places - self._steps // 2))[0]
        return self._bounds.constrain(self._origin + self._width * distance)

    def _of_counts(self, masses: Floats, densities: Densities, lost: Floats) -> Found:
        """A quantile is the least count with its level at or below it, and must be beyond doubt."""
        below, levels = np.cumsum(masses, axis=1), self._effort.levels
        moves = np.cumsum(masses * np.nan_to_num(densities.deviations[0]), axis=-1)
        bound = (masses * np.nan_to_num(densities.bounds)).sum(axis=1) + lost
        margin = np.linalg.norm(moves, axis=0).max(axis=1) + bound
        low, high = (count_below(below, levels + way * margin[:, None]) for way in (-1, 1))
        is_clear = (low == high).all(axis=1) & np.isfinite(margin)
        return Found(self._places[:, :1] + low, 1.0 * (high - low), np.where(is_clear, 0.0, 2.0))
