"""Limits for the next observation, against closed forms."""

import numpy as np
import pytest
from scipy import stats

from tests.helpers import (
    LEVELS,
    NORMAL,
    POSITIVE,
    assert_close,
    assert_limits,
    lhc,
    one,
    predict,
    refusal,
)

X = np.array([1.2, 0.3, 2.5, 0.4, 1.0])
COUNTS = one({"m": POSITIVE}, distribution="poisson(m)")


def next_normal(x):
    return stats.t(len(x) - 1, x.mean(), x.std(ddof=1) * (1 + 1 / len(x)) ** 0.5)


@pytest.mark.parametrize("x", [X, X[:2], 1e9 + X[:3]])
def test_the_next_normal_value_has_the_t_limits_beside_the_plug_in_ones(x):
    answer, law = predict(NORMAL, {"x": x}, confidence=0.9), next_normal(x)
    assert answer.warnings == []
    assert_limits(answer, law.ppf(LEVELS))
    assert_close(answer.region, [law.interval(0.9)], 1e-3 * answer.spread)
    assert_close(answer.plug_in.quantiles, stats.norm(x.mean(), x.std()).ppf(LEVELS), 1e-3)


def test_a_skewed_region_has_ends_of_equal_density_and_the_draws_follow_the_law():
    model = one({"mu": {}, "sigma": POSITIVE}, distribution="gumbel(mu, sigma)")
    first = predict(model, {"x": X}, confidence=0.8)
    (ends,) = first.region
    levels = np.linspace(0.001, 0.999, 100)
    second = predict(model, {"x": X}, levels=levels.tolist(), grid={"x": ends.tolist()}, draws=2000)
    assert_close(np.divide(*second.marginal.density), 1, 2e-3)
    assert_close(np.diff(np.interp(ends, second.quantiles, levels)), 0.8, 2e-3)
    chances = np.interp(second.observation_draws, second.quantiles, levels)
    assert stats.kstest(chances, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    "statement", [{"distribution": "exponential(1 / m)"}, {"log_density": "-x / m", "lower": 0}]
)
def test_a_region_may_start_at_the_edge_of_the_support(statement):
    prior = {"kind": "expression", "density": "1 / m"}
    answer = predict(one({"m": POSITIVE}, **statement), {"x": X}, prior=prior)
    law = stats.lomax(len(X), scale=X.sum())
    assert_limits(answer, law.ppf(LEVELS))
    assert_close(answer.region, [[0, law.ppf(0.95)]], 2e-3)


def test_a_region_may_be_two_intervals():
    model = one({"m": {}}, log_density="log_mix(0.5, -(x - m)^2 / 2, -(x - m - 30)^2 / 2)")
    answer = predict(model, {"x": [0.5, 29.5, 30]}, prior="flat", levels=[0.25])
    half = stats.norm.ppf(0.975) * (4 / 3) ** 0.5
    assert_close(answer.region, [[-half, half], [30 - half, 30 + half]], 0.02)


def test_a_regression_at_new_covariates():
    z = np.arange(5.0)
    model = one({"a": {}, "b": {}, "s": POSITIVE}, {"z": z}, distribution="normal(a + b * z, s)")
    fit = stats.linregress(z, X)
    deviation = np.std(X - fit.intercept - fit.slope * z, ddof=2)
    law = stats.t(3, fit.intercept + 7 * fit.slope, deviation * (1 + 1 / 5 + 25 / 10) ** 0.5)
    answer = predict(model, {"x": X}, at={"z": 7})
    assert_limits(answer, law.ppf(LEVELS))
    assert_limits(predict(model, {"x": X}, prior=answer.prior.model_dump()), law.ppf(LEVELS))
    assert refusal(predict, model, {"x": X}).pointer == "/observation"
    assert refusal(predict, model, {"x": X}, at={"w": 1}).pointer == "/at/w"


@pytest.mark.parametrize("x", [[0], [3, 5], [5000, 5100]])
def test_the_next_count(x):
    answer, law = predict(COUNTS, {"x": x}), stats.nbinom(sum(x) + 0.5, len(x) / (len(x) + 1))
    assert answer.quantiles.tolist() == law.ppf(LEVELS).tolist()
    assert answer.plug_in.quantiles.tolist() == stats.poisson(np.mean(x)).ppf(LEVELS).tolist()
    ((low, high),) = answer.region
    held = law.cdf(high) - law.cdf(low - 1)
    assert 0.95 <= held < 0.95 + law.pmf([low, high]).min()
    assert "independence" in answer.warnings[0]


def test_a_category_and_one_component_of_a_vector():
    model = one({"a": POSITIVE}, distribution="categorical([a, 1] / (a + 1))")
    assert_close(predict(model, {"x": [1, 2, 2]}).marginal.density, [3 / 8, 5 / 8], 1e-4)
    model = one({"m": {}}, distribution="multi_normal([m, 2 * m], [[1, 0], [0, 4]])")
    answer = predict(model, {"x": [1, 2]}, component=1)
    assert_limits(answer, stats.norm(2, 6**0.5).ppf(LEVELS))
    assert refusal(predict, model, {"x": [1, 2]}).pointer == "/component"
    assert refusal(predict, lhc(), {"n": 1, "y": 2, "z": 3}).code == "observation_needed"


def test_the_default_prior_is_tempered_where_the_local_one_would_be_improper():
    model = one({"k": POSITIVE, "m": POSITIVE}, distribution="gamma(k, k / m)")
    answer = predict(model, {"x": X})
    assert (answer.prior.local, answer.prior.tempered) == (True, True)
    assert np.all(answer.interval * [1, -1] < answer.plug_in.interval * [1, -1])
    local = answer.prior.model_dump() | {"tempered": False}
    assert '"tempered": true' in refusal(predict, model, {"x": X}, prior=local).detail


def test_a_tail_that_passes_floating_point_is_extrapolated():
    x, model = np.array([1, 3, 10.0]), one({"m": {}, "s": POSITIVE}, distribution="lognormal(m, s)")
    assert_limits(predict(model, {"x": x}), np.exp(next_normal(np.log(x)).ppf(LEVELS)))


def test_a_new_count_that_is_far_sharper_than_the_posterior():
    model = one({"r": POSITIVE}, {"t": [1, 2, 3]}, distribution="poisson(r * t)")
    answer = predict(model, {"x": [0, 1, 2]}, at={"t": 2000})
    assert_close(
        answer.quantiles, stats.nbinom(3.5, 6 / 2006).ppf(LEVELS), answer.quantile_errors.max()
    )
    assert refusal(predict, model, {"x": [0, 1, 2]}, at={"t": -1}).pointer == "/at"


def test_a_peak_where_no_value_was_seen():
    model = one(
        {"w": {"lower": 0, "upper": 1}}, log_density="log_mix(w, -x^2 / 2, -(x - 30)^2 / 2)"
    )
    answer = predict(model, {"x": [0, 0.5, -1, 1]}, prior="flat")
    assert_limits(answer, [*stats.norm.ppf(LEVELS[:2] * 1.2), 30 + stats.norm.ppf(0.85)])
