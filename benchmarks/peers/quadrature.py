"""Plain `vmap(diffeqsolve)`, on information from a fixed rule that suits the model's ranges.

The first parameter is the interest, with Jeffreys' prior where it is 1.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import stats

from benchmarks.peers.diffrax import solver_for

_STEPS, _SPACING = np.linspace(-3.6, 3.6, 91, retstep=True)


def _covariance(log_density: Callable[[Array], Array], theta: Array, widths: Array) -> Array:
    scores = jax.jacfwd(log_density)(theta)
    return scores.T @ (scores * (widths * jnp.exp(log_density(theta)))[:, None])


def student_t(theta: Array) -> Array:
    """About (sigma, nu, mu), by the sinh-sinh rule."""
    stretched = np.pi / 2 * np.sinh(_STEPS)
    x = theta[2] + theta[0] * np.sinh(stretched)
    widths = theta[0] * np.cosh(stretched) * np.pi / 2 * np.cosh(_STEPS) * _SPACING
    return _covariance(lambda at: stats.t.logpdf(x, at[1], at[2], at[0]), theta, widths)


def weibull(theta: Array) -> Array:
    """About (k, a, b), for two groups censored at 1.5, by the tanh-sinh rule."""
    share = 1 / (1 + np.exp(-np.pi * np.sinh(_STEPS)))
    log_x = np.log(1.5 * np.append(share, 1))[:, None]
    widths = np.append(1.5 * share * (1 - share) * np.pi * np.cosh(_STEPS) * _SPACING, 1)
    is_failure = (np.arange(len(log_x)) < len(share))[:, None]

    def log_density(at: Array) -> Array:
        y = at[0] * (log_x - at[1] - at[2] * np.array([0, 1]))
        return (is_failure * (jnp.log(at[0]) - log_x + y) - jnp.exp(y)).ravel()

    return _covariance(log_density, theta, np.repeat(widths, 2))


def prepare(model: np.ndarray) -> Callable[..., np.ndarray]:
    return solver_for({"student_t": student_t, "weibull": weibull}[model.item()])
