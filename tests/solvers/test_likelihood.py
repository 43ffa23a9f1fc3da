"""The likelihood of data, against SciPy's densities, and the checks on those data."""

import numpy as np
import pytest
from scipy import stats

from solvers.model.dense import DenseInformation
from solvers.model.likelihood.censoring import reverse_kaplan_meier
from solvers.model.likelihood.sample import read_sample
from solvers.model.programs import compiled
from solvers.spec.requests import PosteriorRequest
from solvers.spec.validation import validate
from tests.helpers import NORMAL, POSITIVE, assert_close, information, lhc, one, posterior, refusal

AB = {"a": POSITIVE, "b": POSITIVE}
POINTS = np.array([[1.3, 2.2, 0.7], [0.6, 0.4, 0.2]])
FLAGS = [False, "right", "left", False]


def sample(model, x, flags=None):
    censored = {} if flags is None else {"x": flags}
    request = validate(PosteriorRequest, {"model": model, "data": {"x": x}, "censored": censored})
    return read_sample(request.model, request.data, request.censored)


def assert_likelihood(found, expected, points=POINTS):
    got = compiled(found.likelihood)(points, found.inputs)
    want = np.array([expected(*point) for point in points.T])
    assert_close(got - got[0], want - want[0], 1e-8)


@pytest.mark.parametrize(
    ("statement", "law"),
    [
        ({"distribution": "normal(a, b)"}, stats.norm),
        ({"distribution": "weibull(a, b)"}, lambda a, b: stats.weibull_min(a, scale=b)),
        ({"distribution": "gamma(a, b)"}, lambda a, b: stats.gamma(a, scale=1 / b)),
        ({"distribution": "inv_gamma(a, b)"}, lambda a, b: stats.invgamma(a, scale=b)),
        ({"distribution": "gev(0, a, b)"}, lambda a, b: stats.genextreme(-b, 0, a)),
        ({"distribution": "gpd(a, b)"}, lambda a, b: stats.genpareto(b, 0, a)),
        ({"distribution": "beta(a, b)"}, stats.beta),
        ({"log_density": "(a - 1) * log(x) - b * x"}, lambda a, b: stats.gamma(a, scale=1 / b)),
    ],
)
def test_censored_and_truncated_values(statement, law):
    def expected(a, b):
        f = law(a, b)
        parts = [*f.pdf([0.3, 0.8]), f.cdf(0.9) - f.cdf(0.5), f.cdf(0.4) - f.cdf(0.1)]
        return np.log(parts / (f.cdf(0.9) - f.cdf(0.1))).sum()

    model = one(AB, **statement, lower=0.1, upper=0.9)
    assert_likelihood(sample(model, [0.3, 0.5, 0.4, 0.8], FLAGS), expected)


@pytest.mark.parametrize(
    ("distribution", "law"),
    [
        ("poisson(a + b)", lambda a, b: stats.poisson(a + b)),
        ("neg_binomial_2(a, b)", lambda a, b: stats.nbinom(b, b / (a + b))),
    ],
)
def test_a_censored_count_lies_strictly_beyond_its_value(distribution, law):
    def expected(a, b):
        f = law(a, b)
        return np.log(np.array([*f.pmf([1, 5]), f.sf(2), f.cdf(2) - f.cdf(0)]) / f.sf(0)).sum()

    model = one(AB, distribution=distribution, lower=1)
    assert_likelihood(sample(model, [1, 2, 3, 5], FLAGS), expected)


def test_values_at_a_stated_limit_are_censored_there_with_a_warning():
    found = sample(one(AB, distribution="normal(a, b)", censor_above=2), [1, 2, 3])
    assert_likelihood(
        found, lambda a, b: stats.norm(a, b).logpdf(1) + 2 * stats.norm(a, b).logsf(2)
    )
    assert found.warnings[0].startswith("2 value(s) of x reach")


@pytest.mark.parametrize(
    ("chance", "log_chances"),
    [
        ("Phi(40 * a - b)", lambda z: (stats.norm.logcdf(z), stats.norm.logsf(z))),
        ("1 / (1 + exp(40 * a - b))", lambda z: (-np.logaddexp(0, z), -np.logaddexp(0, -z))),
        ("1 - exp(-(40 * a - b))", lambda z: (np.log1p(-np.exp(-z)), -z)),
    ],
)
def test_a_chance_that_rounds_to_one_keeps_its_digits(chance, log_chances):
    found = sample(one(AB, distribution=f"binomial(7, {chance})"), 2)
    assert_likelihood(found, lambda a, b: np.dot([2, 5], log_chances(40 * a - b)))


def test_vectors_and_categories():
    y, known = np.array([[1, 2], [0, 1], [3, 1]]), [[[1, 0], [0, v]] for v in (1, 2, 3)]
    variances = "transpose([[b + 0 * v, 0.1 + 0 * v], [0.1 + 0 * v, v]])"
    rows = one(AB, {"v": [1, 2, 3]}, distribution=f"multi_normal(a, {variances})")

    def normal(a, b):
        matrices = np.array(known) + np.array([[b - 1, 0.1], [0.1, 0]])
        return sum(
            map(
                lambda row, m: stats.multivariate_normal([a, a], m).logpdf(row),
                y,
                matrices,
                strict=True,
            )
        )

    assert_likelihood(sample(rows, y), normal)
    chances = "[a, b, 1] / (a + b + 1)"
    assert_likelihood(
        sample(one(AB, distribution=f"multinomial({chances}, 5)"), [[3, 0, 2], [1, 1, 3]]),
        lambda a, b: 4 * np.log(a) + np.log(b) - 10 * np.log(a + b + 1),
    )
    assert_likelihood(
        sample(one(AB, distribution=f"categorical({chances})", censor_above=1), [1, 3, 2]),
        lambda a, b: np.log(a) + 2 * np.log(b + 1) - 3 * np.log(a + b + 1),
    )


