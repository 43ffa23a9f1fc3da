"""Report a closure test: the numbers that it turned on, and a sentence."""

from collections.abc import Sequence

import numpy as np

from solvers.equations.brackets import Word, spelled
from solvers.equations.closure import Closure, Test
from solvers.priors.tilt import Tilt
from solvers.spec import limits
from solvers.spec.evidence import Evidence, FieldTest, Finding, Point, TiltEvidence, Verdict
from solvers.spec.fields import Floats
from solvers.spec.status import Status

EVERY_PRIOR_MATCHES = (
    "Every prior matches, to this order: the field vanishes, since the parameters do not change "
    "the new observation's quantile, or the size of its region."
)


def evidence_of(closure: Closure, names: Sequence[str], probes: list[Point]) -> Evidence:
    word, probe = _most_telling(closure)
    tests = {w: _report(spelled(w, names), *test, probe) for w, test in closure.tests.items()}
    rank, verdict = len(closure.basis), closure.verdict
    headline = tests[word].model_dump(include={"field", "defect", "noise_floor"}) if word else {}
    return Evidence(
        rank=rank,
        augmented_rank=None if verdict == Verdict.UNDECIDED else rank + (verdict == Verdict.NONE),
        basis=[spelled(member, names) for member in closure.basis],
        **headline,
        at=probes[probe],
        tests=list(tests.values()),
        probes=probes,
    )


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


def tilt_evidence(tilt: Tilt, reference: Floats) -> TiltEvidence | None:
    slope, model = tilt.at(reference), tilt.model
    if slope.status != Status.OK:
        return None
    numbers = {"h": slope.value, "h_error": slope.error}
    if model.space.size <= limits.CURL_PARAMETERS:
        curl, error = tilt.curl(reference)
        numbers |= {"curl": curl, "curl_error": error} if np.isfinite(error).all() else {}
    lists = {name: array.tolist() for name, array in numbers.items()}
    return TiltEvidence(at=model.named(reference), parameters=model.space.labels, **lists)


def summary_of(verdict: Verdict, free: int | None, evidence: Evidence) -> str:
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
        case Verdict.FAMILY if not evidence.rank:
            found = EVERY_PRIOR_MATCHES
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
