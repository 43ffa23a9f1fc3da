"""Requests to export, and what running their code in a sampler must give."""

import types

import numpy as np

from solvers.questions import ask
from solvers.spec.requests import PosteriorRequest
from solvers.spec.validation import validate
from tests.helpers import POSITIVE, lhc, one

LEVELS = [0.05, 0.5, 0.95]
COUNTS = {"model": lhc(27, 80), "interest": "s", "data": {"n": 1, "y": 8, "z": 14}}
HOURS = [212, 385, 460, 671, 790, 934]
LIVES = {  # whose region has holes
    "model": one(
        {"k": POSITIVE, "lambda": POSITIVE}, distribution="weibull(k, lambda)", censor_above=1000
    ),
    "interest": "lambda * (-log(0.9))^(1 / k)",
    "data": {"x": [*HOURS, 1000, 1000]},
}
CHANNELS = {  # too many to tabulate
    "model": lhc([33] * 4, [100] * 4),
    "interest": "s",
    "prior": "local",
    "data": {"n": [9, 12, 7, 11], "y": [95, 102, 88, 110], "z": [104, 93, 99, 108]},
}


def module_of(answer):
    exec(answer.files["prior.py"], (module := types.ModuleType("prior")).__dict__)
    return module


def interest_of(request, draws):
    if request is LIVES:
        return np.ravel(draws["lambda_"] * (-np.log(0.9)) ** (1 / draws["k"]))
    return np.ravel(draws["s"])


def assert_gives_the_limits(request, draws):
    """Within four standard errors, if a fifth of the draws are effective."""
    limits = ask(validate(PosteriorRequest, request | {"levels": LEVELS})).quantiles
    values, levels = interest_of(request, draws), np.array(LEVELS)
    errors = np.sqrt(5 * levels * (1 - levels) / len(values))
    assert (np.abs((values[:, None] <= limits).mean(axis=0) - levels) < 4 * errors).all()
