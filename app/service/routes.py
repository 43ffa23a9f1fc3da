"""The routes."""

import asyncio
import tempfile
from collections.abc import Awaitable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import IO, Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse, Response, StreamingResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from app.catalogue import QUESTIONS, Example, Question, examples
from app.documents import SHORT_BODY_BYTES, read_body
from app.formats import MEDIA_TYPES, Format
from app.service.answering import Task, answer_to_file
from app.service.jobs import accept, wants_a_job
from app.service.openapi import describe
from app.service.problems import require_only
from app.spooling import refusing_when_full
from app.workers.pool import Pool, model_key
from solvers.spec import limits
from solvers.spec.errors import Refusal
from solvers.spec.families import FAMILIES, FamilyInfo

router = APIRouter()
_STREAM_BYTES = 2**20


class Health(BaseModel):
    status: str
    version: str
    device: str
    workers: int
    busy: int
    queued: int


@router.get("/healthz")
async def health(http: Request) -> Health:
    """Answers at once, however busy the workers are."""
    pool: Pool = http.state.pool
    return Health(
        status="ok",
        version=version("matchprior"),
        device=pool.device_name,
        workers=pool.size,
        busy=pool.busy,
        queued=pool.queued,
    )


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(http: Request) -> Response:
    """For Prometheus."""
    return Response(generate_latest(http.state.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/families")
async def families() -> dict[str, FamilyInfo]:
    """The families that an observation can have, with their arguments in order."""
    return FAMILIES


@router.get("/v1/examples")
async def example_requests() -> dict[str, Example]:
    """Requests to start from. Post each to /v1/{question}."""
    return examples()


def _add_route(question: Question) -> None:
    async def answer(
        http: Request, form: Annotated[Format, Query(alias="format")] = Format.JSON
    ) -> Response:
        require_only(http, "format")
        question.require_form(form, "invalid_query")
        with tempfile.NamedTemporaryFile(prefix="matchprior-") as spool:
            await _spool_body(http, spool)
            if wants_a_job(http):
                return await accept(http, question, form, spool.read())
            head, request = spool.read(SHORT_BODY_BYTES + 1), None
            if len(head) <= SHORT_BODY_BYTES:
                request = question.read(read_body(head), form)
            task, model = (
                Task(question, request, form, Path(spool.name)),
                model_key(request or head),
            )
            await _while_connected(http, http.state.pool.run(model, answer_to_file, task))
            return _send_file(task.path, form)

    router.post(f"/v1/{question.name}", name=question.name, **describe(question))(answer)


for _question in QUESTIONS:
    _add_route(_question)


async def _spool_body(http: Request, spool: IO[bytes]) -> None:
    """Starlette can limit a body too, but refuses in plain text."""
    declared = int(http.headers.get("content-length", 0))
    with refusing_when_full():
        async for chunk in http.stream():
            if max(declared, spool.tell() + len(chunk)) > limits.BODY_BYTES:
                detail = f"The body passes the limit of {limits.BODY_BYTES:,} bytes. Send less."
                raise Refusal("body_too_large", detail, status=413)
            spool.write(chunk)
        spool.seek(0)


async def _while_connected(http: Request, work: Awaitable[None]) -> None:
    """Free the worker if the client leaves."""
    task, left = asyncio.ensure_future(work), asyncio.ensure_future(http.receive())
    try:
        await asyncio.wait([task, left], return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:
        raise Refusal("shutting_down", "The service is stopping. Retry.", status=503) from None
    finally:
        left.cancel()
        abandoned = task.cancel()
    if abandoned:
        raise ClientDisconnect
    await task


def _send_file(path: Path, form: Format) -> Response:
    """Stream from an open handle, which outlives the file's name."""
    size = path.stat().st_size
    if size <= _STREAM_BYTES:
        return Response(path.read_bytes(), media_type=MEDIA_TYPES[form])
    chunks = _chunks(path.open("rb"))
    return StreamingResponse(chunks, 200, {"Content-Length": str(size)}, MEDIA_TYPES[form])


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_STREAM_BYTES):
            yield chunk
