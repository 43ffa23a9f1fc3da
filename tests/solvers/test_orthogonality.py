"""Relative information, the orthogonality index, and other coordinates."""

import numpy as np
import pytest
from numpy.polynomial.legendre import leggauss
from scipy import integrate, linalg, stats

from tests.helpers import NORMAL, POSITIVE, assert_close, information, lhc, on, prior, refusal

POINTS = {"s": [10.0, 0.5, 30.0], "b": [3.0, 1.0, 6.0], "eps": [1.0, 0.4, 2.0]}
REGION = {"s": [0.1, 50], "b": [0.1, 5], "eps": [0.7, 0.9]}
SCALED = {"psi": "s", "l1": "b", "l2": "s * eps"}


def share(s, b, eps, t=33.0, u=100.0):
    """The LHC model's relative information, with any channels on the last axis."""
    rate = eps * s + b
    return (eps**2 / (rate + b / t + s**2 * eps / u)).sum(-1) / (eps**2 / rate).sum(-1)


def columns(points):
    return (np.array(points[name], ndmin=1)[:, None] for name in ("s", "b", "eps"))


def test_relative_information_is_one_over_the_product_of_the_diagonals():
    answer = information(lhc(), interest="s", points=POINTS)
    assert_close(answer.relative_information, share(*columns(POINTS)), 1e-13)
    assert answer.interest == "s"
    assert answer.orthogonality_index is None
    same = information(lhc(), interest="log(s)", points=POINTS)
    assert_close(same.relative_information, answer.relative_information, 0)


def test_an_element_of_a_vector_can_be_the_interest():
    model = lhc([33.0, 20.0, 15.0, 40.0], [100.0, 50.0, 70.0, 20.0])
    answer = information(model, interest="b[2]", grid={"s": [1, 5], "b": [1, 2, 3, 4], "eps": 0.7})
    inverse = np.linalg.inv(answer.information)
    expected = 1 / (answer.information[:, 3, 3] * inverse[:, 3, 3])
    assert_close(answer.relative_information, expected, 1e-13)


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_several_interests_get_the_matrix_form(unit):
    design = np.random.default_rng(0).normal(1, size=(9, 4)) * [1, 1, 1, unit]
    model = {
        "parameters": {"beta": {"size": 4}},
        "constants": {"X": design},
        "observations": ["y ~ normal(X @ beta, 1)"],
    }
    answer = information(model, interest=["beta[3]", "beta[1]"], grid={"beta": 0})
    whole = (design.T @ design)[np.ix_([3, 1, 0, 2], [3, 1, 0, 2])]
    a, b, c = whole[:2, :2], whole[:2, 2:], whole[2:, 2:]
    determinant = np.sqrt(a[0, 0] * a[1, 1] - a[0, 1] ** 2)
    adjugate = np.array([[a[1, 1], -a[0, 1]], [-a[0, 1], a[0, 0]]]) + determinant * np.eye(2)
    inverse_root = adjugate / determinant / np.sqrt(np.trace(a) + 2 * determinant)
    expected = np.eye(2) - inverse_root @ b @ linalg.solve(c, b.T) @ inverse_root
    assert_close(answer.relative_information, expected, 1e-10)


def test_an_interest_that_is_no_parameter_leaves_the_matrix_and_says_why():
    answer = information(NORMAL, interest="mu / sigma", grid={"mu": 1, "sigma": 2})
    assert answer.relative_information is None
    assert "reparameterisation" in answer.warnings[0]
    assert_close(answer.information, np.diag([0.25, 0.5]))


def test_a_singular_matrix_is_given_without_its_relative_information():
    model = {"parameters": {"a": {}, "v": {}}, "observations": ["x ~ normal([a * v, v], 1)"]}
    answer = information(model, interest="a", points={"a": 2, "v": [0, 1]})
    assert_close(answer.information[0], [[0, 0], [0, 5]])
    assert_close(answer.relative_information, [np.nan, 0.2])
    assert answer.failures["singular_information"].count == 1


def test_new_coordinates_follow_the_jacobian_rule():
    points = POINTS | {"s": [10.0, 1e-7, 0.0]}
    old = information(lhc(), points=points).information
    answer = information(lhc(), interest="s", points=points, reparameterisation=SCALED)
    assert answer.parameters == ["psi", "l1", "l2"]
    assert answer.interest == "psi"
    for k, (s, eps) in enumerate(zip(points["s"][:2], points["eps"], strict=False)):
        back = np.array([[1, 0, 0], [0, 1, 0], [-eps / s, 0, 1 / s]])
        new = back.T @ old[k] @ back
        scale = np.sqrt(np.outer(np.diag(new), np.diag(new)))
        assert_close(answer.information[k] / scale, new / scale, 1e-12)
        expected = 1 / (new[0, 0] * np.linalg.inv(old[k])[0, 0])
        assert answer.relative_information[k] == pytest.approx(expected, rel=1e-10)
    assert np.isnan(answer.information[2]).all()
    assert answer.failures["singular_map"].count == 1


