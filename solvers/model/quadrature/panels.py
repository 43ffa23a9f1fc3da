"""The rule on one panel: nodes on [0, 1], weights, and the sums that show its error."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from solvers.spec.fields import Floats

NODES = 20
# Even and odd degrees are paired, since a symmetric integrand lacks one of them.
_WATCHED_DEGREES = [NODES - 2, NODES - 1, NODES // 2 - 1, NODES // 2]


class Panel(NamedTuple):
    nodes: Floats
    weights: Floats
    spectrum: Floats  # turns values into the two last Legendre coefficients, and two middle ones


def _to_coefficients(nodes: Floats) -> Floats:
    return np.asarray(np.linalg.inv(legendre.legvander(2 * nodes - 1, NODES - 1)), float)


@cache
def panel(closed: bool) -> Panel:
    """Return Lobatto's rule, which leaves no gap for a step to hide in, or else Gauss's."""
    inner = special.roots_jacobi(NODES - 2, 1, 1)[0]
    nodes = (1 + (np.array([-1, *inner, 1]) if closed else special.roots_legendre(NODES)[0])) / 2
    coefficients = _to_coefficients(nodes)
    return Panel(nodes, coefficients[0], coefficients[_WATCHED_DEGREES])


@cache
def summation_weights() -> Floats:
    """Return W, for which the sum of W[k] / n^(2k) averages over the centres of n equal cells.

    These are weights on Gauss's nodes, from the Euler-Maclaurin formula, which is exact for the
    polynomial through them.
    """
    gauss, bernoulli = panel(closed=False), special.bernoulli(NODES)
    rows = [gauss.weights]
    for order in range(2, NODES + 1, 2):
        slopes = legendre.legder(_to_coefficients(gauss.nodes), order - 1, scl=2)
        change = legendre.legval(1, slopes) - legendre.legval(-1, slopes)
        rows.append((2.0 ** (1 - order) - 1) * bernoulli[order] / special.factorial(order) * change)
    return np.array(rows)
