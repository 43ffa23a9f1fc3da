"""The field as an expert derives it. With s as the clock, each channel is a system of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

Solver = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def slopes(s: Any, b: Any, eps: Any, per_t: Any, per_u: Any) -> tuple[Any, Any, Any]:
    """Return d/ds of b and of eps, and the divergence of those two slopes."""
    by_b, by_eps = 1 + per_t, s + s * s * per_u  # the derivatives of the variance
    per_variance = 1 / (b * by_b + eps * by_eps)
    weight = eps * per_variance
    b_slope, eps_slope = -weight * b * per_t, -weight * s * eps * per_u
    explicit = weight * (per_t + 2 * s * per_u)
    return b_slope, eps_slope, -explicit - per_variance * (b_slope * by_b + eps_slope * by_eps)


def solver(t: np.ndarray, u: np.ndarray, follow: Callable[[np.ndarray], np.ndarray]) -> Solver:
    """`follow` takes rows (s, b, eps, 1/t, 1/u), and gives (b, eps, gain) at s = 1."""

    def precision(s: Any, b: np.ndarray, eps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variance = eps * s + b + b / t + s**2 * eps / u
        return (eps**2 / variance).sum(axis=1), variance

    def solve(s: np.ndarray, b: np.ndarray, eps: np.ndarray) -> np.ndarray:
        rows = np.stack(np.broadcast_arrays(s[:, None], b, eps, 1 / t, 1 / u)).reshape(5, -1)
        b_foot, eps_foot, gain = follow(rows).reshape(3, *b.shape)
        variance = precision(1.0, b_foot, eps_foot)[1]
        nuisance = t * u * variance / (b_foot * eps_foot * (eps_foot + b_foot))
        at_start = precision(s[:, None], b, eps)[0]
        return (np.log(nuisance) / 2 + gain).sum(axis=1) + np.log(at_start) / 2

    return solve
