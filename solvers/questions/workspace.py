"""A question about a workspace, whose user has not seen the model that it became."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from solvers.questions.plan import Plan
from solvers.spec.answers import Answer
from solvers.spec.errors import Refusal
from solvers.spec.histfactory.layout import ROOT
from solvers.spec.histfactory.request import Notes
from solvers.spec.requests import Request

_OF_AN_EDGE = ("posterior_failed", "prior_has_gaps")


class WorkspacePlan:
    def __init__(
        self, plan: Callable[[Request], Plan[Any, Any]], request: Request, notes: Notes
    ) -> None:
        self._notes = notes
        with self._in_its_terms():
            self._plan = plan(request)

    def chunks(self) -> Sequence[Any]:
        with self._in_its_terms():
            return self._plan.chunks()

    def run(self, chunk: Any) -> Any:
        with self._in_its_terms():
            return self._plan.run(chunk)

    def combine(self, parts: Iterable[Any]) -> Answer:
        with self._in_its_terms():
            answer = self._plan.combine(parts)
        return answer.model_copy(update={"warnings": [*self._notes.warnings, *answer.warnings]})

    @contextmanager
    def _in_its_terms(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            pointer, detail = refusal.pointer or "", refusal.detail
            if pointer == ROOT:  # from a part, which is run while they are combined
                raise
            if refusal.code in _OF_AN_EDGE and self._notes.remedy:
                detail = f"{self._notes.remedy} {detail}"
            elif pointer.startswith("/model"):
                detail += " `matchprior translate` shows the model that this refers to."
            else:
                raise
            raise Refusal(refusal.code, detail, ROOT, refusal.status, refusal.evidence) from None
