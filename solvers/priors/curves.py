"""Characteristics through a plane of a grid, to be drawn."""

import numpy as np

from solvers.equations.field import Fields
from solvers.model.points import Points
from solvers.model.programs import compiled
from solvers.priors.matching import Transported, Verified
from solvers.priors.prior import Prior
from solvers.spec.answers import Curves
from solvers.spec.fields import Floats
from solvers.spec.status import Status
from solvers.transport.characteristics import Characteristics

_SEEDS, _STEPS = 4, 120  # along each axis, and each way
_STEP = 0.01  # of the grid's extent
_LARGEST_ERROR = 2e-4  # of that, in one step by the lower order. A curve ends where it is passed.
_LONGEST_STEP = 1e3  # in the field's own time, for a curve that runs across the plane


@np.errstate(all="ignore")
def characteristic_curves(prior: Prior, points: Points) -> Curves | None:
    """The plane is that of the first two axes that vary, at the middle value of any others."""
    varying = [k for k, length in enumerate(points.shape) if length > 1]
    if not (fields := _field_of(prior)) or not points.is_grid or len(varying) < 2:
        return None
    places = [np.full(_SEEDS**2, length // 2) for length in points.shape]
    for k, shares in zip(varying, _lattice(), strict=False):
        places[k] = np.argsort(points.coordinates[k].values)[(shares * points.shape[k]).astype(int)]
    seeds = points.at(np.ravel_multi_index(places, points.shape)).theta()
    plane = [points.coordinates[k] for k in varying[:2]]
    rows = [axis.rows[0] for axis in plane]
    extent = np.array([[np.ptp(axis.values)] for axis in plane])
    program, ways = compiled(fields), np.repeat([-1.0, 1.0], _SEEDS**2)
    lower, upper = prior.model.bounds.lower, prior.model.bounds.upper

    def step_at(theta: Floats) -> Floats:
        flow = program(theta, prior.inputs)
        velocity = np.where(flow.status == Status.OK, flow.velocity[0], np.nan)
        room = np.minimum(theta - lower, upper - theta)[rows]
        # Steps shorten toward a bound, where a field changes quickly.
        scale = np.minimum(extent, 20 * np.maximum(room, 1e-3 * extent))
        speed = np.linalg.norm(velocity[rows] / scale, axis=0)
        return np.asarray(ways * velocity / np.hypot(speed / _STEP, 1 / _LONGEST_STEP))

    path = [np.hstack([seeds, seeds])]
    for _ in range(_STEPS):
        here = path[-1]
        third = step_at(here + (second := step_at(here + (first := step_at(here)) / 2)) / 2)
        move = (first + 2 * second + 2 * third + step_at(here + third)) / 6
        is_good = (np.abs(move - second)[rows] <= _LARGEST_ERROR * extent).all(axis=0)
        is_good &= ((here + move >= lower) & (here + move <= upper)).all(axis=0)
        path.append(np.where(is_good, here + move, np.nan))
    back, forth = np.split(np.stack(path, axis=-1), 2, axis=1)
    curves = np.concatenate([back[..., :0:-1], forth], axis=-1)
    others = np.delete(curves - seeds[..., None], rows, axis=0)
    return Curves(
        along={axis.name: curves[row] for axis, row in zip(plane, rows, strict=True)},
        leave_the_plane=bool((np.abs(others) > 0).any()),
    )


def _lattice() -> tuple[Floats, Floats]:
    """No two seeds share a row or a column, so curves along an axis do not coincide."""
    first, second = np.indices((_SEEDS, _SEEDS)).reshape(2, -1)
    return (_SEEDS * first + second + 0.5) / _SEEDS**2, (_SEEDS * second + first + 0.5) / _SEEDS**2


def _field_of(prior: Prior) -> Fields | None:
    match prior.density:
        case Verified(boundary) if len(boundary.fields.names) == 1:
            return boundary.fields
        case Transported(Characteristics(field)):
            return field
    return None
