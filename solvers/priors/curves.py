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

_SEEDS, _STEPS = 12, 150  # curves, and their steps each way
_STEP = 0.01  # of the grid's extent
_LARGEST_ERROR = 2e-4  # of that, in one step by the lower order. A curve ends where it is passed.
_LONGEST_STEP = 1e3  # in the field's own time, for a curve that runs across the plane


@np.errstate(all="ignore")
def characteristic_curves(prior: Prior, points: Points) -> Curves | None:
    """The plane is that of the first two axes that vary, at the middle value of any others."""
    varying = [k for k, length in enumerate(points.shape) if length > 1]
    if not (fields := _field_of(prior)) or not points.is_grid or len(varying) < 2:
        return None
    plane, program = [points.coordinates[k] for k in varying[:2]], compiled(fields)
    rows, extent = [axis.rows[0] for axis in plane], np.array([[np.ptp(a.values)] for a in plane])
    ways = np.repeat([-1.0, 1.0], _SEEDS)
    lower, upper = prior.model.bounds.lower, prior.model.bounds.upper
    # The curves start on the diagonal that they cross, so that they fill the plane evenly.
    seeds = _diagonal(points, varying, is_rising=True)
    if np.nansum(np.sign(program(seeds, prior.inputs).velocity[0, rows].prod(axis=0))) > 0:
        seeds = _diagonal(points, varying, is_rising=False)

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


def _diagonal(points: Points, varying: list[int], is_rising: bool) -> Floats:
    places = [np.full(_SEEDS, length // 2) for length in points.shape]
    shares = (np.arange(_SEEDS) + 0.5) / _SEEDS
    for k, own in zip(varying, [shares, shares if is_rising else 1 - shares], strict=False):
        places[k] = np.argsort(points.coordinates[k].values)[(own * points.shape[k]).astype(int)]
    return points.at(np.ravel_multi_index(places, points.shape)).theta()


def _field_of(prior: Prior) -> Fields | None:
    match prior.density:
        case Verified(boundary) if len(boundary.fields.names) == 1:
            return boundary.fields
        case Transported(Characteristics(field)):
            return field
    return None
