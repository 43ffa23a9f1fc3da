"""The reference point, the default surface and the closed-form priors."""

import numpy as np
import pytest

from tests.helpers import NORMAL, POSITIVE, assert_close, information, lhc, on, prior, refusal

SIGMA = np.array([0.1, 1, 7])
SPREAD_OUT = {"mu": [-300, 0.5, 100], "sigma": SIGMA}


def assert_inverse_sigma(answer):
    assert_close(answer.log_prior - answer.log_prior[1], -np.log(SIGMA))


@pytest.mark.parametrize("interest", ["mu", "sigma / mu", "mu + 1.645 * sigma"])
def test_a_boundary_value_that_solves_the_equation_needs_no_surface(interest):
    answer = prior(NORMAL, interest, points=SPREAD_OUT, include=["foot"])
    assert_inverse_sigma(answer)
    assert answer.prior.boundary.surface is None
    assert answer.foot is None
    assert "foot" in answer.warnings[0]


@pytest.mark.parametrize("centre", [0, 2000])
def test_a_regression_gets_one_over_sigma_wherever_its_covariates_are_centred(centre):
    model = {
        "parameters": {"a": {}, "slope": {}, "sigma": POSITIVE},
        "constants": {"x": centre + np.arange(10.0)},
        "observations": ["y ~ normal(a + slope * x, sigma)"],
    }
    assert_inverse_sigma(prior(model, "slope", points={"a": 1, "slope": [1, 2, 3], "sigma": SIGMA}))


def test_independence_is_jeffreys_rule_block_by_block():
    sigma = {"mu": 0, "sigma": SIGMA}
    assert_close(prior(NORMAL, None, "jeffreys", points=sigma).log_prior, np.log(2**0.5 / SIGMA**2))
    chosen = {"kind": "independence", "reference": {"sigma": 4}}
    assert_close(prior(NORMAL, None, chosen, points=sigma).log_prior, np.log(2**0.5 / SIGMA / 4))
    one_block = prior(lhc(), None, "independence", points={"s": 10, "b": 3, "eps": 2})
    assert_close(one_block.log_prior, np.log(33 * 100 * 2 / (23 * 3)) / 2)


def test_the_default_surface_is_the_level_of_the_interest_where_that_is_crossed():
    answer = prior(lhc(), "s", {"reference": {"s": 2.5}}, points={"s": 2.5, "b": 3, "eps": 2})
    assert answer.prior.boundary.surface == "s = 2.5"
    assert_close(answer.log_prior, np.log(33 * 100 * 2 / (8 * 3)) / 2)


@pytest.mark.parametrize("count", [1, 10**6])
def test_it_is_the_tangent_plane_where_the_level_is_missed(count):
    model = NORMAL | {
        "observations": [{"name": "x", "distribution": "normal(mu, sigma)", "count": count}]
    }
    answer = prior(model, "mu + 2 * sigma", {"boundary": {"value": "flat"}}, points=SPREAD_OUT)
    assert answer.prior.boundary.surface == "mu + 2 * log(sigma) = 0"
    assert not answer.failures


def test_the_plane_is_in_unconstrained_coordinates_and_its_echo_gives_the_same_prior():
    model = {
        "parameters": {"m": {"lower": -3, "upper": 1}, "s": {"upper": -2}},
        "definitions": {"mu": "logit((m + 3) / 4)", "sigma": "-2 - s"},
        "observations": ["x ~ normal(mu, sigma)"],
    }
    points = {"m": [-2.9, 0.99], "s": [-2.1, -9]}
    first = prior(model, "mu + 2 * sigma", {"boundary": {"value": "flat"}}, points=points)
    assert first.prior.boundary.surface == "log((m + 3) / (1 - m)) - 2 * log(1 / (-2 - s)) = 0"
    again = prior(model, "mu + 2 * sigma", first.prior.model_dump(), points=points)
    assert not first.failures
    np.testing.assert_array_equal(first.log_prior, again.log_prior)


