"""Shifting or rescaling an outcome changes no probability, so most families need one table.

It holds the shares of a standard member against the logarithm of its shape. The solver then runs
with no quadrature inside it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from numpy.polynomial.chebyshev import cheb2poly

from solvers.model.expressions import graph
from solvers.model.expressions.evaluate import Values, evaluate
from solvers.model.expressions.graph import Node, Op
from solvers.model.families import FORMULAS
from solvers.model.families.family import Symmetry
from solvers.model.model import Model
from solvers.model.observations.laws import Component, Named
from solvers.model.piecewise import TERMS, Samples, fit_pieces
from solvers.model.prediction.rules import Integrated
from solvers.model.programs import compiled, unfused
from solvers.model.quadrature.regions import Shares
from solvers.spec.families import FAMILIES, Domain
from solvers.spec.fields import Floats
from solvers.spec.priors import Region
from solvers.spec.status import Status

_EDGES = np.arange(-14.0, 21, 2)
_TARGET = 1e-13
_SLOPE_ERROR = 100  # times the last coefficients, over the piece's radius
_MEASURE_SCALE = 10  # it only places the boundary, and need not be differentiated twice
_PADDED_TO = 128  # pieces, so that a new level seldom compiles
_TO_POWERS = np.array([np.pad(cheb2poly(row), (0, TERMS))[:TERMS] for row in np.eye(TERMS)])
_ONE = graph.number(1)


class _Member(NamedTuple):
    """How one component follows from a standard member of its family."""

    standard: Component  # with the table's variable for its shape
    shape: Node  # positive
    units: tuple[Node, ...]  # that divide the shares


def tabulated_rule(
    components: Sequence[Component], region: Region, model: Model
) -> Tabulated | None:
    """Return None unless at most one shape depends on the parameters."""
    members: list[_Member] = []
    symmetries = []
    for component in components:
        law = component.law
        symmetry = FORMULAS[law.family].symmetry if isinstance(law, Named) else None
        if not isinstance(law, Named) or symmetry is None or law.limits:
            return None
        if symmetry.is_rotation and region == "quantile":
            return None
        members.append(_member(component, law, symmetry, len(members)))
        symmetries.append(symmetry)
    moving = {member.shape for member in members if member.shape.parameters}
    if len(moving) > 1:
        return None
    fixed = [
        np.nan if m.shape in moving else model.value_at(m.shape, model.reference) for m in members
    ]
    return Tabulated(
        Integrated(tuple(components), region).arguments,
        tuple(unit for member in members for unit in member.units),
        next(iter(moving), None),
        None if members[1:] else _Measure(components[0].arguments, symmetries[0], region),
        _Standard(Integrated(tuple(member.standard for member in members), region)),
        np.array(fixed, dtype=float)[:, None],
    )


def _member(component: Component, law: Named, symmetry: Symmetry, position: int) -> _Member:
    arguments, own = component.arguments, Node(Op.PARAMETER, (), payload=f"shape {position}")
    scale = _ONE if symmetry.scale is None else arguments[symmetry.scale]
    inputs = [graph.number(a != symmetry.location) for a in range(len(arguments))]
    units, shape = [scale] * len(arguments), _ONE
    if (a := symmetry.shape) is not None:
        shape, inputs[a] = arguments[a], own
        if symmetry.shape_has_unit:
            shape = graph.operate("/", shape, scale)
        else:
            units[a] = _ONE
        if [*FAMILIES[law.family].arguments.values()][a] == Domain.REGULAR_TAIL:
            half = graph.number(0.5)
            shape, inputs[a] = graph.operate("+", shape, half), graph.operate("-", own, half)
    marks = tuple(own if node.parameters else _ONE for node in arguments)
    varying = component.varying
    return _Member(Component(law, marks, tuple(inputs)), shape, tuple(units[a] for a in varying))


@dataclass(frozen=True)
class _Standard:
    """The shares of the standard members, at a batch of their shapes."""

    rule: Integrated

    @property
    def working_numbers(self) -> int:
        return self.rule.lane_numbers

    def __call__(self, shapes: Array, log_odds: Array) -> Shares:
        values = {f"shape {position}": row for position, row in enumerate(shapes)}
        return self.rule(values, log_odds, shapes.shape[-1])


@dataclass(frozen=True)
class _Measure:
    """The quantile or the volume. The table has the standard member's, in logarithms."""

    arguments: tuple[Node, ...]
    symmetry: Symmetry
    region: Region

    @property
    def _is_signed(self) -> bool:
        return self.region == "quantile" and self.symmetry.location is not None

    @np.errstate(all="ignore")
    def stored(self, measure: Any) -> Floats:
        stored = np.arcsinh(measure) if self._is_signed else np.log(measure)
        return np.where(np.isfinite(stored), stored, np.nan)

    def restored(self, stored: Array, values: Values) -> Array:
        at, (location, scale, _, unit, *_) = evaluate(self.arguments, values), self.symmetry
        factor = unit(*at) if unit else 1.0 if scale is None else at[scale]
        if self._is_signed and location is not None:
            return at[location] + factor * jnp.sinh(stored)
        return factor * jnp.exp(stored)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _polynomials(order: int, rows: Array, x: Array) -> Array:
    """Return their derivatives of some order. Only the result is transposed, which is costly."""
    coefficients, total = jnp.split(rows, TERMS, axis=1), jnp.zeros(1)
    for power in reversed(range(order, TERMS)):
        total = total * x[:, None] + math.perm(power, order) * coefficients[power]
    return unfused(jnp.transpose, total)


