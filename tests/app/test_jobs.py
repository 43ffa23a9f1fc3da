import csv
import json
import os
import pty
import re
import signal
import subprocess
import time

import psutil
import pytest

from app.catalogue import QUESTIONS
from tests.app.live import COMMAND, environment, running_service, wait_until
from tests.app.studies import ENDLESS, LIVES, SHORT, STUDY, undisturbed
from tests.app.test_command import run
from tests.app.test_workers import assert_serves, has_ended

POINTS = {"model": LIVES, "interest": "m", "grid": {"m": [1, 2]}}
DATA = {"model": LIVES, "interest": "m", "data": {"x": [1, 2, 3, 7]}}
REQUESTS = {
    "information": POINTS | {"region": {"m": [1, 2]}},
    "posterior": DATA,
    "predict": DATA,
    "coverage": SHORT,
    "export": DATA,
}


@pytest.mark.parametrize("question", [question.name for question in QUESTIONS])
def test_a_job_gives_what_the_route_would_have(service, question):
    request = REQUESTS.get(question, POINTS)
    job = service.submit(question, request)
    direct = service.client.post(f"/v1/{question}", json=request).raise_for_status()
    assert service.result(job).content == direct.content
    status = service.status(job)
    assert (status["state"], status["progress"], status["question"]) == ("done", 1, question)
    assert status["created"] <= status["finished"] < status["expires"]


def test_a_wrong_request_fails_with_the_routes_own_problem(service):
    for wrong in SHORT | {"truth": {"m": -1}}, {"model": 3}, SHORT | {"\ud800": 1}:
        body = json.dumps(wrong)
        direct = service.client.post("/v1/coverage", content=body)
        headers = {"Prefer": "wait=5, Respond-Async"}
        job = service.client.post("/v1/coverage", content=body, headers=headers).headers["Location"]
        stored = service.result(job)
        assert (stored.status_code, stored.json()) == (422, direct.json())
        assert service.status(job)["problem"] == direct.json()


def test_a_study_is_kept_in_every_form_and_others_in_the_one_asked_for(service):
    study = service.submit("coverage", SHORT | {"prior": None, "priors": {"=1+1": "flat"}})
    covered = service.result(study).json()["coverage"]["=1+1"]
    rows = list(csv.DictReader(service.client.get(f"{study}/result?format=csv").iter_lines()))
    assert {row["prior"] for row in rows} == {"'=1+1"}
    assert [float(r["coverage"]) for r in rows if r["sides"] == "1"] == covered[0] + covered[1]
    assert [(r["m"], r["level"]) for r in rows if r["sides"] == "2"] == [
        ("1.0", "0.95"),
        ("2.0", "0.95"),
    ]
    grid = service.submit("prior", POINTS, "?format=csv")
    assert service.result(grid).text.startswith("m,log_prior")
    assert service.client.get(f"{grid}/result?format=json").json()["code"] == "invalid_query"


def test_a_key_finds_the_same_job_until_it_is_forgotten(service):
    key = {"Idempotency-Key": "again"}
    job = service.submit("prior", POINTS, **key)
    service.result(job)
    assert service.submit("prior", POINTS, **key) == job
    assert service.submit("prior", POINTS | {"prior": "flat"}, **key) != job
    assert service.submit("prior", POINTS) != job
    assert service.submit("prior", POINTS, "?format=csv", **key) != job
    assert service.client.delete(job).json()["state"] == "done"
    service.client.delete(job, params={"forget": True}).raise_for_status()
    assert service.client.get(job).json()["code"] == "unknown_job"
    assert service.submit("prior", POINTS, **key) != job


def test_a_long_job_starves_nothing_and_cancelling_it_ends_its_workers():
    with running_service(workers=1, job_workers=1, jobs=1) as service:
        job = service.submit("coverage", ENDLESS)
        wait_until(lambda: "chunks" in service.status(job))
        assert service.client.get(f"{job}/result").json()["code"] == "job_unfinished"
        assert_serves(service)
        assert service.status(job)["state"] == "running"
        another = service.client.post("/v1/prior", json=POINTS, headers={"Prefer": "respond-async"})
        assert another.json()["code"] == "queue_full"

        (worker,) = service.job_workers()
        assert "cancelled" in run("cancel", job[-32:], "--url", service.client.base_url).stdout
        wait_until(lambda: has_ended(worker), 10)
        assert service.client.get(f"{job}/result").json()["code"] == "job_cancelled"
        assert service.result(service.submit("prior", POINTS)).status_code == 200


