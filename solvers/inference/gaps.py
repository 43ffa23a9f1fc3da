"""Posterior mass where the prior has no value is counted, and past a small share refused."""

import numpy as np

from solvers.inference.climb import Sites
from solvers.inference.landscape import LIGHTEST_TAIL, Landscape, Target
from solvers.inference.weights import Weighed
from solvers.priors.closed_form import Written
from solvers.spec.errors import Refusal
from solvers.spec.status import EXPLANATIONS, Status, fault_of

_LARGEST, _NOTED = 0.2, 1e-3  # shares of the smallest tail
_PLAUSIBLE = 8.0  # a fall in log likelihood
_RESOLVED_LOG = 25


def require_values(guide: Landscape, mode: Sites) -> None:
    """A written prior with no value where the data are likely must not act as a bound."""
    x = mode.x
    if not np.isfinite(mode.height[0]):
        is_lost = np.array([True])
    elif isinstance(guide.density, Written):
        x = x + 2 * np.random.RandomState(0).normal(size=(256, guide.size)) @ mode.frame[0].T
        is_lost = np.isnan(guide(x)) & (np.abs(x * guide.is_bounded) < _RESOLVED_LOG).all(axis=1)
        is_lost &= guide.log_likelihood(x) > guide.log_likelihood(mode.x) - _PLAUSIBLE
    else:
        return
    if is_lost.any():
        detail = (
            f"The prior has no value at {guide.describe(x[is_lost.argmax()])}, which the data do "
            "not exclude. Give a density that is finite and not negative, or bounds that keep the "
            "model and the prior regular."
        )
        raise Refusal("prior_has_gaps", detail, "/prior")


def require_small_gaps(target: Target, nodes: Weighed, margin: float) -> None:
    if nodes.gap > margin * _LARGEST * target.smallest_tail:
        finding, remedy = _gap(target.guide, nodes)
        detail = f"{finding} That is too much for the levels asked for. {remedy}"
        raise Refusal("prior_has_gaps", detail, "/prior")


def notes_on_gaps(target: Target, nodes: Weighed) -> list[str]:
    guide, notes = target.guide, []
    if nodes.gap > _NOTED * target.smallest_tail:
        finding = _gap(guide, nodes)[0]
        notes.append(f"{finding} A stand-in took its place, and the errors include the difference.")
    model = guide.sample.model
    is_cut = (guide.bounds.lower == LIGHTEST_TAIL) & (model.bounds.lower < LIGHTEST_TAIL)
    for row in np.flatnonzero(is_cut):
        share = nodes.probabilities[guide.theta(nodes.free)[row] < LIGHTEST_TAIL + 0.1].sum()
        if share > _LARGEST * target.smallest_tail:
            notes.append(
                f"This prior exists only for {model.space.labels[row]} > -1/2, where the "
                f"information is finite, and {share:.1%} of the posterior is within 0.1 of that."
            )
    return notes


def _gap(guide: Landscape, nodes: Weighed) -> tuple[str, str]:
    worst = int((nodes.probabilities * (nodes.status != Status.OK)).argmax())
    status, place = Status(nodes.status[worst]), guide.describe(nodes.free[worst])
    finding = f"The prior has no value on {100 * nodes.gap:.2g}% of the posterior, as at {place}."
    return f"{finding} {fault_of(status, 'there')}", EXPLANATIONS[status][1]
