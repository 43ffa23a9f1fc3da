"""Estimate the distribution of the censoring limits, for a model that does not state them."""

from collections.abc import Mapping

import numpy as np
import scipy.linalg

from solvers.model.expressions.graph import Shape
from solvers.model.likelihood.records import Record
from solvers.model.observations.statement import Design
from solvers.spec.data import Side
from solvers.spec.errors import Refusal, pointer_to
from solvers.spec.fields import Floats
from solvers.spec.model import ObservationSpec

# Each limit is one more copy of every row. Rows that differ average out a short rule's error.
_LIMITS_FOR_ONE_ROW, _LIMITS_FOR_ROWS, _LIMITS_ON_BOTH_SIDES = 16, 6, 4
_NO_LIMIT = 1e300
LIMIT_NAMES = {Side.RIGHT: "censor_above", Side.LEFT: "censor_below"}


def estimated_design(
    record: Record, sides: list[Side], limits: Mapping[str, Floats], discrete: bool
) -> Design:
    """Return the limits as a first axis of rows, whose size does not depend on the data."""
    shape = record.values.shape[1:]
    count = _LIMITS_FOR_ROWS if shape else _LIMITS_FOR_ONE_ROW
    count = _LIMITS_ON_BOTH_SIDES if sides[1:] else count
    places, weights = dict[str, Floats](), np.ones(1)
    for side in sides:
        entries = side * limits.get("lower" if side == Side.RIGHT else "upper", -side * np.inf)
        atoms, chances = reverse_kaplan_meier(side * record.values, record.sides == side, entries)
        nodes, shares = _shortened(side * atoms, chances, count, discrete)
        nodes, shares = np.r_[nodes, side * _NO_LIMIT], np.r_[shares, max(1 - chances.sum(), 0)]
        places = {name: np.repeat(each, len(nodes)) for name, each in places.items()}
        places[LIMIT_NAMES[side]] = np.tile(nodes, len(weights))
        weights = np.outer(weights, shares).ravel()

    def by_row(column: Floats) -> Floats:
        return np.broadcast_to(column.reshape(-1, *[1] * len(shape)), (len(column), *shape))

    stated, rows = {**limits, **{n: by_row(each) for n, each in places.items()}}, by_row(weights)
    for low, high in [("lower", "censor_above"), ("censor_below", "upper")]:
        # A unit that entered late was not censored before then.
        rows = rows * (stated.get(low, -np.inf) <= stated.get(high, np.inf))
    ends = stated.get("lower", -np.inf), stated.get("upper", np.inf)
    stated |= {name: np.clip(stated[name], *ends) for name in places}
    if {*LIMIT_NAMES.values()} <= {*stated}:
        stated["censor_below"] = np.minimum(stated["censor_below"], stated["censor_above"])
    total = rows.sum(axis=0)
    rows = np.where(total > 0, rows / np.where(total > 0, total, 1), by_row(weights))
    return Design(len(record.values) * rows, stated)


def limits_like(record: Record, side: Side, spec: ObservationSpec, shape: Shape) -> Floats:
    """Return even quantiles of the estimate, in no order of the rows."""
    if spec.lower is not None or spec.upper is not None:
        detail = (
            f"{record.name} is truncated, so its data do not say where to censor each row. State "
            f"its `{LIMIT_NAMES[side]}` in the model."
        )
        raise Refusal("invalid_request", detail, pointer_to("censored", record.name))
    atoms, chances = reverse_kaplan_meier(side * record.values, record.sides == side, -np.inf)
    count = int(np.prod(shape))
    shares = (np.random.default_rng([0, side % 3]).permutation(count) + 0.5) / count
    limits = side * np.r_[atoms, _NO_LIMIT][np.searchsorted(chances.cumsum(), shares)]
    return limits.reshape(shape)


def reverse_kaplan_meier(
    times: Floats, is_censored: np.ndarray, entries: Floats | float
) -> tuple[Floats, Floats]:
    """Return the times of censoring and their chances. Any rest lies beyond the last time.

    A failure that ties with a censoring came first, so it was no longer at risk of that.
    """
    atoms, counts = np.unique(times[is_censored], return_counts=True)
    entered = np.searchsorted(np.sort(np.broadcast_to(entries, times.shape), None), atoms, "right")
    at_risk = entered - np.searchsorted(np.sort(times, None), atoms, "right") + counts
    hazards = counts / at_risk
    return atoms, hazards * np.cumprod(np.r_[1, 1 - hazards[:-1]])


def _shortened(atoms: Floats, chances: Floats, count: int, discrete: bool) -> tuple[Floats, Floats]:
    """Return Gauss's rule for a distribution on points, or those points if they are few."""
    atoms, chances = atoms[chances > 0], chances[chances > 0]
    if len(atoms) <= count:
        padding = (0, count - len(atoms))
        return np.pad(atoms, padding, mode="edge"), np.pad(chances, padding)
    in_logs = atoms.min() > 0
    x = np.log(atoms) if in_logs else atoms
    centre = chances @ x / chances.sum()
    # Lanczos's method, which needs each vector made orthogonal twice.
    basis = [np.sqrt(chances / chances.sum())]
    while len(basis) < count:
        vector, known = (x - centre) * basis[-1], np.array(basis)
        for _ in range(2):
            vector -= known @ vector @ known
        basis.append(vector / np.linalg.norm(vector))
    nodes, vectors = scipy.linalg.eigh(np.array(basis) * (x - centre) @ np.array(basis).T)
    nodes = np.exp(centre + nodes) if in_logs else centre + nodes
    return np.round(nodes) if discrete else nodes, chances.sum() * vectors[0] ** 2
