"""Predictive priors, their verdicts, and what they do to coverage."""

from functools import partial

import numpy as np
import pytest
from scipy import integrate, stats

from tests import regions
from tests.helpers import (
    NORMAL,
    POSITIVE,
    assert_close,
    check,
    existence,
    information,
    lhc,
    predictive,
    prior,
    refusal,
)
from tests.solvers.test_prediction_fields import LAWS, model_of

FLAT = {"value": "flat"}
POINTS = {"mu": [0.0, 1.0, -3.0, 20.0], "sigma": [1.0, 2.0, 0.1, 30.0]}
MU, SIGMA = (np.array(column) for column in POINTS.values())
VARIANCE_IS_MEAN = model_of("normal(a, sqrt(a))", 1)
GAMMA = model_of("gamma(a, 1 / b)", 2)
X = np.linspace(0, 3, 20)


def located(observation):
    statement = f"x ~ {observation}" if isinstance(observation, str) else observation
    return NORMAL | {"observations": [statement]}


def regression(mean="a + b * x"):
    return {
        "parameters": {"a": {}, "b": {}, "sigma": POSITIVE},
        "constants": {"x": X.tolist(), "unused": 1},
        "definitions": {"centred": "x - mean(x)", "other": "x * [1, 2][0]"},
        "observations": [f"y ~ normal({mean}, sigma)"],
    }


def assert_proportional(answer, density, tolerance=2e-6):
    gap = answer.log_prior - np.log(density)
    assert_close(gap - gap.flat[0], 0, tolerance)


@pytest.mark.parametrize(
    "observation",
    [
        *(f"{name}(mu, sigma)" for name in ("normal", "logistic", "cauchy", "gumbel", "lognormal")),
        *(f"{name}(sigma, exp(mu))" for name in ("weibull", "frechet")),
        "double_exponential(mu, sigma)",
        "student_t(4, mu, sigma)",
        "gev(mu, sigma, 0.2)",
    ],
)
def test_right_haar_is_carried_from_a_flat_boundary(observation):
    answer = prior(located(observation), None, predictive(boundary=FLAT), points=POINTS)
    assert len(answer.prior.boundary.surface) == 2
    assert_proportional(answer, 1 / SIGMA)


@pytest.mark.parametrize(
    "observation",
    ["exponential(a)", "gamma(3, a)", "inv_gamma(3, a)", "gpd(a, 0.3)", "pareto(1, a)"],
)
def test_right_haar_for_a_scale_alone(observation):
    a = np.array([0.1, 1, 7])
    answer = prior(model_of(observation, 1), None, predictive(boundary=FLAT), points={"a": a})
    assert_proportional(answer, 1 / a)


def test_a_written_density_with_two_modes_has_right_haar_for_its_regions():
    z = "(x - mu) / sigma"
    density = {"name": "x", "log_density": f"log(exp(-({z} - 2)^2) + exp(-({z} + 2)^2) / 2)"}
    answer = prior(located(density), None, predictive(region="hpd"), points=POINTS)
    assert answer.prior.boundary.surface is None
    assert_proportional(answer, 1 / SIGMA, 1e-9)


def test_skewed_regions_leave_a_free_function_of_the_orthogonal_location():
    boundary = {"surface": "sigma = 1", "value": "exp(mu / 10)"}
    spec = predictive(region="hpd", boundary=boundary)
    answer = prior(located("gumbel(mu, sigma)"), None, spec, points=POINTS)
    assert_close(answer.log_prior, (MU - (1 - np.euler_gamma) * (SIGMA - 1)) / 10 - np.log(SIGMA))


@pytest.mark.parametrize("level", [0.6, 0.9, 1 - 3e-7])
def test_one_quantile_when_the_variance_is_the_mean(level):
    a = np.geomspace(0.01, 100, 9)
    answer = prior(VARIANCE_IS_MEAN, None, predictive(level), points={"a": a})
    assert_proportional(answer, (2 * a + 1) / (a * (2 * np.sqrt(a) + stats.norm.ppf(level))))


