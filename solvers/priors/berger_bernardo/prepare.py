"""From the specification of a reference prior to the prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from solvers.model.estimates import first_failure
from solvers.model.inexact import SINGULAR_NOISE
from solvers.model.model import Model
from solvers.model.programs import compiled
from solvers.priors.berger_bernardo.boxes import Boxes
from solvers.priors.berger_bernardo.chart import CENTRE, SCALE, Chart
from solvers.priors.berger_bernardo.coupling import find_coupled
from solvers.priors.berger_bernardo.factors import Factors
from solvers.priors.berger_bernardo.groups import keys_of, read_groups
from solvers.priors.berger_bernardo.margins import Margins
from solvers.priors.berger_bernardo.prior import Coupled, CoupledPrior
from solvers.priors.berger_bernardo.ratios import Minors
from solvers.priors.berger_bernardo.survey import Survey
from solvers.priors.interpolated import InterpolatedPrior
from solvers.priors.prior import Prior
from solvers.priors.reference import centre_and_scale, resolved_reference
from solvers.spec import limits
from solvers.spec.convergence import Convergence
from solvers.spec.errors import Refusal, listed
from solvers.spec.fields import Floats
from solvers.spec.priors import ReferenceSpec
from solvers.spec.status import Status


def reference_prior(spec: ReferenceSpec, model: Model, interest: str | list[str] | None) -> Prior:
    groups, ranks = read_groups(spec, model, interest)
    minors, bounds = Minors(model.formulas, tuple(ranks.tolist())), model.bounds

    def regularity(theta: Floats) -> tuple[Any, Any]:
        _, noise, status, _ = compiled(minors)(theta, inputs)
        singular = np.where(noise[0] < SINGULAR_NOISE, Status.OK, Status.SINGULAR_INFORMATION)
        return first_failure(status, singular), noise[0]

    inputs = model.inputs
    spec, reference = resolved_reference(spec, model, regularity)
    spread = compiled(minors)(reference[:, None], inputs).spread
    centre = centre_and_scale(reference, spread[:, 0], bounds)[0]
    chart = Chart(bounds.lower, bounds.upper, centre, spread)
    coupled = find_coupled(lambda at: compiled(minors)(at, model.inputs), chart, ranks, model.space)
    coupled &= len(set(ranks[coupled])) > 1
    for rows in minors.block_rows:  # one integral then serves all the blocks
        coupled[rows] |= coupled[rows].sum() > 0 and coupled[ranks > 0].sum() > 1
    flags = tuple(coupled.tolist())
    factors, margins = Factors(minors, flags), Margins(minors, flags)
    boxes = Boxes(spec.boxes, model, chart, margins.integrated if coupled.any() else coupled)

    spec = spec.model_copy(update={"groups": groups, "boxes": boxes.ends})
    inputs = inputs.with_reference(reference).with_constants(
        {CENTRE: centre[:, 0], SCALE: spread[:, 0]}
    )
    separable = InterpolatedPrior(model, spec, factors, inputs, is_smooth=not model.formulas.kinks)
    if not coupled.any():
        return replace(separable, convergence=Convergence(integrated=[], depends_on_boxes=False))

    _require_few_integrals(margins, model)
    survey = Survey(model, margins, boxes, inputs, spec.tolerance)
    depends, finding = survey.dependence()
    warnings = []
    if depends is not False and boxes.has_defaults:
        warnings.append(
            f"This prior {'depends' if depends else 'may depend'} on how the boxes grow: "
            f"{finding}. The echo has the `boxes` that were used. Give your own to choose."
        )
    parts = model, spec, Coupled(factors, margins), survey.inputs, warnings
    return CoupledPrior(*parts, survey.convergence(depends), separable.is_smooth, factors=separable)


def _require_few_integrals(margins: Margins, model: Model) -> None:
    if len(margins.axes) > limits.NESTED_INTEGRALS:
        detail = (
            f"This reference prior needs an integral over {len(margins.axes):,} parameters at "
            f"once, {listed(keys_of(margins.integrated, model.space))}, and the limit is "
            f"{limits.NESTED_INTEGRALS}. That limit is for each block where one parameter comes "
            "first and all the others are per-channel vectors. With two groups, the opposite "
            "order integrates over the other group alone."
        )
        raise Refusal("limit_exceeded", detail, "/prior")
    limits.require_within(
        margins.working_numbers,
        limits.WORKING_NUMBERS,
        "numbers per point (in a reference prior, times 16 for each nested integral)",
        "Merge identical rows with `count`, or use fewer parameters.",
        "/model",
    )
