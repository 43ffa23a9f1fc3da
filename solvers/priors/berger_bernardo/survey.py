"""Try the boxes at the centre and at a few probes. Nothing here looks at the grid."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from solvers.model.model import Inputs, Model
from solvers.model.programs import compiled
from solvers.priors.berger_bernardo import sums
from solvers.priors.berger_bernardo.boxes import BOXES, Boxes
from solvers.priors.berger_bernardo.chart import Chart
from solvers.priors.berger_bernardo.groups import keys_of
from solvers.priors.berger_bernardo.limit import METHODS, Limit, limit_of
from solvers.priors.berger_bernardo.margins import EDGES, Margins, Sequences
from solvers.priors.berger_bernardo.prior import AT_CENTRE, AT_CENTRE_ERRORS, relative
from solvers.spec.convergence import Approach, Convergence
from solvers.spec.errors import Refusal, listed
from solvers.spec.fields import Floats
from solvers.spec.status import EXPLANATIONS, Status

_PROBES = 3
_PROBE_MOVES = np.outer(0.5 ** np.arange(5), [1.3, -1.1, 2.9]).ravel()  # in the chart
_USABLE = 0.1  # the share of the tolerance that the integrals on one box may take
_MOST_TRIALS = 5
_SPARE = 0.01
# In the chart. Boxes smaller than the least say nothing of a limit.
_LEAST_REACH, _USUAL_REACH, _LONG_REACH = 2, 36, 96
_LOOSE = 0.1
_SLOWER = 0.5
_CONFIRMED = 0.02  # the difference between two limits that a confirmation may leave open


class _Trial(NamedTuple):
    log_size: float
    edges: Floats
    found: Sequences
    limit: Limit  # at each probe
    inputs: Inputs

    @property
    def errors(self) -> Floats:
        """On each box, at the centre or at the best probe."""
        return np.maximum(self.found.errors[:, 0], self.found.errors[:, 1:].min(axis=1))


class Survey:
    """Finds the boxes that best show the limit, and whether others would give another."""

    def __init__(
        self, model: Model, margins: Margins, boxes: Boxes, inputs: Inputs, tolerance: float
    ) -> None:
        self._model, self._margins, self._tolerance = model, margins, tolerance
        # Placeholders, so that the programs compiled here also serve the prior.
        blanks = dict.fromkeys([AT_CENTRE, AT_CENTRE_ERRORS], np.zeros(BOXES))
        self._inputs, self._boxes = inputs.with_constants(blanks), boxes
        self._theta = self._probes()
        self._integrated, self._faults = keys_of(margins.integrated, model.space), 0
        if margins.is_by_block:
            self._place_rates(boxes.edges(boxes.log_size_for(_USUAL_REACH)))
        best = min(self._trials(), key=self._doubt)
        if not (best.limit.error <= tolerance).any():
            raise self._refusal(best)
        self._best, self.inputs = best, best.inputs

    def _trials(self) -> Iterator[_Trial]:
        """Shrink the boxes where the model fails on them, and stretch them if the limit is slow."""
        log_size, may_grow = self._boxes.log_size_for(_USUAL_REACH), True
        for _ in range(_MOST_TRIALS):
            trial = self._try(log_size, self._boxes.edges(log_size), _USABLE * self._tolerance)
            self._faults |= int(np.bitwise_or.reduce(trial.found.faults))
            yield trial
            usable = np.flatnonzero(trial.errors <= _USABLE * self._tolerance).max(initial=-1) + 1
            if usable < BOXES - 2 and self._is_large(trial.edges):
                log_size *= (usable + 0.7) / BOXES
            elif may_grow and usable == BOXES and self._doubt(trial) > 0:
                log_size = self._boxes.log_size_for(_LONG_REACH)
            else:
                return
            may_grow = False

    def _doubt(self, trial: _Trial) -> float:
        """Zero if each probe has its limit with room to spare, which farther points will need."""
        errors = np.minimum(trial.limit.error, 1e3) / (_SPARE * self._tolerance)
        return float(np.log(np.maximum(errors, 1)).sum())

    def _is_large(self, edges: Floats) -> bool:
        return bool(edges[self._margins.integrated, :, -1].max() >= _LEAST_REACH)

    def _probes(self) -> Floats:
        """Return the centre, and then points at which the model is regular."""
        chart, margins = Chart._make(map(np.asarray, Chart.of(self._inputs))), self._margins
        moves = np.random.RandomState(0).uniform(-1, 1, (len(chart.centre), len(_PROBE_MOVES)))
        moves[margins.arguments.argmax()] = 1
        theta = chart.at(moves * _PROBE_MOVES * margins.arguments[:, None])[0]
        found = compiled(margins.minors)(theta, self._model.inputs)
        is_regular = (found.status == Status.OK) & (found.noise[0] < self._tolerance * _USABLE)
        return np.hstack([chart.centre, theta[:, np.argsort(~is_regular, kind="stable")[:_PROBES]]])

    def _place_rates(self, edges: Floats) -> None:
        typical = compiled(self._margins.minors)(self._theta, self._model.inputs).logs[0, 0]
        inputs = self._inputs.with_constants(sums.wide_rates(typical) | {EDGES: edges})
        rough = compiled(self._margins)(self._theta[:, :1], inputs, _LOOSE).first_mean[:, 0]
        self._inputs = inputs.with_constants(sums.rates_for(np.r_[typical, rough], self._tolerance))

    @np.errstate(invalid="ignore")
    def _try(self, log_size: float, edges: Floats, tolerance: float) -> _Trial:
        inputs = self._inputs.with_constants({EDGES: edges})
        found = compiled(self._margins)(self._theta, inputs, tolerance)
        centre = {AT_CENTRE: found.values[:, 0], AT_CENTRE_ERRORS: found.errors[:, 0]}
        anchored = inputs.with_constants(centre)
        values, errors, is_large = relative(found, self._theta, anchored, self._margins)
        limit = limit_of(values, errors, is_large & self._is_large(edges))
        return _Trial(log_size, edges, found, Limit._make(part[1:] for part in limit), anchored)

    def _other_edges(self) -> Iterator[tuple[str, Floats]]:
        """Let all ends grow alike. Then hold back one at a time, by a factor and by a power."""
        space, edges = self._model.space, self._best.edges
        slowest = edges[self._margins.integrated].min(axis=(0, 1))
        if edges[..., -1].max() > slowest[-1] + 1:
            yield "every end grows as the slowest does", np.minimum(edges, slowest)
        late = np.concatenate([edges[..., :1] / 2, edges[..., :-1]], axis=-1)
        for other, rows, side in product([late, _SLOWER * edges], self._margins.axes, range(2)):
            is_held = np.isin(range(space.size), rows)
            flags = is_held[:, None, None] & (np.arange(2) == side)[:, None]
            end = f"{('lower', 'upper')[side]} end of {listed(keys_of(is_held, space))}"
            yield f"the {end} grows more slowly", np.where(flags, other, edges)

    @np.errstate(invalid="ignore")
    def dependence(self) -> tuple[bool | None, str]:
        """Return whether other boxes give another limit, and what shows it."""
        best, is_confirmed, finding = self._best, True, ""
        for change_made, edges in self._other_edges():
            other = self._try(best.log_size, edges, self._tolerance).limit
            change, error = np.abs(other.value - best.limit.value), other.error + best.limit.error
            if (shown := change > error + self._tolerance / 10).any():
                probe = int(np.where(shown, change, 0).argmax())
                amount = f"moves by {change[probe]:.2g} at {self._place(probe)}"
                return True, f"if {change_made}, `log_prior` {amount}"
            if not (error <= max(_CONFIRMED, 3 * self._tolerance)).any():
                is_confirmed = False
                finding = f"if {change_made}, no limit is found"
        return False if is_confirmed else None, finding

    def convergence(self, depends_on_boxes: bool | None) -> Convergence:
        limit = self._best.limit
        probe = int(np.where(limit.error <= self._tolerance, limit.error, -1).argmax())
        sizes, values = self._approach(self._best, probe)
        approach = Approach(
            at=self._model.named(self._theta[:, probe + 1]),
            sizes=sizes.tolist(),
            values=values.tolist(),
            limit=limit.value[probe],
            error=limit.error[probe],
            method=METHODS[limit.method[probe]],
        )
        return Convergence(
            integrated=self._integrated, depends_on_boxes=depends_on_boxes, approach=approach
        )

    def _place(self, probe: int) -> str:
        return self._model.describe(self._theta[:, probe + 1], self._margins.arguments)

    def _approach(self, trial: _Trial, probe: int) -> tuple[Floats, Floats]:
        """Return R and the value, for each box that has one."""
        values, errors = (part[:, [0, probe + 1]] for part in trial.found[:2])
        has_value = errors.sum(axis=1) <= max(self._tolerance, _CONFIRMED)
        sizes = np.exp(trial.log_size * np.arange(1, BOXES + 1) / BOXES)
        return sizes[has_value], np.diff(values[has_value]).ravel()

    def _refusal(self, trial: _Trial) -> Refusal:
        probe = int(trial.limit.error.argmin())
        sizes, values = self._approach(trial, probe)
        parts = [f"This reference prior needs integrals over {listed(self._integrated)}."]
        if self._is_large(trial.edges) and len(values) > 2:
            shown = (f"{v:.6g} at R = {r:.2g}" for v, r in zip(values, sizes, strict=True))
            parts.append(
                "They do not settle within `tolerance` as the boxes grow: their part of "
                f"`log_prior` at {self._place(probe)} is {', '.join(list(shown)[-3:])}."
            )
            if (enough := 2 * trial.limit.error.max()) <= _LOOSE:
                parts.append(f"A `tolerance` of {enough:.1g} may do.")
            elif not self._faults:
                parts.append("There may be no limit on these `boxes`, and one on others.")
        else:
            parts.append("They cannot be computed within `tolerance` on large enough boxes.")
        cause = next((status for status in Status if status and self._faults >> status & 1), None)
        if cause in (Status.INVALID_MODEL, Status.NOT_A_COVARIANCE):
            parts.append(
                "On part of a larger box the model is invalid, or overflows. Declare bounds that "
                "keep it valid, with parameters whose ranges do not depend on each other."
            )
        elif cause:
            fault = EXPLANATIONS[cause][0].replace(" here", " on part of a larger box")
            parts.append(f"{fault} Bounds on those parameters would keep the boxes from there.")
        return Refusal("no_limit", " ".join(parts), "/prior")
