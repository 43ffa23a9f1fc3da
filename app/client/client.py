"""One method for each question."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import orjson

from app.catalogue import QUESTIONS, Question
from app.client.remote import Remote
from app.formats import Format, as_document, read_npz, save_plot
from app.settings import Settings
from solvers.spec import answers
from solvers.spec.answers import Answer, PointwiseAnswer

type Request = Mapping[str, Any]  # as in JSON, and NumPy arrays may stand for lists


class Client:
    """A wrong request raises a `Refusal`, with its `code`, `detail` and `pointer`.

    With `jobs`, every question is a job that is waited for, as a coverage study always is. The
    same request then finds the same job again. `progress` is told of its share, from 0 to 1.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        jobs: bool = False,
        progress: Callable[[float], object] = lambda share: None,
    ) -> None:
        """The key is by default that in MATCHPRIOR_API_KEY."""
        settings = Settings(api_key=api_key) if api_key else Settings()
        self._remote, self._jobs, self._progress = Remote(url, settings), jobs, progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._remote.close()

    def prior(self, request: Request) -> answers.PriorAnswer:
        return self._ask(answers.PriorAnswer, request)

    def check(self, request: Request) -> answers.CheckAnswer:
        return self._ask(answers.CheckAnswer, request)

    def information(self, request: Request) -> answers.InformationAnswer:
        return self._ask(answers.InformationAnswer, request)

    def existence(self, request: Request) -> answers.ExistenceAnswer:
        return self._ask(answers.ExistenceAnswer, request)

    def posterior(self, request: Request) -> answers.PosteriorAnswer:
        return self._ask(answers.PosteriorAnswer, request)

    def predict(self, request: Request) -> answers.PredictAnswer:
        return self._ask(answers.PredictAnswer, request)

    def coverage(self, request: Request) -> answers.CoverageAnswer:
        return self._ask(answers.CoverageAnswer, request)

    def export(self, request: Request) -> answers.ExportAnswer:
        return self._ask(answers.ExportAnswer, request)

    @staticmethod
    def plot(answer: Answer, path: str | Path) -> None:
        """Draw an answer as the service would, to a .png, .svg or .pdf file."""
        save_plot(as_document(answer), Path(path))

    def _ask[AnswerT: Answer](self, kind: type[AnswerT], request: Request) -> AnswerT:
        question = next(each for each in QUESTIONS if each.answer is kind)
        if issubclass(kind, PointwiseAnswer):  # which may hold millions of numbers
            return kind.model_validate(read_npz(self._fetch(question, request, Format.NPZ)))
        return kind.model_validate(orjson.loads(self._fetch(question, request, Format.JSON)))

    def _fetch(self, question: Question, request: Request, form: Format) -> bytes:
        if not (self._jobs or question.is_long):
            return self._remote.ask(question, dict(request), form)
        job = self._remote.start(question, dict(request), form)
        self._remote.wait(job, lambda share, _: self._progress(share))
        return self._remote.result(job, form)
