import codecs
import csv
import io
import json
import re

import numpy as np
import pytest

from app.catalogue import QUESTIONS
from app.service.guard import hosts_to_allow
from solvers.spec import limits
from tests.helpers import NORMAL, assert_close, lhc, on

# Characteristics keep mu - sigma, and meet this surface only where that is negative.
WITH_NULLS = {
    "model": NORMAL,
    "interest": "mu + 2 * sigma",
    "prior": on("mu + 2 * sigma = 0"),
    "grid": {"sigma": [1, 4], "mu": [-5, -2, 2]},
    "include": ["density", "foot"],
}
DENSITY = np.array([[2, 1, np.nan], [3 / 4, 1 / 2, 1 / 6]])


def problem_of(response, status):
    assert response.status_code == status
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()


def test_json_has_nulls_with_their_cause(service):
    answer = service.client.post("/v1/prior", json=WITH_NULLS).json()
    assert answer["axes"] == {"sigma": [1, 4], "mu": [-5, -2, 2]}
    assert answer["log_prior"][0][2] is None
    assert_close(np.array(answer["log_prior"], float), np.log(DENSITY))
    assert_close(np.array(answer["foot"]["sigma"], float), DENSITY * [[1], [4]])
    assert answer["failures"]["misses_surface"]["example"] == {"mu": 2, "sigma": 1}
    assert answer["warnings"] == []
    assert 0 < answer["error_estimate"] <= 1e-6


def test_npz_and_csv_hold_the_same_numbers_as_json(service):
    plain, npz, text = (
        service.client.post("/v1/prior", json=WITH_NULLS, params={"format": form})
        for form in ("json", "npz", "csv")
    )
    answer, arrays = plain.json(), np.load(io.BytesIO(npz.content))
    rows = list(csv.DictReader(io.StringIO(text.text)))
    for name, values in [("log_prior", answer["log_prior"]), ("foot.mu", answer["foot"]["mu"])]:
        values = np.array(values, float)
        np.testing.assert_array_equal(arrays[name], values)
        np.testing.assert_array_equal([float(row[name] or "nan") for row in rows], values.ravel())
    assert arrays["axes.mu"].tolist() == [-5, -2, 2]
    assert arrays["error_estimate"] == answer["error_estimate"]
    assert json.loads(arrays["metadata"].item())["failures"] == answer["failures"]
    assert [float(row["sigma"]) for row in rows] == [1, 1, 1, 4, 4, 4]
    assert [row["failure"] for row in rows] == ["", "", "misses_surface", "", "", ""]


def test_a_matrix_in_csv_has_a_column_per_entry(service):
    request = {"model": NORMAL, "grid": {"mu": 1, "sigma": 2}}
    text = service.client.post("/v1/information?format=csv", json=request).text
    assert text.splitlines() == [
        "information[mu][mu],information[mu][sigma],information[sigma][mu],information[sigma][sigma],failure",
        "0.25,0.0,0.0,0.5,",
    ]


def test_a_large_answer_arrives_whole_and_leaves_no_file(service):
    axis = {"start": 1, "stop": 2, "num": 700}
    chosen = {"kind": "expression", "log_density": "mu / sigma"}
    request = {"model": NORMAL, "prior": chosen, "grid": {"mu": axis, "sigma": axis}}
    text = service.client.post("/v1/prior?format=csv", json=request).text
    mu, sigma, value = np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1, usecols=(0, 1, 2)).T
    assert len(value) == 700**2
    assert_close(value, mu / sigma, 1e-15)
    assert not list(service.temporary.glob("matchprior-*"))


def test_the_echoed_prior_gives_the_same_prior(service):
    request = {"model": lhc(), "interest": "s", "points": {"s": [0, 20], "b": 3, "eps": 1}}
    first = service.client.post("/v1/prior", json=request).json()
    assert first["prior"]["boundary"] == {"surface": "s = 1", "value": "independence"}
    assert (
        service.client.post("/v1/prior", json=request | {"prior": first["prior"]}).json() == first
    )


def test_every_example_in_the_openapi_page_works(service):
    spec, tried = service.client.get("/openapi.json").json(), set()
    for path in (f"/v1/{question.name}" for question in QUESTIONS):
        shown = spec["paths"][path]["post"]["requestBody"]["content"]["application/json"][
            "examples"
        ]
        assert shown
        for name, example in shown.items():
            answer = service.client.post(path, json=example["value"]).raise_for_status().json()
            assert (answer.get("failures", {}), answer["warnings"]) == ({}, [])
            tried.add(name)
    assert tried == set(service.client.get("/v1/examples").json())
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(spec)))
    assert referred <= set(spec["components"]["schemas"])


