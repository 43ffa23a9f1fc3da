"""Fetch a million values of the LHC prior as an array: `python examples/over_http.py [URL]`."""

import io
import sys

import httpx
import numpy as np

with httpx.Client(base_url=(sys.argv[1:] or ["http://127.0.0.1:8000"])[0], timeout=600) as client:
    request = client.get("/v1/examples").raise_for_status().json()["lhc"]["request"]
    request["grid"] = {
        "s": {"start": 0, "stop": 50, "num": 100},
        "b": {"start": 0.5, "stop": 10, "num": 100},
        "eps": {"start": 0.3, "stop": 2, "num": 100},
    }
    response = client.post("/v1/prior?format=npz", json=request).raise_for_status()

answer = np.load(io.BytesIO(response.content))
print(f"log_prior has shape {answer['log_prior'].shape}, to within {answer['error_estimate']:.0e}")
