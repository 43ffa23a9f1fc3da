"""An answer as the command delivers it, whether it was computed here or on a server."""

import io
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import httpx
import numpy as np
import orjson

from app.catalogue import Question
from app.formats import Format, as_document, write_answer
from solvers.spec.answers import Answer
from solvers.spec.errors import Refusal
from solvers.spec.evidence import Evidence

_CONNECT_TIMEOUT_S = 10


class Reply(NamedTuple):
    write: Callable[[BinaryIO], object]
    document: Callable[[], dict[str, Any]]


def local_reply(answer: Answer, form: Format) -> Reply:
    return Reply(partial(write_answer, answer, form), partial(as_document, answer))


def remote_reply(url: str, question: Question, request: Any, form: Format) -> Reply:
    url = url if "://" in url else f"http://{url}"
    try:
        response = httpx.post(
            f"{url.rstrip('/')}/v1/{question.name}",
            params={"format": form},
            json=request,
            timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S),  # the server limits the work
        )
        if response.headers.get("content-type") == "application/problem+json":
            problem = response.json()
            if problem["code"] == "not_found":
                raise Refusal("no_server", "Give --url the service's address, without a route.")
            evidence = Evidence(**problem["evidence"]) if "evidence" in problem else None
            raise Refusal(
                problem["code"], problem["detail"], problem.get("pointer"), evidence=evidence
            )
        response.raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        detail = f"No answer from {url} ({error}). Check --url, and that the service is running."
        raise Refusal("no_server", detail) from None
    return Reply(lambda file: file.write(response.content), partial(_document, response, form))


def _document(response: httpx.Response, form: Format) -> dict[str, Any]:
    if form == Format.CSV and not response.text.partition("\n")[0].endswith("failure"):
        return {}
    if form == Format.CSV:
        causes = Counter(row.rpartition(",")[2] for row in response.text.splitlines()[1:])
        return {"warnings": [f"No value at {n:,} point(s): {c}." for c, n in causes.items() if c]}
    if form == Format.NPZ:
        return orjson.loads(np.load(io.BytesIO(response.content))["metadata"].item())
    return orjson.loads(response.content)
