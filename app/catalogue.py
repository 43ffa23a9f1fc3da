"""The questions and the example requests that the routes and the command offer."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from pydantic import BaseModel

from app.formats import PLOT_FORMS, Format
from solvers.spec.answers import (
    Answer,
    CheckAnswer,
    CoverageAnswer,
    ExistenceAnswer,
    ExportAnswer,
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
    ExportRequest,
    InformationRequest,
    PosteriorRequest,
    PredictRequest,
    PriorRequest,
    Request,
)
from solvers.spec.validation import validate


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

    def read(self, document: Any, form: Format) -> Request:
        return validate(self.request, self.completed(document, form))

    def completed(self, document: Any, form: Format) -> Any:
        """Add to a request what its plot shows."""
        is_plotted = self.request is PriorRequest and form in PLOT_FORMS
        include = document.get("include", []) if isinstance(document, dict) else None
        if not (is_plotted and isinstance(include, list)):
            return document
        return document | {"include": [*include, "characteristics"]}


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
    Question(
        "export",
        "The prior as Stan, PyMC or NumPyro code.",
        ExportRequest,
        ExportAnswer,
        forms=(Format.JSON,),
    ),
]


def question_named(name: str) -> Question:
    return next(question for question in QUESTIONS if question.name == name)


class Example(BaseModel):
    summary: str
    question: str
    request: dict[str, Any]


def examples() -> dict[str, Example]:
    paths = sorted((files("app") / "examples").iterdir(), key=lambda path: path.name[:-5])
    return {
        path.name.removesuffix(".json"): Example(**json.loads(path.read_bytes())) for path in paths
    }
