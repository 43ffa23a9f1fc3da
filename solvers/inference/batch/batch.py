"""Integrate a batch under several priors: first on shared nodes, then ever more finely."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import jax
import numpy as np

from solvers.inference.batch.curves import Found
from solvers.inference.batch.effort import ATTEMPTS, FEW, Effort
from solvers.inference.batch.interest import Marginals
from solvers.inference.batch.landscapes import Landscapes, sets_of
from solvers.inference.batch.prediction import Mixtures
from solvers.inference.batch.priors import Priors
from solvers.inference.batch.screen import Screen
from solvers.inference.chart import Chart, Interest, Lines
from solvers.inference.climb import Sites
from solvers.inference.fit import reference_points, with_reference
from solvers.inference.landscape import natural_bounds
from solvers.model.expressions.graph import Node
from solvers.model.likelihood.sample import Sample
from solvers.model.model import Model
from solvers.model.prediction.predicted import Predicted
from solvers.model.space import Bounds
from solvers.priors.closed_form import Written, by_rule
from solvers.priors.prior import Prior
from solvers.spec.fields import Floats

MOST_PARAMETERS = 128
_NUMBERS, _LARGEST = 2**22, 1024  # in the nodes of a batch, and data sets in it
_SLICES, _NODES_ON_A_LINE, _SAMPLED_NODES = 24, 7, 128
_SHARED_ATTEMPTS = 2
_GROWTH = 3  # of the nodes, from one attempt to the next


def batch_size(parameters: int, values: int) -> int:
    """It depends on the model alone, so that every machine forms the same batches."""
    nodes = 2 * _NODES_ON_A_LINE ** (parameters - 1) if parameters <= FEW else _SAMPLED_NODES
    return int(np.clip(_NUMBERS // max(_SLICES * nodes * (parameters + 1), values), 1, _LARGEST))


@dataclass(frozen=True)
class Route:
    """One prior, and what its posterior was like for one typical data set."""

    typical: Prior
    prepare: Callable[[Model], Prior] | None  # if each data set has its own
    mode: Sites
    lines: Lines | None  # None for a prediction


class Batch:
    def __init__(self, sample: Sample, stacked: Sample, truths: Floats, typical: Sites) -> None:
        """`stacked` has the data sets as repeats. `typical` is a mode under Jeffreys' prior."""
        self._sample, self._truths, self._typical = sample, truths, typical
        self.count, model = truths.shape[1], sample.model
        self._size = batch_size(model.space.size, sum(a.size for a in sample.data.values()))
        padded = np.minimum(np.arange(self._size), self.count - 1)  # so that none compiles anew
        tables = {
            name: np.moveaxis(np.reshape(table, (-1, *sample.data[name].shape[:-1]))[padded], 0, -1)
            for name, table in jax.device_get(stacked.data).items()
        }
        self._tables, self._bounds = jax.device_put(tables), natural_bounds(sample, True)
        self._jeffreys = self._bounds, by_rule("jeffreys", model.formulas), model.inputs
        self._shared = Landscapes(sample, self._tables, *self._jeffreys)

    @cached_property
    def _modes(self) -> Sites:
        return self._shared.modes(np.arange(self.count), self._truths, self._typical)

    @cached_property
    def references(self) -> Floats:
        """By row, and NaN for a data set that has no mode."""
        sample, found = self._sample, np.full(self._truths.shape[::-1], np.nan)
        declared = Landscapes(sample, self._tables, *self._jeffreys, measure=sample.model.bounds)
        if len(self._modes.x):
            found[sets_of(self._modes.x)] = reference_points(self._shared, declared, self._modes)
        return found

    def limits(
        self, routes: Sequence[Route], subject: Node | Predicted, effort: Effort
    ) -> list[Found]:
        """Under each prior. A data set has been answered where its `excess` is at most 1."""
        tasks = [self._task(route, len(effort.levels)) for route in routes]
        sharing = [task for task in tasks if self._can_share(task.bounds)]
        for attempt in range(ATTEMPTS):
            own, together = replace(effort, attempt=attempt), attempt < _SHARED_ATTEMPTS
            for sets in self._left(sharing * together, attempt):
                modes = self._modes.take(np.isin(sets_of(self._modes.x), sets))
                _attempt(self._shared, modes, sharing, subject, own)
            for task in (task for task in tasks if not (together and task in sharing)):
                for sets in self._left([task], attempt):
                    guide = self._guide(task)
                    modes = guide.modes(sets, self._truths[:, sets], task.route.mode)
                    _attempt(guide, modes, [task], subject, own)
        return [task.found for task in tasks]

    def _left(self, tasks: list[_Task], attempt: int) -> list[np.ndarray]:
        """Return the data sets that a finer rule may answer, in groups that fit in memory."""
        sets = np.flatnonzero(np.any([task.found.excess > 1 for task in tasks], axis=0))
        most = self._size // _GROWTH**attempt + 1
        return [sets[start : start + most] for start in range(0, len(sets), most)]

    def _task(self, route: Route, levels: int) -> _Task:
        bounds = natural_bounds(self._sample, not isinstance(route.typical.density, Written))
        return _Task(route, bounds, self._priors(route), Found.blank(self.count, levels))

    def _can_share(self, bounds: Bounds) -> bool:
        return np.array_equal(astuple(bounds), astuple(self._bounds))

    def _guide(self, task: _Task) -> Landscapes:
        prior = task.route.typical
        if task.route.prepare and self._can_share(task.bounds):
            return self._shared
        density = prior.cheaper or prior.density
        return Landscapes(self._sample, self._tables, task.bounds, density, prior.inputs)

    def _priors(self, route: Route) -> Priors:
        def prepare(index: int) -> Prior | None:
            assert route.prepare is not None
            reference = self.references[index]
            model = with_reference(self._sample.model, reference)
            return None if np.isnan(reference).any() else route.prepare(model)

        return Priors(route.typical, prepare if route.prepare else None)


@dataclass(frozen=True, eq=False)
class _Task:
    route: Route
    bounds: Bounds
    priors: Priors
    found: Found


def _attempt(
    guide: Landscapes, modes: Sites, tasks: list[_Task], subject: Node | Predicted, effort: Effort
) -> None:
    sets = sets_of(modes.x)
    if not (tasks := [task for task in tasks if (task.found.excess[sets] > 1).any()]):
        return
    posteriors: Marginals | Mixtures
    if isinstance(subject, Predicted):
        posteriors = Mixtures(guide, modes, subject, effort)
    else:
        assert tasks[0].route.lines is not None
        chart = Chart(Interest(guide, subject), *tasks[0].route.lines)
        posteriors = Marginals(guide, modes, chart, effort)
    posteriors.prepare(any(task.priors.is_costly for task in tasks))
    screen = Screen(guide, modes)
    for task in tasks:
        limits, errors, excess = posteriors.limits(task.priors)
        # A finer rule may mend anything but a tail that does not decay.
        excess = np.where(screen.is_suspect(task.priors), np.nan, np.nan_to_num(excess, nan=np.inf))
        is_left = task.found.excess[sets] > 1
        for whole, part in zip(task.found, (limits, errors, excess), strict=True):
            whole[sets[is_left]] = part[is_left]
