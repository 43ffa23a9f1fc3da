"""The fields of quantile matching, to first or second order, for any number of interests."""

from dataclasses import dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
from jax import Array

from solvers.equations.field import Fields, Flow
from solvers.equations.first_order import FirstOrderField
from solvers.equations.interest import Heading, branch_with, structure_with
from solvers.equations.second_order import SecondOrder, second_order_field
from solvers.model import tiles
from solvers.model.derivatives import by_name, flatten
from solvers.model.estimates import first_failure
from solvers.model.expressions.evaluate import Values
from solvers.model.expressions.graph import Node
from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs
from solvers.model.programs import unfused
from solvers.model.structure import Structure
from solvers.spec import limits
from solvers.spec.errors import Refusal


def matching_fields(formulas: Formulas, interests: tuple[Node, ...], order: int) -> Fields:
    """Return η for each interest and then, at second order, w for each."""
    if len(interests) == order == 1:
        return FirstOrderField(formulas, interests[0])
    if order == 2 and any(term.skewness is None for term in formulas.terms):
        detail = (
            "Second-order matching needs the third moments of the score, which the information "
            "does not determine. Give `observations` in its place."
        )
        raise Refusal("observations_needed", detail, "/model/information")
    fields = _MatchingFields(formulas, interests, order)
    limits.require_within(
        fields.working_numbers,
        limits.WORKING_NUMBERS,
        "numbers per point (with several fields, rows times parameters cubed)",
        "Merge identical rows with `count`, or use fewer parameters.",
        "/model",
    )
    return fields


@dataclass(frozen=True)
class _MatchingFields:
    """The fields share one information. Their divergences are traces of dense Jacobians."""

    formulas: Formulas
    interests: tuple[Node, ...]
    order: int

    @property
    def names(self) -> tuple[str, ...]:
        marks = [f"_{k}" for k in range(len(self.interests))] if self.interests[1:] else [""]
        return tuple(letter + mark for letter in ("eta", "w")[: self.order] for mark in marks)

    @cached_property
    def _structure(self) -> Structure:
        return structure_with(self.formulas, self.interests)

    @property
    def working_numbers(self) -> int:
        terms = self.formulas.terms if self.order == 2 else ()
        third = sum(term.skewness.working_numbers for term in terms if term.skewness)
        return (self._structure.working_numbers + third) * self.formulas.space.size

    def __call__(self, theta: Array, inputs: Inputs) -> Flow:
        def jacobians(theta: Array) -> tuple[list[Values], Flow]:
            def along(seed: Array) -> tuple[list[Values], Flow]:
                tangent = jnp.broadcast_to(seed, theta.shape)
                return jax.jvp(partial(self._at, inputs=inputs), (theta,), (tangent,), True)[1:]

            return jax.vmap(along, out_axes=(0, None))(jnp.eye(len(theta))[..., None])

        slopes, flow = unfused(jacobians, theta)
        summands = [[self._diagonal(name, slope) for name, slope in s.items()] for s in slopes]
        zero = jnp.zeros(theta.shape[-1])
        return flow._replace(
            divergence=jnp.stack([zero + tiles.total(parts) for parts in summands]),
            divergence_size=flow.divergence_size
            + jnp.stack([zero + tiles.total(map(abs, parts)) for parts in summands]),
        )

    def _diagonal(self, name: str, slopes: Array) -> Array:
        place = self.formulas.space.places[name]
        return tiles.diagonal(
            slopes[place.start : place.stop].reshape(len(place), len(place), 1, -1)
        )

    def _at(self, theta: Array, inputs: Inputs) -> tuple[list[Values], Flow]:
        """Return each velocity by parameter, and their flow without its divergence."""
        values, points = self.formulas.values(theta, inputs), theta.shape[-1]
        information = Information(self.formulas, self._structure, values, self.order == 2)
        headings = [Heading(interest, information) for interest in self.interests]
        seconds = [second_order_field(information, h) for h in headings if self.order == 2]
        fields: list[Heading | SecondOrder] = [*headings, *seconds]
        named = [by_name(field.velocity, self._structure, self.formulas.space) for field in fields]
        velocity = jnp.stack([flatten(parts, self.formulas.space, points) for parts in named])
        zero = jnp.zeros(points)
        sizes = jnp.stack([*(zero for _ in headings), *(zero + second.size for second in seconds)])
        spread = jnp.sqrt(information.flat(information.variances, points))
        status = first_failure(information.status(), *(field.status for field in fields))
        return list(named), Flow(
            velocity=velocity,
            divergence=None,
            # Terms of w may themselves be rounding alone, so its error is never less than η's.
            velocity_size=1 + sizes,
            divergence_size=sizes**2,  # each term varies over about 1 / its size
            spread=spread,
            noise=jnp.broadcast_to(sum((s.error for s in seconds), information.noise), points),
            branch=jnp.broadcast_to(branch_with(self.formulas, self.interests, values), points),
            status=jnp.broadcast_to(status, points),
        )