def test_reverse_kaplan_meier_puts_a_failure_before_a_tied_censoring():
    times, is_censored = np.array([1.0, 2, 2, 3, 4, 5]), np.array([0, 0, 1, 0, 1, 0], dtype=bool)
    assert_close(reverse_kaplan_meier(times, is_censored, -np.inf), [[2, 4], [1 / 4, 3 / 8]])
    entries = np.array([0, 0, 0, 0, 0, 3])
    assert_close(reverse_kaplan_meier(times, is_censored, entries), [[2, 4], [1 / 3, 1 / 3]])


@pytest.mark.parametrize("count", [8, 300])
def test_the_information_averages_over_the_estimated_limits(count):
    """An exponential mean's is the chance of a failure, over its square."""
    lives, ends = np.random.default_rng(0).exponential(size=(2, count))
    times, is_censored = np.minimum(lives, ends), ends < lives
    found = sample(one({"m": POSITIVE}, distribution="exponential(1 / m)"), times, is_censored)
    survival = stats.ecdf(stats.CensoredData.right_censored(times, ~is_censored)).sf
    chances = -np.diff(np.r_[1, survival.probabilities])
    expected = count * (1 - chances @ np.exp(-survival.quantiles / 2)) / 4
    matrix = compiled(DenseInformation(found.model.formulas))(
        np.array([[2.0]]), found.model.inputs
    )[0]
    assert_close(matrix.item() / expected, 1, 1e-8)
    assert "reverse Kaplan-Meier" in found.warnings[0]


def test_repeats_set_the_count():
    found = sample(one(AB, distribution="normal(a, b)", count=9), [1, 2, 4])
    assert found.model.constants["count 0"] == 3
    assert "The data decide" in found.warnings[0]


@pytest.mark.parametrize(
    ("statement", "x", "flags", "pointer", "words"),
    [
        ({"distribution": "gamma(a, b)"}, [3, -1], None, "/data/x/1", "x[1] = -1 is outside"),
        ({"distribution": "weibull(a, b)"}, [0, 1], None, "/data/x/0", "detection limit"),
        ({"distribution": "poisson([a, b])"}, [[1, 2], [3, 4.5]], None, "/data/x/1/1", "4.5"),
        ({"distribution": "binomial(4, a / b)"}, 5, None, "/data/x", "x = 5 is outside"),
        ({"distribution": "poisson([a, b])"}, [1, 2, 3], None, "/data/x", "have 3 values"),
        ({"distribution": "poisson([a, b])"}, [[1, 2], [3]], None, "/data/x/1", "equal length"),
        ({"distribution": "normal(a, b)"}, [1, None], None, "/data/x/1", "missing"),
        ({"distribution": "normal(a, b)"}, [1, float("nan")], None, "/data/x/1", "missing"),
        ({"distribution": "normal(a, b)"}, [1, "2"], None, "/data/x/1", "without quotes"),
        ({"distribution": "normal(a, b)"}, [], None, "/data/x", "empty"),
        ({"distribution": "normal(a, b)"}, [1, 2], [1, 0], "/censored/x/0", "some programs"),
        ({"distribution": "normal(a, b)"}, [1, 2], [True], "/censored/x", "one flag for each"),
        ({"distribution": "normal(a, b)", "lower": 2}, [3, 1], None, "/data/x/1", "`lower`"),
        ({"distribution": "normal(a, b)", "censor_above": 2}, [3], [False], "/data/x/0", "Flag it"),
        ({"distribution": "gamma(a, b)"}, [1, 0], [False, "left"], "/data/x/1", "no outcome"),
        ({"distribution": "poisson([a, b, 0 * a])"}, [1, 2, 3], None, "/data/x/2", "impossible"),
        ({"distribution": "multinomial([a, b] / (a + b), 4)"}, [1, 2], None, "/data/x", "sum to N"),
    ],
)
def test_a_bad_value_is_refused_by_name(statement, x, flags, pointer, words):
    censored = {} if flags is None else {"x": flags}
    found = refusal(posterior, one(AB, **statement), "a", {"x": x}, "flat", censored=censored)
    assert found.pointer == pointer
    assert words in found.detail


def test_every_observation_needs_data_and_nothing_else_takes_any():
    assert refusal(posterior, lhc(), "s", {"n": 1, "y": 2}).pointer == "/data/z"
    assert "constants" in refusal(posterior, NORMAL, "mu", {"x": [1, 2], "age": [3, 4]}).detail
    assert refusal(posterior, NORMAL, None, {"x": [1, 2]}, "flat").code == "interest_needed"
    assert refusal(posterior, NORMAL, "mu", {"x": [1, 2]}, levels=[95]).pointer == "/levels/0"
    given = {"parameters": {"m": {}}, "information": [[1]]}
    assert refusal(posterior, given, "m", {"x": 1}).code == "observations_needed"
    assert "`posterior`" in refusal(information, NORMAL, data={"x": 1}).detail
