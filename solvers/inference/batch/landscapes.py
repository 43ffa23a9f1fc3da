"""The posteriors of a batch of data sets, as one density."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.inference.climb import Sites, climb
from solvers.inference.landscape import Landscape, Place, Placement, known_logs, log_posterior
from solvers.inference.modes import has_escaped
from solvers.model.likelihood.sample import Sample
from solvers.model.model import Inputs
from solvers.model.space import Bounds
from solvers.priors.prior import LogDensity
from solvers.spec.fields import Floats

Tables = dict[str, Array]  # the constants that hold data, with the data sets last
_ITERATIONS = 40


@dataclass(frozen=True)
class _PlaceAmong:
    place: Place

    @property
    def working_numbers(self) -> int:
        return self.place.working_numbers

    def __call__(self, x: Array, tables: Tables, inputs: Inputs, *bounds: Any) -> Placement:
        sets = x[-1].astype(int)
        data = {name: jnp.take(t, sets, axis=-1, mode="clip") for name, t in tables.items()}
        return self.place(x[:-1], inputs._replace(constants=inputs.constants | data), *bounds)


@dataclass(frozen=True)
class KnownLogs:
    density: LogDensity

    @property
    def working_numbers(self) -> int:
        return self.density.working_numbers

    def __call__(self, theta: Array, inputs: Inputs) -> Array:
        return known_logs(self.density, self.density(theta, inputs, 1.0))


@dataclass(frozen=True)
class _Constrain:
    working_numbers: int

    def __call__(self, free: Array, chart: Any) -> Array:
        return Bounds(*chart).constrain(free)


class Landscapes(Landscape):
    is_bulk = True

    def __init__(
        self,
        sample: Sample,
        tables: Tables,
        bounds: Bounds,
        density: LogDensity,
        inputs: Inputs,
        measure: Bounds | None = None,
    ) -> None:
        """`sample` is any one of the data sets."""
        super().__init__(sample, bounds, density, inputs, measure)
        self._tables, self._among = tables, self.program(_PlaceAmong(Place(sample.likelihood)))

    def theta(self, free: Floats) -> Floats:
        return self.program(_Constrain(self.size))(free.T[: self.size], self.shared[1])

    def placed(self, free: Floats) -> Placement:
        return self._among(free.T, self._tables, *self.shared)

    def log_prior_at(self, theta: Floats) -> Floats:
        return self.program(KnownLogs(self.density))(theta, self.inputs)

    def __call__(self, free: Floats) -> Floats:
        placement = self.placed(free)
        return log_posterior(placement, self.log_prior_at(placement.theta))

    def modes(self, sets: np.ndarray, truths: Floats, typical: Sites) -> Sites:
        """Climb from the value that made each data set. Those that find no peak are left out."""
        x = self.bounds.unconstrain(truths).T
        x = np.column_stack([np.where(np.isfinite(x), x, typical.x), sets])
        starts = typical.take(0 * sets)
        frame = np.pad(starts.frame, ((0, 0), (0, 1), (0, 0)))
        found = climb(self, starts._replace(x=x, frame=frame), _ITERATIONS)
        return found.take(found.is_settled & ~has_escaped(self, found))


def sets_of(x: Floats) -> np.ndarray:
    return x[..., -1].astype(int)
