import pickle
from functools import partial

import numpy as np
import pytest
from scipy import stats

from solvers.questions import plan_for
from solvers.questions.coverage.procedure import Procedure
from solvers.spec.requests import CoverageRequest
from solvers.spec.validation import validate
from tests.helpers import LEVELS, POSITIVE, assert_close, coverage, lhc, on, one, posterior, refusal

NORMAL = one({"mu": {}, "sigma": POSITIVE}, distribution="normal(mu, sigma)", count=5)
LIVES = one({"m": POSITIVE}, distribution="exponential(1 / m)", count=4)
TRIALS = one({"p": {"lower": 0, "upper": 1}}, distribution="binomial(12, p)")
COUNT = one({"s": POSITIVE}, distribution="poisson(s + 3)")


def density(text):
    return {"kind": "expression", "density": text}


def plan(**request):
    return plan_for(validate(CoverageRequest, {"levels": LEVELS.tolist(), **request}))


def assert_covers(answer, label, expected):
    errors = answer.standard_error[label]
    assert (np.abs(answer.coverage[label] - expected) < 3.5 * errors).all()
    assert (errors <= 0.51 / np.sqrt(answer.replicates)).all()


def test_a_normal_mean_is_covered_exactly_as_students_t_says():
    priors = {"default": None, "jeffreys": "jeffreys"}
    answer = coverage(NORMAL, "mu", {"mu": 3, "sigma": 2}, priors=priors, replicates=6000)
    assert_covers(answer, "default", LEVELS)
    assert_covers(answer, "jeffreys", stats.t(4).cdf(stats.t(5).ppf(LEVELS) * np.sqrt(4 / 5)))
    assert abs(answer.interval_coverage["default"] - 0.95) < 0.01
    assert answer.interval_coverage["jeffreys"] < 0.93

    z = stats.norm.ppf(LEVELS)
    assert_close(answer.predicted_error["jeffreys"], -z * stats.norm.pdf(z) / 10)
    assert_close(answer.predicted_error["default"], 0)
    random = np.random.default_rng(0)
    means, spreads = random.normal(size=10**6), np.sqrt(random.chisquare(4, 10**6) / 4)
    medians = np.median(means + stats.t(4).ppf(LEVELS)[:, None] * spreads, axis=1)
    assert_close(answer.median_limit["default"], 3 + medians * 2 / np.sqrt(5), 0.08)
    assert (answer.priors["default"].depends_on_data, answer.failures) == (False, {})


def test_prediction_averages_the_next_observations_own_distribution():
    priors = {"predictive": "predictive", "flat": "flat"}
    answer = coverage(
        LIVES, None, {"m": [2, 2e6]}, priors=priors, target="prediction", replicates=2000
    )
    assert_covers(answer, "predictive", LEVELS)
    assert_covers(answer, "flat", 1 - (1 - LEVELS) ** (4 / 3))
    assert (answer.standard_error["flat"][:, 1] < 0.5 * 0.5 / np.sqrt(2000)).all()
    assert_close(answer.predicted_error["flat"][0], -(1 - LEVELS) * np.log(1 - LEVELS) / 4, 1e-4)


def test_few_outcomes_are_summed_exactly_and_an_escaping_posterior_is_counted():
    truths, x = np.array([0.1, 0.62, 0.9]), np.arange(13)
    priors = {"jeffreys": "jeffreys", "haldane": density("1 / (p * (1 - p))")}
    answer = coverage(TRIALS, "p", {"p": truths.tolist()}, priors=priors)
    chances = stats.binom(12, truths[:, None]).pmf(x)
    limits = stats.beta(x[:, None] + 0.5, 12.5 - x[:, None]).ppf(LEVELS)
    expected = np.einsum("tx,txl->tl", chances, truths[:, None, None] <= limits)
    assert (answer.method, answer.standard_error["jeffreys"].max()) == ("exact", 0)
    assert_close(answer.coverage["jeffreys"], expected, 1e-5)
    assert answer.numerical_error["jeffreys"].max() < 1e-5
    assert_close(answer.median_limit["jeffreys"], limits[[1, 7, 11]], 2e-4)

    # With no successes it escapes to 0, and misses. With no failures it escapes to 1, and covers.
    limits = stats.beta(x[1:-1, None], 12 - x[1:-1, None]).ppf(LEVELS)
    least = np.einsum("tx,txl->tl", chances[:, 1:-1], truths[:, None, None] <= limits)
    failures, lost = answer.failures["haldane"], chances[:, 0] + chances[:, -1]
    assert_close(answer.coverage["haldane"], least + chances[:, -1:], 1e-5)
    assert_close(failures.share, lost, 1e-5)
    assert_close(failures.coverage_range, np.stack([least, least + lost[:, None]], axis=-1), 2e-5)
    assert list(failures.causes) == ["improper_posterior"]
    assert list(answer.failures) == ["haldane"]
    assert "haldane" in answer.warnings[0]