def test_a_singular_level_has_values_on_one_side_and_says_why():
    z, a = stats.norm.ppf(0.1), np.array([0.01, 0.41, 0.42, 3])
    answer = prior(VARIANCE_IS_MEAN, None, predictive(0.1), points={"a": a})
    assert {cause: f.count for cause, f in answer.failures.items()} == {"singular_field": 2}
    assert "singular" in answer.warnings[0]
    expected = np.log((2 * a[2:] + 1) / (a[2:] * (2 * np.sqrt(a[2:]) + z)))
    assert_close(np.diff(answer.log_prior[2:]), np.diff(expected), 2e-6)


@pytest.mark.parametrize(
    ("name", "region"),
    [
        *((name, "quantile") for name in ("gev", "student_t", "gamma", "moving kink")),
        *((name, "hpd") for name in ("gamma", "lognormal", "exponential", "truncated")),
    ],
)
def test_a_level_of_the_quantile_or_the_volume_is_a_surface(name, region):
    observation, law_at, theta = LAWS[name]
    model, law = model_of(observation, len(theta)), law_at(*theta)

    def measured(law):
        if region == "quantile":
            return regions.upper_tail(law, 0.9)[0]
        return np.diff(np.clip(regions.highest_density(law, 0.9), *law.ends))[::2].sum()

    level = float(1.05 * measured(law))
    surface = f"{'volume' if region == 'hpd' else 'quantile'} = {level}"
    spec = predictive(0.9, region, boundary={"surface": surface, "value": "flat"})
    grid = dict(zip("abc", theta, strict=False))
    answer = prior(model, None, spec, grid=grid, include=["foot"])
    assert_close(measured(law_at(*map(float, answer.foot.values()))), level)


def test_the_prior_crosses_the_place_where_a_region_splits():
    """With one parameter the prior is 1 / |v|, which is continuous there."""
    density = {"name": "x", "log_density": "log(0.6 * exp(-x^2 / 2) + 0.4 * exp(-(x - a)^2 / 2))"}
    model, a = model_of(density, 1), np.array([2.0, 3.0, 4.0, 4.6, 6.0])
    law_at = partial(LAWS["two modes"][1], b=1.0)
    assert {len(regions.highest_density(law_at(x), 0.8)) for x in a} == {2, 4}
    spec = predictive(0.8, "hpd", boundary={"surface": "a = 2", "value": "flat"})
    answer = prior(model, None, spec, points={"a": a})
    fields = [regions.field(model, law_at, "hpd", 0.8, np.array([x]))[0] for x in a]
    assert_proportional(answer, 1 / np.abs(fields))


@pytest.mark.parametrize(
    ("observation", "beyond"),
    [
        ({"name": "x", "log_density": "-(x - a)^2 / 2", "lower": 0}, np.nan),
        ("beta(a, 3)", 0),  # whose region leaves the edge smoothly
    ],
)
def test_a_prior_has_no_derivative_beyond_where_its_region_meets_an_edge(observation, beyond):
    model = model_of(observation, 1)
    spec = predictive(0.9, "hpd", boundary={"surface": "a = 0.5", "value": "flat"})
    answer = check(model, None, spec, criterion=predictive(0.9, "hpd"), points={"a": [0.8, 1.7]})
    assert_close(answer.residual, [0, beyond])
    assert list(answer.failures) == ["not_smooth"] * int(np.isnan(beyond))


def test_a_solved_prior_passes_its_own_check_and_its_echo_repeats_it():
    spec, grid = predictive(0.9, "hpd"), {"a": [0.6, 1.0, 4.0], "b": [0.5, 3.0]}
    answer = prior(GAMMA, None, spec, grid=grid)
    assert answer.prior.boundary.surface.startswith("volume = ")
    again = prior(GAMMA, None, answer.prior.model_dump(mode="json"), grid=grid)
    assert_close(again.log_prior, answer.log_prior, 1e-12)
    assert_close(check(GAMMA, None, spec, criterion=spec, grid=grid).residual, 0)


