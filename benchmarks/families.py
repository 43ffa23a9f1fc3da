"""Print the tables of docs/performance.md for models whose information is an integral."""

import sys

import numpy as np

from benchmarks.tables import beside, heading, row, three_digits
from benchmarks.timing import Timing, fresh_service, time_peer
from benchmarks.workloads import Job, Request, grid_points, with_points

_POSITIVE = {"lower": 0}
_PEER_POINTS = 128  # in each process; large batches deadlock
_GRIDS = {
    "student_t": (
        {"sigma": (1, 3), "nu": (2, 10), "mu": (-2, 2)},
        {"distribution": "student_t(nu, mu, sigma)"},
        {"log_density": "-(nu + 1) / 2 * log1p(((x - mu) / sigma)^2 / nu)"},
    ),
    "weibull": (
        {"k": (0.5, 3), "a": (-0.5, 1), "b": (-0.5, 0.5)},
        {"distribution": "weibull(k, exp(a + b * [0, 1]))", "censor_above": 1.5},
        {
            "log_density": "(k - 1) * log(x) - (x / exp(a + b * [0, 1]))^k",
            "lower": 0,
            "censor_above": 1.5,
        },
    ),
}
_REGRESSIONS = {
    "censored Weibull": {"distribution": "weibull(k, exp(X @ beta))", "censor_above": "end"},
    "negative binomial": {"distribution": "neg_binomial_2(exp(X @ beta), k)"},
    "Student t": {"distribution": "student_t(k, X @ beta, 1)"},
    "Student t, written": {"log_density": "-(k + 1) / 2 * log1p((x - X @ beta)^2 / k)"},
}


def _request(parameters: Request, observation: Request, interest: str, **constants) -> Request:
    observations = [{"name": "x", **observation}]
    return {
        "model": {"parameters": parameters, "constants": constants, "observations": observations},
        "interest": interest,
        "prior": {
            "kind": "matching",
            "boundary": {"surface": f"{interest} = 1", "value": "jeffreys"},
        },
    }


def grids() -> None:
    heading(
        "50 x 50 x 50 grid", "µs per point", "plain diffrax", "First answer, s", "Its compile, s"
    )
    for model, (ranges, *forms) in _GRIDS.items():
        parameters = {name: _POSITIVE if low > 0 else {} for name, (low, _) in ranges.items()}
        grid = {name: {"start": a, "stop": b, "num": 50} for name, (a, b) in ranges.items()}
        sample = np.random.default_rng(0).permutation(50**3)
        job = Job({k: v[sample] for k, v in grid_points(grid).items()}, {"model": np.array(model)})
        for label, observation in zip(("named", "written"), forms, strict=True):
            request = _request(parameters, observation, next(iter(ranges))) | {"grid": grid}
            with fresh_service() as service:
                ours = service.time(request, repeats=5 if label == "named" else 1)
            peer = time_peer("quadrature", job, sys.executable, _PEER_POINTS)
            compiling = time_peer("quadrature", job, sys.executable, _PEER_POINTS, 1).setup
            first = ours.setup + ours.per_point * 50**3
            row(
                f"{model}, {label}",
                three_digits(ours.per_point * 1e6),
                beside(peer, Timing(ours.per_point, ours.setup, ours.sample[sample])),
                f"{first:.1f}",
                f"{compiling:.1f} ({first / compiling:.2g}x)",
            )


def rows() -> None:
    heading("Milliseconds per point", "1,000 rows", "10,000 rows", "Ratio")
    ranges, parameters = {"k": (0.7, 2), "beta": (-0.5, 0.5)}, {"k": _POSITIVE, "beta": {"size": 3}}
    with fresh_service() as service:
        for name, observation in _REGRESSIONS.items():
            seconds = []
            for count in 1000, 10_000:
                random = np.random.default_rng(count)
                design = np.column_stack([np.ones(count), random.normal(size=(count, 2))])
                end = random.uniform(0.5, 3, count)
                request = _request(parameters, observation, "k", X=design, end=end)
                timing = service.time(with_points(request, ranges, 32), repeats=1)
                assert np.isfinite(timing.sample).all()
                seconds.append(timing.per_point)
            row(name, *(three_digits(1e3 * s) for s in seconds), f"{seconds[1] / seconds[0]:.1f}")


if __name__ == "__main__":
    grids()
    rows()