@_polynomials.defjvp
def _slopes(order: int, at: tuple[Array, Array], moves: tuple[Array, Array]) -> tuple[Array, Array]:
    return _polynomials(order, *at), _polynomials(order + 1, *at) * moves[1]


@dataclass(frozen=True)
class Tabulated:
    """Its levels are a table. Each row is a piece: its place, error and status, and its series."""

    arguments: tuple[Node, ...]
    units: tuple[Node, ...]
    shape: Node | None
    measure: _Measure | None  # of a single component
    standard: _Standard
    fixed: Floats = field(compare=False)  # each component's shape, or NaN where it varies

    @property
    def lane_numbers(self) -> int:
        return 0 if self.shape is None else TERMS * (2 * len(self.arguments) + 1)

    def for_levels(self, log_odds: Floats) -> Floats:
        def sample(places: Floats) -> Samples:
            shapes = np.where(np.isnan(self.fixed), np.exp(places), self.fixed)
            value, size, error, _, status, measure = compiled(self.standard)(
                shapes, log_odds[:, None]
            )
            stored = self.measure.stored(measure) if self.measure else 0 * size[0]
            values = np.vstack([*value, *size, stored])
            scales = np.vstack([*size, *size, _MEASURE_SCALE * (1 + np.abs(stored))])
            return Samples(values, scales, np.asarray(error), np.asarray(status))

        if self.shape is None:
            values, _, error, status = sample(np.zeros(1))
            return np.concatenate([[0, 1], error, status, values[:, 0]])[None]
        centres, radii, series, tails, error, status = fit_pieces(sample, _EDGES, _TARGET)
        powers = np.einsum("kn,kcp->ncp", _TO_POWERS, series).reshape(-1, len(centres))
        error = error + _SLOPE_ERROR * tails / radii
        table = np.vstack([centres - radii, radii, error, status, powers]).T
        return np.pad(table, ((0, -len(table) % _PADDED_TO), (0, 0)), mode="edge")

    def __call__(self, values: Values, levels: Array, points: int) -> Shares:
        table, is_inside = levels[..., 0], jnp.array([True])
        if self.shape is None:
            _, _, error, status, *_ = row = table.T
            columns = row[4:]
        else:
            place = jnp.log(evaluate([self.shape], values)[0])
            is_inside = (place >= _EDGES[0]) & (place <= _EDGES[-1])
            index = jnp.searchsorted(table[1:, 0], stop_gradient(place), method="scan_unrolled")
            rows = table.at[index].get(mode="promise_in_bounds")
            start, radius, error, status = (rows[:, column] for column in range(4))
            columns = _polynomials(0, rows[:, 4:], (place - start) / radius - 1)
        units = jnp.stack([jnp.broadcast_to(u, points) for u in evaluate(self.units, values)])
        columns = columns.reshape(2 * len(units) + 1, -1, columns.shape[-1])
        value, size = (part / units[:, None] for part in jnp.split(columns[:-1], 2))
        measure = self.measure.restored(columns[-1], values) if self.measure else None
        status = jnp.where(is_inside & (status == Status.OK), Status.OK, Status.NO_REGION)
        return Shares(value, size, error, 0 * status, status, measure)
