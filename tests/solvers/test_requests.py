"""Where to evaluate, and what is refused."""

import numpy as np
import pytest

from solvers.spec import limits
from tests.helpers import NORMAL, POSITIVE, assert_close, information, lhc, on, prior, refusal

DIGITS = {"kind": "expression", "log_density": "s + 10 * b[0] + 100 * b[1] + 1000 * sum(eps)"}


def digits(**where):
    return prior(lhc([33, 20], [100, 50]), None, DIGITS, **where)


def test_a_grid_has_one_dimension_per_axis_and_elements_override_vectors():
    answer = digits(grid={"b[1]": [4, 5, 6], "eps": [1, 2], "b": 3, "s": {"values": [0, 1]}})
    assert list(answer.axes) == ["b[1]", "s"]
    assert_close(answer.log_prior, [[3430, 3431], [3530, 3531], [3630, 3631]])


def test_an_axis_for_a_vector_moves_every_element():
    axis = {"start": 1, "stop": 4, "num": 3, "spacing": "log"}
    assert_close(digits(grid={"s": 0, "b": axis, "eps": 0}).log_prior, [110, 220, 440])


def test_a_grid_with_no_axis_gives_one_number():
    assert digits(grid={"s": 1, "b": 2, "eps": 0}).log_prior.tolist() == 221


def test_points_take_columns_rows_and_shared_numbers():
    answer = digits(points={"s": [1, 2], "b": [[3, 4], [5, 6]], "b[0]": [7, 8], "eps": 1})
    assert answer.axes == {}
    assert_close(answer.log_prior, [2471, 2682])


POINT = {"mu": 0, "sigma": 1}
HUGE = {"start": 1, "stop": 2, "num": 10**6}


def observed(*observations):
    return {"model": NORMAL | {"observations": list(observations)}}


def with_model(**fields):
    return {"model": NORMAL | fields}


def with_mu(**fields):
    return with_model(parameters={"mu": fields, "sigma": POSITIVE})


def on_grid(**entries):
    return {"points": None, "grid": POINT | entries}


def given(*rows):
    return with_model(observations=None, information=list(rows))


