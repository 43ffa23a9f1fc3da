"""A prior whose values at many points come from an interpolant."""

from dataclasses import dataclass

from solvers.model.estimates import Estimates
from solvers.model.points import Points
from solvers.priors.prior import Prior
from solvers.transport.interpolation import may_interpolate, solve_smooth

_INTERPOLATED_CHUNK = 2**21


@dataclass(frozen=True)
class InterpolatedPrior(Prior):
    """It is costly at each point, and smooth, so many points are interpolated from few."""

    # A kink could lie between the nodes of an interpolant, unseen.
    is_smooth: bool = True

    def evaluate(self, points: Points, tolerance: float, feet: bool = False) -> Estimates:
        if self._interpolates(points, feet):
            return solve_smooth(self._solve_each, points, self.model.bounds, tolerance)
        return self._solve_each(points, tolerance, feet=feet)

    def evaluate_scattered(self, points: Points, tolerance: float) -> Estimates:
        return self._solve_each(points, tolerance)

    def chunk_size(self, points: Points, feet: bool = False) -> int:
        is_whole = self._interpolates(points, feet)
        return _INTERPOLATED_CHUNK if is_whole else super().chunk_size(points)

    def _interpolates(self, points: Points, feet: bool) -> bool:
        return self.is_smooth and not feet and may_interpolate(points)

    def _solve_each(
        self, points: Points, tolerance: float, at_nodes: bool = False, feet: bool = False
    ) -> Estimates:
        pieces = points.pieces(super().chunk_size(points))
        return Estimates.joined([Prior.evaluate(self, piece, tolerance) for piece in pieces])
