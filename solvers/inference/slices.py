"""The marginal density of the interest: an integral over the other coordinates on each slice."""

import numpy as np

from solvers.inference.chart import Chart
from solvers.inference.climb import MANY_DIRECTIONS, Sites, best_of, climb
from solvers.inference.curve import masses_at
from solvers.inference.integrals import integrals_of, ratios_of
from solvers.inference.landscape import Target, is_dear
from solvers.inference.marginal import GAP, PRIOR, SPACING, Heights
from solvers.inference.nested import march, stretched, unstretched
from solvers.inference.nodes import Nodes, Rule, Unreliable
from solvers.inference.weights import Weighed, scaled_weights, weigh
from solvers.spec.fields import Floats
from solvers.spec.status import Status

_GUIDE, _RATIO = "guide", "ratio"
_MOST_COSTLY = 100_000  # values of the prior, past which they are not multiplied again
_WELL_KNOWN, _LEFT_ALONE = 0.95, 0.2
_WHERE_DEAR = 0.01, 1500
_DEPTH = 1e-5  # of the last slice's mass, relative to the smallest tail


class Slices:
    """The guide is integrated finely. The prior's ratio to it is smooth, and needs few nodes."""

    @np.errstate(all="ignore")
    def __init__(self, target: Target, chart: Chart, rule: Rule, rivals: Sites) -> None:
        self._target, self.chart, self.rule = target, chart, rule
        self._function, row = chart.density(target.guide), chart.row
        start = chart.start if chart.is_plain else climb(self._function, chart.start)
        self._origin, self._width = start.x[0, row], chart.sense * start.widths[0, row]
        self._levels = dict(zip((_GUIDE, _RATIO), rule.first_levels, strict=True))
        spacing, phase, log_cell = np.array([[SPACING], [0], [0]])
        depth = np.log([_DEPTH * target.smallest_tail])
        # A slice's frame only shapes its proposal, and the mode's correlations serve for that.
        self._is_large, owner = start.directions > MANY_DIRECTIONS, np.array([0])
        line = march(
            self._function, start, row, spacing, phase, log_cell, owner, depth, not self._is_large
        )
        alive = np.flatnonzero(line.sites.log_mass + line.log_cell > line.floor[0])
        kept = slice(max(alive.min(initial=1) - 1, 0), alive.max(initial=0) + 2)
        self._places, self._sites = chart.sense * SPACING * line.step[kept], line.sites.take(kept)
        self._nodes: dict[str, Nodes] = {}
        self._weighed: Weighed
        self._integrate(list(self._levels))
        if not len(self._weighed.free):
            raise Unreliable("its density could not be computed")
        if rivals.x.shape[1] == 1:  # on a line, a slice near each peak is all that they need
            around = rivals.x + rivals.widths * np.arange(-5.5, 6)
            self.add(unstretched((around.ravel() - self._origin) / self._width))

    def outcome(self, places: Floats) -> Floats:
        return self.chart.value(self._pivots(places))

    @property
    @np.errstate(all="ignore")
    def heights(self) -> Heights:
        count, order = len(self._places), np.argsort(self._places)
        guide = integrals_of(self._nodes[_GUIDE], self.rule, count)
        ratio = ratios_of(self._nodes[_RATIO], self._filled(), self.rule, count)
        logs = guide.log_mass + ratio.log_mass + np.log(stretched(self._places)[1])
        logs = np.where(np.isfinite(self._sites.height), logs, self._sites.height)
        deviations = {_GUIDE: guide.deviations, _RATIO: ratio.deviations, GAP: ratio.gap[None]}
        bounds = {_GUIDE: guide.rim, _RATIO: ratio.rim, PRIOR: ratio.error}
        return Heights(
            self._places[order],
            logs[order],
            {cause: rows[:, order] for cause, rows in deviations.items()},
            {cause: row[order] for cause, row in bounds.items()},
        )

    @np.errstate(all="ignore")
    def add(self, places: Floats) -> None:
        if not len(places):
            return
        # A slice that seemed empty may only have been entered from too far away.
        order = np.argsort(self._places)
        beside = np.searchsorted(self._places[order], places)
        beside = order[np.clip(np.r_[beside - 1, beside], 0, len(order) - 1)]
        retried = np.unique(beside[~np.isfinite(self._sites.height[beside])])
        lanes = np.r_[retried, len(self._places) + np.arange(len(places))]
        found = self._peaks(np.r_[self._places[retried], places])
        self._places = np.r_[self._places, places]
        self._sites = Sites.joined([self._sites, found.take(slice(len(retried), None))])
        for whole, part in zip(self._sites, found, strict=True):
            whole[lanes] = part
        self._integrate(list(self._levels), lanes)

    @property
    def size(self) -> int:
        return sum(len(nodes.x) for nodes in self._nodes.values())

    def refine(self, cause: str, excesses: Floats) -> bool:
        """Leave alone the slices that together make only a small part of the error."""
        ranks = np.argsort(excesses)
        # Slices that share their random points share much of their error, which then cancels.
        left_alone, most = (
            _WHERE_DEAR if is_dear(self._target.prior) else (_LEFT_ALONE, _MOST_COSTLY)
        )
        is_blamed = np.cumsum(excesses[ranks]) > left_alone * min(excesses.sum(), 1)
        lanes, nodes = np.argsort(self._places)[ranks[is_blamed]], self._nodes[cause]
        is_redone = np.isin(nodes.site, lanes)
        # Sampling gains slowly, so whether it is worth the prior's cost can be told in advance.
        growth = excesses.sum() ** self.rule.slowness
        if not is_redone.any() or (cause == _RATIO and is_redone.sum() * growth > most):
            return False
        level = self.rule.finer(self._levels[cause], excesses.sum(), nodes.take(is_redone))
        if level is not None:
            self._levels[cause], self._nodes[cause] = level, nodes.take(~is_redone)
            if cause == _RATIO:
                self._weighed = Weighed._make(part[~is_redone] for part in self._weighed)
            self._integrate([cause], lanes)
        return level is not None

    @np.errstate(all="ignore")
    def weighed(self) -> Weighed:
        """Return nodes of the whole posterior."""
        site, found, count = self._nodes[_RATIO].site, self._filled(), len(self._places)
        weights = scaled_weights(found.log_weight, site, count)[0]
        shares = weights / np.bincount(site, weights, count)[site]
        return found._replace(log_weight=np.log(shares * self._masses[site]))

    def diagnostics(self) -> dict[str, float]:
        nodes = self._nodes[_GUIDE]
        return self.rule.diagnostics(nodes.take(nodes.site == self._masses.argmax()))

    @property
    def _masses(self) -> Floats:
        return masses_at(*self.heights[:2])[np.argsort(np.argsort(self._places))]

    def _pivots(self, places: Floats) -> Floats:
        return np.asarray(self._origin + self._width * stretched(places)[0])

    def _peaks(self, places: Floats) -> Sites:
        """Start from the line through the two nearest peaks, or from the nearest alone."""
        row, alive = self.chart.row, np.flatnonzero(np.isfinite(self._sites.height))
        nearest = alive[np.argsort(np.abs(places[:, None] - self._places[alive]), axis=1)[:, :2]]
        near, pivots = self._sites.take(nearest[:, 0]), self._pivots(places)
        chord = self._sites.x[nearest[:, -1]] - near.x
        move = np.nan_to_num(chord * ((pivots - near.x[:, row]) / chord[:, row])[:, None])
        starts = near.x[:, None] + np.array([[1], [0.5], [0]]) * move[:, None]
        starts[..., row] = pivots[:, None]
        x, height = best_of(self._function, starts)
        return climb(
            self._function, near._replace(x=x, height=height), 20, mixed=not self._is_large
        )

    def _integrate(self, causes: list[str], lanes: np.ndarray | None = None) -> None:
        is_added = lanes is not None
        lanes = np.arange(len(self._places)) if lanes is None else lanes
        levels = [self._levels[cause] for cause in causes]
        found = self.rule.nodes(self._function, self._sites.take(lanes), levels)
        for cause, nodes in zip(causes, found, strict=True):
            nodes = nodes._replace(site=lanes[nodes.site])
            if cause == _RATIO:
                weighed = self._weigh(nodes)
                self._weighed = Weighed.joined([self._weighed, weighed]) if is_added else weighed
            self._nodes[cause] = Nodes.joined([self._nodes[cause], nodes]) if is_added else nodes

    @np.errstate(all="ignore")
    def _weigh(self, nodes: Nodes) -> Weighed:
        cells = np.log(stretched(self._places)[1])
        log_shares = nodes.log_weight + cells[nodes.site] - np.nanmax(self._sites.log_mass + cells)
        free = self.chart.place(nodes.x)[0] if len(nodes.x) else nodes.x
        return weigh(self._target, nodes._replace(x=free), log_shares)

    def _filled(self) -> Weighed:
        """Where the prior has fallen below its stand-in, do not let a gap in it lift it again."""
        nodes, found, count = self._nodes[_RATIO], self._weighed, len(self._places)
        if not (is_gap := found.status != Status.OK).any():
            return found
        plain = scaled_weights(nodes.log_weight, nodes.site, count)[0]
        factors = 1, ~is_gap, ~is_gap * (found.log_weight - nodes.log_weight)
        whole, known, logs = (np.bincount(nodes.site, plain * f, count) for f in factors)
        order = np.argsort(self._places)
        if len(order := order[(known > _WELL_KNOWN * whole)[order]]) < 2:
            return found
        places, ratios = self._places[order], (logs / known)[order]
        first, last = (np.diff(ratios) / np.diff(places))[[0, -1]]
        fill = np.interp(self._places, places, ratios)
        fill += max(first, 0) * np.minimum(self._places - places[0], 0)
        fill += min(last, 0) * np.maximum(self._places - places[-1], 0)
        return found._replace(
            log_weight=found.log_weight + is_gap * np.minimum(fill, 0)[nodes.site]
        )
