"""Add up the chunks of a study as they come, and write its answer."""

from typing import Any

import numpy as np

from solvers.model.prediction.predicted import Predicted
from solvers.questions.coverage.batches import Sketch
from solvers.questions.coverage.design import described
from solvers.questions.coverage.medians import Medians
from solvers.questions.coverage.study import Study
from solvers.questions.coverage.tally import Sums, Tally, add_cause
from solvers.questions.coverage.theory import Expansion
from solvers.spec.answers import Assessed, Cause, CoverageAnswer, Unanswered
from solvers.spec.errors import listed, quoted
from solvers.spec.fields import Floats

_KEPT_LIMITS, _FEWEST_KEPT, _MOST_KEPT = 2**23, 1024, 2**17  # in all, and for each median
_UNKNOWN_FOR_A_MEDIAN = 0.01
_CLOSE_CALLS = 2e-3


class Report:
    def __init__(self, study: Study) -> None:
        self._study, truths, levels = study, study.grid.size, len(study.request.levels)
        self._weights, self._sets = np.zeros(truths), 0
        self._sums = {
            label: Sums._make([*np.zeros((4, truths, levels + 1)), np.zeros((truths, 3))])
            for label in study.labels
        }
        self._causes = {label: dict[str, Cause]() for label in study.labels}
        self._one_by_one = dict.fromkeys(study.labels, 0)
        capacity = _KEPT_LIMITS // (truths * levels * len(study.labels))
        capacity = min(max(capacity, _FEWEST_KEPT), _MOST_KEPT)
        self._medians = [Medians(capacity) for _ in range(truths)]

    def add(self, tally: Tally) -> None:
        self._weights[tally.truths] += tally.weights.sum(axis=0)
        self._sets += tally.weights.shape[0]
        for label, score in tally.scores.items():
            for whole, part in zip(self._sums[label], score.sums, strict=True):
                whole[tally.truths] += part
            for code, cause in score.causes.items():
                add_cause(self._causes[label], code, cause)
            self._one_by_one[label] += score.one_by_one
        # A data set with no limit does not cover, so it counts as the lowest.
        limits = np.fmax(np.hstack([tally.scores[k].limits for k in self._study.labels]), -np.inf)
        columns = tally.weights.tocsc()
        for truth, start, end in zip(
            tally.truths, columns.indptr, columns.indptr[1:], strict=False
        ):
            self._medians[truth].add(limits[columns.indices[start:end]].T, columns.data[start:end])

    def answer(
        self, sketches: dict[str, Sketch], expansions: dict[str, Expansion], is_exact: bool
    ) -> CoverageAnswer:
        study, request = self._study, self._study.request
        fields: dict[str, Any] = {}
        medians = np.split(np.array([each.result() for each in self._medians]), len(self._sums), 1)
        for label, median in zip(study.labels, medians, strict=True):
            arrays = self._arrays(label, median, is_exact)
            for name, array in (arrays | {"predicted_error": expansions[label].errors}).items():
                fields.setdefault(name, {})[label] = self._shaped(array)
        if not is_exact:
            fields |= {"replicates": request.replicates, "seed": request.seed}
        is_prediction = isinstance(study.subject, Predicted)
        return CoverageAnswer(
            **fields,
            target=request.target,
            design=described(request.model, study.experiment),
            subject=study.subject.picked
            if isinstance(study.subject, Predicted)
            else request.interest,
            method="exact" if is_exact else "simulation",
            axes={each.name: each.values for each in study.grid.coordinates},
            true_value=None if is_prediction else self._shaped(study.true_values),
            levels=request.levels,
            confidence=request.confidence,
            failures={
                label: self._unanswered(label) for label in study.labels if self._causes[label]
            },
            priors={k: self._assessed(k, sketches.get(k), expansions[k]) for k in study.labels},
            warnings=self._warnings(sketches),
        )

    def _means(self, label: str) -> Sums:
        return Sums._make(part / self._weights[:, None] for part in self._sums[label])

    def _arrays(self, label: str, median: Floats, is_exact: bool) -> dict[str, Floats]:
        means, count = self._means(label), self._weights[:, None]
        # The floor keeps a coverage of 0 or 1 from seeming certain.
        variance = np.maximum(means.squares - means.covered**2, 0) + 1 / count
        paired = {
            "coverage": np.minimum(means.covered, 1),
            "standard_error": np.sqrt(variance / count) * (not is_exact),
        }
        if is_exact:
            paired["numerical_error"] = means.doubtful + np.abs(1 - count)
        is_known = np.isfinite(median) & (means.unanswered[:, 2:] <= _UNKNOWN_FOR_A_MEDIAN)
        return (
            {name: array[:, :-1] for name, array in paired.items()}
            | {f"interval_{name}": array[:, -1] for name, array in paired.items()}
            | {"median_limit": np.where(is_known, median, np.nan)}
        )

    def _unanswered(self, label: str) -> Unanswered:
        means = self._means(label)
        least = means.covered - means.escaped
        ranges = np.clip(np.stack([least, least + means.unanswered[:, 1:2]], axis=-1), 0, 1)
        return Unanswered(
            count=self._shaped(self._sums[label].unanswered[:, 0].round().astype(int)),
            share=self._shaped(means.unanswered[:, 1]),
            causes=self._causes[label],
            coverage_range=self._shaped(ranges[:, :-1]),
            interval_coverage_range=self._shaped(ranges[:, -1]),
        )

    def _assessed(self, label: str, sketch: Sketch | None, expansion: Expansion) -> Assessed:
        given = self._study.request.labelled_priors[label]
        return Assessed(
            prior=(sketch.resolved if sketch.is_fixed else sketch.asked) if sketch else given,
            depends_on_data=None if sketch is None else not sketch.is_fixed,
            predicted_order=expansion.order,
            together=self._sets - self._one_by_one[label],
            one_by_one=self._one_by_one[label],
        )

    def _warnings(self, sketches: dict[str, Sketch]) -> list[str]:
        warnings = []
        for label in self._study.labels:
            means, prefix = self._means(label), f"Under {quoted(label)}"
            notes = sketches[label].warnings if label in sketches else []
            warnings += [f"{prefix}: {note}" for note in notes]
            if self._causes[label]:
                warnings.append(
                    f"{prefix}, up to {100 * means.unanswered[:, 1].max():.3g}% of the data sets "
                    f"have no finite limits ({listed(self._causes[label])}). `failures` gives the "
                    "range of coverage that they leave open."
                )
            if means.doubtful.max() > _CLOSE_CALLS:
                warnings.append(
                    f"{prefix}, some likely data sets have a limit that is within its error of "
                    "the truth, and `numerical_error` has their chance. Short of an exact tie, a "
                    "smaller `tolerance` decides them."
                )
        return warnings

    def _shaped(self, by_truth: Floats) -> Floats:
        return by_truth.reshape((*self._study.grid.shape, *by_truth.shape[1:]))
