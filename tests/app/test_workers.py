import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.app.live import COMMAND, environment, free_port, running_service, wait_until
from tests.helpers import NORMAL, lhc

QUICK = {"model": NORMAL, "points": {"mu": 0, "sigma": 2}}
AXIS = {"start": 1, "stop": 50, "num": 16}
ENDLESS = {
    "model": lhc([33] * 300, [100] * 300),
    "interest": "s",
    "grid": {"s": AXIS, "b": AXIS, "eps": AXIS, "b[0]": AXIS, "b[1]": AXIS, "b[2]": AXIS},
}


def assert_serves(service):
    answer = service.client.post("/v1/information", json=QUICK).raise_for_status().json()
    assert answer["information"] == [[[0.25, 0], [0, 0.5]]]


def test_a_full_queue_a_killed_worker_a_client_that_leaves_and_a_shutdown():
    with running_service(workers=1, queue=1) as service, ThreadPoolExecutor(2) as clients:
        long = clients.submit(service.client.post, "/v1/prior", json=ENDLESS)
        wait_until(lambda: service.health()["busy"] == 1)
        queued = clients.submit(assert_serves, service)
        wait_until(lambda: service.health()["queued"] == 1)

        full = service.client.post("/v1/information", json=QUICK)
        assert (full.status_code, full.json()["code"]) == (503, "queue_full")
        assert int(full.headers["Retry-After"]) > 0
        assert service.client.post("/v1/prior", json={}).status_code == 422

        (worker,) = service.workers()
        wait_until(lambda: worker.cpu_percent(0.1) > 10)
        worker.kill()
        assert long.result().json()["code"] == "worker_stopped"
        queued.result()

        (worker,) = service.workers()
        with pytest.raises(httpx.ReadTimeout):
            service.client.post("/v1/prior", json=ENDLESS, timeout=2)
        wait_until(lambda: not worker.is_running())
        assert_serves(service)

        long = clients.submit(service.client.post, "/v1/prior", json=ENDLESS)
        wait_until(lambda: service.health()["busy"] == 1)
        service.process.terminate()
        assert long.result().json()["code"] == "shutting_down"
        service.process.wait(30)
        assert not list(service.temporary.glob("matchprior-*"))


def test_work_is_killed_at_the_time_limit():
    with running_service(workers=1, time_limit_s=12) as service:
        (worker,) = service.workers()
        assert service.client.post("/v1/prior", json=ENDLESS).json()["code"] == "time_limit"
        wait_until(lambda: not worker.is_running())
        assert_serves(service)


def test_work_is_killed_at_the_memory_limit():
    axis = {"start": 1, "stop": 2, "num": 3500}
    with running_service(workers=1, memory_limit_mb=600) as service:
        large = {"model": NORMAL, "grid": {"mu": axis, "sigma": axis}}
        assert service.client.post("/v1/information", json=large).json()["code"] == "memory_limit"
        assert_serves(service)


def test_a_model_goes_back_to_its_worker_and_workers_end_with_the_server():
    with running_service(workers=2) as service:
        workers = service.workers()
        before = [worker.cpu_times().user for worker in workers]
        for _ in range(4):
            assert_serves(service)
        assert not any("jaxlib" in mapped.path for mapped in service.process.memory_maps())
        used = sorted(w.cpu_times().user - start for w, start in zip(workers, before, strict=True))
        assert used[0] < used[1] / 3

        service.process.kill()
        wait_until(lambda: all(map(has_ended, workers)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine may have a GPU")
def test_asked_for_a_gpu_and_finding_none_it_does_not_start():
    command = [*COMMAND, "serve", "--port", str(free_port())]
    ended = subprocess.run(command, env=environment(device="gpu"), capture_output=True, timeout=90)
    assert ended.returncode == 1
    assert b"no_gpu" in ended.stderr
