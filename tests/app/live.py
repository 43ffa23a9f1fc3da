"""A real server process on loopback."""

import os
import socket
import subprocess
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
        return [p for p in self.process.children() if "spawn_main" in " ".join(p.cmdline())]

    def health(self):
        return self.client.get("/healthz", timeout=5).json()


def wait_until(condition, seconds=90):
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
def running_service(**settings):
    port = free_port()
    with tempfile.TemporaryDirectory() as temporary:
        env = environment(**settings) | {"TMPDIR": temporary}
        process = psutil.Popen(
            [*COMMAND, "serve", "--port", str(port)], env=env, stdout=subprocess.DEVNULL
        )

        def is_listening():
            assert process.poll() is None, "the server stopped"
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
