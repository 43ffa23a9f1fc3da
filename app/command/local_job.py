"""Run a job here, on every core, with a store of the command's own."""

import asyncio
import json
import logging
from collections.abc import Callable
from typing import Any

from app.catalogue import Question
from app.client.remote import POLL_INTERVAL_S, Show
from app.formats import Format
from app.jobs.runner import Runner
from app.jobs.store import Job
from app.logs import log_to_stderr
from app.problem import refusal_in
from app.settings import Settings
from solvers.spec.errors import Refusal


async def run_here(
    question: Question,
    request: Any,
    form: Format,
    settings: Settings,
    show: Show,
    announce: Callable[[Job], None],
) -> Callable[[Format], bytes]:
    """Return a way to read the answer. The same request goes on with its earlier job."""
    log_to_stderr(logging.WARNING)
    runner = Runner(settings.model_copy(update={"jobs": 2**31}), "command")
    sweeping = asyncio.create_task(runner.sweep())
    try:
        job = await runner.submit("", question, form, json.dumps(request).encode(), key="")
        announce(job)
        while job.finished is None:
            obstacle = runner.waiting_for.get(job.id)
            show(job.progress, obstacle.detail if obstacle else None)
            await asyncio.sleep(POLL_INTERVAL_S)
            latest = await asyncio.to_thread(runner.store.get, job.id)
            job = latest or job._replace(finished=0)
    finally:
        sweeping.cancel()
        await runner.stop()
    if job.problem:
        raise refusal_in(job.problem)

    def fetch(form: Format) -> bytes:
        if not (answer := runner.store.answer(job.id, form)):
            raise Refusal("unknown_job", "The job was removed from its store. Run it again.")
        return b"".join(answer[1])

    return fetch
