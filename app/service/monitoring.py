"""Prometheus metrics, and a line of log for each request."""

import logging
import time
from collections.abc import Iterator
from http import HTTPMethod
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.jobs.runner import Runner
from app.jobs.store import State
from app.workers.pool import Pool

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)
_log = logging.getLogger("matchprior")


def new_registry(pool: Pool, runner: Runner) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Work(pool, runner))
    return registry


class _Work(Collector):
    def __init__(self, pool: Pool, runner: Runner) -> None:
        self._pools, self._runner = {"requests": pool, "jobs": runner.pool}, runner

    def collect(self) -> Iterator[Metric]:
        jobs = GaugeMetricFamily("matchprior_jobs", "Jobs in the store.", labels=["state"])
        counts = self._runner.store.counts()
        for state in get_args(State):
            jobs.add_metric([state], counts.get(state, 0))
        busy = GaugeMetricFamily("matchprior_workers_busy", "Workers at work.", labels=["pool"])
        queued = GaugeMetricFamily("matchprior_queued", "Work awaiting a worker.", labels=["pool"])
        for name, pool in self._pools.items():
            busy.add_metric([name], pool.busy)
            queued.add_metric([name], pool.queued)
        yield from (jobs, busy, queued)
        waiting = len(self._runner.waiting_for)
        yield GaugeMetricFamily("matchprior_jobs_waiting", "For space or a cluster.", waiting)
        yield CounterMetricFamily("matchprior_chunks", "Chunks finished.", self._runner.chunks_run)


class Observer:
    """It records a route's pattern, never its path or its query, which are the caller's text."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app, labels = app, ["method", "route", "status"]
        self._count = Counter(
            "matchprior_requests", "Requests answered.", labels, registry=registry
        )
        self._seconds = Histogram(
            "matchprior_request_seconds",
            "Time to answer.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting_status)
        finally:
            seconds, route = (
                time.perf_counter() - start,
                getattr(scope.get("route"), "path", "other"),
            )
            method = scope["method"] if scope["method"] in HTTPMethod else "other"
            fields = {"method": method, "route": route, "status": status}
            self._count.labels(**fields).inc()
            self._seconds.labels(route).observe(seconds)
            _log.info("A request ended", extra={"fields": fields | {"seconds": round(seconds, 4)}})