def test_an_escape_depends_neither_on_the_other_truths_nor_on_the_interests_origin():
    haldane = density("1 / (p * (1 - p))")
    alone = coverage(TRIALS, "p", {"p": 0.9}, prior=haldane).coverage["expression"]
    shifted = coverage(TRIALS, "1000 + p", {"p": [0.9995, 0.9]}, prior=haldane)
    assert_close(shifted.coverage["expression"], [[0.9995**12] * 3, alone], 1e-4)
    predicted = coverage(TRIALS, None, {"p": 0.9}, prior=haldane, target="prediction")
    most = predicted.failures["expression"].coverage_range[:, 1]
    assert_close(predicted.coverage["expression"], most, 1e-5)


def test_a_truth_on_an_edge_and_a_statement_with_no_parameter_leave_a_study_exact():
    model = {
        "parameters": {"a": {"lower": 0, "upper": 0.9}},
        "observations": ["x ~ multinomial([a, 0.1, 1 - a - 0.1], 1)", "z ~ normal(0, 1)"],
    }
    answer = coverage(model, "a", {"a": [0, 0.9]}, prior="flat")
    assert (answer.method, answer.priors["flat"].depends_on_data) == ("exact", False)
    assert_close(answer.coverage["flat"], [[1, 1, 1], [0, 0, 0]])


def test_the_interval_is_the_one_that_posterior_gives_with_its_end_at_a_bound():
    answer = coverage(COUNT, "s", {"s": [0, 0.2, 4]}, prior="flat", confidence=0.9)
    counts = np.arange(24)
    low, high = np.transpose(
        [posterior(COUNT, "s", {"x": n}, "flat", confidence=0.9).interval for n in counts.tolist()]
    )
    expected = [stats.poisson(s + 3).pmf(counts) @ ((low <= s) & (s <= high)) for s in (0, 0.2, 4)]
    assert_close(answer.interval_coverage["flat"], expected, 2e-5)
    assert expected[0] > 0.9


def test_a_count_is_predicted_exactly():
    model = one({"m": POSITIVE}, distribution="poisson(m)", count=3)
    answer = coverage(model, None, {"m": 1.5}, target="prediction")
    totals = np.arange(40)
    limits = stats.nbinom(totals[:, None] + 0.5, 3 / 4).ppf(LEVELS)
    chances, following = stats.poisson(4.5).pmf(totals), stats.poisson(1.5)
    assert_close(answer.coverage["default"], chances @ following.cdf(limits), 2e-5)
    inside = following.cdf(limits[:, 2]) - following.cdf(limits[:, 0] - 1)
    assert_close(answer.interval_coverage["default"], chances @ inside, 2e-5)
    assert np.isnan(answer.predicted_error["default"]).all()


def test_a_divergence_that_the_nodes_never_reach_is_still_found():
    """Where k is 0, the density of log s levels out as s nears 0, far below its peak."""
    model = {
        "parameters": {"s": POSITIVE},
        "observations": ["n ~ poisson(s + 3)", "k ~ poisson(s / 20)"],
    }
    answer = coverage(
        model, "s", {"s": 40}, prior=density("1 / s"), method="simulation", replicates=300
    )
    failures = answer.failures["expression"]
    assert failures.causes["improper_posterior"].example["k"] == [0]
    assert abs(failures.share - np.exp(-2)) < 0.06
    assert failures.count == failures.causes["improper_posterior"].count == 300 * failures.share
    assert answer.priors["expression"].together > 3 * answer.priors["expression"].one_by_one


BATCHED = {
    "a prior centred on each data set": {
        "model": one({"mu": {}, "sigma": POSITIVE}, distribution="lognormal(mu, sigma)", count=12),
        "interest": "exp(mu + sigma^2 / 2)",
        "truth": {"mu": [-5, 5], "sigma": 0.7},
    },
    "censored lifetimes": {
        "model": one(
            {"k": POSITIVE, "s": POSITIVE}, distribution="weibull(k, s)", count=20, censor_above=3
        ),
        "interest": "-s",
        "prior": "jeffreys",
        "truth": {"k": 1.5, "s": 3},
    },
    "one channel": {
        "model": lhc(),
        "interest": "s",
        "priors": {"flat": "flat", "matching": on("s = 1", "jeffreys")},
        "truth": {"s": [0.5, 20], "b": 3, "eps": 1},
    },
    "three channels": {
        "model": lhc([3.3] * 3, [10] * 3),
        "interest": "s",
        "priors": {"flat": "flat", "jeffreys": "jeffreys"},
        "truth": {"s": 10, "b": 3, "eps": 1},
    },
    "prediction": {"model": NORMAL, "target": "prediction", "truth": {"mu": 1e3, "sigma": 1e-2}},
}