def test_jobs_take_turns(service):
    long = service.submit("coverage", STUDY | {"replicates": 10**7})
    wait_until(lambda: service.status(long)["chunks_done"])
    assert service.result(service.submit("prior", POINTS)).status_code == 200
    assert service.client.delete(long).json()["progress"] < 0.5


def test_a_job_survives_a_killed_worker_a_full_disk_and_a_killed_server(tmp_path):
    with running_service(workers=1, job_workers=1, state_dir=tmp_path) as service:
        kept = service.submit("prior", POINTS)
        answer, job = service.result(kept).content, service.submit("coverage", STUDY)
        wait_until(lambda: service.status(job)["chunks_done"] > 1)
        service.job_workers()[0].kill()
        done = service.status(job)["chunks_done"]
        wait_until(lambda: service.status(job)["chunks_done"] > done + 1)

        # No file of the server's can now grow past a few pages, as on a full disk.
        usual = service.process.rlimit(psutil.RLIMIT_FSIZE)
        service.process.rlimit(psutil.RLIMIT_FSIZE, (4096, usual[1]))
        wait_until(lambda: "problem" in service.status(job))
        stalled = service.status(job)
        refused = service.client.post("/v1/prior", json=POINTS, headers={"Prefer": "respond-async"})
        assert (refused.status_code, refused.json()["code"]) == (503, "no_space")
        assert (stalled["state"], stalled["problem"]["code"]) == ("running", "no_space")
        assert service.client.get(f"{kept}/result").content == answer
        service.process.rlimit(psutil.RLIMIT_FSIZE, usual)
        wait_until(lambda: service.status(job)["chunks_done"] > stalled["chunks_done"])

        before = service.status(job)
        service.process.kill()
        service.process.wait(30)
    with running_service(workers=1, job_workers=2, state_dir=tmp_path) as service:
        assert service.result(job).json() == undisturbed()
        assert service.client.get(f"{kept}/result").content == answer
        counts = dict(
            line.split()
            for line in service.client.get("/metrics").iter_lines()
            if "chunks_total" in line and line[0] != "#"
        )
        assert (
            0 < float(counts["matchprior_chunks_total"]) <= before["chunks"] - before["chunks_done"]
        )


def test_a_finished_job_expires():
    with running_service(workers=1, retention_days=3 / 86_400) as service:
        job = service.submit("prior", {})
        assert service.result(job).status_code == 422
        wait_until(lambda: service.client.get(job).status_code == 404, 10)
        assert service.client.get("/v1/jobs").json() == []


def test_the_command_shows_progress_and_resumes(tmp_path):
    (path := tmp_path / "study.json").write_text(json.dumps(STUDY))
    command, (ours, theirs) = [*COMMAND, "coverage", path, "--json"], pty.openpty()
    env = environment(job_workers=1) | {"TERM": "xterm"}
    first, shown = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=env), b""
    deadline = time.monotonic() + 120
    while not re.search(rb"[1-6]\d%", shown) and time.monotonic() < deadline:
        shown += os.read(ours, 2**16)
    first.send_signal(signal.SIGINT)
    while b"again to resume" not in shown and time.monotonic() < deadline:
        shown += os.read(ours, 2**16)
    assert first.wait(30) != 0

    second = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True)
    assert "Resuming" in second.stderr
    assert json.loads(second.stdout) == undisturbed()
    summary = run("coverage", path)
    assert "stored answer" in summary.stderr
    assert "95% interval" in summary.stdout


def test_the_command_finds_its_job_on_a_server_again(tmp_path, service):
    (path := tmp_path / "study.json").write_text(json.dumps(SHORT | {"seed": 5}))
    before, url = len(service.client.get("/v1/jobs").json()), service.client.base_url
    assert "At m = 2" in run("coverage", path, "--url", url).stdout
    run("coverage", path, "--url", url, "-o", tmp_path / "study.csv")
    assert (tmp_path / "study.csv").read_text().startswith("prior,m,sides,level,coverage")
    assert len(service.client.get("/v1/jobs").json()) == before + 1
