"""Coordinates in which a box grows evenly, and a power law is an exponential."""

from typing import Any, NamedTuple

import numpy as np

from solvers.model.model import Inputs

CENTRE, SCALE = "chart centre", "chart scale"


class Chart(NamedTuple):
    """x is zero at the centre. It is a log for one bound, a logit for two, and else an asinh.

    The fields are NumPy or JAX columns, with a row for each parameter.
    """

    lower: Any
    upper: Any
    centre: Any
    scale: Any  # the unit of a parameter with no bound

    @staticmethod
    def of(inputs: Inputs, xp: Any) -> Chart:
        columns = inputs.lower, inputs.upper, inputs.constants[CENTRE], inputs.constants[SCALE]
        return Chart._make(map(xp.asarray, columns))

    def rows(self, rows: Any) -> Chart:
        return Chart._make(column[np.array(rows)] for column in self)

    @np.errstate(all="ignore")
    def at(self, x: Any) -> tuple[Any, Any]:
        """Return the parameters, and their derivatives by x."""
        xp = x.__array_namespace__()
        growth, width = xp.exp(x), self.upper - self.lower
        below, above = (self.centre - self.lower) * growth, (self.upper - self.centre) / growth
        whole = below + self.upper - self.centre
        low, high = width * below / whole, width * (self.upper - self.centre) / whole
        # Measured from the nearer bound, so that no digit of a small distance is lost.
        between = xp.where(low < high, self.lower + low, self.upper - high), low * high / width
        out, back = self.scale * growth / 2, self.scale / growth / 2
        forms = between, (self.lower + below, below), (self.upper - above, above)
        unbounded = self.centre + (out - back), out + back
        theta, slope = (self._choose(*parts) for parts in zip(*forms, unbounded, strict=True))
        return theta, slope

    @np.errstate(all="ignore")
    def x_of(self, theta: Any) -> Any:
        xp = theta.__array_namespace__()
        below = xp.log((theta - self.lower) / (self.centre - self.lower))
        above = xp.log((self.upper - self.centre) / (self.upper - theta))
        unbounded = xp.asinh((theta - self.centre) / self.scale)
        return self._choose(below + above, below, above, unbounded)

    def _choose(self, both: Any, lower: Any, upper: Any, neither: Any) -> Any:
        xp = both.__array_namespace__()
        has_lower, has_upper = xp.isfinite(self.lower), xp.isfinite(self.upper)
        one_or_none = xp.where(has_lower, lower, xp.where(has_upper, upper, neither))
        return xp.where(has_lower & has_upper, both, one_or_none)
