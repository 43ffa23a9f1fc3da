"""The experiment that a study repeats: the model's own, or one like that which gave the data."""

import numpy as np

from solvers.model.likelihood.censoring import LIMIT_NAMES, limits_like
from solvers.model.likelihood.records import Record
from solvers.model.likelihood.sample import read_sample
from solvers.model.simulation.experiment import Experiment
from solvers.spec.model import LIMITS, ModelSpec, ObservationSpec
from solvers.spec.requests import CoverageRequest

_ENOUGH_LIMITS = range(8, 40)


def with_the_datas_design(request: CoverageRequest) -> CoverageRequest:
    if request.data is None:
        return request
    sample = read_sample(request.model, request.data, request.censored)
    records = {record.name: record for record in sample.records.values()}
    observations = [
        _like(spec, records[spec.name]) if spec.name in records else spec
        for spec in request.model.observations or []
    ]
    model = request.model.model_copy(update={"observations": observations})
    return request.model_copy(update={"model": model, "data": None, "censored": {}})


def _like(spec: ObservationSpec, record: Record) -> ObservationSpec:
    repeats, *rows = record.values.shape
    # Repeats become rows, each with its own limit. Every row adds to the prior's cost.
    groups = next((k for k in _ENOUGH_LIMITS if repeats % k == 0 and not rows), repeats)
    shape = (groups, *rows) if groups > 1 else tuple(rows)
    unstated = {
        name: limits_like(record, side, spec, shape)
        for side, name in LIMIT_NAMES.items()
        if getattr(spec, name) is None and (record.sides == side).any()
    }
    return spec.model_copy(update={"count": repeats // groups if unstated else repeats, **unstated})


def described(model: ModelSpec, experiment: Experiment) -> list[str]:
    specs, texts = {spec.name: spec for spec in model.observations or []}, []
    for part in experiment.parts:
        ends = {k: end for k in LIMITS if (end := getattr(specs[part.name], k)) is not None}
        limits = (
            f"{k} {end if isinstance(end, str) else 'by row' if np.ndim(end) else f'{end:g}'}"
            for k, end in ends.items()
        )
        plain = ["uncensored"] * (not ends and not part.is_discrete and part.repeats > 1)
        texts.append(", ".join([f"{part.size:,} of {part.name}", *limits, *plain]))
    return texts
