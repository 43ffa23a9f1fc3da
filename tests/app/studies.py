"""Requests that the tests of jobs share."""

import json
from functools import cache
from io import BytesIO

from app.formats import Format, write_answer
from solvers.questions import ask
from solvers.spec.requests import CoverageRequest
from solvers.spec.validation import validate

LIVES = {
    "parameters": {"m": {"lower": 0}},
    "observations": [{"name": "x", "distribution": "exponential(1 / m)", "count": 4}],
}
SHORT = {"model": LIVES, "interest": "m", "prior": "flat", "truth": {"m": [1, 2]}, "replicates": 99}
STUDY = SHORT | {"replicates": 80_000}  # some thirty chunks
ENDLESS = SHORT | {"replicates": 10**7, "one_by_one": True}  # each chunk takes a minute


@cache
def undisturbed():
    """The answer to the study, from one process."""
    write_answer(ask(validate(CoverageRequest, STUDY)), Format.JSON, file := BytesIO())
    return json.loads(file.getvalue())