def test_the_reference_is_the_priors_then_the_models_then_the_default():
    parameters = {
        "free": {},
        "above": {"lower": 2},
        "below": {"upper": 2},
        "between": {"lower": 1, "upper": 4},
        "given": {"size": 2, "reference": [5, 6]},
    }
    model = {"parameters": parameters, "information": np.eye(6).tolist()}
    chosen = {"kind": "flat", "reference": {"given[1]": 7}}
    reference = prior(model, None, chosen, points=dict.fromkeys(parameters, 2)).prior.reference
    expected = {"free": 0, "above": 3, "below": 1, "between": 2.5, "given": [5, 7]}
    assert {name: value.tolist() for name, value in reference.items()} == expected


def test_a_degenerate_default_reference_moves_and_a_given_one_is_refused():
    unbounded = NORMAL | {"parameters": {"mu": {}, "sigma": {}}}
    answer = prior(unbounded, "mu^2", points=SPREAD_OUT)
    assert_inverse_sigma(answer)
    assert answer.prior.reference["mu"] != 0
    chosen = {"reference": {"mu": 0, "sigma": 1}}
    assert (
        refusal(prior, unbounded, "mu^2", chosen, points=SPREAD_OUT).code == "degenerate_interest"
    )


def test_a_reference_may_lie_on_a_bound_where_the_model_is_regular():
    answer = prior(lhc(), "s", {"reference": {"s": 0}}, points={"s": 4, "b": 3, "eps": 1})
    on_zero = prior(lhc(), "s", on("s = 0", "jeffreys"), points={"s": 4, "b": 3, "eps": 1})
    assert answer.prior.boundary.surface == "s = 0"
    assert_close(answer.log_prior, on_zero.log_prior, 0)


def test_counts_multiply_the_information_and_a_singular_matrix_is_still_returned():
    observation = {"name": "n", "distribution": "poisson(a * c)", "count": 6}
    model = {"parameters": {"a": POSITIVE, "c": POSITIVE}, "observations": [observation]}
    answer = information(model, grid={"a": [0, 2], "c": 3})
    assert_close(answer.information, [np.full((2, 2), np.nan), [[9, 6], [6, 4]]], 1e-13)
    assert list(answer.failures) == ["invalid_model"]


def test_a_density_beyond_floating_point_is_null_rather_than_zero():
    chosen = {"kind": "expression", "density": "exp(mu)"}
    answer = prior(
        NORMAL, None, chosen, points={"mu": [-800, 0, 800], "sigma": 1}, include=["density"]
    )
    assert_close(answer.log_prior, [-800, 0, 800])
    assert_close(answer.density, [np.nan, 1, np.nan])
    assert "log_prior" in answer.warnings[0]


@pytest.mark.parametrize("power", ["k", "(one - 1)"])
def test_zero_to_the_power_zero_is_not_an_empty_row(power):
    model = {
        "parameters": {"a": POSITIVE},
        "constants": {"x": [0, 2], "k": 0, "one": 1},
        "observations": [f"n ~ poisson(a * x^{power})"],
    }
    assert_close(information(model, points={"a": 4}).information, [[[0.5]]], 1e-15)


def test_the_level_surface_is_written_without_outer_monotone_functions():
    answer = prior(lhc([3, 4], [5, 6]), "-log(mean(s * eps))", points={"s": 2, "b": 1, "eps": 1})
    assert answer.prior.boundary.surface == "mean(s * eps) = 1"
    assert not answer.failures


def test_a_boundary_value_with_a_jump_is_not_taken_for_a_solution():
    chosen = {"boundary": {"value": "where(mu > 5, 2, 1) / sigma"}}
    answer = prior(NORMAL, "mu", chosen, points=SPREAD_OUT)
    assert answer.prior.boundary.surface == "mu = 0"
    assert_inverse_sigma(answer)
