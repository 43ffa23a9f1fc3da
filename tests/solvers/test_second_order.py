"""Priors that solve several equations at once, and what a residual does to the coverage."""

import numpy as np
import pytest
from scipy import special, stats

from tests.helpers import (
    NORMAL,
    POSITIVE,
    SECOND_ORDER,
    assert_close,
    check,
    lhc,
    on,
    prior,
    refusal,
)
from tests.models import BEHRENS_FISHER, GAMMA, model_of


def second_order(surface, value="flat"):
    return on(surface, value) | {"order": 2}


def mesh(answer):
    return np.meshgrid(*answer.axes.values(), indexing="ij")


def assert_proportional(answer, density, tolerance=2e-6):
    difference = answer.log_prior - np.log(density(*mesh(answer)))
    assert_close(difference, np.median(difference), tolerance)
    assert not answer.failures


def gamma_mean_prior(k, m):
    return (k * special.polygamma(1, k) - 1) / m


@pytest.mark.parametrize("num", [4, 150])
def test_the_unique_prior_of_a_gamma_mean_and_its_echo(num):
    grid = {
        "k": {"start": 0.05, "stop": 200, "num": num, "spacing": "log"},
        "m": {"start": 1e-3, "stop": 1e3, "num": num, "spacing": "log"},
    }
    answer = prior(GAMMA, "m", SECOND_ORDER, grid=grid)
    assert_proportional(answer, gamma_mean_prior)
    assert answer.prior.boundary.surface == ["k = 1", "m = 1"]
    again = prior(GAMMA, "m", answer.prior.model_dump(), grid=grid)
    np.testing.assert_array_equal(again.log_prior, answer.log_prior)


def test_a_tight_tolerance_is_met():
    answer = prior(GAMMA, "m", SECOND_ORDER, grid={"k": [0.3, 9], "m": [0.1, 7]}, tolerance=1e-10)
    assert_proportional(answer, gamma_mean_prior, 2e-10)


def test_a_boundary_value_that_solves_every_equation_needs_no_surface():
    answer = prior(NORMAL, ["mu", "sigma"], SECOND_ORDER, grid={"mu": [0, 5], "sigma": [0.1, 3]})
    assert answer.prior.boundary.surface is None
    assert_proportional(answer, lambda mu, sigma: 1 / sigma)


def test_several_interests_are_matched_through_the_line_where_their_fields_are_parallel():
    grid = {"mu": [-2, 0, 1], "sigma": [0.2, 5]}
    spec = on(["mu = 1", "sigma = 1"])
    answer = prior(NORMAL, ["mu", "mu / sigma"], spec, grid=grid, include=["foot"])
    assert_close(answer.log_prior, -np.log(mesh(answer)[1]))
    assert_close(answer.foot["mu"], 1)


def test_the_boundary_picks_the_member_of_a_family_that_needs_a_bracket():
    """Every solution is (s1² + s2²) / (s1 s2)³ times a function of 1/s1² - 1/s2²."""
    spec = second_order(["m1 = 0", "m2 = 0", "s1 * s2 = 1"], "s1")
    grid = {"m1": [-3, 0], "s1": [0.5, 1, 3], "m2": [2], "s2": [0.5, 2]}
    answer = prior(BEHRENS_FISHER, "m1 - m2", spec, grid=grid)
    _, s1, _, s2 = mesh(answer)
    foot = np.exp(-np.arcsinh((s1**-2 - s2**-2) / 2) / 2)
    expected = (s1**2 + s2**2) / (s1 * s2) ** 3 * foot / (foot**2 + foot**-2)
    assert_close(answer.log_prior, np.log(expected))


def test_the_default_surface_is_symmetric_though_the_rank_drops_at_the_reference():
    points = {"m1": [0, 1], "s1": [1, 3], "m2": [1, 0], "s2": [3, 1]}
    answer = prior(BEHRENS_FISHER, "m1 - m2", SECOND_ORDER, points=points)
    assert answer.prior.boundary.surface == ["m1 = 0", "log(s1) + log(s2) = 0", "m2 = 0"]
    assert not answer.warnings
    assert_close(answer.log_prior[0], answer.log_prior[1], 2e-6)


def test_a_solved_prior_passes_the_second_order_check():
    spec, grid = second_order(["mu = 0", "sigma = 1"]), {"mu": [-1, 4], "sigma": [0.3, 2]}
    answer = check(NORMAL, "mu / sigma", spec, grid=grid, criterion=SECOND_ORDER, levels=[0.9])
    for values in answer.residual, answer.first_order_residual, answer.coverage_error:
        assert_close(values, 0)


def test_a_family_of_rank_one_has_no_value_where_censoring_ends_it():
    censored = {"name": "x", "distribution": "normal(mu, sigma)", "censor_above": 1e5}
    model, grid = NORMAL | {"observations": [censored]}, {"mu": [1, 1e5], "sigma": [0.5, 2]}
    answer = prior(model, "sigma", second_order("sigma = 1", "2 + sin(mu)"), grid=grid)
    assert_close(answer.log_prior, [np.log((2 + np.sin(1)) / np.array([0.5, 2])), [np.nan] * 2])
    assert list(answer.failures) == ["no_prior_here"]


