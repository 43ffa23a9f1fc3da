"""Limits for an interest."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from solvers.equations.interest import row_of
from solvers.inference.chart import Chart, Interest, level_chart, plain_chart
from solvers.inference.climb import climb
from solvers.inference.cloud import Cloud
from solvers.inference.marginal import Quantiles, density_of, settle
from solvers.inference.methods import Method, integrate, spanning_nodes
from solvers.inference.nodes import Rule, Unreliable
from solvers.inference.posterior import Posterior
from solvers.inference.slices import Slices
from solvers.inference.tails import Ridges
from solvers.inference.weights import Weighed
from solvers.model.expressions.graph import Node
from solvers.spec.answers import Diagnostics
from solvers.spec.fields import Floats

_LEVELLED, _CLOSE_CALL = 1e-3, 0.5  # in log likelihood
_PENALTY, _FAR_LOG = 1e3, 6.0


class Summary(NamedTuple):
    quantiles: Quantiles
    diagnostics: Diagnostics
    nodes: Weighed
    density: Callable[[Floats | None], tuple[Floats, Floats]]  # at some values, or at its own


def diagnostics_of(
    posterior: Posterior, rule: Rule, tolerance: float, nodes: Weighed, found: dict[str, float]
) -> Diagnostics:
    posterior.accept(nodes)
    fields = {"method": rule.method, "tolerance": tolerance, "share_without_prior": nodes.gap}
    return Diagnostics.model_validate(fields | found)


class InterestLimits:
    def __init__(self, posterior: Posterior, node: Node) -> None:
        self._posterior, self.interest = posterior, Interest(posterior.target.guide, node)

    @cached_property
    def chart(self) -> Chart | None:
        posterior, guide = self._posterior, self.interest.landscape
        row = row_of(self.interest.core.node, guide.sample.model.space)
        if row is not None:
            parts = self.interest, posterior.mode, row
            return plain_chart(*parts) or plain_chart(*parts, spanning_nodes(posterior).x)
        return level_chart(self.interest, posterior.mode, spanning_nodes(posterior).x)

    def summary(self, levels: Floats) -> Summary:
        def begin(method: Method) -> Callable[[float], Summary]:
            if method.is_sliced and self.chart:
                return self._by_slices(self.chart, method.rule(self.chart.row), levels)
            return self._by_cloud(method.rule(None), levels)

        has_chart = self.chart is not None
        return integrate(self._posterior, begin, can_slice=has_chart, must_count=not has_chart)

    def _by_slices(self, chart: Chart, rule: Rule, levels: Floats) -> Callable[[float], Summary]:
        posterior = self._posterior
        slices = Slices(posterior.target, chart, rule, posterior.rivals)
        posterior.require_sound(slices.weighed())

        def finish(tolerance: float) -> Summary:
            try:
                quantiles, curve = settle(slices, levels, tolerance)
            except Unreliable:
                posterior.require_sound(slices.weighed(), margin=1)
                raise
            nodes = slices.weighed()
            found = diagnostics_of(posterior, rule, tolerance, nodes, slices.diagnostics())
            return Summary(quantiles, found, nodes, lambda at: density_of(slices, curve, at))

        return finish

    def _by_cloud(self, rule: Rule, levels: Floats) -> Callable[[float], Summary]:
        posterior = self._posterior
        cloud = Cloud(posterior.target, posterior.mode, rule)
        posterior.require_sound(cloud.weighed)

        def finish(tolerance: float) -> Summary:
            quantiles = cloud.quantiles(self.interest, levels, tolerance)
            posterior.warnings.append("`marginal` is a histogram, and far rougher than the limits.")
            found = diagnostics_of(posterior, rule, tolerance, cloud.weighed, cloud.diagnostics())
            return Summary(
                quantiles, found, cloud.weighed, lambda at: cloud.density(self.interest, at)
            )

        return finish

    def plausible_bounds(self, confidence: float) -> Floats:
        """Return each bound of the interest that the signed likelihood root does not exclude.

        Equal tails would exclude a bound whatever the data. The other entries are NaN.
        """
        floor = self._posterior.maximum.log_likelihood - ndtri((1 + confidence) / 2) ** 2 / 2
        if self.chart is None:
            return np.array([self._plausible_extreme(way, floor) for way in (-1, 1)])
        chart = self.chart
        ways = chart.sense * np.array([-1.0, 1.0])
        ends = np.array([chart.end(way) for way in ways])
        is_bound = np.isfinite(ends)
        if (is_open := is_bound & (ends != self.interest.at(self._posterior.maximum.theta))).any():
            is_bound[is_open] = _profile_at_ends(chart, ways[is_open], floor) > floor
        return np.where(is_bound, ends, np.nan)

    @np.errstate(all="ignore")
    def _plausible_extreme(self, way: int, floor: float) -> float:
        """With no chart, a bound is a turning point, as 0 is for a square."""
        mode, interest = self._posterior.mode, self.interest
        unit = np.nanstd(interest(spanning_nodes(self._posterior).x)) / 100
        top = climb(lambda x: way * interest(x) / unit, mode, most=40, gain=1e-12, probe=1e-3)
        again = climb(lambda x: way * interest(x) / unit, top, most=3, gain=1e-12, probe=1e-3)
        value, later = interest(np.vstack([top.x, again.x]))
        if not (
            np.all(np.abs(top.x - mode.x) < 20 * mode.widths) and abs(later - value) < 1e-6 * unit
        ):
            return np.nan

        def penalised(x: Floats) -> Floats:
            return (
                interest.landscape.log_likelihood(x) - _PENALTY * np.abs(interest(x) - value) / unit
            )

        profile = climb(penalised, mode._replace(x=top.x), most=40, gain=1e-4).height[0]
        return float(value * (abs(value) > 1e-6 * unit)) if profile > floor else np.nan


@np.errstate(all="ignore")
def _profile_at_ends(chart: Chart, ways: Floats, floor: float) -> Floats:
    """Follow the profile likelihood outward, until it levels out or has fallen past the floor."""
    landscape = chart.interest.landscape
    function = chart.density(landscape.log_likelihood, with_volume=False)
    rows = np.full(len(ways), chart.row)
    ridges = Ridges(function, chart.start, rows, ways, landscape.is_bounded[rows])
    profile = np.full(len(ways), function(chart.start.x)[0])
    falls = np.zeros(len(ways))
    for step, lanes in ridges:
        here = ridges.sites.take(lanes)
        if (np.abs(here.height - floor) < _CLOSE_CALL).any():
            here = climb(function, here, most=30, gain=1e-6, probe=0.01)
        height = np.where(
            np.isnan(values := np.fmax(here.height, function(here.x))), profile[lanes], values
        )
        fall, profile[lanes] = profile[lanes] - height, height
        # A first short step, from a narrow peak, also changes little.
        is_level = (np.abs(fall) < _LEVELLED) & (np.abs(fall) <= np.abs(falls[lanes]))
        is_level &= ridges.distances[step, lanes] > _FAR_LOG * landscape.is_bounded[chart.row]
        falls[lanes] = fall
        is_over = is_level | ((fall > 0) & (height < floor - _CLOSE_CALL))
        ridges.is_active[lanes] &= ~is_over
    return profile
