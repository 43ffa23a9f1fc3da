"""The density of the next observation, averaged over a cloud of parameters."""

from collections.abc import Callable

import numpy as np

from solvers.inference.climb import Sites, best_of, climb
from solvers.inference.cloud import Cloud
from solvers.inference.marginal import GAP, PRIOR, SPACING, Heights
from solvers.inference.modes import first_widths
from solvers.inference.nested import stretched, unstretched
from solvers.inference.nodes import Unreliable
from solvers.model.prediction.predicted import OUTCOMES_AT_ONCE, Predicted
from solvers.model.programs import compiled
from solvers.model.space import Bounds
from solvers.spec.fields import Floats

_FIRST_PLACES = SPACING * np.arange(-10, 11)
_WIDE_PLACES = np.linspace(-25 * SPACING, 25 * SPACING, 401)
_TRIED = np.r_[0, (10.0 ** np.arange(-12, 13) * np.array([[1], [-1]])).ravel()]
_NODES_AT_ONCE = 2**16
_CLOUD = "cloud"


class Invalid(Unreliable):
    pass


class Mixture:
    """With no cloud, it is the model's own density at the centre.

    A count's mass function is joined up by straight lines, so that it has a density too.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, new: Predicted, centre: Floats, seen: Floats, cloud: Cloud | None = None
    ) -> None:
        """`seen` are outcomes that hint at where the peaks are."""
        self._new, self._centre, self.cloud = new, centre[:, None], cloud
        self._program = compiled(new.kernel)
        margin = 1.0 * new.kernel.law.discrete
        self._bounds = Bounds(np.array(new.lower - margin), np.array(new.upper + margin))

        def plug_in(free: Floats) -> Floats:
            logs = self._joined(lambda x: self._log_densities(self._centre, x).T, free[:, 0])
            return np.asarray(logs[0])

        hints = self._bounds.unconstrain(np.quantile(seen, np.linspace(0, 1, 9)))
        hints = hints[np.isfinite(hints)]
        x, _ = best_of(plug_in, np.r_[hints, _TRIED][None, :, None])
        peak = climb(plug_in, Sites.along_axes(x, first_widths(x, self._bounds.bounded)), most=100)
        if not np.isfinite(peak.height[0]):
            raise Invalid("the new observation's distribution is not valid")
        self._origin, self._width = peak.x[0, 0], peak.widths[0, 0]
        hints = hints[plug_in(hints[:, None]) > peak.height[0] - 15] if len(hints) else hints
        reach = np.r_[unstretched((hints - self._origin) / self._width), _FIRST_PLACES] / SPACING
        self._places = SPACING * np.arange(np.floor(reach.min()), np.ceil(reach.max()) + 1)
        self._sums = self._log_sums(self._places)

    def outcome(self, places: Floats) -> Floats:
        return self._bounds.constrain(self._origin + self._width * stretched(places)[0])

    @property
    def heights(self) -> Heights:
        order = np.argsort(self._places)
        return self._heights(self._places[order], self._sums[:, order])

    def masses(self, counts: Floats) -> Heights:
        return self._heights(counts, self._averaged(counts))

    def add(self, places: Floats) -> None:
        self._places = np.r_[self._places, places]
        self._sums = np.hstack([self._sums, self._log_sums(places)])

    def look_wider(self) -> None:
        """Sample far and densely, for a peak that the data did not hint at."""
        is_new = np.abs(_WIDE_PLACES[:, None] - self._places).min(axis=1) > SPACING / 16
        self.add(_WIDE_PLACES[is_new])

    @property
    def size(self) -> int:
        return len(self.cloud.weights) if self.cloud else 1

    def refine(self, cause: str, excesses: Floats) -> bool:
        if self.cloud is None or not self.cloud.refine(excesses.sum()):
            return False
        self._sums = self._log_sums(self._places)
        return True

    @np.errstate(all="ignore")
    def _heights(self, places: Floats, sums: Floats) -> Heights:
        if self.cloud is None:
            return Heights(places, sums[0], {}, {})
        count, parts = self.cloud.rule.replicates, self.cloud.parts.sum(axis=1)
        logs = np.asarray(np.logaddexp.reduce(sums[:count]))
        shares = np.exp(sums - logs)
        scatter = self.cloud.rule.caution * count * (shares - parts[:, None])[:count]
        rim, gap, error = shares[count:]
        return Heights(places, logs, {_CLOUD: scatter, GAP: gap[None]}, {_CLOUD: rim, PRIOR: error})

    @np.errstate(all="ignore")
    def _log_sums(self, places: Floats) -> Floats:
        distance, stretch = stretched(places)
        free = self._origin + self._width * distance
        return np.asarray(self._joined(self._averaged, free) + np.log(self._width * stretch))

    def _joined(self, log_masses: Callable[[Floats], Floats], free: Floats) -> Floats:
        """Return the log density of the unconstrained outcome, which is on the last axis."""
        x = self._bounds.constrain(free)
        log_volume = -np.log(self._bounds.stretch(x))
        log_volume[~np.isfinite(log_volume + x)] = np.nan
        if not self._new.kernel.law.discrete:
            return np.asarray(log_masses(x) + log_volume)
        below, past = np.floor(x), x - np.floor(x)
        ends = log_masses(below) + np.log1p(-past), log_masses(below + 1) + np.log(past)
        return np.asarray(np.logaddexp(*ends) + log_volume)

    @np.errstate(all="ignore")
    def _averaged(self, x: Floats) -> Floats:
        """Return the log of the density's sum under each of the cloud's sets of weights."""
        if self.cloud is None:
            return self._log_densities(self._centre, x).T
        theta, parts = self.cloud.theta, self.cloud.parts
        total = np.full((len(parts), len(x)), -np.inf)
        for start in range(0, theta.shape[1], _NODES_AT_ONCE):
            some = slice(start, start + _NODES_AT_ONCE)
            # What cannot be computed is lost, and shows in the total probability.
            logs = np.fmax(self._log_densities(theta[:, some], x), -np.inf)
            top = np.maximum(logs.max(axis=1), -1e300)
            total = np.logaddexp(total, np.log(parts[:, some] @ np.exp(logs.T - top)) + top)
        return total

    def _log_densities(self, theta: Floats, x: Floats) -> Floats:
        padded = np.resize(x, (-(-len(x) // OUTCOMES_AT_ONCE), OUTCOMES_AT_ONCE, 1))
        logs = np.vstack([self._program(theta, self._new.inputs, some) for some in padded])
        is_inside = (x >= self._new.lower) & (x <= self._new.upper)
        return np.where(is_inside[:, None], logs[: len(x)], -np.inf)
