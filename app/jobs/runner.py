"""Drive jobs to their end, on workers of their own, so that no request waits for one."""

import asyncio
import hashlib
import logging
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from app.catalogue import Question, question_named
from app.formats import Format
from app.jobs import steps
from app.jobs.cluster import Cluster
from app.jobs.store import Ended, Job, Store
from app.problem import FAULT, problem_json
from app.settings import Settings
from app.workers.pool import Pool
from solvers.spec.errors import Refusal

_PASSING = ("no_space", "cluster_unavailable")  # a job waits for these to be mended
_OF_A_WORKER = ("worker_stopped", "memory_limit")  # and a fresh worker may not meet these
_TRIES, _PATIENCE_S, _SWEEP_INTERVAL_S = 4, 2, 3600
_log = logging.getLogger("matchprior")


class Runner:
    def __init__(self, settings: Settings, name: str) -> None:
        path = settings.state_dir / f"{name}.sqlite"
        self.store = Store(path, settings.retention_days, steps.build()).open()
        self.settings, self.pool = settings, Pool.for_jobs(settings)
        self.waiting_for: dict[str, Refusal] = {}
        self.chunks_run = 0
        self._cluster = Cluster(settings.dask_scheduler) if settings.dask_scheduler else None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._admitting = asyncio.Lock()
        # Running jobs take turns chunk by chunk. More would push each other's plans out.
        self._turns = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(steps.PLANS_KEPT)
        )

    async def submit(
        self, owner: str, question: Question, form: Format, body: bytes, key: str | None
    ) -> Job:
        """With a `key`, the same request finds the job that it made before."""
        digest = hashlib.sha256(repr((key, question.name, str(form))).encode() + body).hexdigest()
        async with self._admitting:
            job = None
            if key is not None:
                job = await asyncio.to_thread(self.store.repeated, owner, digest)
            job = job or await asyncio.to_thread(self._added, owner, digest, question, form, body)
            self.resume(job)
        return job

    def _added(self, owner: str, key: str, question: Question, form: Format, body: bytes) -> Job:
        store, most = self.store, self.settings.jobs
        if sum(job.owner == owner for job in store.unfinished()) >= most:
            detail = f"You have {most:,} unfinished jobs, which is the limit. Wait, or cancel some."
            raise Refusal("queue_full", detail, status=503)
        added = store.get(store.add(owner, key, question.name, form, body))
        assert added is not None
        return added

    def resume(self, job: Job) -> None:
        if job.finished is None and job.id not in self._tasks:
            self._tasks[job.id] = task = asyncio.create_task(self._see_through(job))
            task.add_done_callback(lambda _: self._tasks.pop(job.id))

    async def cancel(self, job: str) -> None:
        await asyncio.to_thread(self.store.finish, job, "cancelled")
        if task := self._tasks.get(job):
            task.cancel()
            await asyncio.wait([task])

    async def sweep(self) -> None:
        """Remove expired jobs, for as long as it runs."""
        while True:
            with suppress(Refusal):
                await asyncio.to_thread(self.store.remove_expired)
            await asyncio.sleep(_SWEEP_INTERVAL_S)

    async def stop(self) -> None:
        """Unfinished jobs stay in the store."""
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._cluster:
            await self._cluster.close()
        self.pool.stop()

    async def _see_through(self, job: Job) -> None:
        async with self._turns[job.owner]:
            try:
                await self._solve(job)
                state, problem = "done", None
            except Ended:
                return
            except Refusal as refusal:
                state, problem = "failed", problem_json(refusal)
            except Exception:
                _log.exception("A job met a fault")
                state, problem = "failed", problem_json(FAULT)
            await self._stored(job, self.store.finish, state, problem)
            _log.info("A job ended", extra={"fields": {"question": job.question, "state": state}})

    async def _solve(self, job: Job) -> None:
        store, question = self.store, question_named(job.question)
        body, has_chunks = await self._stored(job, store.begin)
        order = steps.Order(question, body, store.build, Format(job.form))
        if not has_chunks:
            chunks = await self._insist(job, partial(self._local, steps.plan_chunks, order))
            await self._stored(job, store.put_chunks, chunks)
        await self._run_chunks(job, order, deque(await self._stored(job, store.missing)))
        last = partial(self._local, steps.store_answer, order, store, job.id)
        await self._insist(job, last)

    async def _run_chunks(self, job: Job, order: steps.Order, missing: deque[int]) -> None:
        running = set[asyncio.Task[None]]()
        try:
            while missing or running:
                room = self.settings.job_workers
                if self._cluster:
                    room = await self._insist(job, self._cluster.capacity)
                # One more keeps the workers busy while a part is stored.
                while missing and len(running) <= room:
                    running.add(asyncio.create_task(self._run_chunk(job, order, missing.popleft())))
                done, _ = await asyncio.wait(
                    running, timeout=_PATIENCE_S, return_when=asyncio.FIRST_COMPLETED
                )
                for task in done:
                    running.remove(task)
                    task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _run_chunk(self, job: Job, order: steps.Order, position: int) -> None:
        chunk = await self._stored(job, self.store.chunk, position)
        run = self._cluster.run if self._cluster else partial(self._local, steps.run_chunk)
        part = await self._insist(job, partial(run, order, chunk))
        await self._stored(job, self.store.put_part, position, part)
        self.chunks_run += 1

    def _local[T](self, step: Callable[..., T], order: steps.Order, *rest: object) -> Awaitable[T]:
        return self.pool.run(hash(order.body), step, order, *rest)

    def _stored[T](self, job: Job, method: Callable[..., T], *rest: object) -> Awaitable[T]:
        return self._insist(job, partial(asyncio.to_thread, method, job.id, *rest))

    async def _insist[T](self, job: Job, attempt: Callable[[], Awaitable[T]]) -> T:
        tries, obstacle = _TRIES, None
        try:
            while True:
                try:
                    return await attempt()
                except Refusal as refusal:
                    if refusal.code in _PASSING:
                        self.waiting_for[job.id] = obstacle = refusal
                        await asyncio.sleep(_PATIENCE_S)
                    elif refusal.code not in _OF_A_WORKER or not (tries := tries - 1):
                        raise
        finally:
            if obstacle:
                self.waiting_for.pop(job.id, None)
