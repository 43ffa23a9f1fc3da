"""Carry a prior to a surface of r equations, for a criterion of rank r.

Any path that follows combinations of the fields gives the same prior. So each point takes the one
on which all r levels shrink in proportion, as a clock runs from 1 to 0. With that clock and the
first levels added to the point, the path is a characteristic of a single field, and the clock is
its level. The second solve, which measures the error, takes a detour, and so also tests that the
path does not matter.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.equations.field import Fields, Flow
from solvers.model.estimates import Estimates, first_failure
from solvers.model.expressions.graph import Node, Op
from solvers.model.model import Formulas, Inputs, branch_code, kinks_of
from solvers.model.programs import compiled
from solvers.model.scalar import Gradient, Scalar
from solvers.model.space import Space
from solvers.model.special import ROUNDING
from solvers.spec.status import Status
from solvers.transport.characteristics import Characteristics
from solvers.transport.spans import orthonormal

# Two constants that paths need among the inputs.
TYPICAL_MOVE = "path scale"  # of each parameter
ORIENTATION = "path orientation"  # the sign of det(levels' slopes) that needs no scouts; 0 for both
_CLOCK = Node(Op.PARAMETER, (), payload="path clock")
_AT_THE_FOOT = 1e-9
_WIDEST_DETOUR = 0.3  # below 1/2, a level that is a parameter keeps that inside its bounds


@dataclass(frozen=True)
class Paths:
    fields: Fields  # a basis, and then the criterion's other fields
    levels: tuple[Node, ...]
    # Whether the levels are known to be coordinates on every leaf. If not, a point where they have
    # the other orientation may lie beyond a fold, and scouts look for a second crossing from it.
    monotone: bool

    @property
    def working_numbers(self) -> int:
        return self.fields.working_numbers

    def solve(
        self, theta: Any, inputs: Inputs, tolerance: Any, boundary: Callable[[Any], Estimates]
    ) -> Estimates:
        straight, bent, size = *self._starts(theta, inputs), len(theta)
        estimates = self._characteristics.solve(
            straight, self._widened(inputs), tolerance, lambda feet: boundary(feet[:size]), bent
        )
        return estimates._replace(foot=estimates.foot[:size])

    def arrives(self, theta: Any, inputs: Inputs) -> Any:
        return self._characteristics.arrives(self._starts(theta, inputs)[0], self._widened(inputs))

    @cached_property
    def _characteristics(self) -> Characteristics:
        return Characteristics(_Steered(self), _CLOCK, self.monotone, trusts_rise=True)

    def _starts(self, theta: Any, inputs: Inputs) -> tuple[Any, Any]:
        starts = _Starts(tuple(Scalar(self.fields.formulas, level) for level in self.levels))
        return (compiled(starts) if isinstance(theta, np.ndarray) else starts)(theta, inputs)

    def _widened(self, inputs: Inputs) -> Inputs:
        free = np.full((1 + 2 * len(self.levels), 1), np.inf)
        return inputs._replace(
            lower=jnp.concatenate([inputs.lower, -free]),
            upper=jnp.concatenate([inputs.upper, free]),
        )


@dataclass(frozen=True)
class _Starts:
    """Add to each point its clock, its levels a, and a detour b: levels are a c + b c (1 - c)."""

    levels: tuple[Scalar, ...]

    @property
    def working_numbers(self) -> int:
        return sum(level.working_numbers for level in self.levels)

    def __call__(self, theta: Array, inputs: Inputs) -> tuple[Array, Array]:
        first = jnp.stack([level(theta, inputs) for level in self.levels])
        fixed, gaps = stop_gradient((theta, jnp.abs(first)))
        to_bound = jnp.minimum(fixed - inputs.lower, inputs.upper - fixed)
        move = jnp.minimum(inputs.constants[TYPICAL_MOVE], to_bound)
        units = jnp.stack([abs(Gradient(f)(fixed, inputs) * move).sum(axis=0) for f in self.levels])
        # A level that starts at zero must leave it too, or the two paths enclose nothing.
        farthest = jnp.fmin(gaps / units, 1).max(axis=0)
        sides = np.linspace(-_WIDEST_DETOUR, _WIDEST_DETOUR, len(first))[:, None]
        detour = jnp.nan_to_num(sides * (gaps + farthest * units))
        clock = jnp.ones_like(theta[:1])
        straight, bent = (jnp.concatenate([theta, clock, first, b]) for b in (0 * detour, detour))
        return straight, bent


@dataclass(frozen=True)
class _Steered:
    paths: Paths
    names = ("path",)

    @cached_property
    def formulas(self) -> Formulas:
        formulas, rank = self.paths.fields.formulas, len(self.paths.levels)
        added = ((_CLOCK.payload, ()), ("path plan", (2 * rank,)))
        return replace(formulas, space=Space(formulas.space.declared + added))

    @property
    def working_numbers(self) -> int:
        return self.paths.working_numbers

    def __call__(self, state: Array, inputs: Inputs) -> Flow:
        fields, rank = self.paths.fields, len(self.paths.levels)
        size = fields.formulas.space.size
        theta, clock, first, detour = jnp.split(state, [size, size + 1, size + 1 + rank])
        basis = orthonormal(fields(theta, inputs), rank)
        levels = [Scalar(fields.formulas, level) for level in self.paths.levels]

        def slopes_along(velocity: Array) -> Array:
            return jax.jvp(
                lambda t: jnp.stack([f(t, inputs) for f in levels]), (theta,), (velocity,)
            )[1]

        slopes = jax.vmap(slopes_along, out_axes=1)(basis.velocity)
        steepness = stop_gradient(jnp.abs(slopes).max(axis=1))
        rates = first + detour * (1 - 2 * clock)
        weights, orientation = _solve(slopes / steepness[:, None], rates / steepness)
        pace = jax.lax.rsqrt(1 + jnp.sum(weights**2, axis=0, keepdims=True))
        is_reversed = orientation * inputs.constants[ORIENTATION] < 0
        signed_pace = pace if self.paths.monotone else jnp.where(is_reversed, -pace, pace)
        weights *= signed_pace

        rounding = jnp.stack([level.rounding_error(theta, inputs) for level in levels])
        blur = jnp.max((rounding + ROUNDING * jnp.abs(first)) / steepness, axis=0)
        blur = jnp.where(jnp.abs(clock[0]) < _AT_THE_FOOT, blur, 0)  # it only moves the foot
        kinks = kinks_of(self.paths.levels, poles=True)
        velocity = [jnp.sum(weights[:, None] * basis.velocity, axis=0), signed_pace]
        plan = jnp.zeros_like(state[size + 1 :])
        status = first_failure(
            basis.status,
            jnp.where(jnp.isnan(steepness + first).any(axis=0), Status.MISSES_SURFACE, Status.OK),
            jnp.where(pace[0] > 0, Status.OK, Status.RANK_DROPS),
        )
        return Flow(
            velocity=jnp.concatenate([*velocity, plan])[None],
            divergence=jnp.asarray(sum(map(jnp.multiply, weights, basis.divergence, strict=True)))[
                None
            ],
            velocity_size=basis.velocity_size.max(axis=0, keepdims=True),
            divergence_size=basis.divergence_size.max(axis=0, keepdims=True),
            spread=jnp.concatenate([basis.spread, pace, 1 + plan]),
            noise=basis.noise + blur,
            branch=basis.branch + 3 * branch_code(kinks, fields.formulas.values(theta, inputs)),
            status=status,
        )


def _solve(matrix: Array, vector: Array) -> tuple[Array, Array]:
    """Return a small system's solution and the sign of its determinant, by Givens rotations."""
    rows, size = list(jnp.concatenate([matrix, vector[:, None]], axis=1)), len(matrix)
    for k in range(size):
        for j in range(k + 1, size):
            top, below = rows[k][k], rows[j][k]
            top = jnp.where((top == 0) & (below == 0), 1, top)
            cosine, sine = jnp.stack([top, below]) * jax.lax.rsqrt(top**2 + below**2)
            rows[k], rows[j] = cosine * rows[k] + sine * rows[j], cosine * rows[j] - sine * rows[k]
    solution: dict[int, Array] = {}
    for k in reversed(range(size)):
        solution[k] = (rows[k][-1] - sum(rows[k][j] * x for j, x in solution.items())) / rows[k][k]
    signs = jnp.stack([jnp.sign(rows[k][k]) for k in range(size)])
    return jnp.stack([solution[k] for k in range(size)]), stop_gradient(signs).prod(axis=0)
