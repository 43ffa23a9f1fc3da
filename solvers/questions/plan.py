"""A question is a plan, independent chunks of work, and a combination of their results."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from solvers.model.build import build_model
from solvers.model.estimates import Estimates
from solvers.model.points import Points, read_grid, read_points
from solvers.spec import limits
from solvers.spec.answers import Answer, Failure
from solvers.spec.fields import Floats
from solvers.spec.requests import Request
from solvers.spec.status import EXPLANATIONS, Status


class Plan[Chunk, Part](Protocol):
    def chunks(self) -> Sequence[Chunk]: ...

    def run(self, chunk: Any) -> Part:
        """Do one chunk. The result depends on nothing but the request and the chunk."""

    def combine(self, parts: Iterable[Part]) -> Answer:
        """The parts come in the order of the chunks, and need not all be held at once."""


class PointwisePlan:
    """What the questions with an answer at each point have in common."""

    def __init__(self, request: Request) -> None:
        self.model = build_model(request.model)
        space, bounds = self.model.space, self.model.bounds
        self._pointer = "/points" if request.grid is None else "/grid"
        self.points = Points(self.model.reference, (), is_grid=True)  # a row for overall figures
        if request.grid is not None:
            self.points = read_grid(request.grid, space, bounds)
        elif request.points is not None:
            self.points = read_points(request.points, space, bounds)

    def require_answer_fits(self, numbers_per_point: int) -> None:
        limits.require_within(
            self.points.size * numbers_per_point,
            limits.ANSWER_NUMBERS,
            "numbers in the answer",
            "Ask for fewer points at a time.",
            self._pointer,
        )

    def shaped(self, values: Floats) -> Floats:
        """Move the last axis to the front, and give it the shape of the points."""
        return np.moveaxis(values, -1, 0).reshape((*self.points.shape, *values.shape[:-1]))

    def common_fields(self, status: np.ndarray) -> dict[str, Any]:
        """Return the fields of an answer that say where it stands, and where it has no value."""
        points = self.points
        names = [coordinate.name for coordinate in points.coordinates]
        return {
            "axes": {c.name: c.values for c in points.coordinates} if points.is_grid else {},
            "failures": self._failures(status),
            "coordinates": dict(zip(names, points.open_mesh(), strict=True)),
            "status": status.reshape(points.shape),
        }

    def _failures(self, status: np.ndarray) -> dict[str, Failure]:
        failed = np.flatnonzero(status)
        causes, firsts, counts = np.unique(status[failed], return_index=True, return_counts=True)
        failures = {}
        for cause, position, count in zip(map(Status, causes), failed[firsts], counts, strict=True):
            example = self.model.named(self.points.at(np.array([position])).theta()[:, 0])
            detail, remedy = EXPLANATIONS[cause]
            failures[cause.name.lower()] = Failure(
                count=count, example=example, detail=detail, remedy=remedy
            )
        return failures


def largest_error(estimates: Estimates) -> float:
    return float(np.fmax.reduce(estimates.error, initial=0.0))
