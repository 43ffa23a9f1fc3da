"""Invariances of the matching equation. Drawn numbers are constants, so little compiles."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import POSITIVE, assert_close, lhc, on, prior

seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)
TWO_TOLERANCES = 2e-6


def log_uniform(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp).map(float)


points = st.fixed_dictionaries(
    {"s": log_uniform(0.01, 500), "b": log_uniform(0.05, 50), "eps": log_uniform(0.1, 5)}
)
models = st.builds(lhc, log_uniform(1, 100), log_uniform(3, 300))
JEFFREYS_ON_ONE = on("s = 1", "jeffreys")


@seeded
@given(models, points, st.floats(0.3, 3), log_uniform(1e-6, 1e6))
def test_reparameterising_multiplies_the_prior_by_the_jacobian(model, point, power, unit):
    other = model | {
        "parameters": {"s": POSITIVE, "x": {}, "w": POSITIVE},
        "constants": model["constants"] | {"power": power, "unit": unit},
        "definitions": {"b": "exp(x * unit)", "eps": "w^power / (1 + s)"},
    }
    s, b, eps = point["s"], point["b"], point["eps"]
    w = (eps * (1 + s)) ** (1 / power)
    moved = prior(
        other,
        "s",
        on("s = 1", "jeffreys") | {"reference": {"x": 0}},
        points={"s": s, "x": float(np.log(b) / unit), "w": w},
    )
    original = prior(model, "s", JEFFREYS_ON_ONE, points=point)
    assert not original.failures
    log_jacobian = np.log(b * unit) + np.log(power * eps / w)
    assert_close(moved.log_prior, original.log_prior + log_jacobian, TWO_TOLERANCES)


@pytest.mark.parametrize("interest", ["log(s) + 3", "s^3 + s", "1 / (1 + s)"])
@seeded
@given(models, points)
def test_a_monotone_change_of_the_interest_changes_nothing(interest, model, point):
    original = prior(model, "s", JEFFREYS_ON_ONE, points=point)
    assert not original.failures
    changed = prior(model, interest, JEFFREYS_ON_ONE, points=point)
    assert_close(changed.log_prior, original.log_prior, TWO_TOLERANCES)


@seeded
@given(models, points, log_uniform(1.01, 30), st.sampled_from([2, 7, 40]))
def test_a_value_does_not_depend_on_the_grid_around_it(model, point, ratio, num):
    grid = {name: {"start": x, "stop": x * ratio, "num": num} for name, x in point.items()}
    alone, among = prior(model, "s", points=point), prior(model, "s", grid=grid)
    assert not among.failures
    assert among.prior.boundary == alone.prior.boundary
    assert_close(among.log_prior[0, 0, 0], alone.log_prior[0], TWO_TOLERANCES)