def test_a_detour_exposes_equations_that_agree_only_near_the_reference():
    """For a the prior must be free of a, and for b it must follow the bump."""
    bump = "exp(-((a - 3e7) / 3e6)^2) * b^2 / (1 + b^2)"
    matrix = [[1, 0], [0, f"1 + {bump}"]]
    model = {"parameters": {"a": {}, "b": {}}, "information": matrix}
    answer = prior(model, ["a", "b"], on(["a = 0", "b = 0"]), points={"a": [5, 3e7], "b": [1, 0]})
    assert_close(answer.log_prior, [0, np.nan])
    assert list(answer.failures) == ["no_prior_here"]


@pytest.mark.parametrize("num", [1, 2500])
def test_beyond_a_fold_of_the_surface_there_is_no_value(num):
    spec = second_order(["mu^2 = 1", "sigma = 1"], "exp(mu)")
    grid = {"mu": [-2, 2], "sigma": {"start": 2, "stop": 3, "num": num}}
    answer = prior(NORMAL, "mu", spec, grid=grid)
    assert_close(answer.log_prior, [[np.nan], [1]] - np.log(answer.axes["sigma"]))
    assert list(answer.failures) == ["crosses_surface_twice"]


def test_a_level_of_a_second_interest_may_be_crossed_twice():
    answer = prior(NORMAL, ["mu", "mu^2"], on("mu^2 = 1", "exp(mu)"), points={"mu": 2, "sigma": 2})
    assert list(answer.failures) == ["crosses_surface_twice"]


@pytest.mark.parametrize(
    ("surface", "pointer", "words"),
    [
        ("mu = 0", "", "a list of 2 equations"),
        (["mu = 0", "mu = 1"], "", "changes none"),
        (["mu = 0", "1 = 1"], "/1", "no parameter"),
    ],
)
def test_a_surface_must_fit_the_rank(surface, pointer, words):
    refused = refusal(prior, NORMAL, "mu", second_order(surface), points={"mu": 0, "sigma": 1})
    assert (refused.code, refused.pointer) == (
        "invalid_surface",
        f"/prior/boundary/surface{pointer}",
    )
    assert words in refused.detail


def test_a_prior_that_does_not_exist_is_refused_with_the_evidence():
    refused = refusal(prior, lhc(), "s", SECOND_ORDER, points={"s": 1, "b": 1, "eps": 1})
    assert (refused.code, refused.evidence.rank) == ("no_such_prior", 2)


def test_residuals_have_an_axis_for_a_list_of_interests():
    grid = {"mu": 1, "sigma": [2, 5, 9]}
    answer = check(
        NORMAL, ["mu", "sigma"], "jeffreys", grid=grid, criterion=SECOND_ORDER, levels=[0.1, 0.5]
    )
    assert_close(answer.residual, [[-1, -1 / 3]] * 3, 1e-12)
    assert_close(answer.first_order_residual, [[0, -np.sqrt(0.5)]] * 3, 1e-12)
    assert answer.coverage_error.shape == (3, 2, 2)


LEVELS = np.array([0.05, 0.7, 0.95])


def predicted(model, interest, spec, point, order, n):
    fields = {"criterion": {"order": order}, "levels": LEVELS.tolist(), "sample_size": n}
    return check(model, interest, spec, grid=point, **fields).coverage_error


def test_the_predicted_coverage_error_of_a_normal_mean_is_the_exact_one_to_second_order():
    n = 100  # under Jeffreys' prior the posterior has n degrees of freedom, not n - 1
    exact = stats.t.cdf(stats.t.ppf(LEVELS, n) * np.sqrt((n - 1) / n), n - 1) - LEVELS
    assert_close(predicted(NORMAL, "mu", "jeffreys", {"mu": 1, "sigma": 2}, 2, n), exact, 2e-5)


@pytest.mark.parametrize(("order", "rate"), [(1, 1.0), (2, 1.5)])
def test_the_prediction_is_right_to_its_order_where_the_residual_has_a_slope(order, rate):
    """With the prior exp(-theta), the posterior of an exponential rate is gamma(n + 1, sum + 1)."""
    model = model_of({"theta": POSITIVE}, "x ~ exponential(theta)")
    spec = {"kind": "expression", "log_density": "-theta"}
    for n in 400, 40_000:
        exact = stats.gamma.cdf(stats.gamma.ppf(LEVELS, n + 1) - 3, n) - LEVELS
        assert_close(predicted(model, "theta", spec, {"theta": 3}, order, n), exact, 1.5 / n**rate)


def test_a_prediction_that_is_not_a_probability_is_flagged():
    answer = check(NORMAL, "sigma", "flat", grid={"mu": 0, "sigma": 1}, levels=[0.95])
    assert "too small" in answer.warnings[0]


def test_a_first_term_of_zero_is_not_passed_off_as_exact_coverage():
    answer = check(NORMAL, "mu", "jeffreys", grid={"mu": 0, "sigma": 1}, levels=[0.95])
    assert "order 1/n" in answer.warnings[0]


def test_a_residual_lost_in_rounding_verifies_no_boundary_value():
    model = model_of({"a": {}, "s": POSITIVE}, "x ~ normal(c * exp(a), s)", c=1e-9)
    spec = SECOND_ORDER | {"reference": {"a": 0, "s": 1}, "boundary": {"value": "exp(a)"}}
    refused = refusal(prior, model, "a", spec, points={"a": 0, "s": 2})
    assert refused.code == "existence_undecided"
