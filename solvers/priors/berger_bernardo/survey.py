"""Settle the boxes and the rule at a few probes. Nothing here looks at the grid."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from solvers.model.model import Inputs, Model
from solvers.model.programs import compiled
from solvers.priors.berger_bernardo import sums
from solvers.priors.berger_bernardo.boxes import BOXES, Boxes
from solvers.priors.berger_bernardo.groups import keys_of
from solvers.priors.berger_bernardo.margins import KINKED, Margins
from solvers.priors.berger_bernardo.prior import AT_CENTRE, AT_CENTRE_ERRORS, TRUSTED
from solvers.priors.berger_bernardo.rays import WIDTHS, walked
from solvers.priors.berger_bernardo.report import Report
from solvers.priors.berger_bernardo.trials import Rule, Trial
from solvers.spec.errors import listed
from solvers.spec.fields import Floats

_PROBES = 3
_PROBE_MOVES = np.outer(0.5 ** np.arange(5), [1.3, -1.1, 2.9]).ravel()  # in the chart
_NEAR = 3  # standard errors, for one probe in three
_USABLE = 0.1  # the share of the tolerance that the integrals on one box may take
_SPARE = 0.01  # and that the limit at a probe may, since farther points will need more
_REACHES = (36, 96, 280)  # in the chart
_MOST_TRIALS = 6
_LOOSE = 0.1
_SLOWER = 0.5
_CONFIRMED = 0.02  # the difference between two limits that a confirmation may leave open


class Survey:
    """Finds the boxes that best show the limit, and whether others would give another."""

    def __init__(
        self, model: Model, margins: Margins, boxes: Boxes, inputs: Inputs, tolerance: float
    ) -> None:
        self._model, self._boxes, self._tolerance, self._faults = model, boxes, tolerance, 0
        # Placeholders, so that the programs compiled here also serve the prior.
        blanks = dict.fromkeys([AT_CENTRE, AT_CENTRE_ERRORS], np.zeros(BOXES))
        inputs = inputs.with_constants(blanks | {TRUSTED: np.full((model.space.size, 2), np.inf)})
        rule = Rule(margins, inputs, boxes.edges(boxes.log_size_for(_REACHES[0])), WIDTHS[0])
        self._probes = self._regular_probes(rule)
        rule = self._with_rates(rule) if margins.is_by_block else rule
        log_size, rule, trial = min(self._trials(rule), key=lambda tried: self._doubt(tried[2]))
        self.report = Report(model, margins, self._probes, log_size, trial, tolerance)
        if not (trial.limit.error <= tolerance).any():
            raise self.report.no_limit(self._faults)

        if (final := walked(rule, model.space, tolerance)) is None:
            raise self.report.unresolved()
        known = trial.found if final.width == rule.width else None
        self._rule, self._trial = final, final.try_at(self._probes, _USABLE * tolerance, known)
        self.inputs, self.report = self._trial.inputs, replace(self.report, trial=self._trial)
        if not (self._trial.limit.error <= tolerance).any():
            raise self.report.no_limit(self._faults)

    def _trials(self, rule: Rule) -> Iterator[tuple[float, Rule, Trial]]:
        """Shrink the boxes where the model fails on them, and stretch them if the limit is slow."""
        log_size, *longer = sorted({*map(self._boxes.log_size_for, _REACHES)})
        for _ in range(_MOST_TRIALS):
            rule = replace(rule, edges=self._boxes.edges(log_size))
            trial = rule.try_at(self._probes, _USABLE * self._tolerance)
            self._faults |= int(np.bitwise_or.reduce(trial.found.faults))
            yield log_size, rule, trial
            errors = np.maximum(trial.found.errors[:, 0], trial.found.errors[:, 1:].min(axis=1))
            usable = np.flatnonzero(errors <= _USABLE * self._tolerance).max(initial=-1) + 1
            if usable < BOXES - 2 and trial.is_large and not self._faults & KINKED:
                log_size, longer = log_size * (usable + 0.7) / BOXES, []
            elif longer and usable == BOXES and self._is_slow(trial):
                log_size = longer.pop(0)
            else:
                return

    def _is_slow(self, trial: Trial) -> bool:
        """Return whether the limit, and not the quadrature, leaves some probe in doubt."""
        quadrature = trial.found.errors[-1, 1:] + trial.found.errors[-1, 0]
        return bool(
            (trial.limit.error > np.maximum(_SPARE * self._tolerance, 5 * quadrature)).any()
        )

    def _doubt(self, trial: Trial) -> float:
        errors = np.minimum(trial.limit.error, 1e3) / (_SPARE * self._tolerance)
        return float(np.log(np.maximum(errors, 1)).sum())

    def _regular_probes(self, rule: Rule) -> Floats:
        arguments = rule.margins.arguments
        moves = np.random.RandomState(0).uniform(-1, 1, (len(arguments), len(_PROBE_MOVES)))
        moves[arguments.argmax()] = 1
        # Wide bounds put a whole unit of the chart far beyond where the model has any use.
        standard_errors = rule.chart.scale / rule.chart.at(0 * moves)[1]
        moves[:, ::_PROBES] *= np.minimum(_NEAR * standard_errors[:, ::_PROBES], 1)
        theta = rule.chart.at(moves * _PROBE_MOVES * arguments[:, None])[0]
        faults = compiled(rule.margins.minors)(theta, self._model.inputs).regularity
        return np.asarray(theta[:, np.argsort(faults != 0, kind="stable")[:_PROBES]])

    def _with_rates(self, rule: Rule) -> Rule:
        typical = compiled(rule.margins.minors)(rule.chart.centre, self._model.inputs).logs[0, 0]
        wide = replace(rule, inputs=rule.inputs.with_constants(sums.wide_rates(typical)))
        rough = wide.try_at(self._probes[:, :0], _LOOSE).found.first_mean[:, 0]
        rates = sums.rates_for(np.r_[typical, rough], self._tolerance)
        return replace(rule, inputs=rule.inputs.with_constants(rates))

    def _other_edges(self) -> Iterator[tuple[str, Floats]]:
        """Let all ends grow alike. Then hold back one at a time, by a factor and by a power."""
        space, edges, margins = self._model.space, self._rule.edges, self._rule.margins
        slowest = edges[margins.integrated].min(axis=(0, 1))
        if edges[..., -1].max() > slowest[-1] + 1:
            yield "all the ends grow at one rate", np.minimum(edges, slowest)
        late = np.concatenate([edges[..., :1] / 2, edges[..., :-1]], axis=-1)
        for other, rows, side in product([late, _SLOWER * edges], margins.axes, range(2)):
            is_held = np.isin(range(space.size), rows)
            flags = is_held[:, None, None] & (np.arange(2) == side)[:, None]
            end = f"{('lower', 'upper')[side]} end of {listed(keys_of(is_held, space))}"
            yield f"the {end} grows more slowly", np.where(flags, other, edges)

    @np.errstate(invalid="ignore")
    def dependence(self) -> tuple[bool | None, str]:
        """Return whether other boxes give another limit, and what shows it."""
        own, is_confirmed, finding = self._trial.limit, True, ""
        for change_made, edges in self._other_edges():
            other = replace(self._rule, edges=edges).try_at(self._probes, self._tolerance).limit
            change, error = np.abs(other.value - own.value), other.error + own.error
            if (shown := change > 2 * error + self._tolerance).any():
                probe = int(np.where(shown, change, 0).argmax())
                amount = f"moves by {change[probe]:.2g} at {self.report.place(probe)}"
                return True, f"if {change_made}, `log_prior` {amount}"
            if not (error <= max(_CONFIRMED, 3 * self._tolerance)).any():
                is_confirmed, finding = False, f"if {change_made}, no limit is found"
        return False if is_confirmed else None, finding