def test_a_map_may_hold_vectors_and_name_the_interest_anew():
    model, grid = lhc([33.0, 20.0], [100.0, 50.0]), {"s": 4, "b": [3, 2], "eps": [1, 0.5]}
    new = {"signal": "sqrt(s)", "logs": "log(b)", "eps": "eps"}
    answer = information(model, interest="signal", grid=grid, reparameterisation=new)
    assert answer.parameters == ["signal", "logs[0]", "logs[1]", "eps[0]", "eps[1]"]
    expected = share(
        4, np.array([3, 2]), np.array([1, 0.5]), np.array([33, 20]), np.array([100, 50])
    )
    assert_close(answer.relative_information, expected, 1e-13)


@pytest.mark.parametrize(
    ("new", "code"),
    [
        ({"psi": "s", "l1": "b", "l2": "s * exp(b)"}, "singular_map"),
        ({"psi": "s", "l1": "b * eps / 3", "l2": "log(b) + log(eps)"}, "singular_map"),
        ({"psi": "s", "l1": "b"}, "singular_map"),
        ({"psi": "s", "l1": "b", "l2": "t"}, "singular_map"),
        ({"l1": "b", "psi": "s", "l2": "eps"}, "invalid_request"),
    ],
)
def test_a_map_that_cannot_serve_is_refused(new, code):
    for where in ({"points": POINTS}, {"region": REGION | {"eps": 1}}):
        refused = refusal(information, lhc(), interest="s", reparameterisation=new, **where)
        assert refused.code == code
        assert refused.pointer.startswith("/reparameterisation")


def test_the_feet_of_the_characteristics_are_orthogonal_coordinates():
    step, centre = 1e-4, np.array([10.0, 3.0, 0.8])
    stencil = centre + step * np.vstack([np.eye(3), -np.eye(3)])
    points = dict(zip(POINTS, stencil.T, strict=True))
    foot = prior(lhc(), "s", on("s = 1"), points=points, include=["foot"], tolerance=1e-11).foot
    slopes = [(foot[name][:3] - foot[name][3:]) / (2 * step) for name in ("b", "eps")]
    # To first order about the centre, which is all that the information there depends on.
    feet = {f"foot{k}": f"{row.tolist()} @ [s, b, eps]" for k, row in enumerate(slopes)}
    at = dict(zip(POINTS, centre, strict=True))
    assert information(lhc(), interest="s", grid=at).relative_information < 0.95
    answer = information(lhc(), grid=at, reparameterisation={"s": "s", **feet})
    assert_close(answer.relative_information, 1, 1e-10)


def test_the_invariants_that_label_the_feet_are_orthogonal_everywhere():
    new = {"s": "s", "l1": "log(eps * s + b) + t * log(b)", "l2": "eps * s + b + t * b + u * eps"}
    answer = information(lhc(), reparameterisation=new, points=POINTS, region=REGION)
    assert_close(answer.relative_information, np.ones(3), 1e-10)
    assert_close(answer.orthogonality_index, 1, 1e-10)


def test_the_index_is_the_mean_over_the_region():
    nodes, weights = leggauss(120)
    axes = [low + (high - low) * (nodes + 1) / 2 for low, high in REGION.values()]
    values = share(*(axis[..., None] for axis in np.meshgrid(*axes, indexing="ij")))
    expected = values @ weights @ weights @ weights / 8
    answer = information(lhc(), interest="s", region=REGION, tolerance=1e-8)
    assert abs(answer.orthogonality_index - expected) <= answer.index_error <= 1e-8
    assert answer.information is None
    assert not answer.failures


@pytest.mark.parametrize(
    ("weight", "ends", "distribution"),
    [
        ("1 / s", [1e-6, 1e6], stats.loguniform(1e-6, 1e6)),
        ("1 / sqrt(s)", [0, 50], stats.powerlaw(0.5, scale=50)),
        ("exp(-((s - 20) / 0.01)^2 / 2)", [0, 1000], stats.norm(20, 0.01)),
        ("s^2 * exp(-s)", [0, 1e4], stats.gamma(3)),
        ("where(s < 7, 3, 0)", [0, 50], stats.uniform(0, 7)),
    ],
)
def test_the_weight_is_normalised_however_it_is_spread(weight, ends, distribution):
    def at(chance):
        return share(distribution.ppf(chance), np.array([3.0]), np.array([1.0]))

    answer = information(lhc(), interest="s", region={"s": ends, "b": 3, "eps": 1}, weight=weight)
    assert_close(answer.orthogonality_index, integrate.quad(at, 0, 1, epsabs=1e-9)[0])
    assert answer.index_error <= 1e-6