@pytest.mark.parametrize(
    ("model", "spec", "verdict", "free"),
    [
        (NORMAL, predictive(), "unique", 0),
        (NORMAL, predictive(0.9), "family", 1),
        (NORMAL, predictive(region="hpd"), "family", 1),
        (VARIANCE_IS_MEAN, predictive(), "none", None),
        (VARIANCE_IS_MEAN, predictive(region="hpd"), "unique", 0),
        (GAMMA, predictive(region="hpd"), "none", None),
        (regression(), predictive(at={"x": 5}), "family", 1),
    ],
)
def test_verdicts(model, spec, verdict, free):
    answer = existence(model, None, spec)
    assert (answer.verdict, answer.free_arguments) == (verdict, free)


@pytest.mark.parametrize(
    "observation",
    ["gumbel(m[0] + m[1], 1)", "cauchy(m, 1)", "multi_normal(m, [[1, 0.3], [0.3, 2]])"],
)
def test_every_prior_matches_the_regions_of_a_location_family(observation):
    statements = [f"x ~ {observation}", "y ~ normal(m, 1)"]
    model = {"parameters": {"m": {"size": 2}}, "observations": statements}
    spec = predictive(region="hpd", observation="x")
    answer = existence(model, None, spec)
    assert (answer.verdict, answer.free_arguments) == ("family", 2)
    assert "Every prior matches" in answer.summary
    assert "Every prior matches" in prior(model, None, spec, grid={"m": 1}).warnings[0]


def sweeting_h(model, make, theta):
    """His formula, on Gauss's nodes in the normal score of the level."""
    theta = np.array(theta, dtype=float)
    scores, weights = np.polynomial.hermite_e.hermegauss(24)
    law = make(*theta)
    x = np.where(scores < 0, law.ppf(stats.norm.cdf(scores)), law.isf(stats.norm.sf(scores)))
    chance = regions.slopes(
        lambda t: np.where(scores < 0, make(*t).cdf(x), -make(*t).sf(x)), theta, 1e-3
    )

    def score(x):
        return regions.slopes(lambda t: make(*t).logpdf(x), theta, 1e-3)

    step = 1e-3 * np.minimum(x - law.support()[0], 1)
    rise = regions.slopes(lambda k: score(x + k * step), np.zeros(1), 1)[0] / step
    grid = dict(zip(model["parameters"], theta, strict=True))
    raised = np.linalg.solve(information(model, grid=grid).information, rise)
    terms = score(x) * (chance * raised).sum(0) - chance * (score(x) * raised).sum(0)
    return terms / law.pdf(x) @ weights / np.sqrt(2 * np.pi)


@pytest.mark.parametrize(
    ("observation", "make", "theta"),
    [
        ("gamma(a, 1 / b)", lambda a, b: stats.gamma(a, 0, b), [2, 1.5]),
        ("gev(a, b, c - 1)", lambda a, b, c: stats.genextreme(1 - c, a, b), [1, 2, 1.05]),
        ("student_t(a, b, c)", stats.t, [12, 1, 2]),
    ],
)
def test_h_is_sweetings_whatever_the_count(observation, make, theta):
    model = model_of(observation, len(theta))
    repeated = model | {"observations": [{"name": "x", "distribution": observation, "count": 40}]}
    reference = dict(zip("abc", theta, strict=False))
    answer = existence(repeated, None, predictive(reference=reference))
    tilt = answer.evidence.tilt
    assert answer.verdict == "none"
    assert_close(tilt.h, sweeting_h(model, make, theta), 2e-6)
    assert np.max(tilt.curl) > 100 * np.max(tilt.curl_error)


def test_h_has_no_curl_where_a_prior_exists():
    tilt = existence(NORMAL, None, predictive(reference={"mu": 1, "sigma": 4})).evidence.tilt
    assert_close(tilt.h, [0, 0.25], 1e-11)
    assert np.all(np.abs(tilt.curl) <= tilt.curl_error)
    assert np.max(tilt.curl_error) < 1e-8


@pytest.mark.parametrize(
    ("model", "spec", "name", "slope"),
    [
        (regression(), predictive(at={"x": 5}), "sigma", -1 / 2),
        (VARIANCE_IS_MEAN, predictive(region="hpd"), "a", 2 / 5 - 1 / 2),
    ],
)
def test_the_local_prior_has_the_slope_of_the_one_that_matches(model, spec, name, slope):
    spec = spec | {"local": True, "reference": {name: 2}}
    grid = dict.fromkeys(model["parameters"], 0) | {name: [2 - 1e-4, 2 + 1e-4]}
    assert_close(np.diff(prior(model, None, spec, grid=grid).log_prior) / 2e-4, slope, 1e-7)


