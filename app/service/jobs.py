"""The routes of jobs."""

import asyncio
import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel, Field

from app.catalogue import Question, question_named
from app.formats import MEDIA_TYPES, PLOT_FORMS, Format
from app.jobs.runner import Runner
from app.jobs.steps import plot_answer
from app.jobs.store import Job, State
from app.problem import MEDIA_TYPE, Problem, refusal_in
from app.service.problems import require_only
from solvers.spec.errors import Refusal

_PROBLEM = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
router = APIRouter(prefix="/v1/jobs", responses={"4XX": _PROBLEM})
_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)


class JobStatus(BaseModel):
    id: str
    question: str
    state: State
    progress: float = Field(description="From 0 to 1.")
    chunks: int | None = Field(None, description="Absent until the work has been planned.")
    chunks_done: int
    created: datetime
    finished: datetime | None = None
    expires: datetime | None = Field(None, description="When it is removed, with its answer.")
    problem: Problem | None = Field(None, description="Why it failed, or what it waits for.")


def wants_a_job(http: Request) -> bool:
    return any(map(_ASYNC.search, http.headers.getlist("prefer")))


async def accept(http: Request, question: Question, form: Format, body: bytes) -> Response:
    key = http.headers.get("idempotency-key")
    job = await http.state.runner.submit(http.state.owner, question, form, body, key)
    headers = {"Location": f"{router.prefix}/{job.id}", "Preference-Applied": "respond-async"}
    return _json(_status(http.state.runner, job), 202, headers)


def _own_job(http: Request, id: str) -> Job:
    job: Job | None = http.state.runner.store.get(id)
    if job is None or job.owner != http.state.owner:
        days = http.state.runner.store.retention_days
        detail = f"You have no such job. One is kept for {days:g} day(s) after it ends."
        raise Refusal("unknown_job", detail, status=404)
    return job


OwnJob = Annotated[Job, Depends(_own_job)]


@router.get("", response_model=list[JobStatus])
def jobs(http: Request) -> Response:
    """Your jobs, the oldest first."""
    runner: Runner = http.state.runner
    return _json([_status(runner, job) for job in runner.store.of(http.state.owner)])


@router.get("/{id}", response_model=JobStatus)
async def job_status(http: Request, job: OwnJob) -> Response:
    """A job's state and progress."""
    return _json(_status(http.state.runner, job))


@router.delete("/{id}", response_model=JobStatus)
async def cancel_job(http: Request, job: OwnJob, forget: bool = False) -> Response:
    """Cancel a job, unless it has ended. With `forget`, also remove it and its answer at once."""
    runner: Runner = http.state.runner
    require_only(http, "forget")
    await runner.cancel(job.id)
    ended = await asyncio.to_thread(_own_job, http, job.id)
    if forget:
        await asyncio.to_thread(runner.store.remove, job.id)
    return _json(_status(runner, ended))


@router.get("/{id}/result")
async def job_result(
    http: Request, job: OwnJob, form: Annotated[Format | None, Query(alias="format")] = None
) -> Response:
    """What the route would have answered. A study has every `format`, and JSON has its plots."""
    runner: Runner = http.state.runner
    require_only(http, "format")
    if job.problem:
        # With no Retry-After, whatever its status: this job has ended.
        return Response(job.problem, refusal_in(job.problem).status, media_type=MEDIA_TYPE)
    if job.state == "cancelled":
        raise Refusal("job_cancelled", "This job was cancelled. Send it again.", status=409)
    if job.state != "done":
        unfinished = Refusal("job_unfinished", f"This job is {job.state}. Ask later.", status=409)
        raise replace(runner.waiting_for.get(job.id, unfinished))
    form = form or Format(job.form)
    question_named(job.question).require_form(form, "invalid_query")
    if form in PLOT_FORMS:
        picture = await http.state.pool.run(0, plot_answer, runner.store, job.id, form)
        return Response(picture, media_type=MEDIA_TYPES[form])
    if not (answer := await asyncio.to_thread(runner.store.answer, job.id, form)):
        detail = f"This answer is kept only as {job.form}. Give `format` when you send the job."
        raise Refusal("invalid_query", detail)
    size, pieces = answer
    return StreamingResponse(pieces, 200, {"Content-Length": str(size)}, MEDIA_TYPES[form])


def _status(runner: Runner, job: Job) -> dict[str, Any]:
    times = {"created": job.created, "finished": job.finished, "expires": runner.store.expiry(job)}
    dates = {name: datetime.fromtimestamp(time, UTC) for name, time in times.items() if time}
    fields = job._asdict() | dates | {"progress": job.progress, "problem": None}
    status = JobStatus.model_validate(fields).model_dump(mode="json", exclude_none=True)
    refusal = refusal_in(job.problem) if job.problem else runner.waiting_for.get(job.id)
    return status | (
        {"problem": Problem.of(refusal).model_dump(exclude_none=True)} if refusal else {}
    )


def _json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """As in a problem, a lone surrogate from a user's text must be escaped."""
    return Response(json.dumps(content), status, headers, MEDIA_TYPES[Format.JSON])