def test_health_and_families(service):
    assert service.health()["device"] == "cpu"
    assert list(service.client.get("/v1/families").json()["gamma"]["arguments"]) == [
        "shape",
        "rate",
    ]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", "invalid_json"),
        (b'{"model": 1, "model": 2}', "invalid_json"),
        (json.dumps(WITH_NULLS | {"tolerance": float("nan")}).encode(), "invalid_request"),
        (json.dumps(WITH_NULLS | {"tolerance": 10**400}).encode(), "invalid_request"),
        (b'{"tolerance": NaN}' + b" " * 2**20, "invalid_json"),
        (b"[" * 100_000, "invalid_json"),
        (b'{"\\ud800": 1}', "unknown_field"),
        (json.dumps(WITH_NULLS | {"interest": "\ud800"}).encode(), "invalid_request"),
        (json.dumps(WITH_NULLS | {"grid": {"\ud800": 1}}).encode(), "unknown_name"),
        (b"[1]", "invalid_request"),
        (b"null", "invalid_request"),
        (json.dumps(WITH_NULLS | {"interest": "sigam"}).encode(), "unknown_name"),
        (json.dumps(WITH_NULLS | {"include": ["x" * 10**6]}).encode(), "invalid_request"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_gets_a_short_problem(service, body, code):
    response = service.client.post("/v1/prior", content=body)
    assert problem_of(response, 422)["code"] == code
    assert len(response.content) < 1000


@pytest.mark.parametrize("padding", [0, 2**20])
def test_a_short_or_long_body_may_have_a_byte_order_mark(service, padding):
    body = codecs.BOM_UTF8 + json.dumps(WITH_NULLS).encode() + b" " * padding
    assert service.client.post("/v1/prior", content=body).status_code == 200


def test_wrong_routes_methods_and_formats_get_problems(service):
    assert problem_of(service.client.get("/v1/nothing"), 404)["code"] == "not_found"
    assert "fromat" in problem_of(service.client.post("/v1/prior?fromat=csv"), 422)["detail"]
    assert problem_of(service.client.get("/v1/prior"), 405)["code"] == "method_not_allowed"
    assert (
        "'npz'" in problem_of(service.client.post("/v1/prior?format=xls", json={}), 422)["detail"]
    )


def test_too_large_a_body_is_refused_with_or_without_a_length(service):
    body = b" " * (limits.BODY_BYTES + 1)
    for content in (body, iter([body])):
        response = service.client.post("/v1/prior", content=content)
        assert problem_of(response, 413)["code"] == "body_too_large"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example:8000"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused(service, headers, status):
    assert service.client.get("/healthz", headers=headers).status_code == status


def test_it_listens_on_loopback_only(service):
    listening = [c.laddr.ip for c in service.process.net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


def test_beyond_loopback_hosts_are_checked_only_when_named():
    assert hosts_to_allow(["0.0.0.0"], []) == []
    assert {"localhost", "stats.example"} <= set(hosts_to_allow(["0.0.0.0"], ["stats.example"]))


NO_PRIOR = {
    "model": NORMAL,
    "interest": "mu + sigma^2 / 2",
    "prior": {"kind": "matching", "order": 2},
    "points": {"mu": [1], "sigma": [2]},
}


def test_a_refusal_carries_the_same_evidence_as_the_verdict(service):
    answer = service.client.post("/v1/existence", json=NO_PRIOR).json()
    problem = problem_of(service.client.post("/v1/prior", json=NO_PRIOR), 422)
    assert (answer["verdict"], problem["code"]) == ("none", "no_such_prior")
    assert problem["evidence"]["defect"] == pytest.approx(answer["evidence"]["defect"], rel=1e-9)
    assert problem["evidence"]["probes"][0] == answer["prior"]["reference"]
    as_table = service.client.post("/v1/existence", json=NO_PRIOR, params={"format": "csv"})
    assert problem_of(as_table, 422)["code"] == "invalid_query"


def test_csv_columns_name_the_interest_and_the_level(service):
    request = NO_PRIOR | {"interest": ["mu", "sigma"], "prior": "jeffreys", "levels": [0.5]}
    text = service.client.post("/v1/check", json=request, params={"format": "csv"}).text
    (row,) = csv.DictReader(io.StringIO(text))
    assert_close(float(row["residual[sigma]"]), -np.sqrt(0.5))
    assert_close(float(row["coverage_error[sigma][0.5]"]), -np.sqrt(0.25 / np.pi))
