"""What a family is. Each formula takes the family's arguments last, as arrays that broadcast."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.quadrature.arms import OBSERVED
from solvers.model.quadrature.density import Density, Peak
from solvers.model.quadrature.moments import information_of
from solvers.model.special import value_and_slope
from solvers.model.tangents import Tensor
from solvers.spec.fields import Floats
from solvers.spec.status import Status

Formula = Callable[..., Array]
Entries = Mapping[tuple[int, ...], Formula]  # positions are in rising order, without zeros
# (order, censor_below or None, censor_above or None, ...) -> the entries, and the diagonal's errors
CensoredForm = Callable[..., tuple[Tensor, dict[int, Array]]]


@dataclass(frozen=True)
class Shape:
    """A family's rule for expectations: a coordinate y in which its density has no pole."""

    log_weight: Formula  # (y, ...): the log density of y, up to a constant
    peaks: Callable[..., Sequence[tuple[Any, Any]]]  # roughly, each one's centre and width
    coordinate: Formula = lambda x, *_: x  # (x, ...): increasing, and infinite past the support
    ends: Callable[..., tuple[Any, Any]] = lambda *_: (-np.inf, np.inf)
    # (y, ...): the coordinate's derivative by each argument at fixed x, where that is not zero.
    drift: Callable[..., Mapping[int, Array]] = lambda *_: {}
    outcome: Formula = lambda y, *_: y  # (y, ...): the coordinate's inverse
    log_stretch: Formula = lambda y, *_: 0 * y  # (y, ...): the log of dx/dy, up to a constant
    kinks: tuple[float, ...] = ()
    discrete: bool = False

    def density(
        self, arguments: Sequence[Array], scored: Sequence[int], **limits: Array
    ) -> Density:
        """The limits, in x, are any of `lower`, `upper`, `censor_below` and `censor_above`."""
        placed = {name: self.coordinate(x, *arguments) for name, x in limits.items()}
        lower, upper = (end + jnp.zeros_like(arguments[0]) for end in self.ends(*arguments))
        if "lower" in placed:
            lower = jnp.where(placed["lower"] > lower, placed["lower"], lower)
        if "upper" in placed:
            upper = jnp.where(placed["upper"] < upper, placed["upper"], upper)
        return Density(
            lambda y: self.log_weight(y, *arguments),
            lambda y: [self._score(position, y, arguments) for position in scored],
            lower,
            upper,
            [Peak(*jnp.broadcast_arrays(*peak, lower)[:2]) for peak in self.peaks(*arguments)],
            self.discrete,
            placed.get("censor_below"),
            placed.get("censor_above"),
            [jnp.full_like(lower, kink) for kink in self.kinks],
            outcome=lambda y: self.outcome(y, *arguments),
            log_stretch=lambda y: self.log_stretch(y, *arguments),
        )

    def cdf(self, x: Array, *arguments: Array) -> Array:
        """The distribution function by quadrature, for a family that has no other."""
        full = jnp.broadcast_arrays(x, *arguments)
        limit, *lanes = (jnp.ravel(array).astype(float) for array in full)
        integral = information_of(self.density(lanes, [0], censor_above=limit))
        return jnp.where(integral.status == Status.OK, integral.chances[OBSERVED], np.nan).reshape(
            full[0].shape
        )

    def _score(self, position: int, y: Array, arguments: Sequence[Array]) -> Array:
        """Return the score at fixed x: that at fixed y, plus the flux of the drift."""

        def moved(argument: Array) -> Array:
            return self.log_weight(y, *arguments[:position], argument, *arguments[position + 1 :])

        score = slope_of(moved, arguments[position])
        drift, spread = jax.jvp(lambda y: self.drift(y, *arguments), (y,), (jnp.ones_like(y),))
        if position not in drift:
            return score
        descent = slope_of(lambda y: self.log_weight(y, *arguments), y)
        return score + descent * drift[position] + spread[position]


class Symmetry(NamedTuple):
    """The positions of the arguments that only shift or rescale x, and of the one other."""

    location: int | None = None
    scale: int | None = None
    shape: int | None = None
    unit: Formula | None = None  # (...): the factor on x, where that is not the scale itself
    shape_has_unit: bool = False  # whether only its ratio to the scale matters
    is_rotation: bool = False  # which moves regions of highest density along, but not quantiles


@dataclass(frozen=True)
class Family:
    log_density: Formula  # (x, ...)
    in_support: Formula  # (x, ...)
    # (generator, shape, ...), in NumPy. JAX draws counts in single precision, and by device.
    sample: Callable[..., Any]
    shape: Shape | None = None  # of a univariate family
    # The distribution function is one of these two, of (x, ...). The second gives the logs of
    # P(X <= x) and P(X > x) with their derivatives, and spares a likelihood the quadrature.
    cdf: Formula | None = None
    log_tails: Callable[..., tuple[Array, Array]] | None = None
    # Shortcuts past the quadrature, for the second and the third moments of the score.
    closed_form: Entries | None = None
    skew_form: Entries | None = None
    is_costly: bool = False  # whether the closed form is too long to repeat for each derivative
    most_trials: float = np.inf  # in the first argument, past which the quadrature is faster
    censored_form: CensoredForm | None = None
    # Both moments for z where the last argument is link(z), exact where the link saturates.
    links: Mapping[str, tuple[Formula, Formula]] = field(default_factory=dict)
    # Shortcuts past the quadrature, for prediction. Where the coordinate's log weight is a log
    # density that is free of the arguments, `pivot` gives its quantiles from their log odds.
    pivot: Callable[[Floats], Floats] | None = None
    symmetry: Symmetry | None = None

    def form(self, order: int) -> Entries | None:
        return self.closed_form if order == 2 else self.skew_form


def slope_of(function: Callable[[Array], Array], x: Array) -> Array:
    return value_and_slope(function, x)[1]


def log_or_least(x: Array) -> Array:
    return jnp.log(jnp.where(x > 0, x, 0))


def is_finite(x: Array, *_: Array) -> Array:
    return jnp.isfinite(x)


def is_positive(x: Array, *_: Array) -> Array:
    return x > 0
