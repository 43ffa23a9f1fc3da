"""The questions and the example requests that the routes and the command offer."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from pydantic import BaseModel

from solvers.spec.answers import Answer, CheckAnswer, InformationAnswer, PriorAnswer
from solvers.spec.requests import CheckRequest, InformationRequest, PriorRequest, Request


@dataclass(frozen=True)
class Question:
    name: str
    summary: str
    request: type[Request]
    answer: type[Answer]


QUESTIONS = [
    Question("prior", "The prior's values on a grid or at points.", PriorRequest, PriorAnswer),
    Question("check", "How far a prior is from matching.", CheckRequest, CheckAnswer),
    Question(
        "information", "The Fisher information matrix.", InformationRequest, InformationAnswer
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
