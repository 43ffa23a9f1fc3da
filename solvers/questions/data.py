"""What the questions with data have in common."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from solvers.inference.draws import draw
from solvers.inference.fit import Fit
from solvers.inference.limits import Summary
from solvers.inference.posterior import Posterior
from solvers.model.likelihood.sample import read_sample
from solvers.model.programs import with_one_blas_thread
from solvers.priors.closed_form import RULES
from solvers.priors.prepare import prepare_prior
from solvers.spec import limits
from solvers.spec.answers import Alternative, DataAnswer, Limits, Observed
from solvers.spec.errors import Refusal, listed, pointer_to, quoted
from solvers.spec.fields import Floats
from solvers.spec.priors import ResolvedPrior, RuleSpec, SolvedSpec
from solvers.spec.requests import DataRequest


class DataPlan[AnswerT: DataAnswer]:
    """One chunk, since each step of a posterior depends on the last."""

    def __init__(self, request: DataRequest) -> None:
        self.request, self._notes = request, list[str]()
        self.sample = read_sample(request.model, request.data, request.censored)
        self.levels = with_interval(request.levels, request.confidence)
        self.prepared: ResolvedPrior | None = None  # the first prior that was found to exist
        numbers, remedy = request.draws * self.sample.model.space.size, "Ask for fewer."
        limits.require_within(
            numbers, limits.DRAWN_NUMBERS, "numbers in the draws", remedy, "/draws"
        )

    @cached_property
    def fit(self) -> Fit:
        return Fit(self.sample)

    def chunks(self) -> list[None]:
        return [None]

    @with_one_blas_thread
    def run(self, chunk: None) -> AnswerT:
        return self.answer()

    def combine(self, parts: Iterable[AnswerT]) -> AnswerT:
        (answer,) = parts
        return answer

    def answer(self) -> AnswerT:
        raise NotImplementedError

    def chosen_posterior(self) -> Posterior:
        """Return that under the request's prior, or else the default one."""
        raise NotImplementedError

    def limits_under(self, posterior: Posterior) -> Limits:
        raise NotImplementedError

    def posterior(self, spec: ResolvedPrior) -> Posterior:
        prior = prepare_prior(spec, self.fit.model, self.request.interest)
        self.prepared = self.prepared or spec
        tail = float(np.minimum(self.levels, 1 - self.levels).min())
        return Posterior(self.fit, prior, tail, self.request.tolerance, self.request.seed)

    def density_axis(self, text: str) -> Floats | None:
        grid = self.request.grid or {}
        key = next((own for own in grid if "".join(own.split()) == "".join(text.split())), text)
        entry = grid.get(key)
        if grid and entry is None:
            self._notes.append(
                f"`grid` has no axis under {quoted(text)}, so `marginal` has its own."
            )
        if entry is None or (isinstance(entry, np.ndarray) and entry.ndim != 1):
            return None
        count, pointer = (
            len(entry) if isinstance(entry, np.ndarray) else entry.num,
            pointer_to("grid", key),
        )
        limits.require_within(count, limits.DENSITY_POINTS, "points", "Ask for fewer.", pointer)
        return entry if isinstance(entry, np.ndarray) else entry.values

    def draws(self, posterior: Posterior, summary: Summary) -> Floats | None:
        request = self.request
        return (
            draw(posterior.target, summary.nodes, request.draws, request.seed)
            if request.draws
            else None
        )

    def common_fields(self, posterior: Posterior, draws: Floats | None) -> dict[str, Any]:
        request, prior, space = self.request, posterior.target.prior, self.sample.model.space
        mle = posterior.maximum.theta
        warnings = [
            *self.sample.warnings,
            *self._notes,
            *posterior.prior_warnings(),
            *dict.fromkeys(posterior.warnings),
        ]
        if np.isnan(mle).any():
            adrift = listed(np.array(space.labels)[np.isnan(mle)])
            warnings.append(f"The likelihood has no single finite maximum in {adrift}.")
        named = None if draws is None else space.split(posterior.target.guide.theta(draws))
        return {
            "levels": request.levels,
            "confidence": request.confidence,
            "observed": {
                record.name: Observed(
                    values=record.values.size,
                    right_censored=np.count_nonzero(record.sides > 0),
                    left_censored=np.count_nonzero(record.sides < 0),
                )
                for record in self.sample.records.values()
            },
            "mle": {name: np.asarray(part) for name, part in space.split(mle).items()},
            "draws": named and {name: part.T for name, part in named.items()},
            "sensitivity": self._sensitivity(prior.spec) if request.sensitivity else None,
            "prior": prior.spec,
            "warnings": warnings,
        }

    def _sensitivity(self, spec: ResolvedPrior) -> dict[str, Alternative]:
        found = {}
        for label, other in _alternatives(spec):
            try:
                posterior = self.posterior(other)
                fields = self.limits_under(posterior).model_dump(exclude={"interval_errors"})
                found[label] = Alternative(prior=posterior.target.prior.spec, **fields)
            except Refusal as refusal:
                found[label] = Alternative(code=refusal.code, detail=refusal.detail)
        return found


def _alternatives(spec: ResolvedPrior) -> Iterator[tuple[str, ResolvedPrior]]:
    if isinstance(spec, SolvedSpec) and not getattr(spec, "local", False):
        for value in (value for value in RULES if value != spec.boundary.value):
            boundary = spec.boundary.model_copy(update={"value": value})
            yield f"{value} boundary", spec.model_copy(update={"boundary": boundary})
    for kind in (kind for kind in ("jeffreys", "flat") if kind != spec.kind):
        yield kind, RuleSpec.model_validate({"kind": kind, "reference": spec.reference})


def with_interval(levels: Sequence[float], confidence: float) -> Floats:
    tail = (1 - confidence) / 2
    return np.array([*levels, tail, 1 - tail])


def limits_of(summary: Summary) -> Limits:
    """The last two levels are the interval's."""
    values, errors, _ = summary.quantiles
    return Limits(
        quantiles=values[:-2],
        quantile_errors=errors[:-2],
        interval=values[-2:],
        interval_errors=errors[-2:],
    )
