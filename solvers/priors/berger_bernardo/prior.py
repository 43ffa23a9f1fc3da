"""The reference prior of a model whose groups are coupled: its factors, times a limit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.model.estimates import Attempt, Estimates, refined
from solvers.model.model import Inputs
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.priors.berger_bernardo.chart import Chart
from solvers.priors.berger_bernardo.factors import Factors
from solvers.priors.berger_bernardo.limit import limit_of, smooth_limit
from solvers.priors.berger_bernardo.margins import EDGES, Margins, Sequences
from solvers.priors.interpolated import InterpolatedPrior
from solvers.spec.fields import Floats
from solvers.spec.status import Status
from solvers.transport.interpolation import Economy, solve_smooth

AT_CENTRE, AT_CENTRE_ERRORS = "margins at the centre", "their errors"
TRUSTED = "trusted range"  # how far each parameter may be below and above the centre, in the chart
_FACTORS_SHARE = 0.1  # of the tolerance
_TIGHTENING = 100
_SLACK = 1e-9
_ECONOMY = Economy(points=48, points_per_node=2, confirmations=8)


def relative(
    found: Sequences, theta: Any, inputs: Inputs, margins: Margins
) -> tuple[Any, Any, Any]:
    """Return the values less the centre's, their errors, and which boxes can serve.

    A feature of the integrand can lie as far out as the point does, and until a box holds it
    the values may rest at a false limit.
    """
    xp = theta.__array_namespace__()
    names = AT_CENTRE, AT_CENTRE_ERRORS, EDGES, TRUSTED
    centre, centre_errors, edges, trusted = (xp.asarray(inputs.constants[name]) for name in names)
    x = Chart.of(inputs, xp).x_of(theta)
    x = xp.where(xp.isfinite(x) & margins.arguments[:, None], x, 0)  # a bound sets no scale
    is_trusted = (xp.stack([-x, x], axis=1) <= trusted + _SLACK).all(axis=(0, 1))
    is_large = is_trusted & (edges[margins.integrated].max(axis=(0, 1)) >= abs(x).max(axis=0))
    return found.values - centre, found.errors + centre_errors, is_large


@dataclass(frozen=True)
class Coupled:
    factors: Factors
    margins: Margins

    @property
    def working_numbers(self) -> int:
        return self.margins.working_numbers

    def __call__(self, theta: Array, inputs: Inputs, tolerance: Any) -> Estimates:
        found = self.margins(theta, inputs, tolerance)
        values, errors, is_large = relative(found, stop_gradient(theta), inputs, self.margins)
        value, error = smooth_limit(values, stop_gradient(errors), is_large.astype(float))
        return self.factors(theta, inputs, tolerance).plus(_estimates(value, error))


@dataclass(frozen=True)
class CoupledPrior(InterpolatedPrior):
    """The limit depends on few of the parameters, so many points share each integral."""

    density: Coupled
    factors: InterpolatedPrior = field(kw_only=True)

    @property
    def passes(self) -> int:
        return self.density.margins.passes

    def chunk_size(self, points: Points, feet: bool = False) -> int:
        return self.factors.chunk_size(points)

    def evaluate(self, points: Points, tolerance: float, feet: bool = False) -> Estimates:
        factors = self.factors.evaluate(points, _FACTORS_SHARE * tolerance)
        arguments, rest = self.density.margins.arguments, (1 - _FACTORS_SHARE) * tolerance
        matters = [arguments[list(c.rows)].any() for c in points.coordinates]
        kept = tuple(c for c, keep in zip(points.coordinates, matters, strict=True) if keep)
        fewer = Points(np.nan_to_num(points.fixed), kept, points.is_grid)
        if self.is_smooth:
            limits = solve_smooth(self._limits, fewer, self.model.bounds, rest, _ECONOMY)
        else:
            limits = self._limits(fewer, rest)
        shape = np.where(matters, points.shape, 1).astype(int) if points.is_grid else [-1]
        spread = (np.broadcast_to(a.reshape(shape), points.shape).ravel() for a in limits[:3])
        return factors.plus(Estimates(*spread)).within(tolerance)

    def evaluate_scattered(self, points: Points, tolerance: float) -> Estimates:
        return self.evaluate(points, tolerance)

    def settle(self, attempt: Attempt, theta: Floats, tolerance: float) -> Estimates:
        """Tighten the quadrature once. What error then remains is that of the limit."""
        estimates = refined(attempt, theta, tolerance, _TIGHTENING, tolerance / _TIGHTENING)
        estimates.status[estimates.status == Status.TOLERANCE_NOT_MET] = Status.NO_LIMIT
        return estimates

    def _limits(self, points: Points, tolerance: float, at_nodes: bool = False) -> Estimates:
        margins = self.density.margins

        def attempt(theta: Floats, aim: float) -> Estimates:
            found = compiled(margins)(theta, self.inputs, aim)
            return _estimates(*limit_of(*relative(found, theta, self.inputs, margins))[:2])

        distinct, places = np.unique(points.theta(), axis=1, return_inverse=True)
        return Estimates(*(a[places] for a in self.settle(attempt, distinct, tolerance)[:3]))


def _estimates(value: Any, error: Any) -> Estimates:
    xp = value.__array_namespace__()
    return Estimates(value, error, xp.where(xp.isfinite(error), Status.OK, Status.NO_LIMIT))
