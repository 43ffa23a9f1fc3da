"""From the specification of a reference prior to the prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from solvers.model.model import Model
from solvers.model.programs import compiled
from solvers.priors.berger_bernardo.boxes import Boxes
from solvers.priors.berger_bernardo.chart import CENTRE, SCALE, Chart
from solvers.priors.berger_bernardo.coupling import find_coupled
from solvers.priors.berger_bernardo.factors import Factors
from solvers.priors.berger_bernardo.groups import cautions, keys_of, read_groups
from solvers.priors.berger_bernardo.margins import Margins
from solvers.priors.berger_bernardo.prior import Coupled, CoupledPrior
from solvers.priors.berger_bernardo.ratios import Minors, Ratios
from solvers.priors.berger_bernardo.survey import Survey
from solvers.priors.closed_form import by_rule
from solvers.priors.interpolated import InterpolatedPrior
from solvers.priors.prior import Prior
from solvers.priors.reference import centre_and_scale, resolved_reference
from solvers.spec import limits
from solvers.spec.convergence import Convergence
from solvers.spec.errors import Refusal, listed
from solvers.spec.fields import Floats
from solvers.spec.priors import ReferenceSpec


def reference_prior(spec: ReferenceSpec, model: Model, interest: str | list[str] | None) -> Prior:
    groups, ranks = read_groups(spec, model, interest)
    minors = Minors(model.formulas, tuple(ranks.tolist()))
    warnings = cautions(groups, model, interest)

    def ratios_at(theta: Floats) -> Ratios:
        return compiled(minors)(theta, model.inputs)

    def regularity(theta: Floats) -> tuple[Any, Any]:
        found = ratios_at(theta)
        return found.regularity, found.noise[0]

    spec, reference = resolved_reference(spec, model, regularity)
    spread = ratios_at(reference[:, None]).spread
    centre = centre_and_scale(reference, spread[:, 0], model.bounds)[0]
    chart = Chart(model.bounds.lower, model.bounds.upper, centre, spread)
    coupled = _in_whole_blocks(find_coupled(ratios_at, chart, ranks, model.space), minors)
    flags = tuple(coupled.tolist())
    factors, margins = Factors(minors, flags), Margins(minors, flags)
    boxes = Boxes(spec.boxes, model, chart, margins.integrated if coupled.any() else coupled)

    spec = spec.model_copy(update={"groups": groups, "boxes": boxes.ends})
    inputs = model.inputs.with_constants({CENTRE: centre[:, 0], SCALE: spread[:, 0]})
    inputs, is_smooth = inputs.with_reference(reference), not model.formulas.kinks
    separable = InterpolatedPrior(model, spec, factors, inputs, warnings, is_smooth=is_smooth)
    if not coupled.any():
        return replace(separable, convergence=Convergence(integrated=[], depends_on_boxes=False))

    _require_few_integrals(margins, model)
    survey = Survey(model, margins, boxes, inputs, spec.tolerance)
    depends, finding = survey.dependence()
    if depends is not False and boxes.is_default:
        warnings.append(
            f"This prior {'depends' if depends else 'may depend'} on how the boxes grow: "
            f"{finding}. The echo has the `boxes` that were used. Give your own to choose."
        )
    parts = model, spec, Coupled(factors, margins), survey.inputs, warnings
    convergence, jeffreys = survey.report.convergence(depends), by_rule("jeffreys", model.formulas)
    return CoupledPrior(*parts, convergence, is_smooth, factors=separable, cheaper=jeffreys)


def _in_whole_blocks(coupled: np.ndarray, minors: Minors) -> np.ndarray:
    """Where several elements of the blocks are coupled, one integral serves all the blocks."""
    whole = coupled.copy()
    if sum(coupled[rows].sum() for rows in minors.block_rows) > 1:
        for rows in minors.block_rows:
            whole[rows] = coupled[rows].any()
    return whole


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
