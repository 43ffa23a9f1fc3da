"""The fields of predictive matching: I⁻¹μ for quantiles, and I⁻¹ξ for highest density."""

from dataclasses import dataclass, field
from functools import cached_property

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from solvers.equations.field import Flow
from solvers.equations.first_order import divergence_terms
from solvers.equations.interest import Ascent
from solvers.model.derivatives import along_each
from solvers.model.estimates import first_failure
from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs, branch_code, with_creases
from solvers.model.prediction.rules import Rule
from solvers.model.programs import unfused
from solvers.model.quadrature.regions import Shares
from solvers.model.structure import Structure, read_structure
from solvers.model.terms import Term
from solvers.spec.status import Status


@dataclass(frozen=True)
class PredictiveFields:
    """One field for each level: v = Σ m_a d_a, where d_a = I⁻¹∇a for each argument a.

    The share m_a is the integral of a's score over the region. Since
    div v = Σ (m_a div d_a + d_a·∇m_a), the levels have in common all the work on the information,
    which is as sparse as at first order.
    """

    formulas: Formulas
    rule: Rule
    levels: str  # the constant that holds what the rule needs of them
    count: int
    names: tuple[str, ...] = field(compare=False)
    # Dividing a field and its divergence by its size leaves its equation as it is.
    is_scaled: bool = True

    @cached_property
    def _rows(self) -> list[Term]:
        return [Term((), (node,)) for node in dict.fromkeys(self.rule.arguments) if node.parameters]

    @cached_property
    def _structure(self) -> Structure:
        space = self.formulas.space
        return read_structure(space, [*self.formulas.terms, *self._rows], list(space.shapes))

    @property
    def working_numbers(self) -> int:
        own = self.rule.lane_numbers + self.count * self.formulas.space.size
        return self._structure.working_numbers + own

    def __call__(self, theta: Array, inputs: Inputs) -> Flow:
        values, points = self.formulas.values(theta, inputs), theta.shape[-1]
        information = Information(self.formulas, self._structure, values, with_slopes=True)
        zero = jnp.zeros((self.count, points))
        flow = Flow(
            velocity=zero[:, None] + jnp.zeros_like(theta),
            divergence=zero,
            velocity_size=zero + 1,
            divergence_size=zero,
            spread=jnp.sqrt(information.flat(information.variances, points)),
            noise=jnp.broadcast_to(information.noise, points),
            branch=jnp.broadcast_to(branch_code(self.formulas.kinks, values), points),
            status=jnp.broadcast_to(information.status(), points),
        )
        return self._filled(flow, information, theta, inputs) if self._rows else flow

    def _filled(self, flow: Flow, information: Information, theta: Array, inputs: Inputs) -> Flow:
        points, ascents = theta.shape[-1], [Ascent(rows, information) for rows in self._rows]
        directions = [information.flat(ascent.direction, points) for ascent in ascents]

        def shares_at(moved: Array) -> tuple[tuple[Array, Array], Shares]:
            values = self.formulas.values(moved, inputs)
            shares = self.rule(values, values[self.levels], points)
            measure = jnp.zeros(1) if shares.measure is None else shares.measure[0]
            return (shares.value, measure), shares

        (slopes, rises), shares = unfused(
            lambda pair: along_each(shares_at, *pair), (theta, jnp.stack(directions))
        )
        velocity, divergence, _, divergence_size = flow.by_field
        square, rise = jnp.zeros_like(divergence), jnp.zeros_like(divergence)
        for d, (ascent, rows) in enumerate(zip(ascents, self._rows, strict=True)):
            slots = [k for k, node in enumerate(self.rule.arguments) if node in rows.arguments]
            share, size, slope = (sum(x[k] for k in slots) for x in (*shares[:2], slopes[d]))
            own, own_size = divergence_terms(ascent, information, {})
            velocity += jnp.asarray(share)[:, None] * directions[d]
            divergence += share * own + slope
            divergence_size += (abs(share) + size) * own_size + abs(slope)
            rise += share * rises[d]
            square += (share**2 + size**2) * ascent.variance

        size = jnp.where(square == 0, 1, jnp.sqrt(square))
        unit = stop_gradient(size) if self.is_scaled else jnp.ones_like(size)
        is_finite = jnp.isfinite(size + divergence).all(axis=0)
        status = first_failure(
            flow.status, shares.status, jnp.where(is_finite, Status.OK, Status.NO_REGION)
        )
        measure = None
        if shares.measure is not None and self.count == 1:
            measure = jnp.vstack(jnp.broadcast_arrays(shares.measure, rise / unit))
        return flow._replace(
            velocity=velocity / unit[:, None],
            divergence=divergence / unit,
            velocity_size=stop_gradient(size) / unit,
            divergence_size=stop_gradient(divergence_size) / unit,
            noise=flow.noise + shares.error,
            branch=with_creases(flow.branch, shares.crease),
            status=status,
            measure=measure,
        )
