"""A prior for each data set of a batch, and the weights that it gives to their nodes."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from solvers.inference.batch.landscapes import KnownLogs, Landscapes, sets_of
from solvers.inference.nodes import Nodes
from solvers.inference.weights import Weighed
from solvers.model.points import scattered
from solvers.model.programs import compiled
from solvers.priors.prior import Prior
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats
from solvers.spec.status import Status

_PRIOR_SHARE = 0.1  # of the tolerance


class Priors:
    """With no way to `prepare` each data set's own, the `typical` one serves all."""

    def __init__(
        self, typical: Prior, prepare: Callable[[int], Prior | None] | None = None
    ) -> None:
        self.typical, self.is_fixed = typical, prepare is None

        @cache
        def own(index: int) -> Prior | None:
            try:
                return prepare(index) if prepare else typical
            except Refusal:
                return None

        self.own = own

    @property
    def is_costly(self) -> bool:
        return self.typical.cheaper is not None

    def stand_in(self, theta: Floats, sets: np.ndarray) -> Floats:
        logs = np.full(len(sets), np.nan)
        for prior, at in self._groups(sets):
            program = compiled(KnownLogs(prior.cheaper or prior.density), self.is_fixed)
            logs[at] = program(theta[:, at], prior.inputs)
        return logs

    def exact(self, theta: Floats, sets: np.ndarray, tolerance: float) -> tuple[Floats, Floats]:
        """Return the log density, and its error."""
        found = np.full((2, len(sets)), np.nan)
        for prior, at in self._groups(sets):
            aim = max(_PRIOR_SHARE * tolerance, prior.spec.default_tolerance)
            evaluate = prior.evaluate if self.is_fixed else prior.evaluate_scattered
            found[:, at] = evaluate(scattered(theta[:, at], prior.model.space), aim)[:2]
        return found[0], found[1]

    def _groups(self, sets: np.ndarray) -> Iterator[tuple[Prior, slice | np.ndarray]]:
        if self.is_fixed and len(sets):
            yield self.typical, slice(None)
        elif len(sets):
            order = np.argsort(sets, kind="stable")
            for at in np.split(order, np.flatnonzero(np.diff(sets[order])) + 1):
                if prior := self.own(int(sets[at[0]])):
                    yield prior, at


class Weighing:
    """A guide's nodes, which every prior can use."""

    def __init__(self, guide: Landscapes, nodes: Nodes, free: Floats, log_shares: Floats) -> None:
        """`log_shares` say roughly how much of its data set's posterior each node has."""
        self._nodes, self._guide, self._sets = nodes, guide, sets_of(nodes.x)
        self.theta, self._shares = np.ascontiguousarray(guide.theta(free)), np.exp(log_shares)
        self._guide_logs = guide.log_prior_at(self.theta)

    def by_stand_in(self, priors: Priors) -> Nodes:
        """A node at which it has no value joins the rim, and so counts as error."""
        return self._by_stand_in(priors)[0]

    @np.errstate(all="ignore")
    def by_prior(self, priors: Priors, tolerance: float) -> tuple[Nodes, Weighed]:
        nodes, stand_in = self._by_stand_in(priors)
        ratio = error = np.zeros(len(stand_in))
        if priors.is_costly:
            logs, error = priors.exact(self.theta, self._sets, tolerance)
            ratio = np.where(stand_in == -np.inf, 0, logs - stand_in)
        status = np.where(np.isnan(ratio), Status.MISSES_SURFACE, Status.OK)
        weights = nodes.log_weight + self._filled(ratio)
        return nodes, Weighed(nodes.x, weights, np.nan_to_num(error), status)

    @np.errstate(all="ignore")
    def _by_stand_in(self, priors: Priors) -> tuple[Nodes, Floats]:
        nodes, typical = self._nodes, priors.typical
        if priors.is_fixed and (typical.cheaper or typical.density) == self._guide.density:
            return nodes, self._guide_logs
        logs = priors.stand_in(self.theta, self._sets)
        ratio = logs - self._guide_logs
        weights, is_rim = nodes.log_weight + self._filled(ratio), nodes.is_rim | np.isnan(ratio)
        return nodes._replace(log_weight=weights, is_rim=is_rim), logs

    def _filled(self, ratio: Floats) -> Floats:
        """Put each data set's mean in place of what is not known."""
        if not np.isnan(ratio).any():
            return ratio
        is_known = np.isfinite(ratio)
        sums, totals = (
            np.bincount(self._sets, self._shares * each)
            for each in (np.where(is_known, ratio, 0), is_known)
        )
        return np.where(np.isnan(ratio), (sums / totals)[self._sets], ratio)
