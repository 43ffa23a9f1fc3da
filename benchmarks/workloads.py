"""The requests that are timed."""

from typing import Any, NamedTuple

import numpy as np

Request = dict[str, Any]
POSITIVE: Request = {"lower": 0}
FREE: Request = {}
_AXES = 3
_RANGES = {"s": (0, 50), "b": (0.5, 10), "eps": (0.3, 2)}


def lhc(channels: int) -> Request:
    size = {"size": channels} if channels > 1 else {}
    t, u = np.linspace(33, 15, channels), np.linspace(100, 53, channels)
    return {
        "model": {
            "parameters": {
                "s": {"lower": 0},
                "b": {"lower": 0, **size},
                "eps": {"lower": 0, **size},
            },
            "constants": {"t": t, "u": u} if size else {"t": t[0], "u": u[0]},
            "observations": [
                "n ~ poisson(eps * s + b)",
                "y ~ poisson(t * b)",
                "z ~ poisson(u * eps)",
            ],
        },
        "interest": "s",
        "prior": {"kind": "matching", "boundary": {"surface": "s = 1", "value": "jeffreys"}},
    }


def lhc_grid(*lengths: int) -> Request:
    axes = zip(_RANGES.items(), lengths, strict=True)
    grid = {name: {"start": low, "stop": high, "num": num} for (name, (low, high)), num in axes}
    return lhc(1) | {"grid": grid}


def lhc_scattered(channels: int, count: int) -> Request:
    random = np.random.default_rng(channels)
    shape = (count, channels) if channels > 1 else (count,)
    points = {k: random.uniform(*ends, count if k == "s" else shape) for k, ends in _RANGES.items()}
    return lhc(channels) | {"points": points}


class Job(NamedTuple):
    """For a peer: columns in the order that it takes them, and the arguments of its `prepare`."""

    points: dict[str, np.ndarray]
    constants: dict[str, np.ndarray]


def grid_points(grid: Request) -> dict[str, np.ndarray]:
    axes = [np.linspace(axis["start"], axis["stop"], axis["num"]) for axis in grid.values()]
    return dict(zip(grid, map(np.ravel, np.meshgrid(*axes, indexing="ij")), strict=True))


def as_peer_job(request: Request) -> Job:
    s, b, eps = (grid_points(request["grid"]) if "grid" in request else request["points"]).values()
    constants = {
        name: np.atleast_1d(value) for name, value in request["model"]["constants"].items()
    }
    return Job({"s": s, "b": b.reshape(len(s), -1), "eps": eps.reshape(len(s), -1)}, constants)


def other_models() -> dict[str, tuple[Request, dict[str, tuple[float, float]]]]:
    """Return models unlike the LHC one, each with the ranges of its parameters."""
    random = np.random.default_rng(0)

    def design(rows: int, columns: int) -> np.ndarray:
        return np.column_stack([np.ones(rows), random.normal(size=(rows, columns - 1))])

    def request(parameters: Request, observation: str, interest: str, **constants: Any) -> Request:
        model = {"parameters": parameters, "constants": constants, "observations": [observation]}
        return {"model": model, "interest": interest}

    positive = {"lower": 0}
    return {
        "gamma standard deviation": (
            request({"k": positive, "r": positive}, "x ~ gamma(k, r)", "sqrt(k) / r"),
            {"k": (0.5, 20), "r": (0.1, 10)},
        ),
        "logistic regression, 200 rows, 4 coefficients": (
            request(
                {"beta": {"size": 4}},
                "y ~ bernoulli(inv_logit(X @ beta))",
                "beta[1]",
                X=design(200, 4),
            ),
            {"beta": (-1, 1)},
        ),
        "Poisson regression, 200 rows, 12 coefficients": (
            request(
                {"beta": {"size": 12}}, "y ~ poisson(exp(X @ beta))", "beta[1]", X=design(200, 12)
            ),
            {"beta": (-0.3, 0.3)},
        ),
        "common odds ratio, 30 tables": (
            request(
                {"psi": {}, "base": {"size": 30}},
                "y ~ binomial(N, inv_logit(base + arm * psi))",
                "psi",
                N=random.integers(10, 40, (2, 30)),
                arm=[[0], [1]],
            ),
            {"psi": (-2, 2), "base": (-2, 2)},
        ),
    }


def with_points(request: Request, ranges: dict[str, tuple[float, float]], count: int) -> Request:
    random, parameters = np.random.default_rng(count), request["model"]["parameters"]
    shapes = {k: (count, p["size"]) if "size" in p else (count,) for k, p in parameters.items()}
    return request | {"points": {k: random.uniform(*ranges[k], shapes[k]) for k in parameters}}


def spanning_grid(parameters: Request, points: int) -> Request:
    """Vary the first few parameters, and hold the rest."""
    varied = list(parameters)[:_AXES]
    num = round(points ** (1 / len(varied)))
    ranges = {name: (0.5, 3) if parameters[name] == POSITIVE else (-0.8, 0.8) for name in varied}
    axes = {name: {"start": a, "stop": b, "num": num} for name, (a, b) in ranges.items()}
    return dict.fromkeys(parameters, 0.2) | axes


def lhc_study(channels: int, **fields: object) -> Request:
    """One channel is that of the published tables. Ten are weak ones."""
    request = lhc(channels)
    t, u = (33.0, 100.0) if channels == 1 else (np.full(channels, 3.3), np.full(channels, 10.0))
    return {
        "model": request["model"] | {"constants": {"t": t, "u": u}},
        "interest": "s",
        "priors": {"flat": "flat", "jeffreys": "jeffreys", "matching": request["prior"]},
        "truth": {"s": 10, "b": 3, "eps": 1},
        "levels": [0.05, 0.5, 0.95],
        "method": "simulation",
    } | fields
