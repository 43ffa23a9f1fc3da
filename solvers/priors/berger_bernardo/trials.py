"""Take the limit at chosen points, on chosen boxes and panels, beside the centre."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from solvers.model.model import Inputs
from solvers.model.programs import compiled
from solvers.priors.berger_bernardo.chart import Chart
from solvers.priors.berger_bernardo.limit import Limit, limit_of
from solvers.priors.berger_bernardo.margins import EDGES, WIDTH, Margins, Sequences
from solvers.priors.berger_bernardo.prior import AT_CENTRE, AT_CENTRE_ERRORS, relative
from solvers.spec.fields import Floats

_LEAST_REACH = 2  # in the chart. Smaller boxes say nothing of a limit.


class Trial(NamedTuple):
    found: Sequences  # at the centre, and then at the points
    limit: Limit  # at the points
    inputs: Inputs  # with which the prior would give the same
    is_large: bool


@dataclass(frozen=True)
class Rule:
    margins: Margins
    inputs: Inputs
    edges: Floats
    width: float

    @property
    def chart(self) -> Chart:
        return Chart.of(self.inputs, np)

    @np.errstate(invalid="ignore")
    def try_at(self, theta: Floats, tolerance: float, found: Sequences | None = None) -> Trial:
        """`found` spares the integrals, where the same boxes and panels have given them."""
        inputs = self.inputs.with_constants({EDGES: self.edges, WIDTH: np.array(self.width)})
        theta = np.hstack([self.chart.centre, theta])
        found = found or compiled(self.margins)(theta, inputs, tolerance)
        centre = {AT_CENTRE: found.values[:, 0], AT_CENTRE_ERRORS: found.errors[:, 0]}
        inputs = inputs.with_constants(centre)
        values, errors, may_serve = relative(found, theta, inputs, self.margins)
        is_large = bool(self.edges[self.margins.integrated, :, -1].max() >= _LEAST_REACH)
        limit = limit_of(values, errors, may_serve & is_large)
        return Trial(found, Limit._make(part[1:] for part in limit), inputs, is_large)
