"""Whole models of the kinds that people fit, against independent solutions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from tests import brute, plain
from tests.brute import assert_same_information
from tests.helpers import POSITIVE, assert_close, check, information, on, prior, refusal


def model(parameters, *observations, **constants):
    return {"parameters": parameters, "constants": constants, "observations": list(observations)}


def test_a_regression_with_a_limit_for_each_row():
    z, entry, end = np.array([[-1, 0.2, 1.5], [0, 0.3, 0.1], [1, 2.5, 40]])
    lifetimes = {"name": "t", "distribution": "weibull(k, exp(a + b * z))", "count": 3}
    point = {"k": 1.4, "a": 0.2, "b": -0.5}
    for lower in [{}, {"lower": "entry"}]:
        observation = lifetimes | lower | {"censor_above": list(end)}
        found = information(
            model({"k": POSITIVE, "a": {}, "b": {}}, observation, z=list(z), entry=list(entry)),
            points=point,
        )
        rows = [
            brute.information(
                lambda k, a, b, z=z: stats.weibull_min(k, scale=np.exp(a + b * z)),
                list(point.values()),
                lower=start if lower else -np.inf,
                censor_above=stop,
            )
            for z, start, stop in zip(z, entry, end, strict=True)
        ]
        assert_same_information(found.information[0], 3 * sum(rows), 1e-6)


def test_limits_that_coincide_leave_a_binary_outcome():
    parameters, points = {"mu": {}}, {"mu": [-2.0, 0.3]}
    status = {"name": "x", "distribution": "normal(mu, 1)", "censor_below": 1, "censor_above": 1}
    found, expected = (
        information(model(parameters, observation), points=points).information
        for observation in [status, "y ~ bernoulli(Phi(mu - 1))"]
    )
    np.testing.assert_allclose(found, expected, 1e-10)


def test_the_slopes_of_a_censored_table_are_those_of_the_quadrature():
    """A `lower` that cuts nothing off sends the same model through the quadrature."""
    tobit = {"name": "x", "distribution": "normal(mu, s)", "censor_below": 0}
    # The first residual is about 50, and the quadrature's cautious estimate would withhold it.
    fields = {"points": {"mu": [-3, 0, 2], "s": [1, 2, 0.5]}, "tolerance": 1e-4}
    by_table, by_quadrature = (
        check(model({"mu": {}, "s": POSITIVE}, tobit | extra), "mu", "flat", **fields).residual
        for extra in [{}, {"lower": -1e9}]
    )
    assert np.isfinite(by_table).all()
    np.testing.assert_allclose(by_table, by_quadrature, 1e-8)


def test_a_return_level_is_smooth_through_a_shape_of_zero():
    gpd = model({"sigma": POSITIVE, "xi": {"lower": -0.5}}, "x ~ gpd(sigma, xi)")
    points = {"sigma": [1.0, 1.0, 1.0, 2.0], "xi": [-0.2, 0, 1e-12, 0.3]}

    def matrix(theta):
        sigma, xi = theta
        return (
            jnp.array([[(1 + xi) / sigma**2, 1 / sigma], [1 / sigma, 2]]) / (1 + xi) / (1 + 2 * xi)
        )

    def level(theta):
        y = np.log(100)
        return theta[0] * y * sum((theta[1] * y) ** k / special.factorial(k + 1) for k in range(30))

    field = plain.peers_field(matrix, level)
    starts = np.transpose(list(points.values()))
    expected = [plain.follow(field, lambda theta: level(theta) - 5, start)[1] for start in starts]
    for interest in ["sigma / xi * (100^xi - 1)", "-sigma * (1 - 0.01^(-xi)) / xi"]:
        assert_close(prior(gpd, interest, on(f"{interest} = 5"), points=points).log_prior, expected)


def normal_vector_information(mean, covariance):
    def matrix(theta):
        precision = jnp.linalg.inv(covariance(theta))
        slopes = jax.jacfwd(mean)(theta)
        turns = jnp.einsum("ij,jkp->ikp", precision, jax.jacfwd(covariance)(theta))
        about_mean = jnp.einsum("rip,ij,rjq->pq", slopes, precision, slopes)
        return about_mean + len(slopes) * jnp.einsum("ijp,jiq->pq", turns, turns) / 2

    return matrix


@pytest.mark.parametrize("size", [3, 12])
def test_random_effects(size):
    """Each group has its own mean, so the rows are blocks that share the covariance."""
    z, groups = np.linspace(0, 1, size), np.repeat(np.arange(5), size).reshape(5, size)
    effects = model(
        {"tau": POSITIVE, "s": POSITIVE, "mu": {"size": 5}},
        "y ~ multi_normal(mu[group] * (1 + s * z), s^2 * eye(n) + tau^2)",
        z=list(z),
        group=groups.tolist(),
        n=size,
    )
    matrix = normal_vector_information(
        lambda theta: theta[2:][groups] * (1 + theta[1] * z),
        lambda theta: theta[1] ** 2 * np.eye(size) + theta[0] ** 2,
    )
    theta = np.array([0.7, 1.3, 1, -2, 0.5, 3, 0])
    point = {"tau": 0.7, "s": 1.3, "mu": [list(theta[2:])]}
    assert_same_information(information(effects, points=point).information[0], matrix(theta), 1e-12)
    divergence = plain.peers_field(matrix, lambda theta: theta[0] / theta[1])(theta)[-1]
    assert_close(check(effects, "tau / s", "flat", points=point).residual, [divergence], 1e-10)


def test_a_covariance_for_each_row():
    v = np.array([0.5, 1, 4])
    studies = model(
        {"mu": {"size": 2}, "t": POSITIVE},
        "y ~ multi_normal(mu, transpose([[v + t, 0.3 * v], [0.3 * v, 2 * v + t]]))",
        v=list(v),
    )
    theta = np.array([1.0, 2.0, 0.4])
    expected = sum(
        normal_vector_information(
            lambda theta: theta[None, :2],
            lambda theta, v=v: v * np.array([[1, 0.3], [0.3, 2]]) + theta[2] * np.eye(2),
        )(theta)
        for v in v
    )
    found = information(studies, points={"mu": [[1, 2]], "t": 0.4}).information[0]
    assert_same_information(found, expected, 1e-12)


def test_a_multinomial_regression_stays_exact_where_softmax_saturates():
    z, trials = np.array([-1, 0.5, 900]), np.array([4, 6, 5])
    choices = model(
        {"a": {}, "b": {}},
        "y ~ multinomial(softmax(transpose([0 * z, a * z, b * z])), N)",
        z=list(z),
        N=trials.tolist(),
    )
    chances = special.softmax(np.outer(z, [0, 1, -1]), axis=1)[:, 1:]
    expected = sum(
        n * z**2 * (np.diag(p) - np.outer(p, p)) for n, z, p in zip(trials, z, chances, strict=True)
    )
    found = information(choices, points={"a": 1, "b": -1}).information[0]
    assert_same_information(found, expected, 1e-10)


@pytest.mark.parametrize(
    ("observation", "code", "words"),
    [
        ("x ~ uniform(0, a)", "irregular_model", "support"),
        ("x ~ pareto(a, 2)", "irregular_model", "support"),
        ("x ~ multinomial(10, [a, 1 - a])", "irregular_model", "order of the arguments"),
        ("x ~ gpd(a, -0.7)", "invalid_model", "support"),
        ("x ~ categorical([a, a, 0.5])", "invalid_model", "sum to 1"),
        ("x ~ categorical(a)", "invalid_model", "list of probabilities"),
        ("x ~ multi_normal([a, a], [[1, 2], [2, 1]])", "invalid_model", "positive definite"),
        ("x ~ multi_normal(0, [[1, a], [0, 1]])", "invalid_model", "symmetric"),
        ("x ~ multi_normal([a, a, a], eye(2))", "invalid_model", "2 elements"),
        ({"distribution": "normal(a, 1)", "upper": "a"}, "irregular_model", "support"),
        ({"distribution": "normal(a, 1)", "censor_above": "a"}, "irregular_model", "constant"),
        ({"distribution": "normal(a, 1)", "lower": [0, 3], "upper": 2}, "invalid_model", "row 1"),
        ({"distribution": "normal([a, a], 1)", "lower": [0, 1, 2]}, "invalid_expression", "shapes"),
        ({"distribution": "von_mises(a, 1)", "upper": "2 * pi"}, "invalid_model", "-pi to pi"),
        ({"distribution": "poisson(a)", "upper": -1}, "invalid_model", "zero on all"),
        ({"distribution": "multi_normal(a, eye(2))", "lower": 0}, "invalid_model", "censored"),
        ({"distribution": "normal(a, 1)", "log_density": "x"}, "invalid_request", "exactly one"),
        ({"distribution": "normal(a, 1)", "lower": {"csv": "a"}}, "invalid_request", "command"),
    ],
)
def test_where_the_theory_does_not_apply_the_cause_is_named(observation, code, words):
    observation = observation if isinstance(observation, str) else {"name": "x", **observation}
    faulty = model({"a": {"lower": 0, "upper": 1}}, observation)
    fault = refusal(prior, faulty, prior="jeffreys", points={"a": 0.2})
    assert (fault.code, words in fault.detail) == (code, True), fault
    assert fault.pointer.startswith("/model/observations/0")


def test_a_row_at_time_zero_adds_nothing_to_a_saturating_curve():
    found, expected = (
        information(model({"r": {}}, "n ~ poisson(-expm1(-r * t) / r)", t=t), points={"r": [0, 2]})
        for t in ([0, 1, 2], [1, 2])
    )
    assert not found.failures
    assert_close(found.information, expected.information, 1e-14)


def test_a_shape_at_or_below_minus_one_half_is_null():
    gev = model({"xi": {}}, "x ~ gev(0, 1, xi)")
    answer = prior(gev, prior="jeffreys", points={"xi": [-0.7, -0.5, -0.49]})
    assert np.isnan(answer.log_prior).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("mean", "unseen"),
    [
        ("a + 2 * b + c * z", "(a by +1, b by -0.5)"),
        ("a + b * z + c * (1 - z)", "(a by +1, b by -1, c by -1)"),
        ("a + b * z + 0 * c", "a change in c"),
    ],
)
def test_singular_information_names_what_the_data_cannot_see(mean, unseen):
    aliased = model({"a": {}, "b": {}, "c": {}}, f"y ~ normal({mean}, 1)", z=[0, 1, 1, 0])
    fault = refusal(prior, aliased, "a", points={"a": 0, "b": 0, "c": 0})
    assert (fault.code, unseen in fault.detail) == ("singular_information", True), fault
