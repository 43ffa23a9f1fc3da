"""Answer every error with a problem document."""

from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.problem import FAULT, MEDIA_TYPE, problem_json
from solvers.spec.errors import Refusal, quoted

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}


def problem_response(refusal: Refusal) -> Response:
    status = refusal.status
    return Response(problem_json(refusal), status, _HEADERS.get(status), MEDIA_TYPE)


def require_only(http: Request, query: str) -> None:
    for name in http.query_params.keys() - {query}:
        raise Refusal("invalid_query", f"Remove {quoted(name)}: the only query is `{query}`.")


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
        return problem_response(FAULT)
