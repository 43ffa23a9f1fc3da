"""E[log S], for a sum S of independent shares, from one small integral for each share.

By Frullani's integral, E[log S] = ∫ (e⁻ᵗ − E[exp(−t S)]) dt / t, and that expectation is a product
over the shares. The trapezoidal rule in log t converges geometrically.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.model.model import Inputs
from solvers.spec.fields import Floats

RATES = 72
_LOG_RATES = "log rates"
_WIDE_STEP = 4
_MARGIN = 16  # in log t, past the typical value of -log S
_END_GAIN = 4
_NEGLIGIBLE = 1e-10  # a share of the sum, which may be rounding alone


def transforms(shares: Array, inputs: Inputs) -> Array:
    """Return 1 − exp(−t X) for each rate t, and then log X where it has any bearing."""
    rising = 1 - jnp.exp(-jnp.exp(inputs.constants[_LOG_RATES])[..., None] * shares)
    return jnp.concatenate([rising, jnp.log(shares + _NEGLIGIBLE * shares.sum(axis=0))[None]])


def mean_log_of_sum(means: Array, inputs: Inputs) -> tuple[Array, Array]:
    """From the transforms' means, as (rates, boxes, blocks, points), return it and its error."""
    log_rates = inputs.constants[_LOG_RATES][:, 0]
    step, rising = log_rates[1] - log_rates[0], 1 - jnp.prod(1 - means, axis=2)
    value = step * (rising.sum(axis=0) - 0.5) - log_rates[-1] - np.euler_gamma
    aliasing = 2 * jnp.sqrt(step) * jnp.exp(-(np.pi**2) / step)
    return value, aliasing + _END_GAIN * (jnp.abs(rising[0]) + jnp.abs(1 - rising[-1]))


def wide_rates(typical: float) -> dict[str, Floats]:
    """Return rates that give a rough value for any log S within 140 of this."""
    return {_LOG_RATES: _WIDE_STEP * (np.arange(RATES) - RATES / 2) - typical}


def rates_for(rough: Floats, tolerance: float) -> dict[str, Floats]:
    """Return rates that serve as many boxes as they can, from a rough E[log S] on each."""
    step = np.pi**2 / np.log(100 / tolerance)
    slack = max(step * RATES / 2 - _MARGIN, 0)
    middle = np.clip((np.nanmin(rough) + np.nanmax(rough)) / 2, rough[0] - slack, rough[0] + slack)
    return {_LOG_RATES: step * (np.arange(RATES) - RATES / 2 - 4) - middle}
