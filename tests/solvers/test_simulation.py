import pickle

import numpy as np
import pytest
from scipy import stats

from solvers.model.build import build_model
from solvers.model.simulation.enumeration import OMITTED, enumerated
from solvers.model.simulation.experiment import Experiment
from solvers.model.simulation.pools import Simulation
from solvers.model.simulation.sources import TooMany
from solvers.questions.coverage.medians import Medians
from solvers.spec.model import ModelSpec
from tests.helpers import POSITIVE, lhc, one


def experiment(model):
    return Experiment(build_model(ModelSpec.model_validate(model)))


def drawn(model, truth, count=4000):
    own = experiment(model)
    return own.draw(list(own.sources(np.array(truth))), np.random.default_rng(1), count)


@pytest.mark.parametrize(
    ("statement", "twin"),
    [
        ({"distribution": "normal(a, 2)", "lower": 6}, stats.truncnorm(1.5, np.inf, 3, 2)),
        ({"log_density": "-(x - 1000 * a)^2 / 2e-4"}, stats.norm(3000, 0.01)),
        ({"log_density": "(a - 1) * log(x) - x", "lower": 0}, stats.gamma(3)),
        ({"log_density": "a * log(x)", "lower": 0, "upper": 2}, stats.beta(4, 1, scale=2)),
        ({"distribution": "poisson(1e9 * a)"}, stats.norm(3e9, 3e9**0.5)),
    ],
)
def test_draws_follow_their_law(statement, twin):
    assert (
        stats.kstest(drawn(one({"a": POSITIVE}, **statement), [3.0])[:, 0], twin.cdf).pvalue > 0.01
    )


@pytest.mark.parametrize(
    ("statement", "chances"),
    [
        (
            {"distribution": "poisson(a)", "lower": 1, "censor_above": 2},
            {1: 0.3, 2: 0.3**2 / 2, 3: np.expm1(0.3) - 0.3 - 0.3**2 / 2},
        ),
        (
            {"log_density": "x * log(a)", "discrete": True, "lower": 2, "upper": 4},
            {2: 1, 3: 0.3, 4: 0.09},
        ),
        ({"distribution": "categorical([a, 0.5, 0.5 - a])", "lower": 2}, {2: 0.5, 3: 0.2}),
        ({"distribution": "multinomial([a, 1 - a], 2)"}, {0: 0.49, 1: 0.42, 2: 0.09}),
    ],
)
def test_listed_and_drawn_counts_have_their_chances(statement, chances):
    model = one({"a": {"lower": 0, "upper": 0.5}}, **statement)
    expected = np.array(list(chances.values())) / sum(chances.values())
    sets, listed = enumerated(experiment(model), np.array([0.3]), 100)
    assert sets[:, 0].tolist() == list(chances)
    np.testing.assert_allclose(listed, expected, rtol=0, atol=OMITTED)
    counts = (drawn(model, [0.3])[:, :1] == list(chances)).sum(axis=0)
    assert stats.chisquare(counts, 4000 * expected).pvalue > 0.01


def test_repeats_are_listed_without_their_order_and_little_is_left_out():
    model = one({"a": POSITIVE}, {"w": [1, 2]}, distribution="poisson(a * w)", count=4)
    sets, chances = enumerated(experiment(model), np.array([0.5]), 10**5)
    assert 0 < 1 - chances.sum() < OMITTED
    totals = np.bincount(sets.sum(axis=1).astype(int), chances)
    np.testing.assert_allclose(totals, stats.poisson(6).pmf(np.arange(len(totals))), atol=OMITTED)
    assert (np.diff(sets.reshape(-1, 4, 2), axis=1) >= 0).all()
    with pytest.raises(TooMany):
        enumerated(experiment(lhc([3.3] * 10, [10] * 10)), np.ones(21), 10**5)


def test_a_data_set_depends_on_the_seed_its_truth_and_its_number_alone():
    own = experiment(one({"a": POSITIVE}, distribution="exponential(a)", count=3))

    def sets_at_two(truths, replicates, seed=0):
        simulation = Simulation(own, np.array([truths]), replicates, seed)
        pool = simulation.pool(range(simulation.pages))
        return pool.sets[pool.origins == truths.index(2.0)]

    first = sets_at_two([2.0], 100)
    assert len(np.unique(first)) == 300
    np.testing.assert_array_equal(sets_at_two([1.0, 2.0], 250)[:100], first)
    assert not np.isin(sets_at_two([2.0], 100, seed=1), first).any()


def test_medians_are_exact_while_they_fit_and_close_in_bounded_memory_after():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(5, 100_000)), random.exponential(size=100_000)
    roomy, tight = Medians(10**5), Medians(1024)
    for part in np.split(np.arange(100_000), 1000):
        for medians in roomy, tight:
            medians.add(values[:, part], weights[part])
    exact = np.quantile(values, 0.5, axis=1, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(roomy.result(), exact)
    np.testing.assert_allclose(tight.result(), exact, atol=0.003)  # half a standard error
    assert len(pickle.dumps(tight)) < 60_000
