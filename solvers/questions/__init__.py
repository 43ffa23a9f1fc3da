"""The questions. Routes, the command and notebooks all go through `ask`."""

from collections.abc import Callable, Iterator
from typing import Any

from solvers.questions.check import CheckPlan
from solvers.questions.coverage.plan import CoveragePlan
from solvers.questions.existence import ExistencePlan
from solvers.questions.export import ExportPlan
from solvers.questions.information import InformationPlan
from solvers.questions.plan import Plan
from solvers.questions.posterior import PosteriorPlan
from solvers.questions.predict import PredictPlan
from solvers.questions.prior import PriorPlan
from solvers.questions.workspace import WorkspacePlan
from solvers.spec.answers import Answer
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

Progress = Callable[[int, int], object]  # chunks done, chunks in all

_PLANS: dict[type[Request], Callable[[Any], Plan[Any, Any]]] = {
    PriorRequest: PriorPlan,
    CheckRequest: CheckPlan,
    InformationRequest: InformationPlan,
    ExistenceRequest: ExistencePlan,
    PosteriorRequest: PosteriorPlan,
    PredictRequest: PredictPlan,
    CoverageRequest: CoveragePlan,
    ExportRequest: ExportPlan,
}


def plan_for(request: Request) -> Plan[Any, Any]:
    plan = _PLANS[type(request)]
    return WorkspacePlan(plan, request, request.workspace) if request.workspace else plan(request)


def ask(request: Request, progress: Progress = lambda done, total: None) -> Answer:
    """Answer a request, or raise a `Refusal`."""
    plan = plan_for(request)
    chunks = plan.chunks()

    def parts() -> Iterator[Any]:
        for done, chunk in enumerate(chunks):
            progress(done, len(chunks))
            yield plan.run(chunk)

    return plan.combine(parts())
