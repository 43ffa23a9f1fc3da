"""Say why a model is regular at none of the points that were tried."""

import numpy as np
import scipy.linalg

from solvers.model.dense import DenseInformation
from solvers.model.model import Model
from solvers.model.programs import compiled
from solvers.spec.errors import Refusal, listed
from solvers.spec.fields import Floats
from solvers.spec.status import EXPLANATIONS, Status, fault_of

_UNSEEN = 1e-9  # an eigenvalue of the information, scaled to a unit diagonal
_NIL = 1e-5
_DIRECTIONS_NAMED = 3
_CODES = {
    Status.NOT_A_COVARIANCE: "invalid_model",
    Status.DENSITY_UNDEFINED: "invalid_model",
    Status.MOVING_JUMP: "irregular_model",
}


def diagnose(model: Model, tried: Floats, status: np.ndarray) -> Refusal:
    """Name the fault at the point that came nearest to being regular."""
    is_given = bool((tried == tried[:, :1]).all())
    where = "at the reference point" if is_given else "at every point tried"
    move = "Give another `reference`" if is_given else "Give a `reference` at which it is not"
    if (status == Status.DEGENERATE_INTEREST).any():
        detail = f"The interest is undefined or has no gradient {where}. {move}."
        return Refusal("degenerate_interest", detail, "/interest")
    if (status == Status.NO_THIRD_MOMENTS).any():
        fault = fault_of(Status.NO_THIRD_MOMENTS, where)
        return Refusal("no_third_moments", f"{fault} {move}, or match to first order.", "/model")
    if (status == Status.NO_REGION).any():
        fault = EXPLANATIONS[Status.NO_REGION][0].partition(". ")[2]
        detail = f"The new observation's quantile or region cannot be found {where}. {fault}"
        return Refusal("no_region", f"{detail} Try another `level` or `reference`.", "/prior")
    is_valid, is_singular = status != Status.INVALID_MODEL, status == Status.SINGULAR_INFORMATION
    broken = model.broken_condition(tried[:, 0], model.formulas.conditions)
    if broken and not is_valid.any():
        detail = f"The model is invalid {where}: {broken.complaint}. {move}, or declare bounds."
        return Refusal("invalid_model", detail, broken.pointer)

    # The first points have special values, such as 0, at which more may be unseen than elsewhere.
    nearest = np.flatnonzero(is_singular if 2 * is_singular.sum() > is_valid.sum() else is_valid)
    causes = status[nearest]
    nearest = nearest[causes == np.bincount(causes).argmax()]
    point = tried[:, nearest[min(1, len(nearest) - 1)]]
    report = compiled(DenseInformation(model.formulas))(point[:, None], model.inputs)
    for term, (cause,) in zip(model.formulas.terms, report.term_statuses, strict=True):
        if cause != Status.OK:
            cause = Status(cause)
            detail = f"{fault_of(cause, where)} {EXPLANATIONS[cause][1]}"
            return Refusal(_CODES.get(cause, cause.name.lower()), detail, term.pointer)
    return _singular(model, point, np.asarray(report.matrix)[..., 0], where)


def _singular(model: Model, point: Floats, matrix: Floats, where: str) -> Refusal:
    detail = f"The Fisher information is singular, infinite or not positive definite {where}."
    remedy = "Give a `reference` at which the model is regular."
    if directions := _unseen_directions(matrix):
        labels = np.array(model.space.labels)
        moves = [_combination(labels, direction) for direction in directions]
        moved = np.flatnonzero(np.any(directions[:_DIRECTIONS_NAMED], axis=0))
        place = model.describe(point, moved)
        more = len(moves) - _DIRECTIONS_NAMED
        detail = (
            f"The Fisher information is singular {where}. At {place}, the data cannot see "
            f"{', nor '.join(moves[:_DIRECTIONS_NAMED])}"
            f"{f', nor {more} more such change(s)' if more > 0 else ''}."
        )
        remedy = (
            "Fix one of these parameters, add an observation that measures it, centre the "
            "covariates, or give a `reference` at which the model is regular."
        )
    return Refusal("singular_information", f"{detail} {remedy}", "/model")


def _unseen_directions(matrix: Floats) -> list[Floats]:
    """Return a sparse basis of the null space, each with 1 in a place where the others have 0."""
    diagonal = np.diagonal(matrix)
    if not np.isfinite(matrix).all() or (diagonal < 0).any():
        return []
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    sizes, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    null = vectors[:, sizes < _UNSEEN].T
    if sizes[0] < -_UNSEEN or not len(null):
        return []
    leads = np.sort(scipy.linalg.qr(null.round(8), mode="r", pivoting=True)[1][: len(null)])
    basis = np.linalg.solve(null[:, leads], null)
    basis = np.where(np.abs(basis) > _NIL, basis, 0) / scale
    return [direction / direction[np.flatnonzero(direction)[0]] for direction in basis]


def _combination(labels: np.ndarray, direction: Floats) -> str:
    rows = np.flatnonzero(direction)
    if len(rows) == 1:
        return f"a change in {labels[rows[0]]}"
    steps = listed(f"{labels[row]} by {direction[row]:+.4g}" for row in rows)
    return f"a small change in the proportions ({steps})"
