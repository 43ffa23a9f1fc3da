"""Say how the values at the probes approach their limit, or why they do not."""

from dataclasses import dataclass

import numpy as np

from solvers.model.model import Model
from solvers.priors.berger_bernardo.boxes import BOXES
from solvers.priors.berger_bernardo.groups import keys_of
from solvers.priors.berger_bernardo.limit import METHODS
from solvers.priors.berger_bernardo.margins import Margins
from solvers.priors.berger_bernardo.trials import Trial
from solvers.spec.convergence import Approach, Convergence
from solvers.spec.errors import Refusal, listed
from solvers.spec.fields import Floats
from solvers.spec.status import EXPLANATIONS, Status, fault_of

_ROUGHEST_SHOWN, _LOOSEST_TOLERANCE = 0.02, 0.1
_BOUNDS = "Narrower bounds may give a prior, which then depends on them."
_INDEPENDENT_RANGES = (
    "choose parameters whose ranges do not depend on each other, as with q = (1 - p) * v"
)
_INVALID = (
    "On part of a larger box the model is invalid, or overflows. Declare bounds that keep it "
    f"valid, and {_INDEPENDENT_RANGES}."
)
_CAUSES = {
    Status.NOT_SMOOTH: "A kink or a jump of the model lies in their range. Write the model with "
    "smooth functions, or bound them to one side of it.",
    Status.INVALID_MODEL: _INVALID,
    Status.NOT_A_COVARIANCE: _INVALID,
    Status.SINGULAR_INFORMATION: "On part of a larger box the information is not positive "
    f"definite, to working precision. If the model is invalid there, {_INDEPENDENT_RANGES}. "
    "Otherwise try a larger `tolerance`, or a form that loses fewer digits, such as independent "
    f"contrasts for a covariance matrix. {_BOUNDS}",
}


@dataclass(frozen=True)
class Report:
    model: Model
    margins: Margins
    probes: Floats
    log_size: float
    trial: Trial
    tolerance: float

    @property
    def _integrated(self) -> list[str]:
        return keys_of(self.margins.integrated, self.model.space)

    def place(self, probe: int) -> str:
        return self.model.describe(self.probes[:, probe], self.margins.arguments)

    def _approach(self, probe: int) -> tuple[Floats, Floats]:
        """Return R and the value, for each box that has one."""
        values, errors = (part[:, [0, probe + 1]] for part in self.trial.found[:2])
        has_value = errors.sum(axis=1) <= max(self.tolerance, _ROUGHEST_SHOWN)
        sizes = np.exp(self.log_size * np.arange(1, BOXES + 1) / BOXES)
        return sizes[has_value], np.diff(values[has_value]).ravel()

    def convergence(self, depends_on_boxes: bool | None) -> Convergence:
        limit = self.trial.limit
        probe = int(np.where(limit.error <= self.tolerance, limit.error, -1).argmax())
        sizes, values = self._approach(probe)
        approach = Approach(
            at=self.model.named(self.probes[:, probe]),
            sizes=sizes.tolist(),
            values=values.tolist(),
            limit=limit.value[probe],
            error=limit.error[probe],
            method=METHODS[limit.method[probe]],
        )
        return Convergence(
            integrated=self._integrated, depends_on_boxes=depends_on_boxes, approach=approach
        )

    def no_limit(self, faults: int) -> Refusal:
        probe = int(self.trial.limit.error.argmin())
        sizes, values = self._approach(probe)
        parts = ["They cannot be computed within `tolerance` on large enough boxes."]
        if is_shown := self.trial.is_large and len(values) > 2:
            shown = [f"{v:.6g} at R = {r:.2g}" for v, r in zip(values, sizes, strict=True)]
            parts = [
                "They do not settle within `tolerance` as the boxes grow: their part of "
                f"`log_prior` at {self.place(probe)} is {', '.join(shown[-3:])}."
            ]
        causes = [cause for cause in (*_CAUSES, *EXPLANATIONS) if faults >> cause & 1]
        if (enough := 2 * self.trial.limit.error.max()) <= _LOOSEST_TOLERANCE:
            parts.append(f"A `tolerance` of {enough:.1g} may do.")
        elif not causes:
            remedy = "There may be no limit on these `boxes`, and one on others."
            parts += [remedy if is_shown else "Try a larger `tolerance`.", _BOUNDS]
        for cause in causes[:1]:
            fault = fault_of(cause, "on part of a larger box")
            parts.append(_CAUSES.get(cause, f"{fault} {_BOUNDS}"))
        return self._refusal(" ".join(parts))

    def unresolved(self) -> Refusal:
        return self._refusal(
            "The information has peaks in them that are too narrow to integrate with confidence. "
            "Give a `reference` among the peaks, or narrower bounds."
        )

    def _refusal(self, detail: str) -> Refusal:
        needs = f"This reference prior needs integrals over {listed(self._integrated)}."
        return Refusal("no_limit", f"{needs} {detail}", "/prior")
