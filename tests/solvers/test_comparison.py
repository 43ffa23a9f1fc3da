"""Tibshirani's prior, the local prior, and a subjective prior as the boundary value."""

import numpy as np
import pytest
from scipy import stats

from tests.helpers import (
    NORMAL,
    POSITIVE,
    assert_close,
    check,
    lhc,
    on,
    predictive,
    prior,
    refusal,
)

POINTS = {"s": [10.0, 0.5, 30.0], "b": [3.0, 1.0, 6.0], "eps": [1.0, 0.4, 2.0]}
S, B, EPS = map(np.array, POINTS.values())
STANDARDISED = {
    "parameters": {"psi": {}, "sigma": POSITIVE},
    "observations": ["x ~ normal(psi * sigma, sigma)"],
}


def tibshirani(factor):
    return {"kind": "tibshirani", "factor": factor}


def local(base, **reference):
    return {"kind": "local", "base": base, "reference": reference}


def test_tibshirani_is_the_root_of_the_interests_information_times_the_factor():
    answer = prior(lhc(), "s", tibshirani("1 / (eps * b)"), points=POINTS)
    assert_close(answer.log_prior, -np.log(B * np.sqrt(EPS * S + B)), 1e-13)


def test_tibshirani_warns_with_its_residual_where_it_does_not_match():
    (warning,) = prior(lhc(), "s", "tibshirani", grid={"s": 10, "b": 3, "eps": 1}).warnings
    assert "is -0.02343, at s = 10, b = 3, eps = 1" in warning


def test_tibshirani_matches_with_any_factor_where_the_parameters_are_orthogonal():
    model = {"parameters": {"k": POSITIVE, "m": POSITIVE}, "observations": ["x ~ gamma(k, k / m)"]}
    answer = check(model, "m", tibshirani("exp(-k)"), grid={"k": [0.5, 7], "m": [1, 30]})
    assert_close(answer.residual, np.zeros((2, 2)), 1e-12)
    assert not answer.warnings


def test_tibshirani_takes_an_element_of_a_vector():
    model, grid = lhc([33.0, 20.0], [100.0, 50.0]), {"s": 2, "b": [3, 2], "eps": [1, 0.5]}
    answer = prior(model, "b[1]", tibshirani("(1 / b)[0]"), grid=grid)
    assert_close(answer.log_prior, np.log(np.sqrt(1 / 3 + 20 / 2) / 3), 1e-13)
    assert (
        refusal(prior, model, "b[1]", tibshirani("prod(b)"), grid=grid).pointer == "/prior/factor"
    )


@pytest.mark.parametrize(
    ("interest", "spec", "code"),
    [
        (None, "tibshirani", "interest_needed"),
        ("s * eps", "tibshirani", "parameter_needed"),
        (["s", "b"], "tibshirani", "invalid_request"),
        ("s", tibshirani("1 / s"), "invalid_expression"),
        ("s", tibshirani("gamma(3, 1)"), "invalid_expression"),
        (None, "local", "interest_needed"),
        ("s", local("local"), "invalid_request"),
        (["s", "2 * s"], "local", "degenerate_interest"),
    ],
)
def test_a_prior_names_what_it_lacks(interest, spec, code):
    assert refusal(prior, lhc(), interest, spec, points=POINTS).code == code


def test_the_local_prior_has_the_rate_that_is_derived_by_hand():
    base, psi = {"kind": "expression", "density": "1 / sqrt(1 + psi^2 / 2)"}, np.array([1.5, -2, 5])
    answer = prior(
        STANDARDISED, "psi", local(base, psi=1.5, sigma=3), points={"psi": psi, "sigma": 2}
    )
    assert_close(
        answer.log_prior, 1.5 / (2 + 1.5**2) * (psi - 1.5) - np.log1p(psi**2 / 2) / 2, 1e-13
    )
    assert not answer.warnings


@pytest.mark.parametrize(
    "base", ["jeffreys", "flat", "tibshirani", "reverse_reference", on("s = 1")], ids=str
)
def test_any_base_matches_at_the_reference_once_tilted(base):
    spec = local(base, s=10, b=3, eps=1)
    answer = check(lhc(), "s", spec, points=POINTS)
    assert abs(answer.residual[0]) < 1e-6
    assert (np.abs(answer.residual[1]) > 1e-4) == isinstance(base, str)
    tilted, plain = (prior(lhc(), "s", p, points=POINTS) for p in (spec, answer.prior.base))
    rates = (tilted.log_prior - plain.log_prior)[1:] / (S[1:] - 10)
    assert rates[0] == pytest.approx(rates[1], abs=1e-9)
    again = prior(lhc(), "s", tilted.prior.model_dump(), points=POINTS)
    assert_close(again.log_prior, tilted.log_prior, 0)


def test_the_tilt_is_linear_in_the_interest_as_it_is_written():
    grid = {"mu": [1, 2, 4], "sigma": 2}
    base = predictive(0.9, boundary={"surface": "quantile = 1", "value": "jeffreys"})
    spec, interest = local(base, mu=1, sigma=2), "exp(mu / sigma)"
    assert abs(check(NORMAL, interest, spec, grid=grid).residual[0]) < 1e-6
    tilted, plain = (prior(NORMAL, interest, p, grid=grid).log_prior for p in (spec, base))
    rates = (tilted - plain)[1:] / (np.exp([1, 2]) - np.exp(0.5))
    assert rates[0] == pytest.approx(rates[1])
    assert abs(rates[0]) > 0.01


def test_several_interests_are_matched_together():
    answer = check(lhc(), ["s * eps", "b"], local("flat", s=10, b=3, eps=1), points=POINTS)
    assert_close(answer.residual[0], [0, 0], 1e-12)
    assert np.abs(answer.residual[1]).min() > 1e-3


def test_a_local_prior_serves_five_hundred_channels():
    model, at = lhc([33.0] * 500, [100.0] * 500), {"s": 2, "b": 3, "eps": 1}
    assert abs(check(model, "s", local("flat", **at), grid=at).residual) < 1e-12


def test_a_local_prior_warns_of_a_reference_that_nobody_chose():
    (warning,) = prior(lhc(), "s", local("flat", s=3), points=POINTS).warnings
    assert "defaults for b, eps" in warning


def test_a_fault_in_the_base_is_located_there():
    spec = local({"kind": "expression", "density": "1 / c"})
    assert refusal(prior, lhc(), "s", spec, points=POINTS).pointer == "/prior/base/density"


def test_a_subjective_prior_for_the_nuisance_parameters_is_the_boundary_value():
    spec = on("s = 1", "b^2 * exp(-b) * exp(-(eps - 0.9)^2 / (2 * 0.1^2))")

    def belief(b, eps):
        return stats.gamma(3).logpdf(b) + stats.norm(0.9, 0.1).logpdf(eps)

    def known_solution(s, b, eps):
        rate = eps * s + b
        return np.log(eps * np.sqrt(rate + b / 33 + s**2 * eps / 100) / (rate * b))

    on_surface = prior(lhc(), "s", spec, points=POINTS | {"s": 1}).log_prior
    constant = on_surface[0] - belief(B[0], EPS[0])
    assert_close(on_surface, belief(B, EPS) + constant)
    answer = prior(lhc(), "s", spec, points=POINTS, include=["foot"])
    foot = answer.foot["b"], answer.foot["eps"]
    carried = known_solution(S, B, EPS) - known_solution(1, *foot)
    assert_close(answer.log_prior, belief(*foot) + constant + carried)
    assert_close(check(lhc(), "s", spec, points=POINTS).residual, np.zeros(3))
