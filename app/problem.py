"""A refusal as an application/problem+json document (RFC 9457), and back."""

import json
from http import HTTPStatus

from pydantic import BaseModel, Field

from solvers.spec.errors import Refusal
from solvers.spec.evidence import Evidence

MEDIA_TYPE = "application/problem+json"
FAULT = Refusal(
    "internal_error", "This is a fault in matchprior. The log has the details.", status=500
)


class Problem(BaseModel):
    title: str
    status: int
    code: str
    detail: str = Field(description="The cause and the remedy.")
    pointer: str | None = Field(None, description="A JSON Pointer to the field at fault.")
    evidence: Evidence | None = Field(None, description="Why there is no prior, or no verdict.")

    @staticmethod
    def of(refusal: Refusal) -> Problem:
        return Problem(title=HTTPStatus(refusal.status).phrase, **vars(refusal))


def problem_json(refusal: Refusal) -> str:
    # `json` escapes a lone surrogate from a user's text, which other encoders cannot write.
    return json.dumps(Problem.of(refusal).model_dump(exclude_none=True))


def refusal_in(text: str) -> Refusal:
    problem = Problem(**json.loads(text))
    return Refusal(problem.code, problem.detail, problem.pointer, problem.status, problem.evidence)
