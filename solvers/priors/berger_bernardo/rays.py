"""Walk out from the centre, to find how far the limit can be trusted and how fine a rule it needs.

Two faults leave no trace at a point itself. Where the true limit sets in only beyond the largest
box, the values rest at a false one; but on the way there, they pass through a band in which they
do not settle. And a narrow peak can lie between the nodes; but a much finer rule then disagrees.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from solvers.model.space import Space
from solvers.priors.berger_bernardo.boxes import BOXES
from solvers.priors.berger_bernardo.margins import Sequences
from solvers.priors.berger_bernardo.prior import TRUSTED
from solvers.priors.berger_bernardo.trials import Rule
from solvers.spec.fields import Floats

WIDTHS = (3.0, 0.5, 0.08, 0.015)  # of the widest panel near the centre, in the chart
_STEPS = np.array([0.5, 1, 2, 3, 4, 5.5, 7, 9, 12, 16, 22, 30])
_MOST_SINGLE_RAYS = 4
_BUDGET = 4e8  # working numbers, over all the nodes of a finer rule
_QUADRATURE = 10  # how much longer each takes where the information is itself an integral
_UNSETTLED = 0.01


def walked(rule: Rule, space: Space, tolerance: float) -> Rule | None:
    """Return the rule with its width and its trusted range. None if no width serves the centre."""
    rays = _rays(rule.margins.arguments, space)
    moves = [sign * step * ray for ray, sign, step in product(rays, (-1, 1), _STEPS)]
    theta = rule.chart.at(np.transpose(moves))[0]
    widths = [w for w in WIDTHS if w == WIDTHS[0] or len(moves) * _cost(rule, w) <= _BUDGET]
    trials = [replace(rule, width=width).try_at(theta, tolerance) for width in widths]
    differs = [_differ(trial.found, trials[-1].found, tolerance) for trial in trials]
    is_unresolved = differs[max(len(trials) - 2, 0)]
    if is_unresolved[0]:
        return None

    shape = len(rays), 2, len(_STEPS)
    is_unsettled = ~(trials[-1].limit.error <= max(tolerance, _UNSETTLED)).reshape(shape)
    # Short of a point that does not settle, each point's own error tells.
    ends = np.where(is_unsettled, _STEPS, np.inf)
    ends = np.where(is_unresolved[1:].reshape(shape), np.r_[0, _STEPS[:-1]], ends).min(axis=2)
    is_trusted = np.r_[True, ((ends[..., None] >= _STEPS) & ~is_unsettled).ravel()]
    failed = [k for k, flags in enumerate(differs) if flags[is_trusted].any()]
    # Where there are narrow peaks, the first rule that saw them all may have been lucky.
    width = widths[min(max(failed, default=-2) + 2, len(widths) - 1)]
    trusted = np.where(rays[..., None] > 0, ends[:, None], np.inf).min(axis=0)
    return replace(rule, width=width, inputs=rule.inputs.with_constants({TRUSTED: trusted}))


def _rays(arguments: np.ndarray, space: Space) -> Floats:
    """Return a direction for each parameter or, where they are many, for each declared name."""
    if arguments.sum() <= _MOST_SINGLE_RAYS:
        return np.eye(space.size)[arguments]
    names = np.array(space.names)
    return np.array([arguments & (names == name) for name in np.unique(names[arguments])], float)


def _cost(rule: Rule, width: float) -> float:
    margins, panels = rule.margins, BOXES + 10 / width
    metrics = (term.metric for term in margins.minors.formulas.terms)
    slowness = _QUADRATURE if any(metric and metric.working_numbers for metric in metrics) else 1
    return float(slowness * margins.working_numbers * panels ** len(margins.axes))


@np.errstate(invalid="ignore")
def _differ(coarse: Sequences, fine: Sequences, tolerance: float) -> np.ndarray:
    """Flag the points at which the fine rule does not bear out a value of the coarse one."""
    allowed = coarse.errors + np.minimum(fine.errors, _UNSETTLED) + tolerance / 4
    is_borne_out = np.abs(coarse.values - fine.values) <= allowed
    return np.asarray(((coarse.errors <= tolerance / 4) & ~is_borne_out).any(axis=0))
