"""Does a prior exist? Close the fields under Lie brackets, and compare two ranks.

A field that is a combination of others must have the same combination of their divergences.
The difference is its defect, and one that is not zero leaves no solution. With none, and rank r,
the solutions are one prior times any function of (parameters - r) invariants.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from solvers.equations.brackets import Word
from solvers.equations.differences import Row, Sampler
from solvers.spec.evidence import Finding, Verdict
from solvers.spec.fields import Floats

# In noise floors. Between the two, nothing is concluded.
_NIL, _REAL = 10, 1000
_VOTES = 2  # one probe may be a special point
_COARSEST_FLOOR, _GAP = 1e-5, 1e-3


class Test(NamedTuple):
    """A field against the span of others, at each probe."""

    remainder: Floats  # the length of its part outside the span
    remainder_floor: Floats
    defect: Floats
    defect_floor: Floats
    row: Row

    @property
    def is_independent(self) -> np.ndarray:
        return self.remainder > _REAL * self.remainder_floor

    @property
    def is_dependent(self) -> np.ndarray:
        return self.remainder <= _NIL * self.remainder_floor

    @property
    def defect_in_floors(self) -> Floats:
        return np.abs(self.defect) / (self.defect_floor + np.finfo(float).tiny)

    @property
    def has_defect(self) -> np.ndarray:
        return self.is_dependent & (self.defect_in_floors > _REAL)


class Closure(NamedTuple):
    verdict: Verdict
    basis: tuple[Word, ...]
    tests: Mapping[Word, tuple[Finding, Test]]  # a member of the basis against those before it
    usable: np.ndarray  # the probes at which the basis has its full rank


@np.errstate(all="ignore")
def close(sampler: Sampler, fields: int, budget: int) -> Closure:
    """`budget` limits the evaluations of the fields for each probe."""
    basis: dict[Word, Test] = {}
    rows: dict[Word, Row] = {}
    usable = np.ones(len(sampler.scale), dtype=bool)
    pending: list[Word] = [(field,) for field in range(fields)]
    while True:
        rows |= sampler.rows(pending)
        while True:
            span = [rows[word] for word in basis]
            rest = {w: _test(rows[w], span, sampler.scale, usable) for w in rows if w not in basis}
            if (word := _most_independent(rest, usable)) is None:
                break
            basis[word] = rest[word]
            usable &= rest[word].is_independent

        angles = [t.remainder / np.linalg.norm(t.row.velocity, axis=0) for t in basis.values()]
        angle = np.min(angles, axis=0, initial=1)
        tests = {word: (Finding.INDEPENDENT, test) for word, test in basis.items()}
        tests |= {w: (_finding(t, usable, angle), t) for w, t in rest.items()}
        findings = {finding for finding, _ in tests.values()}
        pending = [word for word in _brackets_of(list(basis)) if word not in rows]
        is_full = len(basis) == len(rows[(0,)].velocity)
        # At full rank nothing is left to choose, and any one bracket may settle the matter.
        pending = pending[:1] if is_full else [w for w in pending if len(w) == len(pending[0])]
        budget -= sum(map(sampler.evaluations, pending))
        if Finding.INCONSISTENT in findings:
            verdict = Verdict.NONE
        elif not pending and Finding.UNCLEAR not in findings:
            verdict = Verdict.UNIQUE if is_full else Verdict.FAMILY
        elif pending and budget >= 0:
            continue
        else:
            verdict = Verdict.UNDECIDED
        return Closure(verdict, tuple(basis), tests, usable)


def _brackets_of(basis: Sequence[Word]) -> list[Word]:
    """A span is closed when its brackets with the criterion's own fields lie in it."""
    heads = [word for word in basis if len(word) == 1]
    words = (head + word for head in heads for word in basis if word[1:] or head < word)
    return sorted(words, key=lambda word: (len(word), word))


def _most_independent(tests: Mapping[Word, Test], usable: np.ndarray) -> Word | None:
    """Prefer the criterion's own fields, in their order, and then the shallow and the clear."""

    def preference(word: Word) -> tuple[int, float]:
        clarity = (tests[word].remainder / tests[word].remainder_floor)[usable]
        return len(word), -np.nanmedian(clarity) if word[1:] else word[0]

    clear = [word for word, test in tests.items() if test.is_independent[usable].sum() >= _VOTES]
    return min(clear, key=preference, default=None)


def _test(row: Row, span: Sequence[Row], scale: Floats, usable: np.ndarray) -> Test:
    results = np.full((4, len(scale)), np.nan)
    for probe in np.flatnonzero(usable):
        vector, divergence, floor, divergence_floor = (part[..., probe] for part in row[:4])
        vectors = np.reshape([r.velocity[:, probe] for r in span], (len(span), len(vector)))
        divergences, floors, divergence_floors = (
            np.array([r[k][probe] for r in span]) for k in (1, 2, 3)
        )
        q, triangle = np.linalg.qr(vectors.T)
        weights = np.linalg.solve(triangle, q.T @ vector)
        remainder = np.linalg.norm(vector - q @ (q.T @ vector))
        floor = floor + np.abs(weights) @ floors
        # The prior's gradient, within the span and beyond it, turns these errors into a defect.
        gradient = np.linalg.norm(np.linalg.solve(triangle.T, divergences)) + 1 / scale[probe]
        defect_floor = divergence_floor + np.abs(weights) @ divergence_floors + gradient * floor
        results[:, probe] = remainder, floor, divergence - weights @ divergences, defect_floor
    return Test._make([*results, row])


def _finding(test: Test, usable: np.ndarray, angle: Floats) -> Finding:
    """Nil counts only below a fine floor. `angle` is the least that the basis took for real.

    Remainders may just have faded into the noise, so there must be a gap below that. And fields
    that differ by a small angle have a defect of about its square.
    """
    for_remainder = np.minimum(_COARSEST_FLOOR, _GAP * angle) * test.row.natural_length
    for_defect = np.minimum(_COARSEST_FLOOR, _GAP * angle**2) * test.row.natural_defect
    seen = usable & np.isfinite(test.remainder + test.defect + test.defect_floor)
    is_sharp = seen & test.is_dependent & (test.remainder_floor <= for_remainder)
    if np.sum(is_sharp & test.has_defect) >= _VOTES:
        return Finding.INCONSISTENT
    is_sharp &= test.defect_floor <= for_defect
    is_nil = test.is_dependent & (test.defect_in_floors <= _NIL)
    return (
        Finding.CONSISTENT if is_nil[seen].all() and is_sharp.sum() >= _VOTES else Finding.UNCLEAR
    )
