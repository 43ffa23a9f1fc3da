"""Time the service through HTTP, and the peers in processes of their own."""

import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import orjson
import psutil

from benchmarks.workloads import Job, Request

CORES = len(os.sched_getaffinity(0))
_TIME_LIMIT_S = 600


class Timing(NamedTuple):
    per_point: float
    setup: float  # what the first answer takes beyond a warm one
    sample: np.ndarray


class Service:
    def __init__(self, client: httpx.Client, process: psutil.Process) -> None:
        self._client, self._process = client, process

    def once(
        self, request: Request, route: str = "prior", field: str = "log_prior"
    ) -> tuple[float, np.ndarray]:
        """Time from arrays on the client to arrays on the client."""
        start = time.perf_counter()
        body = orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)
        response = self._client.post(f"/v1/{route}?format=npz", content=body).raise_for_status()
        values = np.load(io.BytesIO(response.content))[field].ravel()
        return time.perf_counter() - start, values

    def document(self, request: Request, route: str) -> tuple[float, dict]:
        start = time.perf_counter()
        body = orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)
        answer = self._client.post(f"/v1/{route}", content=body).raise_for_status().json()
        return time.perf_counter() - start, answer

    def study(self, request: Request) -> tuple[float, dict]:
        """Time a coverage study as a job, from sending it to holding its answer."""
        start, body = time.perf_counter(), orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)
        sent = self._client.post("/v1/coverage", content=body, headers={"Prefer": "respond-async"})
        job = sent.headers["Location"]
        while self._client.get(job).json()["state"] in ("queued", "running"):
            if time.perf_counter() - start > 3 * _TIME_LIMIT_S:
                raise TimeoutError
            time.sleep(0.25)
        answer = self._client.get(f"{job}/result").raise_for_status().json()
        return time.perf_counter() - start, answer

    def verdict(self, request: Request) -> tuple[float, str]:
        seconds, answer = self.document(request, "existence")
        return seconds, answer["verdict"]

    def time(self, request: Request, repeats: int = 5) -> Timing:
        first, values = self.once(request)
        warm = float(np.median([self.once(request)[0] for _ in range(repeats)]))
        return Timing(warm / values.size, first - warm, values)

    def peak_worker_bytes(self) -> int:
        lines = (
            line
            for child in self._process.children()
            for line in Path(f"/proc/{child.pid}/status").read_text().splitlines()
        )
        return 1024 * max(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


@contextmanager
def fresh_service(device: str = "cpu") -> Iterator[Service]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "app", "serve", "--port", str(port)]
    state = tempfile.TemporaryDirectory()
    server = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"MATCHPRIOR_DEVICE": device, "MATCHPRIOR_STATE_DIR": state.name},
    )
    waiting = httpx.HTTPTransport(retries=8)
    try:
        url = f"http://127.0.0.1:{port}"
        with httpx.Client(base_url=url, timeout=_TIME_LIMIT_S, transport=waiting) as client:
            client.get("/healthz")
            yield Service(client, psutil.Process(server.pid))
    finally:
        server.terminate()
        server.wait(_TIME_LIMIT_S)
        state.cleanup()


def time_peer(name: str, job: Job, python: str, most: int | None, processes: int = CORES) -> Timing:
    """Share the points among one process per core, each taking at most `most` of them."""
    count = len(next(iter(job.points.values())))
    share = min(count // processes, most or count)
    with tempfile.TemporaryDirectory() as folder:
        running = []
        try:
            for index in range(processes):
                part = (v[index * share : (index + 1) * share] for v in job.points.values())
                np.savez(f"{folder}/{index}.npz", *part, **job.constants)
                command = [python, "-m", "benchmarks.peers", name, f"{folder}/{index}.npz"]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                # Left to roam, the processes' spinning BLAS threads slow each other a hundredfold.
                cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[index::processes]))
                limits = ["timeout", str(_TIME_LIMIT_S), "taskset", "--cpu-list", cores]
                running.append(subprocess.Popen([*limits, *command], **pipes))
            for process in running:
                process.stdout.readline()
            for process in running:
                process.stdin.close()
            reports = [json.loads(process.stdout.read()) for process in running]
        finally:
            for process in running:
                process.terminate()
    seconds = float(np.mean([report["seconds"] for report in reports]))
    return Timing(
        seconds / (share * processes), reports[0]["setup"], np.array(reports[0]["sample"])
    )
