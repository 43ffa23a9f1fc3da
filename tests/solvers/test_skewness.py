"""The third moments of the score, and the field w that is made from them."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from solvers.equations.interest import read_interests, structure_with
from solvers.equations.matching import matching_fields
from solvers.model.build import build_model
from solvers.model.derivatives import along
from solvers.model.families import FORMULAS
from solvers.model.information import Information
from solvers.model.programs import compiled
from solvers.model.quadrature.moments import skewness_of
from solvers.model.skewness import Motion
from solvers.spec.model import ModelSpec
from solvers.spec.validation import validate
from tests import brute
from tests.helpers import NORMAL, POSITIVE, SECOND_ORDER, assert_close, check, lhc, refusal
from tests.models import BEHRENS_FISHER, BIVARIATE, EXPONENTIALS, GAMMA, WEIBULL, model_of
from tests.solvers.test_families import EXTREMES, TABLE, Row, each

ROWS = {row.name: row for row in TABLE}


def contracted_skewness(spec, theta, directions):
    """Return T(u, u, ·) for each column u."""
    model = build_model(validate(ModelSpec, spec))
    formulas, direction = model.formulas, model.space.split(directions)

    def potential(moved, fixed):
        values, total = formulas.values(fixed, model.inputs), 0
        for rows, metric in Information(formulas, structure_with(formulas, []), values).terms:
            arguments = partial(rows.arguments, rows.term.parameters)
            change = along(arguments, values, direction)
            skew = rows.term.skewness.along(
                Motion(rows.term.shape, values, direction, change, metric)
            )
            there = formulas.values(moved, model.inputs)
            total += skew.potential(arguments(there), there).sum()
        return total

    theta = np.tile(np.array(theta)[:, None], directions.shape[1])
    return jax.jit(jax.grad(potential))(theta, theta)


def assert_brute_force_skewness(spec, row, **limits):
    scores, weights = brute.weighted_scores(row.twin, row.theta, **limits)
    units = np.sqrt(scores**2 @ weights)[:, None]
    directions = np.random.default_rng(0).normal(size=(len(units), 6)) / units
    expected = (scores * weights) @ (scores.T @ directions) ** 2
    found = contracted_skewness(spec, row.theta, directions)
    np.testing.assert_allclose(found / units, expected / units, rtol=3e-5, atol=3e-5)


# With a negative xi, a part of the third moment lies beyond the oracle's last node.
@each([row._replace(theta=(2.0, 0.1)) if row.name == "gpd" else row for row in TABLE])
def test_third_moments_agree_with_brute_force(row):
    assert_brute_force_skewness(row.model(), row)


@pytest.mark.parametrize("name", ["student_t", "beta", "von_mises", "gpd"])
def test_closed_third_moments_are_those_of_the_quadrature_at_extreme_arguments(name):
    family = FORMULAS[name]
    at = jnp.array([[2] * 4, [-0.2, -0.1, 0, 5]] if name == "gpd" else EXTREMES[name], float)
    integral = jax.jit(lambda at: skewness_of(family.shape.density(at, range(len(at)))))(at)
    assert not integral.status.any()
    units = [np.sqrt(family.closed_form[a, a](*at)) for a in range(len(at))]
    for triple, expected in integral.entries.items():
        found = family.skew_form[triple](*at) if triple in family.skew_form else 0
        unit = math.prod(units[a] for a in triple)
        np.testing.assert_allclose(found / unit, expected / unit, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("lognormal", ("censor_above",)),
        ("weibull", ("censor_below", "censor_above")),
        ("logistic", ("censor_below",)),
        ("double_exponential", ("censor_below", "censor_above")),
        ("categorical", ("lower", "censor_above")),
        ("gamma", ("censor_below", "censor_above")),
        ("poisson", ("lower", "censor_above")),
    ],
)
def test_censored_and_truncated_third_moments_agree_with_brute_force(name, names):
    row = ROWS[name]
    limits = dict(zip(names, row.twin(*row.theta).ppf([0.3, 0.75]).tolist(), strict=False))
    assert_brute_force_skewness(row.model(**limits), row, **limits)


def test_a_written_density_has_every_mixed_third_moment():
    density = "-((x - a) / b)^2 / 2 + log(Phi(c * (x - a) / b))"
    spec = model_of({name: {} for name in "abc"}, {"name": "x", "log_density": density})
    skew_normal = Row("", (1.0, 2.0, 1.5), lambda a, b, c: stats.skewnorm(c, a, b))
    assert_brute_force_skewness(spec, skew_normal)


def flow_of(spec, interest, point):
    model = build_model(validate(ModelSpec, spec))
    fields = matching_fields(model.formulas, read_interests(interest, model, ""), order=2)
    return compiled(fields)(np.array(point, float)[:, None], model.inputs)


@pytest.mark.parametrize(
    ("spec", "interest", "point", "expected"),
    [
        (NORMAL, "mu", (1, 2), (0, 2)),
        (NORMAL, "-exp(sigma)", (1, 2), (0, 2 / 3)),
        (NORMAL, "mu / sigma", (1, 2), (-8 / 243, 218 / 243)),
        (NORMAL, "mu + sigma^2 / 2", (1, 2), (-22 / 27, 32 / 27)),
        (GAMMA, "m", (2, 3), (-3.449844546, 0.5)),
        (GAMMA, "k", (2, 3), (-1.222782850, 0)),
        (WEIBULL, "a", (2, 3), (-0.6235200515, 0.3903984644)),
        (WEIBULL, "b * log(2)^(1 / a)", (2, 3), (-1.639665478, 0.3514905151)),
        (EXPONENTIALS, "m1 / m2", (2, 3), (1, 1.5)),
        (BIVARIATE, "rho", (1, 2, 0.5), (0.5, 1, 0)),
        (BEHRENS_FISHER, "m1 - m2", (0, 1, 0, 2), (0, 0.2, 0, 1.6)),
        (lhc(), "s", (10, 3, 1), (0.15254806126, 0.0057615699135, -0.0031676494392)),
    ],
)
def test_w_has_its_known_value(spec, interest, point, expected):
    assert_close(flow_of(spec, interest, point).velocity[1, :, 0], expected, 1e-9)


def test_blocks_give_the_fields_of_the_same_model_written_out():
    t, u = [33, 20, 5, 8], [100, 50, 9, 30]
    parameters = {"s": POSITIVE} | {f"{name}{j}": POSITIVE for name in "be" for j in range(4)}
    means = [(f"e{j} * s + b{j}", f"{t[j]} * b{j}", f"{u[j]} * e{j}") for j in range(4)]
    dense = model_of(parameters, f"x ~ poisson([{', '.join(sum(means, ()))}])")
    point = np.random.default_rng(0).uniform(0.5, 3, 9)
    blocked = flow_of(lhc(t, u), "s * sum(eps)", point)
    written_out = flow_of(dense, "s * (e0 + e1 + e2 + e3)", point)
    assert_close(blocked.velocity, written_out.velocity, 1e-13)
    assert_close(blocked.divergence, written_out.divergence, 1e-13)


def test_infinite_third_moments_give_no_residual():
    spec = model_of({"sigma": POSITIVE, "xi": {}}, "x ~ gpd(sigma, xi)")
    grid = {"sigma": 1, "xi": [-0.4, -0.3]}
    answer = check(spec, "xi", "jeffreys", grid=grid, criterion=SECOND_ORDER)
    assert np.isnan(answer.residual).tolist() == [True, False]
    assert list(answer.failures) == ["no_third_moments"]


def test_the_information_alone_does_not_give_second_order():
    spec = {"parameters": {"a": POSITIVE}, "information": [["1 / a"]]}
    refused = refusal(check, spec, "a", "jeffreys", points={"a": 1}, criterion=SECOND_ORDER)
    assert (refused.code, refused.pointer) == ("observations_needed", "/model/information")
