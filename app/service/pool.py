"""Worker processes that keep compiled models warm, and can be killed."""

import asyncio
import multiprocessing
import os
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from pebble import ProcessExpired, ProcessPool

from app.service import worker
from app.settings import Settings
from solvers.spec.errors import Refusal
from solvers.spec.requests import Request

T = TypeVar("T")
_REMEMBERED_MODELS = 20
# glibc would map, and fault in, each array of a few megabytes afresh. It reads these at start.
_WORKER_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}


class _Worker:
    """One process. A pool of its own lets a request be sent to it, and not to just any."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pool = self._new_pool()
        self.models: deque[int] = deque(maxlen=_REMEMBERED_MODELS)

    def _new_pool(self) -> ProcessPool:
        # A process forked after JAX has run can hang.
        spawn: Any = multiprocessing.get_context("spawn")
        return ProcessPool(1, initializer=worker.start, initargs=[self._settings], context=spawn)

    async def call(self, function: Callable[..., T], *args: Any, timeout: float | None) -> T:
        if not self._pool.active:
            self._pool = self._new_pool()
        try:
            return await asyncio.wrap_future(self._pool.schedule(function, args, timeout=timeout))
        except (TimeoutError, ProcessExpired, asyncio.CancelledError) as end:
            self.models.clear()
            if isinstance(end, asyncio.CancelledError):
                raise
            raise self._refusal(end) from None

    def _refusal(self, end: TimeoutError | ProcessExpired) -> Refusal:
        remedy = "Ask for less, or start the service with a higher MATCHPRIOR_"
        if isinstance(end, TimeoutError):
            passed = f"The work passed the time limit of {self._settings.time_limit_s:g} s."
            return Refusal("time_limit", f"{passed} {remedy}TIME_LIMIT_S.")
        if end.exitcode == worker.OUT_OF_MEMORY:
            passed = f"The work passed the memory limit of {self._settings.memory_limit_mb} MB."
            return Refusal("memory_limit", f"{passed} {remedy}MEMORY_LIMIT_MB.")
        detail = f"The worker stopped with exit code {end.exitcode}, and has been replaced. Retry."
        return Refusal("worker_stopped", detail, status=503)

    def stop(self) -> None:
        self._pool.stop()
        self._pool.join()


class Pool:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        for name, value in _WORKER_MALLOC.items():
            os.environ.setdefault(name, value)
        self.device = ""
        self._workers = [_Worker(settings) for _ in range(settings.workers)]
        self._idle = list(self._workers)  # the last used first
        self._vacancies = asyncio.Semaphore(settings.workers)
        self._admitted = 0

    @property
    def busy(self) -> int:
        return len(self._workers) - len(self._idle)

    @property
    def queued(self) -> int:
        return self._admitted - self.busy

    async def start(self) -> None:
        calls = (w.call(worker.prepare, self.settings.device, timeout=None) for w in self._workers)
        self.device = (await asyncio.gather(*calls))[0]

    def stop(self) -> None:
        for each in self._workers:
            each.stop()

    async def run(self, task: worker.Task) -> None:
        """Run a task on an idle worker that has compiled its model, or else on the last used."""
        if self._admitted >= self.settings.workers + self.settings.queue:
            detail = "Every worker is busy and the queue is full. Retry."
            raise Refusal("queue_full", detail, status=503)
        self._admitted += 1
        try:
            async with self._vacancies:
                model = task.model_key
                chosen = next((w for w in self._idle if model in w.models), self._idle[0])
                self._idle.remove(chosen)
                if model not in chosen.models:
                    chosen.models.append(model)
                try:
                    device, timeout = self.settings.device, self.settings.time_limit_s
                    await chosen.call(worker.answer_to_file, device, task, timeout=timeout)
                finally:
                    # One that was killed has to start again, so it goes last.
                    self._idle.insert(0 if chosen.models else len(self._idle), chosen)
        finally:
            self._admitted -= 1


def model_key(request: Request | bytes) -> int:
    """Identify what gets compiled. A collision or a miss costs time, never correctness."""
    if isinstance(request, bytes):
        return hash(request.translate(None, b"0123456789.,eE+-[] "))
    model = request.model
    sizes = [(name, parameter.size) for name, parameter in model.parameters.items()]
    distributions = [observation.distribution for observation in model.observations or []]
    return hash(repr((sizes, model.definitions, distributions, model.information)))
