"""Does a prior exist that meets the criterion?"""

from collections.abc import Sequence

from solvers.equations.field import Flow
from solvers.equations.interest import read_interests
from solvers.equations.matching import matching_fields
from solvers.model.build import build_model
from solvers.model.programs import compiled
from solvers.priors.existence import examine
from solvers.priors.reference import of_fields, resolved_reference
from solvers.spec.answers import ExistenceAnswer
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.priors import MatchingSpec
from solvers.spec.requests import ExistenceRequest


class ExistencePlan:
    def __init__(self, request: ExistenceRequest) -> None:
        if not isinstance(request.prior, MatchingSpec):
            detail = (
                f"The {request.prior.kind} prior is a formula, not a criterion. Ask about one such "
                'as {"kind": "matching", "order": 2}, or put this prior to `check`.'
            )
            raise Refusal("not_a_criterion", detail, "/prior")
        self._spec, self._model = request.prior, build_model(request.model)
        interests = read_interests(request.interest, self._model, "A matching prior")
        self._fields = matching_fields(self._model.formulas, interests, self._spec.order)

    def chunks(self) -> list[None]:
        return [None]

    def run(self, chunk: None) -> ExistenceAnswer:
        model, program = self._model, compiled(self._fields)

        def flow_at(theta: Floats) -> Flow:
            return program(theta, model.inputs)

        spec, reference = resolved_reference(self._spec, model, of_fields(flow_at))
        found = examine(model, self._fields, flow_at, reference)
        return ExistenceAnswer(
            verdict=found.verdict,
            free_arguments=found.free_arguments,
            summary=found.summary,
            evidence=found.evidence,
            prior=spec,
            warnings=[],
        )

    def combine(self, parts: Sequence[ExistenceAnswer]) -> ExistenceAnswer:
        return parts[0]