def test_predicted_coverage_approaches_the_exact_one():
    """Under the prior sigma^-k, the prediction is a t with n + k - 2 degrees of freedom."""
    n, levels = 4000, np.array([0.1, 0.6, 0.95])
    for region, tail in ("quantile", levels), ("hpd", (1 + levels) / 2):
        asked = {"criterion": predictive(region=region), "levels": list(levels), "sample_size": n}
        answer = check(NORMAL, None, "jeffreys", grid={"mu": 1, "sigma": 2}, **asked)
        exact = stats.t.cdf(stats.t.ppf(tail, n) * np.sqrt((n - 1) / n), n - 1) - tail
        assert_close(answer.coverage_error / exact, 1 + (region == "hpd"), 1e-3)


def test_a_joint_region_of_normals_is_that_of_the_vector():
    parameters = {"m": {"size": 3}, "s": POSITIVE | {"size": 3}}
    grid, jeffreys = {"m": [1, 2, 3], "s": [1, 2, 0.5]}, "jeffreys"
    vector, rows = (
        check(
            {"parameters": parameters, "observations": [f"x ~ {observation}"]},
            None,
            jeffreys,
            criterion=predictive(region="hpd"),
            grid=grid,
        )
        for observation in ("multi_normal(m, eye(3) * s^2)", "normal(m, s)")
    )
    assert_close(rows.residual, vector.residual, 1e-9)
    assert np.abs(rows.residual).min() > 0.01
    assert "joint" in rows.warnings[0]


def test_a_joint_region_with_free_shapes():
    """Beside an exponential, the region's probability is an integral in one dimension."""
    model = model_of("gamma(a, 1)", 2)
    model["observations"].append("y ~ exponential(b)")

    def chance(height, fixed, moved):
        def room(x):
            return (stats.gamma.logpdf(x, fixed[0]) + np.log(fixed[1]) - height) / fixed[1]

        low, high = regions.root(room, 1e-12, fixed[0] - 1), regions.root(room, fixed[0] - 1, 99)
        return integrate.fixed_quad(
            lambda x: -stats.gamma.pdf(x, moved[0]) * np.expm1(-moved[1] * room(x)),
            low,
            high,
            n=200,
        )[0]

    def field(theta):
        height = regions.root(lambda h: chance(h, theta, theta) - 0.8, -8, -1.5)
        matrix = information(model, grid={"a": theta[0], "b": theta[1]}).information
        return np.linalg.solve(matrix, regions.slopes(partial(chance, height, theta), theta))

    expected = regions.residual(field, [3, 2], [0.7, -0.4])
    tilted = {"kind": "expression", "log_density": "0.7 * a - 0.4 * b"}
    for statement in "y ~ exponential(b)", {"name": "y", "log_density": "-b * y", "lower": 0}:
        model["observations"][1] = statement
        answer = check(model, None, tilted, criterion=predictive(0.8, "hpd"), grid={"a": 3, "b": 2})
        assert_close(answer.residual, expected, 1e-7)


def test_covariates_are_centred_as_the_model_centres_them():
    tilted, grid = {"kind": "expression", "log_density": "b"}, {"a": 0, "b": 1, "sigma": 2}
    spread = 2 / np.sum((X - X.mean()) ** 2) * stats.norm.pdf(stats.norm.ppf(0.9))
    flat = check(regression(), None, "flat", criterion=predictive(0.9, at={"x": 5}), grid=grid)
    for mean in "a + b * x", "a + b * centred", "a + b * (x - x[0] - x[-1:] - sum(x) / 20)":
        for new, x in ({"at": {"x": 5}}, 5), ({"observation": "y[3]"}, X[3]):
            answer = check(
                regression(mean), None, tilted, criterion=predictive(0.9, **new), grid=grid
            )
            assert_close(answer.residual - flat.residual, spread * (x - X.mean()), 1e-12)


