"""A density that a user writes gives the information of the family that it is."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from tests import brute
from tests.brute import assert_same_information
from tests.helpers import POSITIVE, assert_close, check, information, on, prior, refusal

SCALES = [1e-6, 1, 1e6]


def model(names, constants=None, definitions=None, **observation):
    return {
        "parameters": {name: {} for name in names},
        "constants": constants or {},
        "definitions": definitions or {},
        "observations": [{"name": "x", **observation}],
    }


def at_every_point(grid, **observation):
    answer = information(model(grid, **observation), grid=grid)
    return answer.information.reshape(-1, len(grid), len(grid))


@pytest.mark.parametrize(
    ("log_density", "fields", "family", "grid"),
    [
        (
            "log(exp(-(x - m)^2 / (2 * s^2)) / s)",
            {},
            "normal(m, s)",
            {"m": [0, 1, -1e6], "s": SCALES},
        ),
        (
            "-(n + 1) / 2 * log1p(((x - m) / s)^2 / n)",
            {},
            "student_t(n, m, s)",
            {"n": [0.2, 1, 5, 1e4], "m": [3], "s": SCALES},
        ),
        (
            "log((x - 3)^(k - 1) * exp(-r * (x - 3)))",
            {"lower": 3},
            "gamma(k, r)",
            {"k": [1e-3, 0.5, 3, 1e3], "r": SCALES},
        ),
        (
            "(k - 1) * log(2 - x) + r * x",
            {"upper": 2},
            "gamma(k, r)",
            {"k": [1e-3, 3], "r": [1e-6, 1e3]},
        ),
        (
            "(a - 1) * log(x / 7) + (b - 1) * log1p(-x / 7)",
            {"lower": 0, "upper": 7},
            "beta(a, b)",
            {"a": [1e-3, 0.5, 1e4], "b": [1e-3, 0.5, 1e4]},
        ),
        ("(a - 1) * log(1 - x^2)", {"lower": -1, "upper": 1}, "beta(a, a)", {"a": [0.01, 1e4]}),
        (
            "k * cos(x - m)",
            {"lower": "-pi", "upper": "pi"},
            "von_mises(m, k)",
            {"m": [0, 3.14], "k": [0.01, 1e5]},
        ),
        (
            "where(x < m, x - m, m - x) / s",
            {},
            "double_exponential(m, s)",
            {"m": [0, 0.3], "s": SCALES},
        ),
        (
            "x * log(m) - lgamma(x + 1)",
            {"lower": 0, "discrete": True},
            "poisson(m)",
            {"m": [1e-6, 1, 30, 1e6]},
        ),
        (
            "-((x - m) / s)^2 / 2",
            {"discrete": True},
            "normal(m, s)",
            {"m": [0.3, -1e6], "s": [2, 1e6]},
        ),
    ],
)
def test_any_scale_tail_or_pole(log_density, fields, family, grid):
    found = at_every_point(grid, log_density=log_density, **fields)
    assert_same_information(found, at_every_point(grid, distribution=family), 1e-8)


def test_censoring_keeps_its_digits_when_nearly_everything_is_censored():
    grid = {"k": [0.05, 2, 30], "s": [1e-6, 1, 20, 1e6]}
    written = {"log_density": "(k - 1) * log(x) - (x / s)^k", "lower": 0}
    assert_same_information(
        at_every_point(grid, censor_above=1.5, **written),
        at_every_point(grid, censor_above=1.5, distribution="weibull(k, s)"),
        1e-10,
    )


def test_a_sum_with_a_power_law_tail():
    """The Yule-Simon law, whose terms fall as x^-(r + 1). Its Hessian gives a quicker series."""
    r = np.array([0.3, 1, 4])
    written = {"log_density": "lgamma(x) - lgamma(x + r + 1)", "lower": 1, "discrete": True}
    j = np.arange(1, 2e6)[:, None]
    expected = 1 / r**2 - (special.beta(j, r + 1) / (r + j)).sum(axis=0)
    np.testing.assert_allclose(at_every_point({"r": list(r)}, **written).ravel(), expected, 1e-8)


def test_a_sum_goes_on_past_impossible_outcomes():
    """Only even outcomes occur, and half the outcome is geometric."""
    written = {"log_density": "log(1 + cos(pi * x)) - a * x / 2", "lower": 0, "discrete": True}
    a = np.array([0.3, 1.0])
    found = at_every_point({"a": list(a)}, **written)
    np.testing.assert_allclose(found.ravel(), np.exp(a) / np.expm1(a) ** 2, 1e-9)


def test_a_cusp():
    p = np.array([0.8, 1, 1.2, 1.5, 3.3])
    grid = {"m": [0.5], "s": [2], "p": list(p)}
    found = at_every_point(grid, log_density="-abs((x - m) / s)^p")
    about_location = p**2 * special.gamma(2 - 1 / p) / special.gamma(1 / p) / 4
    np.testing.assert_allclose(found[:, 0, 0], about_location, 1e-7)
    np.testing.assert_allclose(found[:, 1, 1], p / 4, 1e-7)
    assert_close(found[:, 0, 1:], 0, 1e-7)


def normal_mixture_information(w, m, s):
    edges = np.unique([np.linspace(-12, 12, 200), m + s * np.linspace(-12, 12, 200)])
    nodes, weights = special.roots_sh_legendre(12)
    x = (edges[:-1, None] + np.outer(np.diff(edges), nodes)).ravel()
    first, second, z = stats.norm.pdf(x), stats.norm.pdf(x, m, s), (x - m) / s
    slopes = np.array([first - second, *((1 - w) * second / s * [z, z**2 - 1])])
    density = w * first + (1 - w) * second
    return slopes * np.outer(np.diff(edges), weights).ravel() / (density + 1e-300) @ slopes.T


def test_each_component_of_a_mixture_is_found_however_narrow_or_far():
    grid = {"w": [0.01, 0.999], "m": [0, 0.5, 9, -1e4], "s": [1e-4, 0.7, 1e6]}
    density = "log(sum([w, (1 - w) / s] * exp(-((x - [0, m]) / [1, s])^2 / 2)))"
    expected = [normal_mixture_information(*point) for point in product(*grid.values())]
    assert_same_information(at_every_point(grid, log_density=density), np.array(expected), 1e-7)


def test_a_second_peak_beyond_a_deep_valley_is_found():
    """Two unit normals at -1e4 and 1e4, tilted. With one missed, the information would be 1."""
    a = np.array([0, 1e-4])
    found = at_every_point({"a": list(a)}, log_density="a * x - (x^2 - 1e8)^2 / 8e8")
    np.testing.assert_allclose(found.ravel(), 1e8 / np.cosh(1e4 * a) ** 2, 1e-6)


def test_a_component_is_found_within_a_nested_mixture_or_without_an_exponential():
    spike = "log_mix(v, -((x - 4) / 2)^2 / 2 - log(2), -((x - m) / s)^2 / 2 - log(s))"
    grid = {"v": [0.3], "m": [23, 500], "s": [0.1, 1e-3]}
    found = at_every_point(grid, log_density=f"log_mix(0.5, -x^2 / 2, {spike})")
    np.testing.assert_allclose(found[:, 1, 1], 0.35 / np.tile(grid["s"], 2) ** 2, 1e-8)
    bump = "log(inv_logit((x - m) / 1e-4) * inv_logit((m - x) / 1e-4) / 1e-4 + 1e-12)"
    found = at_every_point({"m": [37]}, log_density=bump, lower=0, upper=100)
    np.testing.assert_allclose(found.ravel(), 1e8 / 3, 1e-6)


def test_a_zero_covariate_and_a_constant_power():
    fields = {"log_density": "-(x - m)^p / 2 - x^2 * z * b", "constants": {"z": [0, 1], "p": 2}}
    found = at_every_point({"m": [50], "b": [0]}, lower=0, **fields)
    np.testing.assert_allclose(found[0], [[2, -100], [-100, 10_002]], 1e-9)


def test_a_cusp_that_is_not_marked_never_gives_a_wrong_derivative():
    def residual(density):
        written = model("m", log_density=density, lower=0)
        return check(written, "m", "flat", points={"m": [0.5, 1.5]}).residual

    marked = residual("-abs(x - m)")
    assert np.isfinite(marked).all()
    assert_close(residual("-sqrt((x - m)^2)"), marked, 1e-9)
    assert refusal(residual, "-sqrt((x - m) * (x - m))").code == "integration_failed"


def test_zero_inflation():
    def twin(w, m):
        x = np.arange(900)
        return stats.rv_discrete(values=(x, w * (x == 0) + (1 - w) * stats.poisson.pmf(x, m)))()

    grid = {"w": [0.01, 0.5], "m": [0.5, 400]}
    density = "log(w * (x == 0) + (1 - w) * exp(x * log(m) - m - lgamma(x + 1)))"
    expected = [brute.information(twin, point) for point in product(*grid.values())]
    found = at_every_point(grid, log_density=density, lower=0, discrete=True)
    assert_same_information(found, np.array(expected), 1e-7)


def test_the_derivative_includes_the_motion_of_a_kink():
    """The score jumps at the kink, so nodes that stood still would give a wrong divergence."""
    fields = {"prior": "jeffreys", "points": {"m": [0.3, -2], "s": [1, 3]}}
    written, named = (
        check(model("ms", censor_above=1, **observation), "m + s", **fields).residual
        for observation in [
            {"log_density": "-abs(x - m) / s"},
            {"distribution": "double_exponential(m, s)"},
        ]
    )
    assert np.abs(named).min() > 1e-3
    assert_close(written, named, 1e-9)


def test_a_regression_gets_the_same_default_prior_written_or_named():
    def regression(**observation):
        base = model("", {"z": [3, 4, 6, 9]}, **observation)
        return base | {"parameters": {"a": {}, "b": {}, "s": POSITIVE}}

    written = regression(
        definitions={"r": "(x - a - b * z) / s"}, log_density="-r - 2 * log(1 + exp(-r)) - log(s)"
    )
    points = {"a": [0, 1e3], "b": [1, -2], "s": [1e-3, 5]}
    named = prior(
        regression(distribution="logistic(a + b * z, s)"), prior="independence", points=points
    )
    assert_close(prior(written, prior="independence", points=points).log_prior, named.log_prior)
    assert_close(np.diff(named.log_prior), -np.log(5e3))


def test_a_matching_prior_is_carried_through_the_quadrature():
    points = {"k": [2.0, 0.3, 6.0], "r": [1.0, 5.0, 1e-4]}
    written, named = (
        prior(
            model("", **observation) | {"parameters": {"k": POSITIVE, "r": POSITIVE}},
            "k",
            on("k = 1"),
            points=points,
        ).log_prior
        for observation in [
            {"log_density": "(k - 1) * log(x) - r * x", "lower": 0},
            {"distribution": "gamma(k, r)"},
        ]
    )
    assert np.isfinite(named).all()
    assert_close(written, named)


def test_where_an_integral_is_infinite_or_lost_to_rounding_the_point_is_null():
    answer = information(
        model("a", log_density="-a * log(1 + x)", lower=0), points={"a": [0.5, 1, 1.05, 3]}
    )
    assert_close(answer.information.ravel(), [np.nan, np.nan, 400, 0.25], 1e-9)
    assert "no_finite_integral" in answer.failures
    answer = information(
        model("ms", log_density="-(x / s - m / s)^2 / 2"), points={"m": [1, 1e6], "s": 1e-6}
    )
    assert np.isnan(answer.information[:, 0, 0]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("observation", "code", "words"),
    [
        ({"log_density": "a^2 * x", "lower": 0}, "no_finite_integral", "no finite integral"),
        ({"log_density": "-a * x + 0 * log(x + 1)"}, "invalid_model", "`lower`"),
        ({"log_density": "where(x > a, a - x, -1e300)"}, "irregular_model", "support"),
        ({"log_density": "log(x < a)", "lower": 0}, "irregular_model", "support"),
        ({"log_density": "a - x", "lower": "a"}, "irregular_model", "support"),
        ({"log_density": "-abs(x - a)", "discrete": True}, "irregular_model", "derivative"),
        ({"log_density": "a * log(x) - x"}, "invalid_model", "`lower` of 0"),
        ({"log_density": "where(x == 0, -a, -a * x)", "lower": 0}, "invalid_model", "hurdle"),
        ({"log_density": "-a * x^2 + (x^2 < 1)"}, "invalid_expression", "abs(z) < k"),
        ({"log_density": "-a"}, "invalid_model", "its own outcome"),
        ({"log_density": "-sum((x - a * z)^2)"}, "limit_exceeded", "one observation"),
        ({"log_density": "[x, a * x]"}, "invalid_expression", "one number"),
        ({"log_density": "normal_lpdf(x, a, 1)"}, "unknown_function", "formula"),
    ],
)
def test_a_density_outside_the_theory_is_refused(observation, code, words):
    faulty = model("", {"z": list(range(20))}, **observation) | {"parameters": {"a": POSITIVE}}
    fault = refusal(information, faulty, points={"a": 2})
    assert (fault.code, words in fault.detail) == (code, True), fault
    assert fault.pointer.startswith("/model/observations/0/")


def test_an_outcome_stays_inside_its_density():
    written = model("a", definitions={"r": "x - a"}, log_density="-r^2")
    assert "only a density" in refusal(prior, written, "r", points={"a": 1}).detail
