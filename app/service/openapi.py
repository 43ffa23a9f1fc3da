"""Describe the question routes, which read their own bodies, to OpenAPI."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from app.catalogue import QUESTIONS, Question, examples
from app.formats import MEDIA_TYPES, Format
from app.problem import MEDIA_TYPE, Problem
from app.service.jobs import JobStatus

_REFERENCE = "#/components/schemas/{model}"
_HEADERS = {
    "Prefer": "`respond-async` makes the request a job.",
    "Idempotency-Key": "The same job is found again by the same request with the same key.",
}
_PROBLEMS = {413: "The body is too large.", 422: "The request is wrong.", 503: "Busy: retry."}


def _schema(model: type) -> dict[str, Any]:
    return {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}


def describe(question: Question) -> dict[str, Any]:
    """Return the keyword arguments that document a question's route."""
    shown = {
        name: {"summary": example.summary, "value": example.request}
        for name, example in examples().items()
        if example.question == question.name
    }
    body = {"application/json": _schema(question.request) | {"examples": shown}}
    forms: dict[str, Any] = {MEDIA_TYPES[form]: {} for form in question.forms}
    forms[MEDIA_TYPES[Format.JSON]] = _schema(question.answer)
    problem = {MEDIA_TYPE: _schema(Problem)}
    job = {MEDIA_TYPES[Format.JSON]: _schema(JobStatus)}
    return {
        "summary": question.summary,
        "operation_id": question.name,
        "openapi_extra": {
            "requestBody": {"required": True, "content": body},
            "parameters": [
                {"name": name, "in": "header", "description": text, "schema": {"type": "string"}}
                for name, text in _HEADERS.items()
            ],
        },
        "responses": {200: {"content": forms}, 202: {"description": "A job.", "content": job}}
        | {status: {"description": text, "content": problem} for status, text in _PROBLEMS.items()},
    }


def complete_schema(app: FastAPI, needs_key: bool) -> None:
    models: list[type[BaseModel]] = [
        Problem,
        JobStatus,
        *(q.request for q in QUESTIONS),
        *(q.answer for q in QUESTIONS),
    ]
    _, schemas = models_json_schema([(m, "validation") for m in models], ref_template=_REFERENCE)
    app.openapi()["components"]["schemas"].update(schemas["$defs"])
    if needs_key:
        app.openapi()["components"]["securitySchemes"] = {
            "key": {"type": "http", "scheme": "bearer"}
        }
        app.openapi()["security"] = [{"key": []}]
