import numpy as np
import pytest

from app.client import Client, Refusal, as_dataset
from tests.app.studies import SHORT
from tests.app.test_jobs import DATA
from tests.app.test_routes import WITH_NULLS
from tests.helpers import NORMAL, assert_close


@pytest.fixture(params=[False, True], ids=["at once", "as jobs"])
def client(request, service):
    with Client(str(service.client.base_url), jobs=request.param) as opened:
        yield opened


def test_arrays_go_in_and_come_out_with_nan_for_null(client, service):
    expected = service.client.post("/v1/prior", json=WITH_NULLS).json()
    answer = client.prior(WITH_NULLS)
    assert_close(answer.log_prior, np.array(expected["log_prior"], float), 0)
    assert set(answer.failures) == set(expected["failures"]) != set()
    request = {"model": NORMAL, "interest": "mu"}
    grid = as_dataset(client.prior(request | {"grid": {"sigma": np.arange(1, 4), "mu": range(2)}}))
    assert_close(grid.log_prior.sel(sigma=3, mu=1) - grid.log_prior.sel(sigma=1, mu=0), -np.log(3))
    points = as_dataset(client.information(request | {"points": {"mu": 0, "sigma": [1, 2]}}))
    assert_close(points.information.loc[:, "sigma", "sigma"], [2, 0.5])


def test_every_other_question_has_its_typed_answer(client, tmp_path):
    limits = client.posterior(DATA | {"data": {"x": np.array([1.0, 2, 3, 7])}})
    assert as_dataset(limits).quantiles.sel(level=0.95) == limits.quantiles[2] > 0
    assert client.predict(DATA).observation == "x"
    assert "functions {" in client.export(DATA).files["prior.stan"]
    assert client.existence({"model": NORMAL, "interest": "mu"}).verdict == "family"
    single = client.check(
        {"model": NORMAL, "interest": ["mu", "sigma"], "grid": {"mu": 0, "sigma": 1}}
    )
    assert_close(as_dataset(single).residual.loc["sigma"], 0)
    client.plot(limits, tmp_path / "limits.svg")
    assert b"<svg" in (tmp_path / "limits.svg").read_bytes()


def test_a_study_is_waited_for_and_a_refusal_is_raised(service):
    client = Client(str(service.client.base_url), progress=(shares := []).append)
    study = client.coverage(SHORT | {"seed": 77})
    assert (
        as_dataset(study).coverage.sel(prior="flat", m=2, level=0.5) == study.coverage["flat"][1, 1]
    )
    assert shares
    with pytest.raises(Refusal) as caught:
        client.posterior(DATA | {"interest": "mean"})
    assert caught.value.pointer == "/interest"
