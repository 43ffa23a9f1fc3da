"""The coverage error that the asymptotic expansion predicts, from the code of `check`."""

from typing import NamedTuple

import numpy as np

from solvers.model.prediction.predicted import Predicted
from solvers.priors.reference import echoed, given_reference
from solvers.questions.check import CheckPlan
from solvers.questions.coverage.batches import Sketch
from solvers.questions.coverage.study import Study
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.priors import (
    MatchingCriterion,
    PredictiveCriterion,
    ResolvedCriterion,
    ResolvedPrior,
)
from solvers.spec.requests import CheckRequest

_TOLERANCE = 1e-4


class Expansion(NamedTuple):
    errors: Floats  # (truths, levels)
    order: int | None


def expansion(study: Study, sketch: Sketch | None) -> Expansion:
    """A prior that follows the data is taken at the truth. Its moves would enter the next term."""
    subject, blank = study.subject, np.full((study.grid.size, len(study.request.levels)), np.nan)
    criteria: list[tuple[ResolvedCriterion, int]] = [(MatchingCriterion(), 1)]
    if sketch is None or (isinstance(subject, Predicted) and not subject.has_criterion):
        return Expansion(blank, None)
    if isinstance(subject, Predicted):
        criterion = PredictiveCriterion(kind="predictive", observation=subject.picked, at=study.at)
        criteria = [(criterion, 2)]
    elif sketch.is_fixed:
        criteria.insert(0, (MatchingCriterion(order=2), 2))
    for each, order in criteria:
        if sketch.is_fixed:
            errors = _errors(study, sketch.resolved, each, study.truths)
        else:
            pairs = ((_centred(study, sketch.asked, truth), truth) for truth in study.truths.T)
            errors = np.vstack([_errors(study, p, each, truth[:, None]) for p, truth in pairs])
        if not np.isnan(errors).all():
            return Expansion(errors, order)
    return Expansion(blank, None)


def _centred(study: Study, prior: ResolvedPrior, truth: Floats) -> ResolvedPrior:
    given = given_reference(prior, study.model)
    return echoed(prior, study.model, np.where(np.isnan(given), truth, given))


def _errors(study: Study, prior: ResolvedPrior, criterion: ResolvedCriterion, at: Floats) -> Floats:
    request = CheckRequest.model_construct(
        model=study.request.model,
        interest=study.request.interest,
        prior=prior,
        criterion=criterion,
        points={name: part.T for name, part in study.model.space.split(at).items()},
        levels=study.request.levels,
        tolerance=max(_TOLERANCE, prior.default_tolerance),
    )
    try:
        plan = CheckPlan(request)
        errors = plan.combine(map(plan.run, plan.chunks())).coverage_error
    except Refusal:
        errors = None
    return np.full((at.shape[1], len(study.request.levels)), np.nan) if errors is None else errors
