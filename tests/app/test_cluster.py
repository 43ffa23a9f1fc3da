import os
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest
from distributed import Client

from app.jobs.cluster import Cluster
from tests.app.live import free_port, running_service, wait_until
from tests.app.studies import ENDLESS, STUDY, undisturbed
from tests.app.test_workers import has_ended
from tests.helpers import refusal


@contextmanager
def dask(*arguments):
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    process = psutil.Popen([sys.executable, "-m", "dask", *arguments, *options])
    try:
        yield process
    finally:
        kill(process)


def kill(process):
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            each.kill()
    process.wait(30)


def test_a_cluster_gives_the_same_answer_though_a_worker_dies_and_a_cancelled_chunk_is_stopped():
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    worker = "worker", address, "--nthreads", "1"
    with (
        dask("scheduler", "--port", str(port)),
        running_service(workers=1, job_workers=1, dask_scheduler=address) as service,
        Client(address, set_as_default=False) as client,
    ):
        job = service.submit("coverage", STUDY)
        wait_until(lambda: "problem" in service.status(job))
        assert service.status(job)["problem"]["code"] == "cluster_unavailable"

        with dask(*worker) as doomed, dask(*worker):
            wait_until(
                lambda: len(client.call_stack()) == 2 and service.status(job)["chunks_done"] > 1
            )
            kill(doomed)
            assert service.status(job)["progress"] < 0.9
            assert service.result(job).json() == undisturbed()

            (survivor,) = map(psutil.Process, client.run(os.getpid).values())
            job = service.submit("coverage", ENDLESS)
            wait_until(lambda: client.call_stack())
            service.client.delete(job).raise_for_status()
            wait_until(lambda: has_ended(survivor), 30)
            wait_until(lambda: client.nthreads() and not any(client.processing().values()), 30)


@pytest.mark.parametrize("address", ["http://127.0.0.1:8786", "scheduler"])
def test_an_address_that_is_no_schedulers_is_refused_at_once(address):
    assert refusal(Cluster, address).code == "invalid_setting"
