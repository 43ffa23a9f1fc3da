"""The field as it is first written: `jacfwd` through a dense inverse."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

jax.config.update("jax_enable_x64", True)


Information = Callable[[Array], Array]


def lhc_information(theta: Array, t: Array, u: Array) -> Array:
    def means(theta: Array) -> Array:
        b, eps = theta[1:].reshape(2, -1)
        return jnp.concatenate([eps * theta[0] + b, t * b, u * eps])

    jacobian = jax.jacfwd(means)(theta)
    return jacobian.T @ (jacobian / means(theta)[:, None])


def slope(state: Array, information: Information) -> Array:
    """Return the derivative, by the first parameter, of them all, and of the log prior's gain."""

    def field(theta: Array) -> Array:
        column = jnp.linalg.inv(information(theta))[:, 0]
        return column / jnp.sqrt(column[0])

    velocity, divergence = field(state[:-1]), jnp.trace(jax.jacfwd(field)(state[:-1]))
    return jnp.append(velocity, divergence) / velocity[0]


def log_prior(end: Array, information: Information) -> Array:
    return end[-1] + jnp.linalg.slogdet(information(end[:-1]))[1] / 2