@pytest.mark.parametrize("name", BATCHED)
def test_a_batch_gives_the_limits_of_one_posterior_within_its_errors(name):
    own = plan(**BATCHED[name], replicates=30, seed=3)
    chunk, study = own.chunks()[-1], own._study
    pool = own._pool(chunk.pages)
    batched = own._batched(pool, chunk)
    assert list(batched) == study.labels
    for label, found in batched.items():
        answered = np.flatnonzero(found.excess <= 1)
        assert len(answered) >= 0.8 * len(pool.sets)
        for index in answered[::7]:
            alone = Procedure(study, pool.sets[index]).solve(label)
            assert (
                np.abs(found.limits[index] - alone.limits) <= found.errors[index] + alone.errors
            ).all()
    is_fixed = chunk.findings.sketches[label].is_fixed
    assert is_fixed == (name != "a prior centred on each data set")


def test_batches_and_single_posteriors_tell_the_same_story():
    together, alone = (
        coverage(LIVES, "m", {"m": 2}, replicates=60, one_by_one=flag) for flag in (False, True)
    )
    assert (together.priors["default"].one_by_one, alone.priors["default"].together) == (0, 0)
    np.testing.assert_array_equal(together.coverage["default"], alone.coverage["default"])
    np.testing.assert_allclose(
        together.median_limit["default"], alone.median_limit["default"], 1e-3
    )


def test_chunks_give_the_same_parts_in_any_order_and_in_any_process():
    request = {"model": LIVES, "interest": "m", "truth": {"m": [1, 2]}, "replicates": 6000}
    first, second = plan(**request), plan(**request)
    chunks = first.chunks()
    backwards = [second.run(pickle.loads(pickle.dumps(chunk))) for chunk in chunks[::-1]]
    assert len(chunks) > 3
    answers = first.combine(map(first.run, chunks)), second.combine(backwards[::-1])
    np.testing.assert_equal(*(answer.model_dump() for answer in answers))


@pytest.mark.parametrize(
    ("fields", "code", "pointer"),
    [
        ({"truth": {"m": -1}}, "out_of_bounds", "/truth/m"),
        ({"truth": {"m": 0}}, "invalid_truth", "/truth"),
        ({"truth": {}}, "invalid_points", "/truth"),
        ({"truth": {"m": {"start": 1, "stop": 2, "num": 1001}}}, "limit_exceeded", "/truth"),
        ({"replicates": 10**7 + 1}, "limit_exceeded", "/replicates"),
        (
            {"model": one({"m": POSITIVE}, distribution="poisson(m)", count=10**9)},
            "limit_exceeded",
            "/model",
        ),
        (
            {"model": {"parameters": {"m": POSITIVE}, "information": [["1"]]}},
            "observations_needed",
            "/model/information",
        ),
        ({"interest": None}, "interest_needed", "/interest"),
        ({"interest": ["m"]}, "invalid_request", "/interest"),
        ({"priors": {"a/b": density("1 / q")}}, "unknown_name", "/priors/a~1b/density"),
        ({"priors": {"a": "flat"}, "prior": "flat"}, "invalid_request", "/prior"),
        ({"observation": "x"}, "invalid_request", "/observation"),
        ({"method": "exact"}, "too_many_outcomes", "/method"),
    ],
)
def test_a_wrong_study_is_refused_at_its_field(fields, code, pointer):
    refused = refusal(coverage, **{"model": LIVES, "interest": "m", "truth": {"m": 2}} | fields)
    assert (refused.code, refused.pointer) == (code, pointer)


def test_data_give_a_study_their_size_and_their_censoring():
    model = one({"m": POSITIVE}, distribution="exponential(1 / m)")
    data = {"x": [1, 2, 2, 2, 2, 0.5]}
    study = partial(coverage, interest="m", truth={"m": 2}, prior="jeffreys", replicates=60)
    like = study(model, data=data, censored={"x": [False, *["right"] * 4, False]})
    stated = study(one({"m": POSITIVE}, distribution="exponential(1 / m)", censor_above=[2] * 6))
    assert like.design == ["6 of x, censor_above by row"]
    assert_close(like.median_limit["jeffreys"], stated.median_limit["jeffreys"], 1e-9)
    assert study(model, data=data).design == ["6 of x, uncensored"]
