"""The whole information matrix, for answers and for diagnoses."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from solvers.model.information import Information
from solvers.model.model import Formulas, Inputs


class DenseReport(NamedTuple):
    matrix: Array  # (parameters, parameters, points)
    error: Array  # relative to the diagonal
    status: Array  # OK wherever there is a matrix, even a singular one
    term_statuses: list[Array]  # in the order of the formulas' terms


@dataclass(frozen=True)
class DenseInformation:
    formulas: Formulas

    @property
    def working_numbers(self) -> int:
        return self.formulas.structure.working_numbers + self.formulas.space.size**2

    def __call__(self, theta: Array, inputs: Inputs) -> DenseReport:
        values, points = self.formulas.values(theta, inputs), theta.shape[-1]
        information = Information(self.formulas, self.formulas.structure, values)
        by_term = information.term_statuses
        return DenseReport(
            information.dense(points),
            jnp.broadcast_to(information.entry_noise, points),
            jnp.broadcast_to(information.model_status(), points),
            [jnp.broadcast_to(by_term[term], points) for term in self.formulas.terms],
        )
