"""Does a prior exist that meets the criterion?"""

from collections.abc import Iterable

from solvers.equations.field import Flow
from solvers.model.build import build_model
from solvers.model.programs import compiled
from solvers.priors.criteria import read_criterion
from solvers.priors.evidence import tilt_evidence
from solvers.priors.existence import examine
from solvers.priors.reference import of_fields, resolved_reference
from solvers.priors.tilt import Tilt
from solvers.spec.answers import ExistenceAnswer
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.priors import PredictiveSpec, SolvedSpec
from solvers.spec.requests import ExistenceRequest


class ExistencePlan:
    def __init__(self, request: ExistenceRequest) -> None:
        if not isinstance(request.prior, SolvedSpec):
            detail = (
                f"The {request.prior.kind} prior is a formula, not a criterion. Ask about one such "
                'as {"kind": "matching", "order": 2}, or put this prior to `check`.'
            )
            raise Refusal("not_a_criterion", detail, "/prior")
        self._criterion = read_criterion(
            request.prior, build_model(request.model), request.interest
        )
        self._spec = request.prior.model_copy(update=self._criterion.echo)

    def chunks(self) -> list[None]:
        return [None]

    def run(self, chunk: None) -> ExistenceAnswer:
        model, fields = self._criterion.model, self._criterion.fields
        program, new = compiled(fields), self._criterion.observation

        def flow_at(theta: Floats) -> Flow:
            return program(theta, model.inputs)

        spec, reference = resolved_reference(self._spec, model, of_fields(flow_at))
        found = examine(model, fields, flow_at, reference)
        evidence = found.evidence
        if (
            new
            and isinstance(spec, PredictiveSpec)
            and (spec.region, spec.level) == ("quantile", "all")
        ):
            tilt = tilt_evidence(Tilt(new, spec.region), reference)
            evidence = evidence.model_copy(update={"tilt": tilt})
        warnings = list(self._criterion.warnings)
        if isinstance(spec, PredictiveSpec) and spec.local:
            warnings.append("The verdict is on every level at once. `local` needs no such prior.")
        return ExistenceAnswer(
            verdict=found.verdict,
            free_arguments=found.free_arguments,
            summary=found.summary,
            evidence=evidence,
            prior=spec,
            warnings=warnings,
        )

    def combine(self, parts: Iterable[ExistenceAnswer]) -> ExistenceAnswer:
        (answer,) = parts
        return answer
