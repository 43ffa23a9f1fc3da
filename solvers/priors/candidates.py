"""The candidates for the default surface, as text, the most natural first."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.linalg

from solvers.model.expressions.graph import Node
from solvers.model.expressions.monotone import core_of
from solvers.model.model import Model
from solvers.model.programs import compiled
from solvers.model.scalar import Gradient, Scalar
from solvers.priors.existence import Frame
from solvers.spec.fields import Floats

_COORDINATE_PLANES = 3
# The last digits of a bracket are noise, and more of them from a frame beside the reference.
_DIGITS, _DIGITS_BESIDE = 7, 3


def for_an_interest(
    model: Model, interest: Node, reference: Floats, heading: Floats
) -> Iterator[str]:
    """Yield surfaces through the reference.

    They are the interest's level surface, its tangent plane in unconstrained coordinates, and
    the coordinate planes that the field crosses most steeply.
    """
    yield from _levels(model, [interest], reference)
    theta = reference[:, None]
    gradient = compiled(Gradient(Scalar(model.formulas, core_of(interest).node)))
    slopes = (gradient(theta, model.inputs) / model.bounds.stretch(theta))[:, 0]
    yield from _planes(model, slopes, reference, heading)


def for_a_prediction(model: Model, frame: Frame) -> Iterator[str]:
    """Yield the same planes for a quantile or a volume, whose gradient is along I v."""
    (slopes,) = _orthogonal_planes(model, frame, _DIGITS)
    return _planes(model, slopes, frame.point, frame.velocities[0] / frame.spread)


def level_of(name: str, level: float | Floats) -> str:
    return f"{name} = {_number(level)}"


def _planes(model: Model, slopes: Floats, point: Floats, heading: Floats) -> Iterator[str]:
    if np.count_nonzero(slopes) > 1 and (plane := _plane(model, slopes, point)):
        yield plane
    for row in np.argsort(-np.abs(heading), kind="stable")[:_COORDINATE_PLANES]:
        if heading[row] != 0:
            yield _coordinate_plane(model, row, point)


def for_several_fields(
    model: Model, interests: Sequence[Node], places: Sequence[Floats], frame: Frame
) -> Iterator[list[str]]:
    """Yield the same three kinds of surface, each with one equation for every field of a basis.

    The plane is the one that is orthogonal to them all. Each kind is tried through the reference,
    and then, if the rank drops there, through another place. The frame is then beside it.
    """
    rank, size = frame.velocities.shape
    steepest = _pivots(frame.velocities / frame.spread)
    if rank < size:
        levels = (_levels(model, interests, place) for place in places)
        yield from (each for each in levels if len(each) == len(interests) == rank)
        slopes = _orthogonal_planes(model, frame, _DIGITS_BESIDE if places[1:] else _DIGITS)
        planes = ([_plane(model, row, place) for row in slopes] for place in places)
        yield from filter(all, planes)
    for place in places:
        yield [_coordinate_plane(model, row, place) for row in steepest]


def _orthogonal_planes(model: Model, frame: Frame, digits: int) -> Floats:
    """Return the slopes, in unconstrained coordinates, of as many planes as there are fields."""
    normals = frame.velocities @ frame.information * frame.spread
    leads = _pivots(normals)
    reduced = np.linalg.solve(normals[:, leads], normals)
    units = frame.spread * model.bounds.stretch(frame.point[:, None])[:, 0]
    slopes = np.where(np.abs(reduced) > 10.0**-digits, reduced, 0) / units * units[leads, None]
    return np.asarray(np.vectorize(lambda slope: float(f"{slope:.{digits}g}"))(slopes))


def _pivots(rows: Floats) -> list[int]:
    """Return the columns that tell most about the span of the rows."""
    basis = np.linalg.qr(rows.T)[0].T
    # The projector does not depend on which fields make the basis, so neither do ties.
    order = scipy.linalg.qr((basis.T @ basis).round(6), mode="r", pivoting=True)[1]
    return sorted(order[: len(rows)].tolist())


def _levels(model: Model, interests: Sequence[Node], point: Floats) -> list[str]:
    equations = []
    for core, wrapped, _ in map(core_of, interests):
        written = next(filter(model.scope.source_of, (core, *wrapped)))
        if np.isfinite(level := model.value_at(written, point)):
            equations.append(level_of(f"{model.scope.source_of(written)}", level))
    return equations


def _plane(model: Model, slopes: Floats, point: Floats) -> str:
    """Return a plane in unconstrained coordinates, or nothing if the point is on a bound."""
    rows = np.flatnonzero(slopes)
    if len(rows) == 1:
        return _coordinate_plane(model, int(rows[0]), point)
    free = model.bounds.unconstrain(point[:, None])[rows, 0]
    if not np.isfinite(np.r_[slopes[rows], free]).all():
        return ""
    terms = [f"{_number(slopes[row])} * {_unconstrained(model, row)}" for row in rows.tolist()]
    terms = [term.removeprefix("1 * ") for term in terms]
    return f"{' + '.join(terms).replace('+ -', '- ')} = {_number(slopes[rows] @ free)}"


def _coordinate_plane(model: Model, row: int, point: Floats) -> str:
    return level_of(model.space.labels[row], point[row])


def _unconstrained(model: Model, row: int) -> str:
    label = model.space.labels[row]
    lower, upper = model.bounds.lower[row, 0], model.bounds.upper[row, 0]
    above = label if lower == 0 else f"({label} - {_number(lower)})".replace("- -", "+ ")
    below = f"({_number(upper)} - {label})"
    if np.isfinite(upper):
        return f"log({above if np.isfinite(lower) else 1} / {below})"
    return f"log({above.strip('()')})" if np.isfinite(lower) else label


def _number(value: float | Floats) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")
