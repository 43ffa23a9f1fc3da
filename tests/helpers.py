"""Models and shortcuts that many tests use."""

import numpy as np
import pytest

from solvers.questions import ask
from solvers.spec.errors import Refusal
from solvers.spec.requests import (
    CheckRequest,
    CoverageRequest,
    ExistenceRequest,
    ExportRequest,
    InformationRequest,
    PosteriorRequest,
    PredictRequest,
    PriorRequest,
)
from solvers.spec.validation import validate

POSITIVE = {"lower": 0}
LEVELS = np.array([0.025, 0.5, 0.975])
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


def posterior(model, interest, data, prior="matching", **fields):
    request = {"model": model, "interest": interest, "data": data, "prior": prior}
    return ask(validate(PosteriorRequest, {"levels": LEVELS.tolist(), **request, **fields}))


def predict(model, data, **fields):
    request = {"model": model, "data": data, "levels": LEVELS.tolist()}
    return ask(validate(PredictRequest, request | fields))


def coverage(model, interest, truth, **fields):
    request = {"model": model, "interest": interest, "truth": truth, "levels": LEVELS.tolist()}
    return ask(validate(CoverageRequest, request | fields))


def export(request, **fields):
    return ask(validate(ExportRequest, request | fields))


def assert_limits(answer, expected):
    """The errors must be within tolerance, and must be honest."""
    errors, values = answer.quantile_errors, answer.quantiles
    assert np.all(np.abs(values - expected) <= errors + 1e-9 * answer.spread)
    farthest = np.abs(values[:, None] - values).max(axis=1)
    assert np.all(
        errors <= 1.1 * answer.diagnostics.tolerance * np.maximum(answer.spread, farthest / 5)
    )


def refusal(question, *arguments, **fields):
    with pytest.raises(Refusal) as caught:
        question(*arguments, **fields)
    return caught.value


def assert_close(got, expected, tolerance=1e-6):
    """Nulls must be in the same places, too."""
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)


def one(parameters, constants=None, **observation):
    """A model with one statement, x."""
    observations = [{"name": "x", **observation}]
    return {"parameters": parameters, "constants": constants or {}, "observations": observations}
