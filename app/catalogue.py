"""The questions and the example requests that the routes and the command offer."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from pydantic import BaseModel

from app.formats import Format
from solvers.spec.answers import (
    Answer,
    CheckAnswer,
    CoverageAnswer,
    ExistenceAnswer,
    InformationAnswer,
    PosteriorAnswer,
    PredictAnswer,
    PriorAnswer,
)
from solvers.spec.errors import Refusal
from solvers.spec.requests import (
    CheckRequest,
    CoverageRequest,
    ExistenceRequest,
    InformationRequest,
    PosteriorRequest,
    PredictRequest,
    PriorRequest,
    Request,
)


@dataclass(frozen=True)
class Question:
    name: str
    summary: str
    request: type[Request]
    answer: type[Answer]
    forms: tuple[Format, ...] = tuple(Format)
    is_long: bool = False  # so that the command makes it a job

    def require_form(self, form: Format, code: str) -> None:
        if form not in self.forms:
            detail = f"This answer holds no arrays, so it has no {form} form. Ask for JSON."
            raise Refusal(code, detail)


QUESTIONS = [
    Question("prior", "The prior's values on a grid or at points.", PriorRequest, PriorAnswer),
    Question("check", "How far a prior is from matching.", CheckRequest, CheckAnswer),
    Question(
        "information",
        "The Fisher information, and how nearly orthogonal the parameters are.",
        InformationRequest,
        InformationAnswer,
    ),
    Question(
        "existence",
        "Whether a prior meets a criterion, and how many do.",
        ExistenceRequest,
        ExistenceAnswer,
        forms=(Format.JSON,),
    ),
    Question("posterior", "Limits for the interest, from data.", PosteriorRequest, PosteriorAnswer),
    Question("predict", "Limits for the next observation.", PredictRequest, PredictAnswer),
    Question(
        "coverage", "How often the limits cover.", CoverageRequest, CoverageAnswer, is_long=True
    ),
]


class Example(BaseModel):
    summary: str
    question: str
    request: dict[str, Any]


def examples() -> dict[str, Example]:
    paths = sorted((files("app") / "examples").iterdir(), key=lambda path: path.name[:-5])
    return {
        path.name.removesuffix(".json"): Example(**json.loads(path.read_bytes())) for path in paths
    }
