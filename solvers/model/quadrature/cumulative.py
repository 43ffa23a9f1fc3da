"""The distribution function of any density, and its derivatives by the arguments.

One pass of the quadrature logs what lies beyond each panel. Any point then needs only the part of
one panel. All of it can be differentiated again, any number of times.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from scipy import special

from solvers.model.quadrature.arms import lay_out
from solvers.model.quadrature.density import Density, Peak
from solvers.model.quadrature.marching import diagonal, integrate
from solvers.model.quadrature.panels import NODES, stretched
from solvers.model.special import ROUNDING
from solvers.spec.status import Status

_NIL = 1e-200  # where the weight is less, a score may have overflowed
# Shares of an arm, closest at its anchor. The first is beside any jump there.
_SAMPLES = np.maximum(np.linspace(0, 1, 33) ** 2, 1e-10)[:, None, None]


class Tail(NamedTuple):
    """F is `is_upper + mass`, so that either tail keeps its digits."""

    is_upper: Array
    mass: Array
    slopes: Array  # of F by each argument at fixed x, on a first axis


class Cumulative:
    """Its methods take coordinates of any shape that ends in the lanes."""

    def __init__(self, density: Density, depth: Array) -> None:
        """`depth` is the probability of the smallest tail that is wanted."""
        self.density, self._arms = density, (arms := lay_out(density))
        sums = integrate(density, arms, (), depth)
        assert sums.log is not None
        self._positions, self._ends = sums.log.positions, sums.positions
        whole = sums.products.sum(axis=2)
        self._total, self._means = whole[0, 0], whole[0, 1:] / whole[0, 0]
        self.deviations = jnp.sqrt(diagonal(whole)[1:] / self._total - self._means**2)

        def add_next(done: Array, parts: Array) -> Array:
            step = sums.steps - 1 - done
            return parts.at[step].set(parts[step] + parts[step + 1])

        self._onward = jax.lax.fori_loop(0, sums.steps, add_next, sums.log.parts)
        # The tail that an arm faces holds the arms beyond it, and the other tail all the rest.
        place = stop_gradient(arms.start + arms.direction * jnp.fmin(arms.length, arms.scale) / 2)
        is_beyond = (place - place[:, None]) * arms.direction[..., None] > 0
        self._ahead, self._behind = (
            jnp.where(side, sums.products[0][:, None], 0).sum(axis=2)
            for side in (is_beyond, ~is_beyond)
        )

        noise = jnp.abs(arms.offsets[:, 0]) / jnp.where(self.deviations > 0, self.deviations, 1)
        rounding = ROUNDING * (16 + jnp.abs(arms.top[0]) + noise.max(axis=0))
        self.error = stop_gradient(2 * sums.error.sum(axis=1).max(axis=0) + rounding)
        status = sums.status.max(axis=0)
        is_empty = (status == Status.OK) & ~(self._total > 0)
        self.status = jnp.where(is_empty, Status.DENSITY_UNDEFINED, status)

    @property
    def frame(self) -> Peak:
        """The heaviest arm's anchor and scale."""
        main = jnp.argmax(self._onward[0, 0], axis=0, keepdims=True)
        parts = stop_gradient((self._arms.start, self._arms.scale))
        return Peak(*(jnp.take_along_axis(part, main, axis=0)[0] for part in parts))

    @property
    def extent(self) -> tuple[Array, Array]:
        """Where the range ends, or else where the weight has faded."""
        ends = self._along_arms(self._ends)
        return ends.min(axis=0), ends.max(axis=0)

    @property
    def samples(self) -> Array:
        """Sorted points that cover the extent."""
        y = stop_gradient(self._along_arms(self._ends * _SAMPLES))
        return jnp.sort(y.reshape(-1, y.shape[-1]), axis=0)

    def _along_arms(self, position: Array) -> Array:
        return self._arms.start + self._arms.direction * stretched(position, self._arms.scale)[0]

    def weight(self, y: Array) -> Array:
        """Return the density of the coordinate."""
        return jnp.exp(self.density.log_weight(y) - self._arms.top[0]) / self._total

    def scores(self, y: Array) -> Array:
        raw = zip(self.density.scores(y), self._arms.offsets[:, 0], self._means, strict=True)
        return jnp.stack([jnp.broadcast_to(s - offset - mean, y.shape) for s, offset, mean in raw])

    def at(self, y: Array) -> Tail:
        arms, flat = self._arms, y.reshape(-1, y.shape[-1])
        distances = stop_gradient(arms.direction * (flat[:, None] - arms.start))
        outside = jnp.maximum(-distances, distances - stop_gradient(arms.length))
        arm = jnp.argmin(jnp.where(arms.length > 0, outside, np.inf), axis=1)
        lane = np.arange(flat.shape[-1])
        start, scale, end = (part[arm, lane] for part in (arms.start, arms.scale, self._ends))
        direction = arms.direction[arm, 0]
        position = jnp.arcsinh(direction * (flat - start) / scale)
        position = jnp.where(position < end, position, end)

        step, count = jnp.zeros_like(arm), len(self._positions)
        for stride in 2 ** np.arange(count.bit_length())[::-1]:
            further = jnp.minimum(step + stride, count - 1)
            step = jnp.where(self._positions[further - 1, arm, lane] < position, further, step)
        width = self._positions[step, arm, lane] - position
        nodes, weights = (part[:, None, None] for part in special.roots_sh_legendre(NODES))
        distance, stretch = stretched(position + width * nodes, scale)
        rest = self._integrals(start + direction * distance, weights * width * stretch)
        rest += jnp.moveaxis(self._onward[step + 1, :, arm, lane], -1, 0)

        ahead, behind = self._ahead[:, arm, lane] + rest, self._behind[:, arm, lane] - rest
        is_ahead = ahead[0] < behind[0]
        is_upper = is_ahead == (direction > 0)
        parts = jnp.where(is_ahead, ahead, behind) * jnp.where(is_upper, -1, 1) / self._total
        tail = is_upper, parts[0], parts[1:] - self._means[:, None] * parts[0]
        return Tail(*(part.reshape(*part.shape[:-2], *y.shape) for part in tail))

    def _integrals(self, y: Array, weights: Array) -> Array:
        weight = jnp.exp(self.density.log_weight(y) - self._arms.top)
        factors = [
            jnp.ones(1),
            *map(jnp.subtract, self.density.scores(y), self._arms.offsets, strict=True),
        ]
        integrands = (jnp.where(weight > _NIL, weight * factor, 0) for factor in factors)
        return jnp.stack([(weights * integrand).sum(axis=0) for integrand in integrands])
