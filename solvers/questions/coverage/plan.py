"""Split a study into chunks. The split depends on the request alone."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from solvers.inference.batch.batch import Route
from solvers.inference.batch.curves import Found
from solvers.model.programs import with_one_blas_thread
from solvers.model.simulation.pools import Pool, listing
from solvers.model.simulation.sources import TooMany
from solvers.questions.coverage.batches import Batches, Sketch
from solvers.questions.coverage.design import with_the_datas_design
from solvers.questions.coverage.pilot import Findings, Pilot
from solvers.questions.coverage.report import Report
from solvers.questions.coverage.study import Study
from solvers.questions.coverage.tally import Tally, tally
from solvers.questions.coverage.theory import Expansion, expansion
from solvers.spec import limits
from solvers.spec.answers import CoverageAnswer
from solvers.spec.errors import Refusal
from solvers.spec.requests import CoverageRequest

_CHUNK_SECONDS, _FEWEST_SETS, _MOST_CHUNKS = 2.5, 8, 10_000


class Share(NamedTuple):
    """Every so many of a block's data sets, which makes it a fair sample of them."""

    findings: Findings
    pages: range | None  # None for the list of all data sets
    chosen: slice


class Theory(NamedTuple):
    label: str
    sketch: Sketch | None
    is_exact: bool


class CoveragePlan:
    def __init__(self, request: CoverageRequest) -> None:
        self._study = Study(with_the_datas_design(request))
        self._pool = lru_cache(1)(self._new_pool)
        self._batching: tuple[Batches, dict[str, Route]] | None = None

    @with_one_blas_thread
    def chunks(self) -> list[Share | Theory]:
        study, simulation = self._study, self._study.simulation
        study.require_valid_truths()
        is_exact, findings = self._is_exact(), Pilot(study).findings()
        most = max(int(_CHUNK_SECONDS / findings.seconds), _FEWEST_SETS)
        blocks: list[range | None] = [None]
        if not is_exact:
            most = max(most, study.grid.size * study.request.replicates // _MOST_CHUNKS)
            every, step = range(simulation.pages), simulation.pages_in_a_block(most)
            blocks = [every[start : start + step] for start in every[::step]]
        sets, first = len(self._pool(blocks[0]).sets), blocks[0]
        chunks: list[Share | Theory] = [
            Theory(label, findings.sketches.get(label), is_exact) for label in study.labels
        ]
        for pages in blocks:
            count = math.ceil(sets * (len(pages) / len(first) if pages and first else 1) / most)
            chunks += [Share(findings, pages, slice(k, None, count)) for k in range(count)]
        return chunks

    def _is_exact(self) -> bool:
        method = self._study.request.method
        try:
            return method != "simulation" and bool(self._pool(None))
        except TooMany:
            if method == "auto":
                return False
        cause = "its observations are not all discrete"
        if self._study.experiment.is_discrete:
            cause = f"they would hold more than {limits.LISTED_VALUES:,} values"
        detail = f'The data sets of this study cannot be listed: {cause}. Use "simulation".'
        raise Refusal("too_many_outcomes", detail, "/method")

    def _new_pool(self, pages: range | None) -> Pool:
        study, request = self._study, self._study.request
        if pages is not None:
            return study.simulation.pool(pages)
        most = limits.LISTED_VALUES if request.method == "exact" else request.replicates
        return listing(study.experiment, study.truths, most)

    @with_one_blas_thread
    def run(self, chunk: Share | Theory) -> Tally | tuple[Theory, Expansion] | None:
        if isinstance(chunk, Theory):
            return chunk, expansion(self._study, chunk.sketch)
        pool = self._pool(chunk.pages).take(chunk.chosen)
        if not len(pool.sets):
            return None
        return tally(self._study, pool, self._batched(pool, chunk), is_exact=chunk.pages is None)

    def _batched(self, pool: Pool, chunk: Share) -> dict[str, Found]:
        sketches, typical, _ = chunk.findings
        if typical is None or not any(sketch.is_batched for sketch in sketches.values()):
            return {}
        if self._batching is None:
            batches = Batches(self._study, pool.sets[0], typical)
            routes = {k: batches.route(each) for k, each in sketches.items() if each.is_batched}
            self._batching = batches, routes
        batches, routes = self._batching
        return batches.limits(pool, routes, (chunk.pages or [0])[0], chunk.chosen.start)

    def combine(self, parts: Iterable[Tally | tuple[Theory, Expansion] | None]) -> CoverageAnswer:
        report, theories = Report(self._study), []
        for part in parts:
            if isinstance(part, Tally):
                report.add(part)
            elif part:
                theories.append(part)
        sketches = {theory.label: theory.sketch for theory, _ in theories if theory.sketch}
        expansions = {theory.label: found for theory, found in theories}
        return report.answer(sketches, expansions, theories[0][0].is_exact)
