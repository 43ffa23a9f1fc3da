"""Put the closure test to a criterion around the reference, and say what it found."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from solvers.equations.brackets import FlowAt, Word, spelled
from solvers.equations.closure import Closure, Test, close
from solvers.equations.differences import Sampler
from solvers.equations.field import Fields
from solvers.model.dense import DenseInformation
from solvers.model.model import Model
from solvers.model.programs import compiled
from solvers.priors.reference import find_reference, of_fields, probes_within_sight
from solvers.spec.errors import Refusal
from solvers.spec.evidence import Evidence, FieldTest, Finding, Verdict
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

    def require_a_prior(self) -> None:
        if self.verdict == Verdict.NONE:
            remedy = "Match one interest to first order, and use `check` to see what that leaves."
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

    word, probe = _most_telling(closure)
    tests = {w: _report(spelled(w, fields.names), *t, probe) for w, t in closure.tests.items()}
    rank, verdict = len(closure.basis), closure.verdict
    headline = tests[word].model_dump(include={"field", "defect", "noise_floor"}) if word else {}
    evidence = Evidence(
        rank=rank,
        augmented_rank=None if verdict == Verdict.UNDECIDED else rank + (verdict == Verdict.NONE),
        basis=[spelled(member, fields.names) for member in closure.basis],
        **headline,
        at=model.named(theta[:, probe]),
        tests=list(tests.values()),
        probes=[model.named(point) for point in theta.T],
    )
    free = model.space.size - rank if verdict in (Verdict.UNIQUE, Verdict.FAMILY) else None
    velocities = np.array(
        [sampler.in_parameters(closure.tests[word][1].row) for word in closure.basis]
    )
    velocities = velocities.reshape(rank, *theta.shape)
    frames = [
        Frame(*(part[..., probe] for part in (theta, velocities, sampler.spread, information)))
        for probe in np.flatnonzero(closure.usable)
    ]
    summary = _summary(verdict, free, evidence)
    suspects: Iterable[Floats] = theta.T[closure.tests[word][1].has_defect] if word else []
    found = Existence(verdict, free, summary, evidence, closure.basis, frames)
    return found, next(iter(suspects), None)


def _most_telling(closure: Closure) -> tuple[Word | None, int]:
    """Return the field on which the verdict turns, and the reference if it bears that out."""
    first = int(np.argmax(closure.usable))
    for wanted in Finding.INCONSISTENT, Finding.UNCLEAR, Finding.CONSISTENT:
        defects = {
            word: np.nan_to_num(np.where(closure.usable, test.defect_in_floors, 0))
            for word, (finding, test) in closure.tests.items()
            if finding == wanted
        }
        if defects:
            word = max(defects, key=lambda word: defects[word].max())
            is_shown = wanted != Finding.INCONSISTENT or closure.tests[word][1].has_defect[first]
            return word, first if is_shown else int(defects[word].argmax())
    return None, first


def _report(name: str, finding: Finding, test: Test, probe: int) -> FieldTest:
    shown = {"remainder": test.remainder, "remainder_floor": test.remainder_floor}
    if finding != Finding.INDEPENDENT:
        shown |= {"defect": test.defect, "noise_floor": test.defect_floor}
    numbers = {key: float(part[probe]) for key, part in shown.items() if np.isfinite(part[probe])}
    return FieldTest(field=name, finding=finding, **numbers)


def _summary(verdict: Verdict, free: int | None, evidence: Evidence) -> str:
    rank = f"The fields and their Lie brackets have rank {evidence.rank}"
    floor = evidence.noise_floor
    seen = "" if floor is None else f", and no defect shows above a noise floor of {floor:.1g}"
    unclear = [test.field for test in evidence.tests if test.finding == Finding.UNCLEAR]
    match verdict:
        case Verdict.NONE:
            found = (
                f"No such prior exists. {evidence.field} adds nothing to the rank of "
                f"{evidence.rank}, but its divergence has a defect of {evidence.defect:.5g}, "
                f"where numerical error explains {evidence.noise_floor:.1g}."
            )
        case Verdict.UNIQUE:
            found = f"One such prior exists, up to a constant. {rank}{seen}."
        case Verdict.FAMILY:
            found = (
                f"Such priors exist: any one of them times a free function of {free} "
                f"argument{'s' * (free != 1)}. {rank}{seen}."
            )
        case Verdict.UNDECIDED if unclear:
            found = (
                f"It is undecided whether such a prior exists. {rank} or more, but {unclear[0]} "
                "is too near its numerical error to be judged."
            )
        case _:
            found = (
                f"It is undecided whether such a prior exists. {rank} or more, and deeper "
                "brackets are beyond reach in a model of this size."
            )
    return (
        f"{found} This is a numerical verdict, from {len(evidence.probes)} probes, and not a proof."
    )
