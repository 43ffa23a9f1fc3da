"""Limits for an interest, against closed forms and SciPy's quadrature."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from solvers.inference import methods
from tests.helpers import (
    LEVELS,
    NORMAL,
    POSITIVE,
    assert_close,
    assert_limits,
    lhc,
    on,
    one,
    posterior,
    prior,
    refusal,
)

X = np.array([1.2, 0.3, 2.5, -0.4, 1.0])
UNIT = {"lower": 0, "upper": 1}
SIGNAL = one({"s": POSITIVE}, {"gain": 1}, distribution="poisson(gain * s + 3)")
TWO_MEANS = {"parameters": {"a": {}, "b": {}}, "observations": ["x ~ normal([a, b], 1)"]}
PROPORTIONS = one({"p": UNIT, "q": UNIT}, distribution="binomial([10, 12], [p, q])")


def density(text):
    return {"kind": "expression", "density": text}


def solved(cdf, low, high):
    return [optimize.brentq(lambda t, p=p: cdf(t) - p, low, high, xtol=1e-12) for p in LEVELS]


def t_limits(x, levels=LEVELS):
    return stats.t(len(x) - 1, np.mean(x), stats.sem(x)).ppf(levels)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e8, 1), (5e-9, 1e-9), (-3e20, 1e19)])
@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_normal_mean_has_the_t_limits_in_any_units(count, shift, unit):
    x, levels = shift + unit * X[:count], [1e-6, 0.025, 0.5, 0.999]
    assert_limits(posterior(NORMAL, "mu", {"x": x}, levels=levels), t_limits(x, levels))


def test_functions_of_the_parameters_rising_or_falling():
    count, deviation = len(X), X.std(ddof=1)
    precision = stats.chi2(count - 1).ppf(LEVELS) / ((count - 1) * deviation**2)
    assert_limits(posterior(NORMAL, "1 / sigma^2", {"x": X}, "independence"), precision)
    percentile = X.mean() + stats.sem(X) * stats.nct(count - 1, 2 * count**0.5).ppf(LEVELS)
    both = posterior(NORMAL, ["mu + 2 * sigma", "-mu - 2 * sigma"], {"x": X}, "independence")
    assert_close(both.quantiles, [percentile, -percentile[::-1]], 1e-3)
    assert_close(both.interest_mle, np.array([1, -1]) * (X.mean() + 2 * X.std()), 1e-5)


def test_a_large_sample():
    x = np.random.default_rng(1).normal(size=100_000)
    assert_limits(posterior(NORMAL, "mu", {"x": x}), t_limits(x))


def test_a_tighter_tolerance_is_met():
    answer = posterior(NORMAL, "mu", {"x": X}, tolerance=1e-6)
    assert answer.diagnostics.tolerance == 1e-6
    assert_limits(answer, t_limits(X))


@pytest.mark.parametrize(
    "kind", ["reference", "tibshirani", "local", "predictive", on("mu = 0", "1 / sigma")]
)
def test_every_kind_of_prior_that_is_one_over_sigma_gives_the_same_limits(kind):
    assert_limits(posterior(NORMAL, "mu", {"x": X}, kind), t_limits(X))


@pytest.mark.parametrize("counts", [(1, 8, 14), (0, 0, 10), (5, 10, 1)])
def test_the_lhc_limit_against_a_sum_that_is_done_by_hand(counts):
    """Under a flat prior, b integrates out term by term, and then eps does."""
    (n, y, z), t, u, k = counts, 3.3, 10.0, np.arange(counts[0] + 1)
    weights = stats.nbinom(y + 1, t / (1 + t)).pmf(n - k)

    def cdf(s):
        return weights @ stats.betaprime(k + 1, z, scale=u).cdf(s) / weights.sum()

    data = dict(zip("nyz", counts, strict=True))
    assert_limits(posterior(lhc(t, u), "s", data, "flat"), solved(cdf, 0, 1e5))


def test_a_solved_prior_enters_the_posterior():
    """With s = 1 the sole surface, the prior is known at every node of a plain product rule."""
    model, spec = lhc(27, 80), on("s = 1", "jeffreys")
    s = np.linspace(0, 12, 601) ** 2
    b, eps = (stats.gamma(k, scale=1 / rate) for k, rate in [(9, 27), (15, 80)])
    b, eps = (np.geomspace(*law.ppf([1e-9, 1 - 1e-9]), 25) for law in (b, eps))
    axes = {"s": s.tolist(), "b": b.tolist(), "eps": eps.tolist()}
    log_prior = prior(model, "s", spec, grid=axes).log_prior
    mean = eps * s[:, None, None] + b[:, None]
    weights = (
        np.exp(log_prior - mean - 27 * b[:, None] - 80 * eps) * mean * b[:, None] ** 9 * eps**15
    )
    below = integrate.cumulative_simpson(weights.sum(axis=(1, 2)), x=s, initial=0)
    answer = posterior(model, "s", {"n": 1, "y": 8, "z": 14}, spec)
    assert_close(answer.quantiles, np.interp(LEVELS, below / below[-1], s), 1e-3 * answer.spread)


def test_the_default_limit_follows_the_units_of_the_signal():
    small = lhc(27, 80)
    small["observations"][0] = "n ~ poisson(eps * s / 100 + b)"
    first, second = (posterior(m, "s", {"n": 1, "y": 8, "z": 14}) for m in (lhc(27, 80), small))
    np.testing.assert_allclose(second.quantiles, 100 * first.quantiles, rtol=1e-4)


def test_the_reference_is_the_mode_with_jeffreys_prior_and_the_echo_repeats_the_limits():
    answer = posterior(NORMAL, "mu / sigma", {"x": X})
    squares = np.sum((X - X.mean()) ** 2)
    assert_close(list(answer.prior.reference.values()), [X.mean(), (squares / 6) ** 0.5], 1e-4)
    again = posterior(NORMAL, "mu / sigma", {"x": X}, answer.prior.model_dump())
    assert_close(again.quantiles, answer.quantiles, 1e-9)
    partly = posterior(NORMAL, "mu", {"x": X}, {"reference": {"sigma": 7}}).prior.reference
    assert_close(list(partly.values()), [X.mean(), 7], 1e-4)


@pytest.mark.parametrize(("count", "starts_at_zero"), [(0, True), (6, True), (7, False)])
def test_an_interval_starts_at_a_bound_that_the_data_do_not_exclude(count, starts_at_zero):
    """The likelihood root at zero is 1.52 for 6 events, and 1.97 for 7."""
    answer, law = posterior(SIGNAL, "s", {"x": count}), stats.gamma(count + 0.5, -3)
    limits = law.isf((1 - LEVELS) * law.sf(0))
    assert_limits(answer, limits)
    assert_close(answer.interval, [0 if starts_at_zero else limits[0], limits[-1]], 2e-3)
    assert_close(answer.mle["s"], max(count - 3, 0), 1e-5)


def test_bounds_of_an_expression_at_either_end():
    model = one({"a": POSITIVE, "b": POSITIVE}, distribution="poisson([a, b])")
    share = posterior(model, "b / (a + b)", {"x": [0, 3]}, "jeffreys")
    assert_limits(share, stats.beta(3.5, 0.5).ppf(LEVELS))
    assert share.interval[0] > 0.4
    assert share.interval[1] == 1
    assert posterior(PROPORTIONS, "p - q", {"x": [10, 0]}, "jeffreys").interval[1] == 1
    assert_limits(posterior(model, "a + b", {"x": [0, 3]}, "jeffreys"), stats.gamma(4).ppf(LEVELS))


def test_a_marginal_with_a_pole():
    """The difference of two proportions with no successes has one at zero."""
    p, q = stats.beta(0.5, 10.5), stats.beta(0.5, 12.5)

    def cdf(t):
        return integrate.quad(lambda u: p.cdf(q.ppf(u) + t), q.cdf(-t), 1, limit=200)[0]

    assert_limits(
        posterior(PROPORTIONS, "p - q", {"x": [0, 0]}, "jeffreys"), solved(cdf, -0.9, 0.9)
    )


def test_a_ratio_whose_denominator_may_change_sign():
    def cdf(t):
        def part(b):
            return stats.norm.pdf(b - 1.5) * stats.norm.cdf(np.sign(b) * (t * b - 2))

        return integrate.quad(part, -9, 0)[0] + integrate.quad(part, 0, 11)[0]

    assert_limits(posterior(TWO_MEANS, "a / b", {"x": [2, 1.5]}, "flat"), solved(cdf, -50, 50))


def test_an_interest_that_is_monotone_in_no_direction():
    answer = posterior(TWO_MEANS, "a^2 + b^2", {"x": [1, 0.5]}, "flat", tolerance=0.01)
    assert_limits(answer, stats.ncx2(2, 1.25).ppf(LEVELS))
    assert answer.interval[0] == 0


def test_a_fold_or_a_pole_far_from_the_posterior_changes_nothing():
    model, limits = one({"m": {}}, distribution="normal(m, 1)"), stats.norm(40).ppf(LEVELS)
    answer = posterior(model, ["m^2", "1 / m"], {"x": 40}, "flat", tolerance=1e-5)
    np.testing.assert_allclose(answer.quantiles, [limits**2, 1 / limits[::-1]], rtol=1e-6)
    np.testing.assert_allclose(answer.interval, answer.quantiles[:, ::2])
    assert answer.warnings == []


def test_distant_peaks_are_all_counted_on_a_line_and_refused_beyond():
    x, model = np.array([-500, 0, 0.5, 600, 601]), one({"m": {}}, distribution="cauchy(m, 1)")
    grid = np.linspace(-1000, 1000, 2_000_001)
    below = np.cumsum(np.prod([1 / (1 + (grid - each) ** 2) for each in x], axis=0))
    expected = np.interp(LEVELS, below / below[-1], grid)
    assert_close(posterior(model, "m", {"x": x}, "flat").quantiles, expected, 0.02)
    mirrored = one({"m": {}, "s": POSITIVE}, distribution="normal(m^2, s)")
    found = refusal(posterior, mirrored, "m", {"x": 50 + X}, density("1 / s"))
    assert found.code == "multimodal_posterior"


def test_a_peak_of_the_prior_is_found_far_from_the_data():
    x, mu = stats.norm.ppf((np.arange(30) + 0.5) / 30), np.linspace(-50, 200, 250_001)
    logs = stats.t(29, 0, stats.sem(x)).logpdf(mu) + stats.norm(100, 5).logpdf(mu)
    below = integrate.cumulative_simpson(np.exp(logs), x=mu, initial=0)
    spec = {"kind": "expression", "log_density": "-log(sigma) - (mu - 100)^2 / 50"}
    answer = posterior(NORMAL, "mu", {"x": x}, spec)
    assert_limits(answer, np.interp(LEVELS, below / below[-1], mu))
    assert_close(answer.mle["mu"], 0, 1e-5)


def test_a_declared_range_is_scanned_for_the_highest_peak():
    t = np.array([0.3, 1.1, 1.9, 3.2, 4.4, 5, 6.7, 7.3, 8.8, 9.5])
    y = np.array([1, 0.37, -0.64, 0.65, 0.83, -0.68, 0.36, 0.8, -0.48, 0.61])
    w = np.linspace(0, 10, 400_001)
    weights = np.exp(stats.norm(np.sin(w[:, None] * t), 0.3).logpdf(y).sum(axis=1))
    below = integrate.cumulative_simpson(weights, x=w, initial=0)
    model = one({"w": {"lower": 0, "upper": 10}}, {"t": t}, distribution="normal(sin(w * t), 0.3)")
    answer = posterior(model, "w", {"x": y}, "flat")
    assert_limits(answer, np.interp(LEVELS, below / below[-1], w))
    assert_close(answer.mle["w"], w[weights.argmax()], 1e-4)


def test_a_written_prior_may_supply_what_the_data_cannot():
    model = one({"a": {}, "b": {}}, distribution="normal(a + b, 1)")
    answer = posterior(model, "a", {"x": 3}, density("exp(-a^2 / 2 - b^2 / 2)"))
    assert_limits(answer, stats.norm(1, (2 / 3) ** 0.5).ppf(LEVELS))
    assert np.isnan(answer.mle["a"])


def test_the_density_the_draws_and_the_mle():
    axis = {"start": -3, "stop": 5, "num": 9}
    answer = posterior(NORMAL, "mu", {"x": X}, grid={"mu": axis, "sigma": 1}, draws=3000, seed=4)
    law = stats.t(4, X.mean(), stats.sem(X))
    np.testing.assert_allclose(answer.marginal.density, law.pdf(np.arange(-3, 6)), rtol=2e-3)
    assert_close(list(answer.mle.values()), [X.mean(), X.std()], 1e-6)
    assert stats.kstest(answer.interest_draws, law.cdf).pvalue > 0.01
    precisions = len(X) * X.var() / answer.draws["sigma"] ** 2
    assert stats.kstest(precisions, stats.chi2(4).cdf).pvalue > 0.01
    again = posterior(NORMAL, "mu", {"x": X}, draws=3000, seed=4)
    assert np.array_equal(again.draws["mu"], answer.draws["mu"])
    assert_close(integrate.simpson(again.marginal.density, x=again.marginal.at), 0.999, 1e-4)


def test_sensitivity_gives_each_other_priors_limits_or_its_refusal():
    data = {"n": 5, "y": 10, "z": 0}
    others = posterior(lhc(3.3, 10), "s", data, sensitivity=True).sensitivity
    assert list(others) == ["jeffreys boundary", "flat boundary", "jeffreys", "flat"]
    assert others["flat"].code == "improper_posterior"
    assert_close(
        others["jeffreys"].quantiles, posterior(lhc(3.3, 10), "s", data, "jeffreys").quantiles
    )


@pytest.mark.parametrize(
    ("model", "interest", "data", "spec", "words"),
    [
        (lhc(3.3, 10), "s", {"n": 5, "y": 10, "z": 0}, "flat", ["s → ∞, eps → 0", '"jeffreys"']),
        (NORMAL, "mu", {"x": [1.5]}, "matching", ["sigma → 0", "Add data"]),
        (NORMAL, "mu", {"x": [0, 0, 0]}, "flat", ["sigma → 0"]),
        (NORMAL, "mu", {"x": [1.5, 2.5]}, "flat", ["sigma → ∞"]),
        # These two have faded by many orders of magnitude before they level out or rise.
        (NORMAL, "mu", {"x": [1, 2]}, density("1 / sigma + 1e-12"), ["sigma → ∞"]),
        (NORMAL, "mu", {"x": X}, density("exp(sigma / 1e6) / sigma"), ["sigma → ∞"]),
        (PROPORTIONS, "q", {"x": [10, 3]}, density("1 / (p * (1 - p))"), ["p → 1"]),
        (NORMAL, "mu", {"x": X + 9}, density("1 / (sigma * abs(mu - 2))"), ["mu → 2,", "pole"]),
        (one({"m": {}}, distribution="von_mises(m, 2)"), "m", {"x": X}, "flat", ["turn"]),
    ],
)
def test_an_improper_posterior_is_refused_with_its_direction(model, interest, data, spec, words):
    found = refusal(posterior, model, interest, data, spec)
    assert found.code == "improper_posterior"
    assert all(word in found.detail for word in words)


def test_a_tempered_tilt_is_proper_and_near_the_matching_prior():
    request = lhc(27, 80), "s", {"n": 9, "y": 8, "z": 14}
    local = {"kind": "local", "base": "jeffreys"}
    assert '"tempered": true' in refusal(posterior, *request, local).detail
    priors = "matching", local | {"tempered": True}, "jeffreys"
    matching, tilted, plain = (posterior(*request, each).quantiles[1] for each in priors)
    assert abs(tilted - matching) < abs(plain - matching) / 2


def test_separated_outcomes_have_limits_but_no_mle():
    model = one(
        {"a": {}, "b": {}},
        {"z": [1, 2, 3, 4, 5, 6]},
        distribution="bernoulli(inv_logit(a + b * z))",
    )
    data = {"x": [0, 0, 0, 1, 1, 1]}
    answer = posterior(model, "b", data, "jeffreys")
    assert np.isnan(answer.mle["b"])
    assert 0 < answer.quantiles[0] < answer.quantiles[-1] < 20
    assert "a → -∞, b → ∞" in refusal(posterior, model, "b", data, "flat").detail


def test_mass_where_the_prior_has_no_value_is_counted_or_refused():
    """Characteristics keep mu - sigma, and meet this surface only where that is negative."""
    x, spec = np.random.default_rng(0).normal(size=12), on("mu + 2 * sigma = 0", "1 / sigma")
    x = (x - x.mean()) / x.std(ddof=1)
    answer = posterior(NORMAL, "mu + 2 * sigma", {"x": x}, spec)
    share = stats.nct(11, 12**0.5).cdf(0)
    assert answer.diagnostics.share_without_prior == pytest.approx(share, abs=share)
    assert (
        refusal(posterior, NORMAL, "mu + 2 * sigma", {"x": x + 0.6}, spec).code == "prior_has_gaps"
    )
    assert (
        refusal(posterior, NORMAL, "mu", {"x": X}, density("sqrt(mu) / sigma")).code
        == "prior_has_gaps"
    )


def test_a_gev_shape_is_kept_short_of_its_priors_growth_and_the_answer_says_so():
    x = stats.genextreme(-0.1, 100, 20).rvs(40, random_state=3)

    def limits(shape):
        model = one({"mu": {}, "sigma": POSITIVE, "xi": shape}, distribution="gev(mu, sigma, xi)")
        return posterior(model, "xi", {"x": x}, "independence")

    free, bounded = limits({}), limits({"lower": -0.5, "upper": 3})
    assert "kept below 5" in free.warnings[-1]
    assert not bounded.warnings
    assert_close(free.quantiles, bounded.quantiles, 2e-4)
    assert_close(free.mle["xi"], -stats.genextreme.fit(x, -0.1, loc=100, scale=20)[0], 1e-3)


@pytest.fixture(scope="module")
def regression():
    random = np.random.default_rng(1)
    design = np.column_stack([np.ones(12), 2000 + 100 * random.normal(size=(12, 4))])
    y = design @ random.normal(size=5) + random.normal(size=12)
    fitted, (squares,), *_ = np.linalg.lstsq(design, y)
    error = np.sqrt(squares / 7 * np.linalg.inv(design.T @ design)[1, 1])
    model = one({"b": {"size": 5}, "s": POSITIVE}, {"X": design}, distribution="normal(X @ b, s)")
    return (model, "b[1]", {"x": y}, density("1 / s")), stats.t(7, fitted[1], error).ppf(LEVELS)


def test_beyond_four_parameters_by_importance_sampling(regression):
    answer = posterior(*regression[0])
    assert answer.diagnostics.method == "importance sampling"
    assert_limits(answer, regression[1])


def test_ten_channels_against_their_product_of_integrals():
    t, u, (n, y, z) = 3.3, 10.0, np.random.default_rng(2).poisson([[13], [10], [10]], (3, 10))
    s, marginal = np.linspace(0, 30, 3001), 1.0
    for each, background, efficiency in zip(n, y, z, strict=True):
        k = np.arange(each + 1)[:, None]
        signal = stats.nbinom(efficiency + 1, u / (u + s)).pmf(k)
        marginal *= (stats.nbinom(background + 1, t / (1 + t)).pmf(each - k) * signal).sum(axis=0)
    below = integrate.cumulative_simpson(marginal, x=s, initial=0)
    answer = posterior(lhc([t] * 10, [u] * 10), "s", {"n": n, "y": y, "z": z}, "flat")
    assert_limits(answer, np.interp(LEVELS, below / below[-1], s))


def test_nuts_is_seeded_and_is_refused_when_its_diagnostics_fail(regression, monkeypatch):
    every = methods._methods
    monkeypatch.setattr(methods, "_methods", lambda *given: list(every(*given))[-1:])
    answer, again = (posterior(*regression[0], tolerance=0.2) for _ in range(2))
    assert answer.diagnostics.r_hat < 1.01
    assert_limits(answer, regression[1])
    assert np.array_equal(answer.quantiles, again.quantiles)
    monkeypatch.setattr("solvers.inference.chains._LARGEST_R_HAT", 0.9)
    assert "R-hat" in refusal(posterior, *regression[0], tolerance=0.2).detail
