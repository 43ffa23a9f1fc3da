"""Worker processes that keep compiled models warm, and can be killed."""

import asyncio
import math
import multiprocessing
import os
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from pebble import ProcessExpired, ProcessPool

from app.settings import Settings
from app.workers import process
from solvers.spec.errors import Refusal
from solvers.spec.requests import Request

_REMEMBERED_MODELS = 20
_JOB_NICENESS = 4
# glibc would map, and fault in, each array of a few megabytes afresh. It reads these at start.
_WORKER_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}


class _Limits(NamedTuple):
    time_setting: str
    time_s: float
    memory_mb: int
    niceness: int


class _Worker:
    """One process. A pool of its own lets a request be sent to it, and not to just any."""

    def __init__(self, limits: _Limits) -> None:
        self._limits = limits
        self._pool = self._new_pool()
        self.models: deque[int] = deque(maxlen=_REMEMBERED_MODELS)

    def _new_pool(self) -> ProcessPool:
        # A process forked after JAX has run can hang.
        spawn: Any = multiprocessing.get_context("spawn")
        arguments = [self._limits.memory_mb, self._limits.niceness]
        return ProcessPool(1, initializer=process.start, initargs=arguments, context=spawn)

    async def call[T](self, function: Callable[..., T], *args: Any, timeout: float | None) -> T:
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
        remedy = "Ask for less, or set a higher MATCHPRIOR_"
        if isinstance(end, TimeoutError):
            passed = f"The work passed the time limit of {self._limits.time_s:g} s."
            return Refusal("time_limit", f"{passed} {remedy}{self._limits.time_setting}.")
        if end.exitcode == process.OUT_OF_MEMORY:
            passed = f"The work passed the memory limit of {self._limits.memory_mb} MB."
            return Refusal("memory_limit", f"{passed} {remedy}MEMORY_LIMIT_MB.")
        detail = f"The worker stopped with exit code {end.exitcode}, and has been replaced. Retry."
        return Refusal("worker_stopped", detail, status=503)

    def stop(self) -> None:
        self._pool.stop()
        self._pool.join()


class Pool:
    """Its processes start when they are first needed."""

    def __init__(self, settings: Settings, size: int, queue: float, limits: _Limits) -> None:
        for name, value in _WORKER_MALLOC.items():
            os.environ.setdefault(name, value)
        self._device, self._time_limit_s = settings.device, limits.time_s
        self.size, self.device_name, self._room = size, "", size + queue
        self._workers = [_Worker(limits) for _ in range(size)]
        self._idle = list(self._workers)  # the last used first
        self._vacancies = asyncio.Semaphore(size)
        self._admitted = 0

    @staticmethod
    def for_requests(settings: Settings) -> Pool:
        limits = _Limits("TIME_LIMIT_S", settings.time_limit_s, settings.memory_limit_mb, 0)
        return Pool(settings, settings.workers, settings.queue, limits)

    @staticmethod
    def for_jobs(settings: Settings) -> Pool:
        time, memory = settings.chunk_time_limit_s, settings.memory_limit_mb
        limits = _Limits("CHUNK_TIME_LIMIT_S", time, memory, _JOB_NICENESS)
        return Pool(settings, settings.job_workers, math.inf, limits)

    @property
    def busy(self) -> int:
        return len(self._workers) - len(self._idle)

    @property
    def queued(self) -> int:
        return self._admitted - self.busy

    async def start(self) -> None:
        calls = (w.call(process.prepare, self._device, timeout=None) for w in self._workers)
        self.device_name = (await asyncio.gather(*calls))[0]

    def stop(self) -> None:
        for each in self._workers:
            each.stop()

    async def run[T](self, model: int, function: Callable[..., T], *args: Any) -> T:
        """Call with the device and the `args`, by choice on a worker that knows the model."""
        if self._admitted >= self._room:
            detail = "Every worker is busy and the queue is full. Retry."
            raise Refusal("queue_full", detail, status=503)
        self._admitted += 1
        try:
            async with self._vacancies:
                chosen = next((w for w in self._idle if model in w.models), self._idle[0])
                self._idle.remove(chosen)
                if model not in chosen.models:
                    chosen.models.append(model)
                try:
                    timeout = self._time_limit_s
                    return await chosen.call(function, self._device, *args, timeout=timeout)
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
