import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from app.formats import Format
from app.jobs.store import Store
from app.logs import JsonLines
from tests.app.live import COMMAND, environment, free_port, running_service
from tests.app.test_command import run

ROOT, FIRST, SECOND = Path(__file__).parents[2], "first-key-0123456789", "second-key-0123456789"
PRIVATE = {
    "model": {"parameters": {"secret": {}}, "observations": ["x ~ normal(secret, 1)"]},
    "points": {"secret": [31415.9]},
}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def shared():
    with running_service(workers=1, job_workers=1, api_keys=f"{FIRST}, {SECOND}") as service:
        yield service


def test_everything_but_health_and_the_manual_needs_a_key(shared):
    for path in "/v1/jobs", "/v1/families", "/metrics", "/nothing":
        for headers in {}, bearer("wrong"), bearer(FIRST[:-1]), {"Authorization": f"Basic {FIRST}"}:
            refused = shared.client.get(path, headers=headers)
            assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert shared.client.post("/v1/information", json=PRIVATE).json()["code"] == "unauthorized"
    assert shared.health()["status"] == "ok"
    assert shared.client.get("/openapi.json").json()["security"]


def test_a_job_is_its_owners_alone_and_the_logs_and_metrics_hold_nothing_of_it(shared, tmp_path):
    (path := tmp_path / "request.json").write_text(json.dumps(PRIVATE))
    asking = "information", path, "--job", "--url", shared.client.base_url
    assert "MATCHPRIOR_API_KEY" in run(*asking).stderr
    assert run(*asking, env={"MATCHPRIOR_API_KEY": FIRST}).exit_code == 0
    (own,) = shared.client.get("/v1/jobs", headers=bearer(FIRST)).json()
    job = f"/v1/jobs/{own['id']}"
    assert shared.client.get(f"{job}/result", headers=bearer(FIRST)).status_code == 200
    assert shared.client.get("/v1/jobs", headers=bearer(SECOND)).json() == []
    for method, path in ("GET", job), ("GET", f"{job}/result"), ("DELETE", f"{job}?forget=true"):
        assert shared.client.request(method, path, headers=bearer(SECOND)).status_code == 404
    same = {"Idempotency-Key": "matchprior"} | bearer(SECOND)
    assert shared.submit("information", PRIVATE, **same) != job

    shared.client.post("/v1/prior?secret=1", json=PRIVATE, headers=bearer(FIRST))
    shared.client.get("/secret", headers=bearer(FIRST))
    metrics = shared.client.get("/metrics", headers=bearer(FIRST)).text
    samples = [s for family in text_string_to_metric_families(metrics) for s in family.samples]
    values = {(s.name, *s.labels.values()): s.value for s in samples}
    assert values["matchprior_requests_total", "POST", "/v1/prior", "422"] == 1
    assert values["matchprior_jobs", "done"] >= 1
    lines = list(map(json.loads, shared.logs().splitlines()))
    assert any(line.get("route") == "/v1/jobs/{id}/result" for line in lines)
    for private in "secret", "31415", FIRST, own["id"]:
        assert private not in shared.logs() + metrics
    assert FIRST.encode() not in (shared.temporary / "service.sqlite").read_bytes()


def test_a_fault_is_logged_by_its_place_and_not_by_its_text():
    try:
        float("".join(["sec", "ret"]))
    except ValueError:
        record = logging.LogRecord("other", 40, "", 0, "At secret", (), sys.exc_info())
    line = JsonLines().format(record)
    assert "secret" not in line
    assert json.loads(line)["exception"] == "ValueError"
    assert "test_sharing.py" in json.loads(line)["frames"][0]


def test_a_job_does_not_run_while_its_owner_has_no_key(tmp_path):
    store = Store(tmp_path / "service.sqlite", 7, "").open()
    job = store.add("", None, "prior", Format.JSON, b"{}")
    with running_service(workers=1, state_dir=tmp_path, api_keys=FIRST) as service:
        assert service.client.get("/v1/jobs", headers=bearer(FIRST)).json() == []
    assert store.get(job).state == "queued"


@pytest.mark.parametrize(("keys", "code"), [("", b"key_needed"), ("hunter2", b"invalid_setting")])
def test_beyond_loopback_it_does_not_start_without_a_good_key(keys, code):
    command = [*COMMAND, "serve", "--host", "0.0.0.0", "--port", str(free_port())]
    ended = subprocess.run(command, env=environment(api_keys=keys), capture_output=True, timeout=60)
    assert (ended.returncode, code in ended.stderr, b"hunter2" in ended.stderr) == (1, True, False)


def test_the_image_needs_a_key_and_compose_publishes_only_the_service_on_loopback():
    assert "without-key" not in (ROOT / "Dockerfile").read_text()
    services = YAML(typ="safe").load(ROOT / "docker-compose.yml")["services"]
    for service in services.values():
        is_dask = service["command"][0] == "dask"
        assert ("--without-key" in service["command"], "ports" in service) == (not is_dask,) * 2
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
