"""Errors as application/problem+json (RFC 9457)."""

import json
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from solvers.spec.errors import Refusal
from solvers.spec.evidence import Evidence

MEDIA_TYPE = "application/problem+json"
_RETRY_AFTER_S = 2


class Problem(BaseModel):
    title: str
    status: int
    code: str
    detail: str = Field(description="The cause and the remedy.")
    pointer: str | None = Field(None, description="A JSON Pointer to the field at fault.")
    evidence: Evidence | None = Field(None, description="Why there is no prior, or no verdict.")


def problem_response(refusal: Refusal) -> Response:
    status = HTTPStatus(refusal.status)
    problem = Problem(title=status.phrase, **vars(refusal))
    retry = {"Retry-After": str(_RETRY_AFTER_S)} if status == HTTPStatus.SERVICE_UNAVAILABLE else {}
    # `json` escapes a lone surrogate from a user's text, which other encoders cannot write.
    return Response(json.dumps(problem.model_dump(exclude_none=True)), status, retry, MEDIA_TYPE)


def install_problem_handlers(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return problem_response(refusal)

    @app.exception_handler(RequestValidationError)
    async def bad_query(_: Request, invalid: RequestValidationError) -> Response:
        error = invalid.errors()[0]
        detail = f"The query parameter `{error['loc'][-1]}` is wrong. {error['msg']}."
        return problem_response(Refusal("invalid_query", detail))

    @app.exception_handler(HTTPException)
    async def no_route(_: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{error.detail}. The routes and their methods are listed at /docs."
        response = problem_response(Refusal(code, detail, status=error.status_code))
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, __: ClientDisconnect) -> Response:
        return Response(status_code=HTTPStatus.BAD_REQUEST)  # nobody is there to read it

    @app.exception_handler(Exception)
    async def fault(_: Request, __: Exception) -> Response:
        detail = "This is a fault in matchprior. The server's log has the details."
        return problem_response(Refusal("internal_error", detail, status=500))
