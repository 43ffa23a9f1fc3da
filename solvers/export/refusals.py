"""Why a prior cannot be exported, and what can."""

import numpy as np

from solvers.priors.prior import Prior
from solvers.spec import limits
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.status import EXPLANATIONS, Status, fault_of

LOCAL_OFFER = 'Or give "prior": "local", which is a formula, and matches at its reference.'


def gap_refusal(prior: Prior, theta: Floats, statuses: np.ndarray) -> Refusal:
    first = int(np.flatnonzero(statuses)[0])
    status, place = Status(statuses[first]), prior.model.describe(theta[:, first])
    detail = f"The prior has no value at {place}. {fault_of(status, 'there')} "
    if status == Status.SURFACE_NEEDED:
        return Refusal("prior_has_gaps", detail + EXPLANATIONS[status][1], "/prior")
    offer = f" {LOCAL_OFFER}" * prior.has_surface
    return Refusal("prior_has_gaps", f"{detail}Give a `region` without it.{offer}", "/region")


def require_few_parameters(prior: Prior) -> None:
    if (size := prior.model.space.size) > (most := limits.TABULATED_PARAMETERS):
        offer = f"Use a smaller model. {LOCAL_OFFER}"
        if not prior.has_surface:
            offer = (
                'A short one that matches at its reference is {"kind": "local", "base": "flat"}.'
            )
        detail = (
            f"This prior has no short formula, and a table takes {most} parameters at most, not "
            f"{size}. {offer}"
        )
        raise Refusal("too_large_to_tabulate", detail, "/prior")
