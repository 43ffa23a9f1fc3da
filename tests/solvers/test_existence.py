"""Verdicts, their evidence, and their independence of units and coordinates."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import NORMAL, POSITIVE, SECOND_ORDER, check, existence, lhc, prior, refusal
from tests.models import BEHRENS_FISHER, EXPONENTIALS, GAMMA, WEIBULL, model_of

AT_TEN = SECOND_ORDER | {"reference": {"s": 10, "b": 3, "eps": 1}}
KNOWN = {
    "normal mean": (NORMAL, "mu", "unique", 2),
    "normal sd": (NORMAL, "-exp(sigma)", "family", 1),
    "lognormal mean": (NORMAL, "mu + sigma^2 / 2", "none", 2),
    "gamma mean": (GAMMA, "m", "unique", 2),
    "gamma shape": (GAMMA, "k", "none", 1),
    "ratio of means": (EXPONENTIALS, "m1 / m2", "unique", 2),
    "Behrens-Fisher": (BEHRENS_FISHER, "m1 - m2", "family", 3),
    "LHC": (lhc(), "s", "none", 2),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_second_order_verdicts(name):
    model, interest, verdict, rank = KNOWN[name]
    answer = existence(model, interest)
    assert (answer.verdict, answer.evidence.rank) == (verdict, rank)
    assert answer.evidence.augmented_rank == rank + (verdict == "none")
    assert answer.free_arguments == (None if verdict == "none" else len(model["parameters"]) - rank)
    assert "numerical verdict" in answer.summary


def test_the_lhc_defect_is_the_exact_one_and_far_above_its_floor():
    evidence = existence(lhc(), "s", AT_TEN).evidence
    exact = -11142577099 / 18701300250000 / np.sqrt(155 / 11)
    assert (evidence.field, evidence.basis) == ("[eta, w]", ["eta", "w"])
    assert evidence.at == evidence.probes[0] == AT_TEN["reference"]
    assert abs(evidence.defect - exact) < evidence.noise_floor < 1e-12


def test_one_field_always_has_solutions():
    answer = existence(lhc(), "s", "matching")
    assert (answer.verdict, answer.free_arguments, answer.evidence.defect) == ("family", 2, None)


def test_two_channels_need_a_third_field_before_the_defect_shows():
    evidence = existence(lhc([33, 20], [100, 50]), "s").evidence
    assert (evidence.rank, evidence.augmented_rank) == (3, 4)  # each channel conserves one sum


@pytest.mark.parametrize("count", [1, 10**9])
def test_one_parameter_leaves_only_the_residual_of_jeffreys(count):
    poisson = model_of({"m": POSITIVE}, {"name": "n", "distribution": "poisson(m)", "count": count})
    evidence = existence(poisson, "m", SECOND_ORDER | {"reference": {"m": 2}}).evidence
    assert evidence.defect == pytest.approx(-1 / 24 / count, rel=1e-9)


def test_a_field_that_is_zero_constrains_nothing():
    answer = existence(model_of({"a": {}}, "x ~ cauchy(a^3 + a, 1)"), "a")
    assert (answer.verdict, answer.evidence.basis) == ("unique", ["eta"])


def test_interests_that_contradict_each_other_have_no_prior():
    assert existence(lhc(), ["s", "b"], "matching").verdict == "none"


def test_a_defect_far_from_the_reference_still_counts():
    censored = {"name": "x", "distribution": "weibull(a, b)", "censor_above": 1e6}
    model = WEIBULL | {"observations": [censored]}
    answer = existence(model, "a", SECOND_ORDER | {"reference": {"a": 4, "b": 1}})
    assert answer.verdict == "none"
    assert answer.evidence.at != {"a": 4, "b": 1}


def test_a_defect_that_rounding_could_hide_is_undecided():
    gamma = GAMMA | {"parameters": {"k": {"lower": 1e10}, "m": POSITIVE}}
    spec = SECOND_ORDER | {"reference": {"k": 2e10}}
    answer = existence(gamma, "k", spec)
    assert (answer.verdict, answer.free_arguments) == ("undecided", None)
    surface = spec | {"boundary": {"surface": "k = 2e10"}}
    refused = refusal(prior, gamma, "k", surface, points={"k": 2e10, "m": 1})
    assert (refused.code, refused.evidence.augmented_rank) == ("existence_undecided", None)


def test_nearly_known_nuisance_parameters_never_pass_for_a_family():
    verdicts = [existence(lhc(t, 10 * t), "s").verdict for t in (1e6, 1e10, 1e14)]
    assert verdicts == ["none", "undecided", "undecided"]


@pytest.mark.parametrize("noise", [1, 100, 1e4])
def test_terms_of_w_that_cancel_leave_no_defect(noise):
    model = model_of({"v": POSITIVE}, "x ~ normal(v^2 / 2, noise)", noise=noise)
    assert existence(model, "v").verdict == "unique"
    points = {"v": np.geomspace(0.05, 50, 30)}
    residual = check(model, "v", "jeffreys", points=points, criterion=SECOND_ORDER).residual
    assert np.nanmax(np.abs(residual)) < 1e-6


def test_a_reference_next_to_a_limit_hides_neither_a_defect_nor_a_rank():
    assert existence(GAMMA, "k", SECOND_ORDER | {"reference": {"k": 1e6}}).verdict == "none"
    far = SECOND_ORDER | {"reference": {"mu": 1e9}}
    assert existence(NORMAL, "mu / sigma", far).verdict == "unique"


@pytest.mark.parametrize(("luminosity", "verdict"), [(1e10, "none"), (1e39, "undecided")])
def test_a_w_too_small_to_resolve_is_not_taken_for_zero(luminosity, verdict):
    model = model_of({"m": POSITIVE}, "n ~ poisson(L * m + 3)", L=luminosity)
    assert existence(model, "m").verdict == verdict


def test_a_formula_is_not_a_criterion():
    assert refusal(existence, NORMAL, "mu", "jeffreys").code == "not_a_criterion"


def reparameterised(model, random):
    """Mix the unconstrained coordinates, bend them, move them, and change every unit."""
    size = len(model["parameters"])
    constants = {
        "mixing": np.eye(size) + random.uniform(-0.3, 0.3, (size, size)),
        "units": 10 ** random.uniform(-8, 8, size),
        "origin": random.uniform(-20, 20, size),
        "sizes": 10 ** random.uniform(-0.7, 0.7, size),
    }
    definitions = {"free": "mixing @ sinh(theta / units - origin)"}
    for k, (name, bounds) in enumerate(model["parameters"].items()):
        definitions[name] = f"sizes[{k}] * {'exp' if bounds else ''}(free[{k}])"
    reference = (constants["origin"] + random.uniform(-0.3, 0.3, size)) * constants["units"]
    count = round(10 ** random.uniform(0, 6))
    statements = [statement.split(" ~ ") for statement in model["observations"]]
    return {
        "parameters": {"theta": {"size": size, "reference": reference}},
        "constants": model.get("constants", {}) | constants,
        "definitions": definitions,
        "observations": [{"name": n, "distribution": d, "count": count} for n, d in statements],
    }


@pytest.mark.parametrize("name", ["normal sd", "gamma mean", "Behrens-Fisher", "LHC"])
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_a_verdict_is_unchanged_by_reparameterising_and_rescaling(name, seed):
    model, interest, verdict, rank = KNOWN[name]
    answer = existence(reparameterised(model, np.random.default_rng(seed)), interest)
    assert (answer.verdict, answer.evidence.rank) == (verdict, rank)
