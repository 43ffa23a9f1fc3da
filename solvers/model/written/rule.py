"""Integrate a written density, in the coordinate that moves its ends to infinity."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.model.estimates import first_failure
from solvers.model.expressions.evaluate import evaluate, rounding_errors
from solvers.model.expressions.graph import Node, Op, number, walk
from solvers.model.families.family import log_or_least, slope_of
from solvers.model.model import branch_code
from solvers.model.observations.rules import by_quadrature, lane_numbers
from solvers.model.quadrature.arms import FARTHEST
from solvers.model.quadrature.density import Density, Peak
from solvers.model.quadrature.search import find_peaks, find_roots
from solvers.model.special import log_inv_logit
from solvers.model.tangents import Outcome
from solvers.model.written import features
from solvers.model.written.logarithms import LOG_ABOVE_LOWER, LOG_BELOW_UPPER, Ends, stabilised
from solvers.model.written.scalars import placeholder
from solvers.spec.model import LIMITS
from solvers.spec.status import Status

OUTCOME = Node(Op.VARIABLE, (), payload="outcome")
_ZERO = number(0)
_SEARCHED_LOGS, _SEARCHED_LINE, _SEARCHED_COUNTS = 700.0, 1e30, 1e15
_SURVEYED_LOGS = 40.0
_BESIDE_A_KINK, _JUMP = 1e-10, 1e-5


@dataclass(frozen=True)
class WrittenDensity:
    body: Node
    names: tuple[str, ...]  # of the inputs' placeholders, the limits among them
    arguments: frozenset[Node]  # the placeholders that come from the parameters
    starts_at_zero: bool
    discrete: bool
    order: int = 2  # of the moments

    @property
    def lane_numbers(self) -> int:
        cuts = len(self._kink_equations) + sum("censor" in name for name in self.names)
        return lane_numbers(
            max(len(self._components), 2) + cuts, len(self.arguments) * (self.order - 1)
        )

    @property
    def limits(self) -> tuple[str, ...]:
        """The names of the last inputs."""
        return tuple(filter(self._has, LIMITS))

    @cached_property
    def shifts(self) -> list[int]:
        """The inputs that only move the density along, which changes none of its integrals."""
        free = () if self.limits or self.discrete else range(len(self.names))
        return [k for k in free if features.is_location(placeholder(k), self.body, OUTCOME)]

    def log_weight_at(self, x: Array, inputs: Sequence[Array]) -> Array:
        values = dict(zip(self.names, inputs, strict=True))
        placed = self._placed(values, self._coordinate(x, values))[0] | {OUTCOME.payload: x}
        return evaluate([self._log_density], placed)[0]

    def log_span(self, inputs: Sequence[Array]) -> Array:
        """Return the constant by which the weight of the coordinate exceeds its log density."""
        return jnp.zeros(1) if None in self._ends else jnp.log(inputs[-1] - inputs[-2])

    def cut_at(self, x: Array, inputs: Sequence[Array]) -> tuple[Density, Array]:
        density, fault = self.density(inputs, [0])
        cut = self._coordinate(x, dict(zip(self.names, inputs, strict=True)))
        return density._replace(censor_above=cut), fault

    def _has(self, limit: str) -> bool:
        return placeholder(limit).payload in self.names

    @cached_property
    def _ends(self) -> Ends:
        """The ends that the coordinate moves to infinity. Counts stay as they are."""
        lower, upper = (
            placeholder(end) if self._has(end) and not self.discrete else None
            for end in ("lower", "upper")
        )
        return Ends(_ZERO if lower is not None and self.starts_at_zero else lower, upper)

    @cached_property
    def _log_density(self) -> Node:
        return stabilised(self.body, OUTCOME, self._ends, self.arguments)

    @cached_property
    def _components(self) -> list[Node]:
        return [
            stabilised(part, OUTCOME, self._ends, self.arguments)
            for part in features.components(self.body)
        ]

    @cached_property
    def _kink_equations(self) -> list[Node]:
        return features.kink_equations(self.body)

    @cached_property
    def moving_kinks(self) -> list[Node]:
        return [k for k in features.kinks(self.body) if not self.arguments.isdisjoint(walk([k]))]

    def __call__(self, inputs: Sequence[Array], varying: Sequence[int]) -> Outcome:
        density, fault = self.density(inputs, varying)
        outcome = by_quadrature(density, varying, self.order)
        return outcome._replace(status=first_failure(fault, outcome.status))

    @property
    def most_modes(self) -> int:
        """Allow for one that the form does not show."""
        return 1 + max(len(self._components), 1)

    def density(self, inputs: Sequence[Array], varying: Sequence[int]) -> tuple[Density, Array]:
        """Return it with any fault that shows before it is integrated."""
        values = dict(zip(self.names, inputs, strict=True))
        fixed = stop_gradient(values)
        lower, upper = (self._limit(end, fixed) for end in ("lower", "upper"))
        endless = jnp.full_like(inputs[0], np.inf)
        lower = -endless if lower is None or not self.discrete else jnp.ceil(lower)
        upper = endless if upper is None or not self.discrete else jnp.floor(upper)
        in_logs = self._ends != (None, None)
        span = _SEARCHED_COUNTS if self.discrete else _SEARCHED_LOGS if in_logs else _SEARCHED_LINE
        searched = jnp.maximum(lower, -span), jnp.minimum(upper, span)
        unit = 1.0 if self.discrete or in_logs else 1e-12

        peaks, is_unbounded = self._peaks(fixed, searched, span, unit)
        kinks = self._kinks(values, searched, unit)

        def score(position: int, y: Array) -> Array:
            name = self.names[position]
            return slope_of(lambda moved: self._log_weight(values | {name: moved}, y), values[name])

        density = Density(
            partial(self._log_weight, values),
            lambda y: [score(position, y) for position in varying],
            lower,
            upper,
            peaks,
            self.discrete,
            self._limit("censor_below", fixed),
            self._limit("censor_above", fixed),
            kinks,
            partial(self._branch, fixed) if self.moving_kinks else None,
            _SURVEYED_LOGS if in_logs else FARTHEST,
            lambda y: rounding_errors([self._log_density], self._placed(fixed, y)[0])[0],
            lambda y: self._placed(fixed, y)[0][OUTCOME.payload],
            lambda y: self._placed(fixed, y)[1] + 0 * y,
        )
        status = jnp.where(is_unbounded, Status.NO_FINITE_INTEGRAL, Status.OK)
        if self.moving_kinks:
            status = jnp.where(self._jumps(fixed, kinks, peaks), Status.MOVING_JUMP, status)
        return density, status

    def _placed(self, values: dict[str, Array], y: Array) -> tuple[dict[str, Array], Array | float]:
        """Return the values with the outcome among them, and the log of its derivative by y."""
        lower, upper = (
            None if end is None else values[placeholder(name).payload]
            for name, end in self._ends._asdict().items()
        )
        x, log_above, log_below, log_slope = y, y, -y, jnp.zeros(1)
        if lower is not None and upper is not None:
            log_above, log_below = (jnp.log(upper - lower) + log_inv_logit(v) for v in (y, -y))
            gap = jnp.exp(jnp.where(y < 0, log_above, log_below))
            x, log_slope = jnp.where(y < 0, lower + gap, upper - gap), log_above + log_below
        elif lower is not None:
            x, log_slope = lower + jnp.exp(y), y
        elif upper is not None:
            x, log_slope = upper - jnp.exp(-y), -y
        placed = {OUTCOME: x, LOG_ABOVE_LOWER: log_above, LOG_BELOW_UPPER: log_below}
        return values | {node.payload: value for node, value in placed.items()}, log_slope

    def _log_weight(self, values: dict[str, Array], y: Array, node: Node | None = None) -> Array:
        placed, log_slope = self._placed(values, y)
        return evaluate([node or self._log_density], placed)[0] + log_slope

    def _branch(self, values: dict[str, Array], y: Array) -> Array:
        placed = self._placed(values, y)[0]
        flat = {name: jnp.broadcast_to(value, y.shape).ravel() for name, value in placed.items()}
        return branch_code(self.moving_kinks, flat).reshape(y.shape)

    def _limit(self, name: str, values: dict[str, Array]) -> Array | None:
        """Return a limit in the coordinate."""
        return (
            self._coordinate(values[placeholder(name).payload], values) if self._has(name) else None
        )

    def _coordinate(self, x: Array, values: dict[str, Array]) -> Array:
        if self._ends == (None, None):
            return x
        y = jnp.zeros_like(x)
        for (end, node), sign in zip(self._ends._asdict().items(), (1, -1), strict=True):
            if node is not None:
                y += sign * log_or_least(sign * (x - values[placeholder(end).payload]))
        return y

    def _peaks(
        self, values: dict[str, Array], searched: tuple[Array, Array], span: float, unit: float
    ) -> tuple[list[Peak], Array]:
        """Return the peaks, and whether the density rises without end."""
        curves = [self._log_density, *self._components]

        def heights(y: Array) -> Array:
            y = jnp.clip(jnp.round(y), *searched) if self.discrete else y
            each = [self._log_weight(values, y[..., i, :], node) for i, node in enumerate(curves)]
            return jnp.stack(each, axis=-2)

        lower, upper = (jnp.tile(end, (len(curves), 1)) for end in searched)
        centres, widths = find_peaks(heights, lower, upper, unit)
        widths = jnp.clip(widths, 1, upper - lower + 1) if self.discrete else widths
        is_found = jnp.abs(centres) < 0.99 * span
        is_unbounded = ~is_found[0] & ~jnp.isnan(centres[0])
        # A term with no peak of its own adds nothing, and a failed search ends the lane at once.
        whole = Peak(jnp.where(is_found[0], centres[0], np.nan), widths[0])
        centres, widths = (
            jnp.where(is_found, *pair) for pair in zip((centres, widths), whole, strict=True)
        )
        peaks = list(map(Peak, centres, widths, strict=True))
        # The peak of a whole mixture is near that of one of its components.
        return peaks[1:] if len(self._components) > 1 else peaks, is_unbounded

    def _kinks(
        self, values: dict[str, Array], searched: tuple[Array, Array], unit: float
    ) -> list[Array]:
        equations = self._kink_equations
        if not equations:
            return []

        def gaps(values: dict[str, Array], y: Array) -> Array:
            placed = [self._placed(values, y[..., i, :])[0] for i in range(len(equations))]
            return jnp.stack(
                [evaluate([e], p)[0] for e, p in zip(equations, placed, strict=True)], -2
            )

        lower, upper = (jnp.tile(end, (len(equations), 1)) for end in searched)
        fixed, moving = partial(gaps, stop_gradient(values)), partial(gaps, values)
        margin = 0.5 * self.discrete
        return list(find_roots(fixed, moving, lower - margin, upper + margin, unit))

    def _jumps(self, values: dict[str, Array], kinks: list[Array], peaks: list[Peak]) -> Array:
        """Return whether the density is discontinuous at a kink that moves."""
        places = stop_gradient(jnp.stack(kinks))
        step = _BESIDE_A_KINK * peaks[0].width + 1e-14 * (
            jnp.abs(places) + (self._ends != (None, None))
        )
        y = places + step * np.array([-2.0, -1.0, 1.0, 2.0])[:, None, None]
        heights, sides = self._log_weight(values, y), self._branch(values, y)
        slopes = jnp.abs(heights[0] - heights[1]) + jnp.abs(heights[3] - heights[2])
        allowed = _JUMP + 4 * jnp.nan_to_num(slopes) + 1e-12 * jnp.abs(heights[1:3].max(axis=0))
        is_apart = ~(jnp.abs(heights[2] - heights[1]) <= allowed)
        is_seen = jnp.isfinite(heights[1]) | jnp.isfinite(heights[2])
        return (is_apart & is_seen & (sides[1] != sides[2])).any(axis=0)
