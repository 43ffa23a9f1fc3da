"""Fetch a million values of the LHC prior as an array: `python examples/over_http.py [URL]`."""

import sys

import numpy as np

from app.catalogue import examples
from app.client import Client

grid = {
    "s": np.linspace(0, 50, 100),
    "b": np.linspace(0.5, 10, 100),
    "eps": np.linspace(0.3, 2, 100),
}
with Client(*sys.argv[1:]) as client:
    answer = client.prior(examples()["lhc"].request | {"grid": grid})
print(f"log_prior has shape {answer.log_prior.shape}, to within {answer.error_estimate:.0e}")
