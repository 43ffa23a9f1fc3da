"""A slow, dense solution that shares no code with the solver."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp

import solvers.model  # noqa: F401  (turns on float64)


def chain_rule(arguments, weights):
    """Return theta -> J' diag(weights) J, for arguments that are orthogonal to one another."""

    def information(theta):
        jacobian = jax.jacfwd(arguments)(theta)
        return jacobian.T @ (weights(arguments(theta))[:, None] * jacobian)

    return information


def peers_field(information, interest):
    def velocity(theta):
        gradient = jax.grad(interest)(theta)
        direction = jnp.linalg.solve(information(theta), gradient)
        return direction / jnp.sqrt(gradient @ direction)

    return jax.jit(
        lambda theta: jnp.append(velocity(theta), jnp.trace(jax.jacfwd(velocity)(theta)))
    )


def follow(field, level, theta):
    """Return the foot and the log prior's gain over it, for a level that rises along the field."""

    def reached(_, state):
        return float(level(state[:-1]))

    reached.terminal = True
    span = (0, -1e4 * np.sign(level(theta)))
    start = np.append(theta, 0)
    path = solve_ivp(
        lambda _, y: field(y[:-1]), span, start, "DOP853", events=reached, rtol=1e-11, atol=1e-12
    )
    (end,) = path.y_events[0]
    return end[:-1], end[-1]
