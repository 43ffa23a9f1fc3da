"""What is this prior, as code for a sampler?"""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial

import numpy as np

from solvers.export.box import TRIAL_POINTS, Box, trial_units
from solvers.export.forms import Form, formula_error, short_formula, tabulated
from solvers.export.listing import Listing
from solvers.export.python import numpyro_code, pymc_code
from solvers.export.refusals import require_few_parameters
from solvers.export.spread import SMALLEST_TAIL, Spread
from solvers.export.stan import stan_code
from solvers.inference.fit import Fit
from solvers.inference.landscape import natural_bounds
from solvers.inference.posterior import Posterior
from solvers.model.build import build_model
from solvers.model.likelihood.sample import read_sample
from solvers.model.programs import with_one_blas_thread
from solvers.priors.closed_form import Written
from solvers.priors.prepare import prepare_prior
from solvers.priors.prior import Prior
from solvers.questions.region import read_region
from solvers.spec.answers import ExportAnswer
from solvers.spec.errors import Refusal, listed
from solvers.spec.requests import ExportRequest

_WRITERS = {"stan": stan_code, "pymc": pymc_code, "numpyro": numpyro_code}
_NOTED_SHARE = 1e-4


class ExportPlan:
    def __init__(self, request: ExportRequest) -> None:
        self._request, data = request, request.data
        self._sample = None if data is None else read_sample(request.model, data, request.censored)
        self._model = self._sample.model if self._sample else build_model(request.model)
        self._region = request.region and read_region(request.region, self._model)
        if self._region and len(self._region.ranges) < self._model.space.size:
            held = np.delete(self._model.space.labels, self._region.ranges)
            detail = (
                f"Give {listed(held)} a range. A value that is known is a constant of the model."
            )
            raise Refusal("invalid_region", detail, "/region")

    def chunks(self) -> list[None]:
        return [None]

    def combine(self, parts: Iterable[ExportAnswer]) -> ExportAnswer:
        (answer,) = parts
        return answer

    @cached_property
    def _fit(self) -> Fit | None:
        return Fit(self._sample) if self._sample else None

    @cached_property
    def _prior(self) -> Prior:
        model = self._fit.model if self._fit else self._model
        return prepare_prior(self._request.prior, model, self._request.interest)

    @cached_property
    def _spread(self) -> Spread | None:
        """An improper posterior is refused here, since a sampler would give plausible draws."""
        fit = self._fit
        return Spread(Posterior(fit, self._prior, SMALLEST_TAIL, None, 0)) if fit else None

    @with_one_blas_thread
    def run(self, chunk: None) -> ExportAnswer:
        request, space = self._request, self._model.space
        form = self._as_a_formula() or self._as_a_table()
        ends = space.split(np.hstack([form.box.low, form.box.high]))
        region = None if form.box.is_whole and not form.patches else ends
        echo = request.model_copy(update={"prior": self._prior.spec, "region": region})
        document = echo.model_dump(exclude_defaults=True, exclude={"grid", "points"})
        document |= {
            "prior": self._prior.spec.model_dump(exclude_none=True),
            "target": request.target,
        }
        listing = Listing(form, space, document)
        name = "prior.stan" if request.target == "stan" else "prior.py"
        return ExportAnswer(
            files={name: _WRITERS[request.target](listing)},
            form="table" if form.patches else "formula",
            region=region,
            start={argument.name: argument.start for argument in listing.arguments},
            error_estimate=form.error,
            prior=self._prior.spec,
            warnings=list(self._warnings(form)),
        )

    def _given_box(self) -> Box:
        """That of the request, or else the whole space."""
        prior, bounds = self._prior, self._model.bounds
        if self._sample:
            bounds = natural_bounds(self._sample, not isinstance(prior.density, Written))
        centre = self._spread.median if self._spread else np.asarray(prior.inputs.reference)
        box = Box(bounds.lower, bounds.upper, bounds, centre)
        if not self._region:
            return box
        low, high = self._region.low, self._region.high
        is_within = (bounds.lower <= low).all() and (high <= bounds.upper).all()
        return Box(low, high, bounds if is_within else self._model.bounds, centre)

    def _as_a_formula(self) -> Form | None:
        if not (formula := short_formula(self._prior, self._request.tolerance)):
            return None
        box = self._given_box()
        if self._region:
            theta = box.at(trial_units(len(box.low)))
        elif self._spread:
            theta = self._spread.points(TRIAL_POINTS)
        else:
            moves = np.random.default_rng(0).normal(size=(len(box.start), TRIAL_POINTS))
            if isinstance(self._prior.density, Written):  # its branches may lie anywhere
                moves *= np.geomspace(1, np.where(box.bounds.bounded[:, 0], 8, 1e4), TRIAL_POINTS).T
            theta = box.bounds.constrain(box.bounds.unconstrain(box.start) + moves)
        needs_all = bool(self._region and not self._spread)
        error = formula_error(formula, self._prior, theta, self._request.tolerance, needs_all)
        return Form(box, formula, None, error) if error <= self._request.tolerance else None

    def _as_a_table(self) -> Form:
        require_few_parameters(self._prior)
        if not (self._region or self._spread):
            detail = "No formula holds this prior everywhere. Give a `region`, or else `data`."
            raise Refusal("invalid_request", detail, "/region")
        box = self._spread.box() if self._spread and not self._region else self._given_box()
        share_in = partial(self._spread.share_in, box) if self._spread else None
        return tabulated(self._prior, box, self._request.tolerance, share_in)

    def _warnings(self, form: Form) -> Iterator[str]:
        yield from self._sample.warnings if self._sample else ()
        yield from self._prior.warnings
        if form.patches and form.patches.has_holes:
            yield (
                "Parts of the region have no table, and count as outside it. They hold about "
                f"{max(form.patches.lost, 1e-6):.0e} of the posterior, or less."
            )
        if self._spread and (share := self._spread.share_beyond(*form.box.clear)) > _NOTED_SHARE:
            yield (
                f"About {100 * share:.2g}% of the posterior lies beyond the region or at its edge, "
                "where a draw stops the sampler. Widen `region`."
            )
