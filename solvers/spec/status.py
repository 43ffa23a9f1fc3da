"""Why a point has no value."""

import enum


class Status(enum.IntEnum):
    OK = 0
    INVALID_MODEL = enum.auto()
    NOT_A_COVARIANCE = enum.auto()
    # Where the parts of a density fail in several ways, the last of these is reported.
    INTEGRATION_FAILED = enum.auto()
    DENSITY_UNDEFINED = enum.auto()
    NO_FINITE_INTEGRAL = enum.auto()
    MOVING_JUMP = enum.auto()
    NO_THIRD_MOMENTS = enum.auto()
    NO_REGION = enum.auto()
    SINGULAR_INFORMATION = enum.auto()
    DEGENERATE_INTEREST = enum.auto()
    PRIOR_UNDEFINED = enum.auto()
    MISSES_SURFACE = enum.auto()
    CROSSES_SURFACE_TWICE = enum.auto()
    NOT_SMOOTH = enum.auto()
    BOUNDARY_UNDEFINED = enum.auto()
    SURFACE_NEEDED = enum.auto()
    SINGULAR_FIELD = enum.auto()
    RANK_DROPS = enum.auto()
    NO_PRIOR_HERE = enum.auto()
    NO_LIMIT = enum.auto()
    NOT_SEPARABLE = enum.auto()
    SINGULAR_MAP = enum.auto()
    TOLERANCE_NOT_MET = enum.auto()


FAULTS_OF_A_DENSITY = [
    Status.INTEGRATION_FAILED,
    Status.DENSITY_UNDEFINED,
    Status.NO_FINITE_INTEGRAL,
    Status.MOVING_JUMP,
    Status.NO_THIRD_MOMENTS,
    Status.NO_REGION,
]

EXPLANATIONS: dict[Status, tuple[str, str]] = {
    Status.INVALID_MODEL: (
        "A family's argument is out of range here, or a given matrix is not finite and symmetric.",
        "Declare bounds that keep the model valid, or leave this point out.",
    ),
    Status.NOT_A_COVARIANCE: (
        "A covariance matrix is not positive definite here.",
        "Declare bounds that keep it so, or write it as L @ transpose(L).",
    ),
    Status.INTEGRATION_FAILED: (
        "The integral for the information does not converge here. It may be infinite, as at a "
        "cusp, or rounding may swamp the density.",
        "Leave this point out, rescale the outcome, or use a named family.",
    ),
    Status.DENSITY_UNDEFINED: (
        "A density is undefined on part of its range here, or zero on all of it.",
        "Give its support as `lower` and `upper`. If the support moves with a parameter, the "
        "theory does not apply.",
    ),
    Status.NO_FINITE_INTEGRAL: (
        "A density has no finite integral here, or a tail too heavy to follow.",
        "Check its sign, give its support as `lower` and `upper`, or bound the parameters.",
    ),
    Status.MOVING_JUMP: (
        "A density has a jump, such as the edge of its support, that moves with a parameter. "
        "There is then no Fisher information, and the theory does not apply.",
        "Fix the place of the jump, or make the density continuous there.",
    ),
    Status.NO_THIRD_MOMENTS: (
        "Second-order matching needs the score's third moments, which are infinite here. Where "
        "they are integrated, the fourth must be finite too.",
        "Leave this point out, or match to first order.",
    ),
    Status.NO_REGION: (
        "The new observation's quantile or region cannot be found here, or on the way to the "
        "boundary surface. Its density may be flat or nil at that level, or have an extreme shape "
        "or too many modes. In a joint region each component needs one smooth, finite mode.",
        "Try another `level`, `boundary.surface` or `reference`.",
    ),
    Status.SINGULAR_INFORMATION: (
        "The Fisher information is singular or infinite here, to working precision.",
        "Move off the bound, centre the covariates, or remove a redundant parameter.",
    ),
    Status.DEGENERATE_INTEREST: (
        "The interest has no finite, non-zero gradient here.",
        "Leave this point out, or use a monotone function of the interest that is regular here.",
    ),
    Status.PRIOR_UNDEFINED: (
        "The prior is zero, negative, infinite or without a derivative here.",
        "Give a density that is positive and smooth, or leave this point out.",
    ),
    Status.MISSES_SURFACE: (
        "The characteristic through this point reaches a bound, infinity, or information that is "
        "singular to working precision, without meeting the boundary surface.",
        "Choose a `boundary.surface` that it crosses, or a `reference` nearer to this point.",
    ),
    Status.CROSSES_SURFACE_TWICE: (
        "The characteristic through this point meets the boundary surface more than once.",
        "Choose a `boundary.surface` that it crosses once, such as a level of the interest, or of "
        "a predictive prior's `quantile` or `volume`.",
    ),
    Status.NOT_SMOOTH: (
        "A kink, jump or pole of the model or the interest lies between this point and the "
        "boundary surface.",
        "Write the model with smooth functions, or put the surface on this side of the break.",
    ),
    Status.BOUNDARY_UNDEFINED: (
        "The boundary value is not positive and finite where this characteristic meets the "
        "surface.",
        "Choose another `boundary.value` or `boundary.surface`.",
    ),
    Status.SURFACE_NEEDED: (
        "The boundary value solves the matching equation near the reference point, but not here.",
        "Give a `reference` nearer to this point, or a `boundary.surface`.",
    ),
    Status.SINGULAR_FIELD: (
        "The field of this `level` is singular: it vanishes here, or between this point and the "
        "boundary surface, where the quantile or the region's size stops changing with the "
        "parameters. The prior cannot be carried past that place, and as a rule is infinite there.",
        "Choose another `level`, or bounds and a `reference` on one side of that place.",
    ),
    Status.RANK_DROPS: (
        "The criterion's fields lose rank here, or run along the boundary surface, so they do not "
        "lead to it.",
        "Move this point a little, or choose another `boundary.surface`.",
    ),
    Status.NO_PRIOR_HERE: (
        "The criterion's equations agree near the reference, but contradict each other between "
        "this point and the boundary surface.",
        "Ask for `existence` with a `reference` near this point.",
    ),
    Status.NO_LIMIT: (
        "The reference prior does not settle within `tolerance` as the boxes grow, here or on the "
        "way from the reference point. Its ratio to the value there may be zero or infinite.",
        "Try a larger `tolerance`, other `boxes`, or a `reference` nearer to this point.",
    ),
    Status.NOT_SEPARABLE: (
        "The information factorises between the groups wherever it was probed, but not here.",
        "Give a `reference` nearer to this point.",
    ),
    Status.SINGULAR_MAP: (
        "The Jacobian of the `reparameterisation` is undefined here, or singular to working "
        "precision.",
        "Leave this point out, or choose other coordinates.",
    ),
    Status.TOLERANCE_NOT_MET: (
        "The numerical error could not be brought within `tolerance`.",
        "Raise `tolerance`, centre the covariates, or put the surface nearer to this point.",
    ),
}


def fault_of(status: Status, where: str) -> str:
    """Return a status's explanation, said of some other place than "here"."""
    return EXPLANATIONS[status][0].replace(" here", f" {where}")
