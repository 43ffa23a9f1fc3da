"""Models and shortcuts that many tests use."""

import numpy as np
import pytest

from solvers.questions import ask
from solvers.spec.errors import Refusal
from solvers.spec.requests import CheckRequest, ExistenceRequest, InformationRequest, PriorRequest
from solvers.spec.validation import validate

POSITIVE = {"lower": 0}
SECOND_ORDER = {"kind": "matching", "order": 2}
NORMAL = {"parameters": {"mu": {}, "sigma": POSITIVE}, "observations": ["x ~ normal(mu, sigma)"]}


def lhc(t=33.0, u=100.0):
    size = {"size": len(t)} if np.ndim(t) else {}
    return {
        "parameters": {"s": POSITIVE, "b": POSITIVE | size, "eps": POSITIVE | size},
        "constants": {"t": t, "u": u},
        "observations": ["n ~ poisson(eps * s + b)", "y ~ poisson(t * b)", "z ~ poisson(u * eps)"],
    }


def on(surface, value="flat"):
    return {"kind": "matching", "boundary": {"surface": surface, "value": value}}


def predictive(level="all", region="quantile", **fields):
    return {"kind": "predictive", "region": region, "level": level, **fields}


def prior(model, interest=None, prior="matching", **fields):
    return ask(
        validate(PriorRequest, {"model": model, "interest": interest, "prior": prior, **fields})
    )


def check(model, interest, prior="matching", **fields):
    return ask(
        validate(CheckRequest, {"model": model, "interest": interest, "prior": prior, **fields})
    )


def existence(model, interest, prior=SECOND_ORDER):
    return ask(validate(ExistenceRequest, {"model": model, "interest": interest, "prior": prior}))


def information(model, **fields):
    return ask(validate(InformationRequest, {"model": model, **fields}))


def refusal(question, *arguments, **fields):
    with pytest.raises(Refusal) as caught:
        question(*arguments, **fields)
    return caught.value


def assert_close(got, expected, tolerance=1e-6):
    """Nulls must be in the same places, too."""
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)
