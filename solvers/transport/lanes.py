"""The state of a block of characteristics, one in each lane."""

from typing import Any, NamedTuple

import jax
from jax import Array

RUNNING = -1  # a lane's status until it ends


class Lanes(NamedTuple):
    """The state of each characteristic, in NumPy or JAX arrays."""

    theta: Any
    gain: Any  # log prior at the start, less log prior here
    direction: Any  # 1 with the field, -1 against it; at the start, 0 for "toward the surface"
    step: Any  # at the start, as a multiple of the distance that the level's slope predicts
    ideal_step: Any  # the length at which the last accepted step would just have passed
    travelled: Any
    tolerance: Any  # on each step's error
    scout: Any  # a scout passes through the surface, and counts its crossings
    crossings: Any
    attempts: Any
    idle: Any
    doubts: Any
    noise: Any
    status: Any

    def packed(self) -> Any:
        """Return one matrix, which is cheaper to slice and to hand to XLA than many arrays."""
        xp = self.theta.__array_namespace__()
        return xp.concatenate([self.theta, xp.stack(self[1:], dtype=float)])

    @staticmethod
    def unpacked(matrix: Any) -> Lanes:
        rest = len(Lanes._fields) - 1
        lanes = Lanes(matrix[:-rest], *matrix[-rest:])
        return lanes._replace(scout=lanes.scout != 0, status=lanes.status.astype(int))


class View(NamedTuple):
    """What a lane sees at one point."""

    level: Array
    distance: Array  # to the surface along the field, were the level's slope to stay as it is
    blur: Array  # how far rounding in the level could move the surface
    spread: Array
    noise: Array
    branch: Array
    status: Array


class Trial(NamedTuple):
    theta: Array
    gain: Array
    error: tuple[Array, Array]  # of theta, and of the gain
    bend: tuple[Array, Array]  # the change in their slopes over the step, times its length
    swing: Array  # how far the level could have moved and come back within the step
    length: Array
    landing: Array
    outside: Array


def new_lanes(
    theta: Any,
    direction: Any,
    status: Any,
    tolerance: Any,
    first_step: float = 1.0,
    scout: bool = False,
) -> Lanes:
    xp = theta.__array_namespace__()

    def each(value: Any, kind: type = float) -> Any:
        return xp.full(theta.shape[-1], value, dtype=kind)

    return Lanes(
        theta=xp.array(theta),
        gain=each(0),
        direction=each(direction),
        step=each(first_step),
        ideal_step=each(0),
        travelled=each(0),
        tolerance=each(tolerance),
        scout=each(scout, bool),
        crossings=each(0),
        attempts=each(0),
        idle=each(0),
        doubts=each(0),
        noise=each(0),
        status=each(status, int),
    )


def side_by_side(first: Lanes, second: Lanes) -> Lanes:
    xp = first.theta.__array_namespace__()
    return jax.tree.map(lambda *pair: xp.concatenate(pair, axis=-1), first, second)
