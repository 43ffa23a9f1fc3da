"""Put the closure test to a criterion around the reference."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from solvers.equations.brackets import FlowAt, Word
from solvers.equations.closure import close
from solvers.equations.differences import Sampler
from solvers.equations.field import Fields
from solvers.model.dense import DenseInformation
from solvers.model.model import Model
from solvers.model.programs import compiled
from solvers.priors.evidence import evidence_of, summary_of
from solvers.priors.reference import find_reference, of_fields, probes_within_sight
from solvers.spec.errors import Refusal
from solvers.spec.evidence import Evidence, Verdict
from solvers.spec.fields import Floats

_PROBES = 9
_WORK = 6e9  # evaluations of the fields, times their working numbers: about a minute
_MOST_EVALUATIONS = 50_000  # for each probe: every bracket of four fields, and one of five


class Frame(NamedTuple):
    """The basis at one point."""

    point: Floats
    velocities: Floats  # (rank, parameters)
    spread: Floats
    information: Floats


class Existence(NamedTuple):
    verdict: Verdict
    free_arguments: int | None
    summary: str
    evidence: Evidence
    basis: tuple[Word, ...]
    frames: list[Frame]  # where the basis has its full rank: first at the reference, if it has

    def require_a_prior(self, remedy: str) -> None:
        if self.verdict == Verdict.NONE:
            raise Refusal("no_such_prior", f"{self.summary} {remedy}", "/prior", 422, self.evidence)
        if self.verdict == Verdict.UNDECIDED:
            remedy = (
                "Centre the covariates, give a `reference` of the size that your parameters have, "
                "or put a candidate to `check`."
            )
            detail = f"{self.summary} {remedy}"
            raise Refusal("existence_undecided", detail, "/prior", 422, self.evidence)


def examine(model: Model, fields: Fields, flow_at: FlowAt, reference: Floats) -> Existence:
    """`flow_at` runs the fields, in whichever compiled program the caller has them."""
    found, suspect = _examine_around(model, fields, flow_at, reference)
    if found.verdict == Verdict.NONE or not fields.names[1:]:
        return found
    # A defect in one region, such as that where censoring matters, rules out the whole prior. And
    # a reference next to some limit, such as a huge gamma shape, may hide one or hide a rank.
    elsewhere = [] if suspect is None else [suspect]
    with suppress(Refusal):
        elsewhere.append(find_reference(model, np.full_like(reference, np.nan), of_fields(flow_at)))
    for place in elsewhere:
        if not np.array_equal(place, reference):
            other, _ = _examine_around(model, fields, flow_at, place)
            if other.verdict == Verdict.NONE:
                return other
            if other.verdict != Verdict.UNDECIDED and len(other.basis) > len(found.basis):
                found = other
    return found


def _examine_around(
    model: Model, fields: Fields, flow_at: FlowAt, reference: Floats
) -> tuple[Existence, Floats | None]:
    """Return the verdict, and a probe that shows a defect, if any does."""
    around = probes_within_sight(flow_at, reference, model.bounds)
    theta = np.hstack([reference[:, None], around])
    theta = theta[:, np.sort(np.unique(theta, axis=1, return_index=True)[1])[:_PROBES]]
    report = compiled(DenseInformation(model.formulas))(theta, model.inputs)
    information = np.asarray(report.matrix)
    sampler = Sampler(flow_at, theta, information, model.bounds)
    budget = min(int(_WORK / fields.working_numbers / _PROBES), _MOST_EVALUATIONS)
    closure = close(sampler, len(fields.names), budget)

    verdict, basis = closure.verdict, closure.basis
    evidence = evidence_of(closure, fields.names, [model.named(point) for point in theta.T])
    free = model.space.size - len(basis) if verdict in (Verdict.UNIQUE, Verdict.FAMILY) else None
    velocities = np.array([sampler.in_parameters(closure.tests[word][1].row) for word in basis])
    velocities = velocities.reshape(len(basis), *theta.shape)
    frames = [
        Frame(*(part[..., probe] for part in (theta, velocities, sampler.spread, information)))
        for probe in np.flatnonzero(closure.usable)
    ]
    found = Existence(verdict, free, summary_of(verdict, free, evidence), evidence, basis, frames)
    has_defect = np.any([test.has_defect for _, test in closure.tests.values()], axis=0)
    return found, next(iter(theta.T[has_defect]), None)