def test_the_index_of_ten_channels_is_sampled_with_its_error():
    t, u, random = np.linspace(33, 15, 10), np.linspace(100, 53, 10), np.random.default_rng(0)
    unit = stats.qmc.Sobol(21, rng=random).random(2**17)
    s, b, eps = 0.1 + 49.9 * unit[:, :1], 0.1 * 50 ** unit[:, 1:11], 0.7 + 0.2 * unit[:, 11:]
    fields = {"region": REGION, "weight": "1 / prod(b)", "tolerance": 1e-4}
    answer = information(lhc(t, u), interest="s", **fields)
    assert abs(answer.orthogonality_index - share(s, b, eps, t, u).mean()) <= answer.index_error


def test_the_index_of_several_interests_is_a_matrix():
    region = {"s": [1, 2], "b": 3, "eps": 1}
    answer = information(lhc(), interest=["b", "s"], region=region, grid=region | {"s": 1.5})
    assert_close(answer.orthogonality_index, answer.relative_information, 1e-3)
    assert answer.orthogonality_index.shape == (2, 2)


@pytest.mark.parametrize(
    ("fields", "code", "pointer"),
    [
        (
            {"weight": "1 / s", "region": {"s": [0, 9], "b": 3, "eps": 1}},
            "invalid_weight",
            "/weight",
        ),
        ({"weight": "s - 3"}, "invalid_weight", "/weight"),
        ({"weight": "0 * s"}, "invalid_weight", "/weight"),
        ({"region": REGION | {"b": [5, 1]}}, "invalid_region", "/region/b"),
        ({"region": REGION | {"b": [1, 2, 3]}}, "invalid_region", "/region/b"),
        ({"region": REGION | {"b": [-1, 2]}}, "out_of_bounds", "/region/b"),
        ({"region": {"s": [1, 2]}}, "invalid_points", "/region"),
        ({"region": {"s": 1, "b": 1, "eps": 1}}, "invalid_region", "/region"),
        ({"interest": None}, "interest_needed", "/interest"),
        ({"interest": "s * eps"}, "parameter_needed", "/interest"),
    ],
)
def test_an_index_that_has_no_meaning_is_refused(fields, code, pointer):
    refused = refusal(information, lhc(), **{"interest": "s", "region": REGION} | fields)
    assert (refused.code, refused.pointer) == (code, pointer)


def test_weight_where_the_model_is_invalid_is_never_dropped():
    model = {"parameters": {"a": {}, "b": POSITIVE}, "observations": ["x ~ gamma(a, b)"]}
    refused = refusal(information, model, interest="a", region={"a": [-1, 3], "b": 1})
    assert refused.code == "invalid_model"
    assert "25.0" in refused.detail


def test_a_dip_that_cubature_steps_over_is_found():
    observations = ["y ~ binomial(10, inv_logit([a, a + b]))", "z ~ normal([a, b], 1)"]
    model = {"parameters": {"a": {}, "b": {}}, "observations": observations}

    def loss(a):
        rate = 10 * stats.logistic.pdf(a)
        return rate**2 / ((2 * rate + 1) * (rate + 1))

    answer = information(model, interest="a", region={"a": [-100, 300], "b": 0})
    assert_close(answer.orthogonality_index, 1 - integrate.quad(loss, -40, 40)[0] / 400)


def test_a_correlated_weight_is_followed():
    def index(region, weight):
        return information(
            lhc([33.0, 20.0], [100.0, 50.0]), interest="s", region=region, weight=weight
        )

    ridge = "exp(-((s - 8)^2 + (b[0] - 8)^2 - 1.6 * (s - 8) * (b[0] - 8)) / 0.72)"
    region = {"s": [0, 20], "b": 3, "b[0]": [0.1, 20], "eps": 1}
    sampled = index(region | {"eps": [1 - 1e-9, 1 + 1e-9]}, ridge)
    assert_close(
        sampled.orthogonality_index,
        index(region, ridge).orthogonality_index,
        sampled.index_error + 1e-6,
    )


def test_the_weight_may_be_jeffreys_prior():
    named, written = (
        information(lhc(), interest="s", region=REGION, weight=weight).orthogonality_index
        for weight in ("jeffreys", "sqrt(eps / (b * (eps * s + b)))")
    )
    assert_close(named, written, 1e-9)


def test_cancellation_in_a_jacobian_is_counted():
    model = {"parameters": {"a": {}, "b": {}}, "observations": ["x ~ normal([a, b], 1)"]}
    b, new = np.array([0.0, 10, 25, 36]), {"a": "a", "p": "exp(b) / (1 + exp(b))"}
    answer = information(model, reparameterisation=new, points={"a": 0, "b": b})
    assert_close(answer.information[:, 1, 1] * stats.logistic.pdf(b) ** 2, [1, 1, np.nan, np.nan])
