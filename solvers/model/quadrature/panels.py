"""The rule on one panel of an arm: its nodes, its weights, and the sums that show its error."""

from functools import cache
from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import legendre
from scipy import special

from solvers.model.quadrature.arms import FARTHEST, Arms
from solvers.model.quadrature.density import Density
from solvers.model.special import expm1
from solvers.spec.fields import Floats

NODES = 20
# Even and odd degrees are paired, since a symmetric integrand lacks one of them.
_WATCHED_DEGREES = [NODES - 2, NODES - 1, NODES // 2 - 1, NODES // 2]


class Nodes(NamedTuple):
    width: Array
    is_last: Array
    is_exact: Array
    distance: Array  # (nodes, arms, lanes)
    stretch: Array  # the derivative of the distance by the panel's own coordinate, from 0 to 1
    weights: Array
    tail_factor: Array  # turns the integrand at the last node into a bound on what lies beyond


class Panels(Protocol):
    spectrum: Floats  # turns values into the two last Legendre coefficients, and two middle ones
    tolerance: float  # on the last coefficients, relative to the whole integral
    # The rule's degree is twice theirs, so its error is less by their decay, to at most this.
    best_discount: float
    first_width: float
    most: int

    def place(self, position: Array, width: Array) -> Nodes: ...


def panels_for(density: Density, arms: Arms) -> Panels:
    # The integrand may be undefined on a kink itself.
    return _Outcomes(arms) if density.discrete else _Stretched(arms, closed=not density.kinks)


@cache
def _rule(closed: bool) -> tuple[Floats, Floats]:
    """Return nodes on [0, 1], and the matrix that turns values into Legendre coefficients.

    A closed rule, Lobatto's, leaves no gap for a step to hide in. The other is Gauss's.
    """
    inner = special.roots_jacobi(NODES - 2, 1, 1)[0]
    nodes = np.array([-1, *inner, 1]) if closed else special.roots_legendre(NODES)[0]
    return (1 + nodes) / 2, np.asarray(np.linalg.inv(legendre.legvander(nodes, NODES - 1)), float)


class _Stretched:
    """Panels in v, at the distance scale * sinh(v), where even a power law decays exponentially."""

    tolerance, best_discount, first_width, most = 1e-8, 3e-4, 1.2, 120

    def __init__(self, arms: Arms, closed: bool) -> None:
        nodes, coefficients = _rule(closed)
        self._nodes, self._weights = nodes[:, None, None], coefficients[0, :, None, None]
        self.spectrum, self._scale = coefficients[_WATCHED_DEGREES], arms.scale
        length = jnp.where(arms.length < FARTHEST, arms.length, FARTHEST)
        self._end, self._reach = (jnp.arcsinh(d / arms.scale) for d in (length, arms.reach))

    def place(self, position: Array, width: Array) -> Nodes:
        width = jnp.where(position < self._reach, jnp.minimum(width, self.first_width), width)
        is_last = 1.05 * width >= self._end - position
        width = jnp.where(is_last, self._end - position, width)
        distance, slope = stretched(position + width * self._nodes, self._scale)
        weights = jnp.asarray(self._weights)
        return Nodes(width, is_last, jnp.array(False), distance, width * slope, weights, 1 / width)


def stretched(position: Array, scale: Array) -> tuple[Array, Array]:
    """Return scale * sinh(position) and its derivative, from one exponential."""
    grown = expm1(position)
    shrunk = 1 / (1 + grown)
    return scale / 2 * grown * (1 + shrunk), scale / 2 * (1 + grown + shrunk)


class _Outcomes:
    """A few outcomes are summed one by one, and many through the curve that joins them."""

    tolerance, best_discount, first_width, most = 3e-11, 0.03, float(NODES), 400

    def __init__(self, arms: Arms) -> None:
        self.spectrum = _rule(closed=False)[1][_WATCHED_DEGREES]
        self._end, self._reach = jnp.minimum(arms.length, FARTHEST), arms.reach

    def place(self, position: Array, width: Array) -> Nodes:
        remaining = self._end - position
        widest = jnp.where(position < self._reach, position, np.inf)
        # The outcomes at an end are always summed one by one, since a pole may lie just past it.
        widest = jnp.where(self._end < FARTHEST, jnp.minimum(widest, 0.75 * remaining), widest)
        width = jnp.maximum(jnp.floor(jnp.minimum(width, widest)), NODES)
        is_last = width >= remaining
        width = jnp.where(is_last, remaining, width)
        is_exact, steps = width <= NODES, np.arange(NODES)[:, None, None]
        weights, step = jnp.zeros(1), 1 / width**2
        for row in _summation_weights()[::-1]:
            weights = weights * step + row[:, None, None]
        weights = jnp.where(is_exact, jnp.where(steps < width, 1 / width, 0), weights)
        spread = width * _rule(closed=False)[0][:, None, None]
        distance = position + jnp.where(is_exact, jnp.minimum(steps + 0.5, width - 0.5), spread)
        return Nodes(width, is_last, is_exact, distance, width, weights, 1 + position / width)


@cache
def _summation_weights() -> Floats:
    """Return W, for which the sum of W[k] / n^(2k) averages over the centres of n equal cells.

    These are weights on Gauss's nodes, from the Euler-Maclaurin formula, which is exact for the
    polynomial through them.
    """
    coefficients, bernoulli = _rule(closed=False)[1], special.bernoulli(NODES)
    rows = [coefficients[0]]
    for order in range(2, NODES + 1, 2):
        slopes = legendre.legder(coefficients, order - 1, scl=2)
        change = legendre.legval(1, slopes) - legendre.legval(-1, slopes)
        rows.append((2.0 ** (1 - order) - 1) * bernoulli[order] / special.factorial(order) * change)
    return np.array(rows)
