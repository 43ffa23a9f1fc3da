"""What the quadrature knows about a density."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jax import Array


class Peak(NamedTuple):
    centre: Array
    width: Array


class Density(NamedTuple):
    """Densities side by side, one in each lane, in a coordinate y in which they have no pole.

    The ends, the cuts and the kinks may move with the arguments, and derivatives then include
    their motion. For a mass function, y is the outcome, and each limit is a whole number that
    belongs to the observed range.
    """

    log_weight: Callable[[Array], Array]  # per unit of y, and up to a constant
    scores: Callable[[Array], Sequence[Array]]  # each up to a constant
    lower: Array
    upper: Array
    peaks: Sequence[Peak]
    discrete: bool = False
    censor_below: Array | None = None
    censor_above: Array | None = None
    kinks: Sequence[Array] = ()
    # Changes at each kink that moves, so that one that was not found cannot pass unnoticed.
    branch: Callable[[Array], Array] | None = None
    # How far to look for peaks beyond those listed. None if there are no others.
    horizon: float | None = None
    rounding: Callable[[Array], Array] | None = None  # bounds the log weight's error
    # Only prediction needs these: the outcome x, and the log of dx/dy up to a constant.
    outcome: Callable[[Array], Array] = lambda y: y
    log_stretch: Callable[[Array], Array] = lambda y: 0 * y
