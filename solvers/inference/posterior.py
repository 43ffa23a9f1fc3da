"""A posterior that has been found to be proper, and to have one region of mass."""

from functools import cached_property

import numpy as np

from solvers.inference.fit import Fit, Maximum, maximum_likelihood
from solvers.inference.gaps import notes_on_gaps, require_small_gaps, require_values
from solvers.inference.landscape import HEAVIEST_GEV, Target, cut_rows, is_dear
from solvers.inference.modes import rivals
from solvers.inference.propriety import improper, posterior_modes, require_proper
from solvers.inference.tails import Divergence, runaway
from solvers.inference.weights import Weighed
from solvers.priors.prior import Prior
from solvers.spec.errors import Refusal

QUADRATURE_TOLERANCE = 1e-3
_DEAR_AIM = 0.01
_PRIOR_SHARE = 0.1  # of the tolerance
# Of the smallest tail. On a line a lesser peak costs only a few more places.
_RIVAL_SHARE, _RIVAL_SHARE_ON_A_LINE, _SHARE_AT_A_CUT = 1e-4, 1e-7, 1e-3
_ROUGH_MARGIN = 3.0


class Posterior:
    def __init__(
        self, fit: Fit, prior: Prior, smallest_tail: float, tolerance: float | None, seed: int
    ) -> None:
        """With no `tolerance`, each method has its own."""
        self._fit, self.tolerance, self.seed, self.warnings = fit, tolerance, seed, list[str]()
        aim = _PRIOR_SHARE * (tolerance or (_DEAR_AIM if is_dear(prior) else QUADRATURE_TOLERANCE))
        # A reference prior is only a limit, which a tighter tolerance would not reach.
        aim = max(aim, prior.spec.default_tolerance * (prior.convergence is not None))
        self.target = Target(fit.sample, prior, aim, smallest_tail)
        guide = self.target.guide
        modes = posterior_modes(fit, guide)
        self.mode, self._cut_rows = modes.take([0]), cut_rows(prior.model, guide.bounds)
        require_values(guide, self.mode)
        self.target.join_at(self.mode.x[0])
        require_proper(fit, self.target, self.mode)
        share = _RIVAL_SHARE if guide.size > 1 else _RIVAL_SHARE_ON_A_LINE
        self.rivals, is_cut_off = rivals(guide, modes, share * smallest_tail)
        if is_cut_off.any() and guide.size > 1:
            first, second = map(guide.describe, (self.mode.x[0], self.rivals.x[is_cut_off][0]))
            detail = (
                f"The posterior has separate peaks, at {first} and at {second}. Give bounds that "
                "keep one, as for the order of a mixture's components or for one turn of an angle."
            )
            raise Refusal("multimodal_posterior", detail, "/model/parameters")

    @cached_property
    def maximum(self) -> Maximum:
        return self._fit.maximum or maximum_likelihood(self.target.guide, self.mode)

    def prior_warnings(self) -> list[str]:
        around = self.mode.x + np.vstack([self.mode.frame[0].T, -self.mode.frame[0].T])
        return self.target.prior.warnings_at(self.target.points(around))

    def require_sound(self, nodes: Weighed, margin: float = _ROUGH_MARGIN) -> None:
        """Refuse for what nodes show and no finer ones would mend. Rough ones get a `margin`."""
        guide, chances = self.target.guide, nodes.probabilities
        divergence = runaway(guide, self.mode, nodes.free[chances.argmax()])
        for row in self._cut_rows:
            is_near = guide.theta(nodes.free)[row] > HEAVIEST_GEV - 1
            if chances[is_near].sum() > margin * _SHARE_AT_A_CUT * self.target.smallest_tail:
                divergence = Divergence(np.eye(guide.size)[row])
        if divergence:
            raise improper(self._fit, self.target, divergence)
        require_small_gaps(self.target, nodes, margin)

    def accept(self, nodes: Weighed) -> None:
        """Make the last checks on the nodes of an answer, and note what its reader must know."""
        self.require_sound(nodes, margin=1)
        self.warnings += notes_on_gaps(self.target, nodes)
        self.warnings += [
            f"{self.target.prior.model.space.labels[row]} was kept below {HEAVIEST_GEV:g}, where "
            "the posterior has faded. Far beyond, a prior that is built on the GEV's information "
            "outgrows any likelihood. Declare an `upper` to choose the bound."
            for row in self._cut_rows
        ]
