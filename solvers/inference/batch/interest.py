"""Limits for an interest, from slices through each posterior."""

from functools import cached_property

import numpy as np

from solvers.inference.batch.bounds import judge_bound
from solvers.inference.batch.curves import Densities, Found, quantiles_of
from solvers.inference.batch.effort import LARGEST_GAP, Effort
from solvers.inference.batch.landscapes import Landscapes
from solvers.inference.batch.priors import Priors, Weighing
from solvers.inference.chart import Chart
from solvers.inference.climb import Sites, climb
from solvers.inference.integrals import integrals_of, ratios_of
from solvers.inference.nested import march, stretched
from solvers.spec.fields import Floats

_PAST_THE_FLOOR = 50.0  # a slice this far below is no guide to the tail
_FEWEST_SLICES = 5


class Marginals:
    @np.errstate(all="ignore")
    def __init__(self, guide: Landscapes, modes: Sites, chart: Chart, effort: Effort) -> None:
        self._guide, self._modes, self._chart, self._effort = guide, modes, chart, effort
        self._function, row, count = chart.density(guide), chart.row, len(modes.x)
        start = modes if chart.is_plain else climb(self._function, chart.carried(modes))
        self._origin, self._width = start.x[:, [row]], chart.sense * start.widths[:, [row]]
        spacing, zero, depth = np.outer([effort.spacing, 0, effort.depth], np.ones(count))
        lanes = spacing, zero, zero, np.arange(count), depth
        line = march(self._function, start, row, *lanes, mixed=effort.attempt > 0)

        steps, heights = (chart.sense * line.step).astype(int), line.sites.log_mass + line.log_cell
        heights -= line.floor[line.parent]
        first, last = _spans(steps, line.parent, heights > 0, count)
        is_near = (steps >= first[line.parent] - 1) & (steps <= last[line.parent] + 1)
        self._first, last = _spans(
            steps, line.parent, is_near & (heights > -_PAST_THE_FLOOR), count
        )
        kept = (steps >= self._first[line.parent]) & (steps <= last[line.parent])
        self._sites, self._lengths = line.sites.take(kept), last - self._first + 1
        self._cells = line.parent[kept], (steps - self._first[line.parent])[kept]
        self._log_stretch = np.log(stretched(effort.spacing * steps[kept])[1])
        self._log_shares = (heights + effort.depth)[kept] - self._sites.log_mass
        self._rule, *self._levels = effort.rule(guide, row)
        self._weighings: dict[int, Weighing] = {}

    def prepare(self, any_is_costly: bool) -> None:
        levels = self._levels[: 1 + any_is_costly]
        every = self._rule.nodes(self._function, self._sites, levels)
        for level, nodes in zip(levels, every, strict=True):
            shares = nodes.log_weight + self._log_shares[nodes.site]
            free = self._chart.place(nodes.x)[0]
            self._weighings[level] = Weighing(self._guide, nodes, free, shares)

    @np.errstate(all="ignore")
    def limits(self, priors: Priors) -> Found:
        effort, rule, count = self._effort, self._rule, len(self._sites.x)
        fine = integrals_of(self._weighings[self._levels[0]].by_stand_in(priors), rule, count)
        logs, deviations, bounds, gap = fine.log_mass, [fine.deviations], fine.rim, fine.gap
        if priors.is_costly:
            nodes, found = self._weighings[self._levels[1]].by_prior(priors, effort.tolerance)
            ratio = ratios_of(nodes, found, rule, count)
            logs, gap = logs + ratio.log_mass, np.nan_to_num(ratio.gap, nan=1)
            deviations.append(ratio.deviations)
            bounds = bounds + gap + np.nan_to_num(ratio.rim + ratio.error)
        logs = self._rows(logs + self._log_stretch, -np.inf)
        lengths = np.maximum(self._lengths, 2)
        densities = Densities(logs, lengths, list(map(self._rows, deviations)), self._rows(bounds))
        limits, errors, excess = quantiles_of(
            densities, self._value, effort.levels, effort.tolerance
        )

        masses = np.exp(logs - logs.max(axis=1, keepdims=True))
        gaps = (masses * self._rows(gap)).sum(axis=1) / masses.sum(axis=1)
        is_sound = (gaps <= LARGEST_GAP * effort.smallest_tail) & (lengths >= _FEWEST_SLICES)
        ends, is_decided = self._plausible_bounds
        is_moved = ~np.isnan(ends)
        limits[:, -2:][is_moved], errors[:, -2:][is_moved] = ends[is_moved], 0
        return Found(limits, errors, np.where(is_sound & is_decided, excess, np.nan))

    def _rows(self, by_slice: Floats, blank: float = 0.0) -> Floats:
        shape = *by_slice.shape[:-1], len(self._lengths), max(self._lengths.max(), _FEWEST_SLICES)
        rows = np.full(shape, blank)
        rows[..., *self._cells] = by_slice
        return rows

    def _value(self, places: Floats) -> Floats:
        distance = stretched(self._effort.spacing * (places + self._first[:, None]))[0]
        return self._chart.value(self._origin + self._width * distance)

    @cached_property
    def _plausible_bounds(self) -> tuple[Floats, np.ndarray]:
        """Return each bound of the interest that the data do not exclude, or else NaN."""
        chart, lanes = self._chart, np.arange(len(self._lengths))
        ends = np.array([chart.end(chart.sense * way) for way in (-1.0, 1.0)])
        found, is_decided = np.full((len(lanes), 2), np.nan), np.ones(len(lanes), dtype=bool)
        slices = self._rows(np.arange(len(self._sites.x), dtype=float)).astype(int)
        for side in np.flatnonzero(np.isfinite(ends)):
            at = np.maximum(side * (self._lengths - 1) + np.array([[0], [1 - 2 * side]]), 0)
            outermost = (self._sites.take(slices[lanes, row]) for row in at)
            is_kept, is_clear = judge_bound(chart, self._modes, self._effort.levels[-1], *outermost)
            found[is_kept, side] = ends[side]
            is_decided &= is_clear
        return found, is_decided


def _spans(
    steps: np.ndarray, parent: np.ndarray, is_chosen: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    first, last = np.zeros((2, count), dtype=int)
    np.minimum.at(first, parent[is_chosen], steps[is_chosen])
    np.maximum.at(last, parent[is_chosen], steps[is_chosen])
    return first, last