@pytest.mark.parametrize(
    ("change", "pointer", "mentions"),
    [
        ({"tolerence": 1}, "/tolerence", "not a field"),
        ({"tolerance": 0}, "/tolerance", "greater than"),
        ({"interest": None}, "/interest", "needs an `interest`"),
        ({"interest": "3"}, "/interest", "constant"),
        ({"interest": "mu - mu"}, "/interest", "no gradient"),
        ({"interest": "[mu, sigma]"}, "/interest", "one number"),
        ({"interest": "x" * (limits.EXPRESSION_CHARACTERS + 1)}, "/interest", "limit"),
        ({"intrest": "mu"}, "/intrest", "Did you mean 'interest'"),
        (with_model(constants={"x": [1, 2, 3]}), "/model/observations/0", "`count`"),
        (given(["1 / sigma^2", 0.1], [0, "2 / sigma^2"]), "/model/information/0/1", "symmetric"),
        (observed("x ~ normal(mean=mu, sd=sigma)"), "/model/observations/0", "without names"),
        (observed("x ~ dlnorm(mu, sigma)"), "/model/observations/0", "Write lognormal"),
        (observed("x ~ log_gamma(mu, sigma)"), "/model/observations/0", "here. Choose from"),
        ({"prior": "jefreys"}, "/prior", "'jeffreys'"),
        ({"prior": {"order": 3}}, "/prior/order", "first or second"),
        ({"prior": "expression"}, "/prior", "`density`"),
        ({"prior": {"kind": "flat", "boundary": {}}}, "/prior/boundary", "not a field"),
        ({"prior": on("mu")}, "/prior/boundary/surface", "equation"),
        ({"prior": on("1 = 2")}, "/prior/boundary/surface", "no parameter"),
        ({"prior": on("mu = 0", "jefreys")}, "/prior/boundary/value", "not declared"),
        ({"prior": {"reference": {"sigma": -1}}}, "/prior/reference/sigma", "outside"),
        ({"prior": {"reference": {"a/b": 1}}}, "/prior/reference/a~1b", "not a parameter"),
        ({"points": None}, "", "exactly one"),
        ({"points": {"mu": 0}}, "/points", "sigma"),
        ({"points": {"mu": [1, 2], "sigma": [1]}}, "/points/sigma", "equal length"),
        ({"points": {"mu": [[1], [2]], "sigma": 1}}, "/points/mu", "one number per point"),
        ({"points": {"mu": [], "sigma": 1}}, "/points/mu", "at least 1"),
        ({"points": {"mu": [1, "2"], "sigma": 1}}, "/points/mu/1", "number"),
        ({"points": {"mu": [1, np.nan], "sigma": 1}}, "/points/mu/1", "finite"),
        ({"points": {"mu": [True], "sigma": 1}}, "/points/mu/0", "number"),
        (on_grid(sigma={"start": -1, "stop": 1, "num": 3}), "/grid/sigma", "outside"),
        (on_grid(mu={"start": 0, "stop": 1}), "/grid/mu/num", "required"),
        (on_grid(mu={"start": 0, "stop": 1, "num": 2, "spacing": "log"}), "/grid/mu", "positive"),
        (on_grid(mu=HUGE, sigma=HUGE), "/grid", "limit"),
        (on_grid(mu=HUGE, sigma=list(range(1, 20))) | {"include": ["foot"]}, "/grid", "limit"),
        (with_mu(lower=1, upper=1), "/model/parameters/mu", "less than"),
        (with_mu(size=10**9), "/model/parameters/mu/size", "limit"),
        (with_mu(size=limits.PARAMETERS), "/model/parameters", "limit"),
        (
            with_mu(size=2) | {"interest": "mu[0]", "points": {"mu": [1, 2], "sigma": 1}},
            "/points/mu",
            "row",
        ),
        (with_model(parameters={"a b": {}}), "/model/parameters/a b", "letters"),
        (with_model(constants={f"c{i}": 1 for i in range(10**5)}), "/model/constants", "limit"),
        (with_model(constants={"mu": 1}), "/model/constants/mu", "twice"),
        (with_model(constants={"X": [[1, 2], [3]]}), "/model/constants/X", "equal length"),
        (with_model(definitions={"a": "c", "c": "1"}), "/model/definitions/a", "not declared"),
        (with_model(information=[[1, 0], [0, 1]]), "/model", "exactly one"),
        (given([1]), "/model/information", "square"),
        (given([1, 0.5], [0, 1]), "/model/information/0/1", "symmetric"),
        (given([1, "1e-3 * sigma"], [0, 1]), "/model/information/0/1", "symmetric"),
        (given([1, 2], [2, 1]), "/model", "not positive definite"),
        (observed("normal(mu, sigma)"), "/model/observations/0", "~"),
        (observed("x ~ Normal(mu, sigma)"), "/model/observations/0", "'normal'"),
        (observed("x ~ normal(mu)"), "/model/observations/0", "normal(mu, sigma)"),
        (observed("mu ~ normal(0, sigma)"), "/model/observations/0", "`prior`"),
        (observed("x ~ normal(0, sigma)"), "/model/parameters/mu", "singular"),
        (observed("x ~ normal(mu + sigma, 1)"), "/model", "singular"),
        (observed("x ~ normal(mu, -sigma)"), "/model/observations/0", "must be positive"),
        (observed("x ~ binomial(sigma, inv_logit(mu))"), "/model/observations/0", "support moves"),
        (observed("x ~ binomial(2.5, inv_logit(mu / sigma))"), "/model/observations/0", "whole"),
        (observed("x ~ normal([mu, 1], [sigma, 1, 2])"), "/model/observations/0", "do not match"),
        (
            observed({"name": "x", "distribution": "normal(m, 1)"}),
            "/model/observations/0/distribution",
            "'m'",
        ),
        (
            observed({"name": "x", "distribution": "normal(mu, sigma)", "count": 0}),
            "/model/observations/0/count",
            "1",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_request_is_refused_with_its_field_and_cause(change, pointer, mentions):
    refused = refusal(prior, **{"model": NORMAL, "interest": "mu", "points": POINT} | change)
    assert (refused.status, refused.pointer) == (422, pointer)
    assert mentions in refused.detail


def test_a_dense_model_past_the_limit_is_refused_before_it_is_compiled():
    size = limits.SHARED_PARAMETERS + 1
    model = {"parameters": {"v": {"size": size}}, "observations": ["x ~ normal(v + sum(v), 1)"]}
    assert refusal(information, model, points={"v": 1}).code == "limit_exceeded"