def test_a_summary_over_groups_keeps_its_value():
    constants = {"u": [0, 1, 2], "g": [0, 1, 0, 1, 2]}
    asked = {"criterion": predictive(0.9, at={"g": 1}), "grid": {"a": 0, "b": 1, "sigma": 2}}
    tilted = {"kind": "expression", "log_density": "a + b"}
    models = (regression(f"a + b * (u[g] - {centre})") for centre in ("mean(u[g])", "0.8"))
    found, expected = (
        check(model | {"constants": constants, "definitions": {}}, None, tilted, **asked).residual
        for model in models
    )
    assert_close(found, expected, 1e-12)


def test_a_criterion_takes_the_new_observation_of_the_prior():
    spec, grid = predictive(at={"x": 5}), {"a": 0, "b": 1, "sigma": 2}
    answer = check(regression(), None, spec, criterion="predictive", grid=grid)
    assert answer.criterion.at == {"x": 5}
    assert_close(answer.residual, np.zeros(5), 1e-12)


def test_the_local_prior_warns_of_its_reach():
    warnings = prior(NORMAL, None, predictive(local=True), points=POINTS).warnings
    assert "defaults for mu, sigma" in warnings[0]
    assert "grows exponentially in sigma," in warnings[1]


def test_a_new_observation_outside_the_model_has_no_value():
    model = regression() | {"observations": ["y ~ normal(a, sigma + b * x)"]}
    points = {"a": [0, 0], "b": [0.1, -0.1], "sigma": [1, 1]}
    answer = check(model, None, "flat", criterion=predictive(0.9, at={"x": 20}), points=points)
    assert np.isfinite(answer.residual).tolist() == [True, False]
    assert list(answer.failures) == ["invalid_model"]


TWO = NORMAL | {
    "observations": ["x ~ normal(mu, sigma)", "y ~ gumbel(mu, 1)", "n ~ poisson(sigma)"]
}


@pytest.mark.parametrize(
    ("model", "spec", "code", "mentions"),
    [
        (lhc(), predictive(), "discrete_observation", "continuous"),
        (TWO, predictive(observation="n"), "discrete_observation", "x, y"),
        (TWO, predictive(), "observation_needed", "x, y"),
        (TWO, predictive(observation="z"), "unknown_name", "Choose from"),
        (TWO, predictive(observation=["x", "y"]), "invalid_observation", "hpd"),
        (TWO, predictive(region="hpd", observation=["x", "x[0]"]), "invalid_observation", "twice"),
        (regression(), predictive(), "observation_needed", "x in `at`"),
        (regression(), predictive(observation="y[20]"), "invalid_observation", "20 row"),
        (regression(), predictive(at={"unused": 2}), "unknown_name", "not a constant"),
        (regression(), predictive(at={"x": [[1, 2]]}), "invalid_observation", "one number"),
        (
            regression("a + b * centred"),
            predictive(at={"x": list(X + 1)}, observation="y[0]"),
            "invalid_observation",
            "summary",
        ),
        (regression(), predictive(at={"x": [1, 2]}), "observation_needed", "one row in `at`"),
        (regression("a + sum(b * x)"), predictive(at={"x": 1}), "invalid_observation", "no rows"),
        (NORMAL, predictive(1e-6, "hpd"), "invalid_request", "inside"),
        (NORMAL, predictive(95), "invalid_request", "probability"),
        (NORMAL, predictive(0.9, local=True), "invalid_request", "every level"),
        (NORMAL, {"level": 0.9}, "unknown_field", "predictive"),
        (GAMMA, predictive(), "no_such_prior", "local"),
        (
            NORMAL,
            predictive(0.9, boundary={"surface": "quantile = mu"}),
            "invalid_surface",
            "a number",
        ),
        (
            {"parameters": {"a": {}}, "information": [["1"]]},
            predictive(),
            "observations_needed",
            "distribution",
        ),
    ],
)
def test_refusals(model, spec, code, mentions):
    caught = refusal(prior, model, None, spec, grid=dict.fromkeys(model["parameters"], 1))
    assert caught.code == code
    assert mentions in caught.detail
