"""Keep the last few prepared priors. A verdict or a surface can cost more than a whole grid."""

import hashlib
import pickle
from dataclasses import dataclass, field
from functools import lru_cache

from solvers.model.model import Model
from solvers.priors.prepare import prepare_prior
from solvers.priors.prior import Prior
from solvers.spec.requests import Request

_KEPT = 4  # each holds its model's constants


def prior_of(request: Request, model: Model) -> Prior:
    spec = request.prior.for_tolerance(request.tolerance)
    content = pickle.dumps((request.model, spec, request.interest))
    without_points = request.model_copy(update={"grid": None, "points": None, "prior": spec})
    return _prepared(_Wanted(hashlib.blake2b(content).digest(), without_points, model))


@dataclass(frozen=True)
class _Wanted:
    digest: bytes
    request: Request = field(compare=False)
    model: Model = field(compare=False)


@lru_cache(maxsize=_KEPT)
def _prepared(wanted: _Wanted) -> Prior:
    return prepare_prior(wanted.request.prior, wanted.model, wanted.request.interest)
