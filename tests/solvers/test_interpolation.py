import numpy as np
import pytest

from solvers.model.estimates import Estimates
from solvers.model.points import Coordinate, Points
from solvers.model.space import Bounds
from solvers.spec.status import Status
from solvers.transport.interpolation import solve_smooth
from tests.helpers import NORMAL, assert_close, lhc, on, prior
from tests.solvers.test_matching import LHC_SOLUTION, lhc_solution

BOUNDS = Bounds(np.array([[0], [-np.inf], [0]]), np.array([[np.inf], [np.inf], [1]]))
FUNCTIONS = {
    "smooth": (lambda x, y, p: np.log(x + 1) * np.cos(y) + np.log(p * (1 - p)), 0.15),
    "even in y": (lambda x, y, p: np.exp(-(y**2)) + 0 * x, 0.15),
    "infinite on a bound": (lambda x, y, p: np.log(x) + y, 0.3),
    "with a hole": (lambda x, y, p: np.where(y > 1.5, np.nan, np.log1p(x)), 1),
    "with a kink": (lambda x, y, p: np.abs(y - 0.3) + p, 1),
    "rough": (lambda x, y, p: np.sin(300 * x * y), 2),
    "undefined": (lambda x, y, p: np.nan * x, 1.1),
}


@pytest.mark.parametrize("is_grid", [True, False])
@pytest.mark.parametrize(("function", "most_solves_per_point"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_values_are_in_tolerance_and_smooth_ones_are_cheap(
    function, most_solves_per_point, is_grid
):
    axes = [np.linspace(20, 0, 90), np.linspace(-2, 2, 80), np.linspace(0.01, 0.9, 70)]
    if not is_grid:
        axes = [np.random.default_rng(i).choice(axis, 500_000) for i, axis in enumerate(axes)]
    coordinates = tuple(Coordinate(str(row), (row,), axis) for row, axis in enumerate(axes))
    points, solved = Points(np.zeros(3), coordinates, is_grid), []

    @np.errstate(divide="ignore")
    def solve(points, tolerance, at_nodes=False):
        solved.append(points.size)
        values = function(*points.theta())
        status = np.where(np.isfinite(values), Status.OK, Status.MISSES_SURFACE)
        return Estimates(values, np.zeros(points.size), status).within(tolerance)

    estimates = solve_smooth(solve, points, BOUNDS, 1e-6)
    assert sum(solved) < most_solves_per_point * points.size
    exact = solve(points, 1e-6)
    assert_close(estimates.value, exact.value)
    np.testing.assert_array_equal(estimates.status, exact.status)


@pytest.mark.parametrize("lengths", [(60, 50, 40), (3000, 2, 1), (130, 130, 130)])
def test_a_large_grid_matches_the_closed_form_in_the_requests_order(lengths):
    ranges = {"eps": (0.3, 2), "s": (0, 200), "b": (0.01, 10)}
    grid = {
        name: {"start": low, "stop": high, "num": num}
        for (name, (low, high)), num in zip(ranges.items(), lengths, strict=True)
    }
    answer = prior(lhc(), "s", on("s = 1", LHC_SOLUTION), grid=grid)
    eps, s, b = (mesh.ravel() for mesh in np.meshgrid(*answer.axes.values(), indexing="ij"))
    assert_close(answer.log_prior, lhc_solution(s, b, eps, 33, 100).reshape(lengths))


def test_a_narrow_step_in_the_boundary_value_is_not_smoothed_over():
    chosen = on("mu = 0", "where(abs(sigma - 1.3) < 1e-4, 2, 1)")
    answer = prior(
        NORMAL, "mu", chosen, grid={"mu": 1, "sigma": {"start": 1, "stop": 2, "num": 4001}}
    )
    assert_close(answer.log_prior, np.where(np.arange(4001) == 1200, np.log(2), 0))


def test_many_copies_of_one_point_need_no_axis():
    points = {"s": np.full(2500, 3.0), "b": np.full(2500, 2.0), "eps": np.ones(2500)}
    answer = prior(lhc(), "s", on("s = 1", LHC_SOLUTION), points=points)
    assert_close(answer.log_prior, lhc_solution(**points, t=33, u=100))


def test_a_column_that_varies_only_by_rounding():
    b = np.where(np.arange(9000) % 2, 1e5, np.nextafter(1e5, 1e6))
    points = {"b": b, "s": np.linspace(0, 9, 9000), "eps": np.ones(9000)}
    answer = prior(lhc(), "s", on("s = 1", LHC_SOLUTION), points=points)
    assert_close(answer.log_prior, lhc_solution(**points, t=33, u=100))
