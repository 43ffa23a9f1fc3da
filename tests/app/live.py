"""A real server process on loopback."""

import os
import socket
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

COMMAND = [sys.executable, "-m", "app"]


class Service(NamedTuple):
    client: httpx.Client
    process: psutil.Process
    temporary: Path

    def workers(self):
        children = (p for p in self.process.children() if p.status() != psutil.STATUS_ZOMBIE)
        return [p for p in children if "spawn_main" in " ".join(p.cmdline())]

    def job_workers(self):
        return [worker for worker in self.workers() if worker.nice() > self.process.nice()]

    def submit(self, question, request, query="", **headers):
        headers = {"Prefer": "respond-async", **headers}
        accepted = self.client.post(f"/v1/{question}{query}", json=request, headers=headers)
        assert accepted.status_code == 202
        return accepted.headers["Location"]

    def status(self, job):
        return self.client.get(job).raise_for_status().json()

    def result(self, job):
        wait_until(lambda: self.status(job)["state"] not in ("queued", "running"))
        return self.client.get(f"{job}/result")

    def logs(self):
        return (self.temporary / "log").read_text()

    def health(self):
        return self.client.get("/healthz", timeout=5).json()


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(**settings):
    return os.environ | {
        f"MATCHPRIOR_{name.upper()}": str(value) for name, value in settings.items()
    }


@contextmanager
def running_service(*options, **settings):
    port = free_port()
    with tempfile.TemporaryDirectory() as temporary:
        env = environment(**{"state_dir": temporary, **settings}) | {"TMPDIR": temporary}
        with Path(temporary, "log").open("w") as log:
            command = [*COMMAND, "serve", "--port", str(port), *options]
            process = psutil.Popen(command, env=env, stdout=log, stderr=log)

        def is_listening():
            assert process.poll() is None, Path(temporary, "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(is_listening)
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}", timeout=200, trust_env=False
            ) as client:
                yield Service(client, process, Path(temporary))
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait(30)
