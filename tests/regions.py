"""Predictive fields from SciPy's distribution functions, by root finding and differences."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from tests.helpers import information

_OFFSETS, _WEIGHTS = np.array([-3, -2, -1, 1, 2, 3]), np.array([-1, 9, -45, 45, -9, 1]) / 60


class Law(NamedTuple):
    pdf: object
    cdf: object
    ends: tuple


def law_of(distribution):
    return Law(distribution.pdf, distribution.cdf, distribution.ppf([1e-13, 1 - 1e-10]))


def slopes(function, theta, step=3e-3):
    """Return the derivatives by each parameter, on a first axis."""
    around = [[function(theta + k * move) for k in _OFFSETS] for move in step * np.eye(len(theta))]
    return np.tensordot(_WEIGHTS, around, (0, 1)) / step


def root(function, low, high):
    return brentq(function, low, high, xtol=1e-300, rtol=1e-15, maxiter=2000)


def upper_tail(law, level):
    return np.array([root(lambda x: law.cdf(x) - level, *law.ends), np.inf])


def highest_density(law, level):
    """Return the ends of its intervals."""
    low, high = law.ends
    centre = root(lambda x: law.cdf(x) - 0.5, low, high)
    shares = np.linspace(0, 1, 400)
    grid = centre + np.sinh(
        np.r_[np.arcsinh(low - centre) * shares[::-1], np.arcsinh(high - centre) * shares[1:]]
    )
    grid[[0, -1]] = low, high
    heights = law.pdf(grid)

    def ends(height):
        inside = heights > height
        crossed = np.flatnonzero(np.diff(inside))
        inner = [root(lambda x: law.pdf(x) - height, *grid[k : k + 2]) for k in crossed]
        return np.array([-np.inf] * int(inside[0]) + inner + [np.inf] * int(inside[-1]))

    return ends(root(lambda height: chance(law, ends(height)) - level, 0, min(heights.max(), 1e3)))


def chance(law, ends):
    return np.diff(law.cdf(ends))[::2].sum()


def field(model, law_at, region, level, theta):
    ends = {"quantile": upper_tail, "hpd": highest_density}[region](law_at(*theta), level)
    points = {name: [value] for name, value in zip(model["parameters"], theta, strict=True)}
    matrix = information(model, points=points).information[0]
    return np.linalg.solve(matrix, slopes(lambda moved: chance(law_at(*moved), ends), theta))


def residual(field_at, theta, slope):
    """Return that of the prior exp(slope . theta)."""
    theta = np.array(theta, dtype=float)
    return np.trace(slopes(field_at, theta)) + field_at(theta) @ slope
