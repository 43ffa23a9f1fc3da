"""A question about a workspace, whose user has not seen the model that it became."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from solvers.questions.plan import Plan
from solvers.spec.answers import Answer
from solvers.spec.errors import Refusal
from solvers.spec.histfactory.layout import ROOT
from solvers.spec.requests import Request


@contextmanager
def _pointing_at_the_workspace() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if not (refusal.pointer or "").startswith("/model"):
            raise
        detail = f"{refusal.detail} `matchprior translate` shows the model that this refers to."
        raise Refusal(refusal.code, detail, ROOT, refusal.status, refusal.evidence) from None


class WorkspacePlan:
    @_pointing_at_the_workspace()
    def __init__(self, plan: Callable[[Request], Plan[Any, Any]], request: Request) -> None:
        self._plan, self._warnings = plan(request), request.workspace_warnings or []

    @_pointing_at_the_workspace()
    def chunks(self) -> Sequence[Any]:
        return self._plan.chunks()

    @_pointing_at_the_workspace()
    def run(self, chunk: Any) -> Any:
        return self._plan.run(chunk)

    @_pointing_at_the_workspace()
    def combine(self, parts: Iterable[Any]) -> Answer:
        answer = self._plan.combine(parts)
        return answer.model_copy(update={"warnings": [*self._warnings, *answer.warnings]})
