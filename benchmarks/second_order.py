"""Print the table of docs/performance.md for verdicts and second-order priors."""

import numpy as np

from benchmarks.tables import heading, row, three_digits
from benchmarks.timing import fresh_service
from benchmarks.workloads import FREE, POSITIVE, spanning_grid

_GRID_POINTS, _INTEGRATED_POINTS = 10**6, 10**4
_SECOND_ORDER = {"prior": {"kind": "matching", "order": 2}}
_DESIGN = np.random.default_rng(0).normal(size=(200, 5))
_CHANNELS = POSITIVE | {"size": 2}
_COVARIANCE = "[[s1^2, rho * s1 * s2], [rho * s1 * s2, s2^2]]"
# Parameters, observations, the interest, and constants.
_MODELS = {
    "normal mean": ({"m": FREE, "s": POSITIVE}, ["x ~ normal(m, s)"], "m", {}),
    "Weibull median": (
        {"a": POSITIVE, "b": POSITIVE},
        ["x ~ weibull(a, b)"],
        "b * log(2)^(1 / a)",
        {},
    ),
    "gamma mean": ({"k": POSITIVE, "m": POSITIVE}, ["x ~ gamma(k, k / m)"], "m", {}),
    "gamma mean, written": (
        {"k": POSITIVE, "m": POSITIVE},
        [{"name": "x", "log_density": "(k - 1) * log(x) - k * x / m", "lower": 0}],
        "m",
        {},
    ),
    "Student t location": (
        {"nu": POSITIVE, "m": FREE, "s": POSITIVE},
        ["x ~ student_t(nu, m, s)"],
        "m",
        {},
    ),
    "Behrens-Fisher": (
        {"m1": FREE, "s1": POSITIVE, "s2": POSITIVE, "m2": FREE},
        ["x ~ normal(m1, s1)", "y ~ normal(m2, s2)"],
        "m1 - m2",
        {},
    ),
    "correlation, 5 parameters": (
        {"rho": {"lower": -1, "upper": 1}, "s1": POSITIVE, "s2": POSITIVE, "m": {"size": 2}},
        [f"x ~ multi_normal(m, {_COVARIANCE})"],
        "rho",
        {},
    ),
    "LHC, two channels": (
        {"s": POSITIVE, "b": _CHANNELS, "eps": _CHANNELS},
        ["n ~ poisson(eps * s + b)", "y ~ poisson(t * b)", "z ~ poisson(u * eps)"],
        "s",
        {"t": [33, 20], "u": [100, 50]},
    ),
    "probit, 200 rows, 5 coefficients": (
        {"beta": {"size": 5}},
        ["y ~ bernoulli(Phi(X @ beta))"],
        "beta[0]",
        {"X": _DESIGN},
    ),
    "GEV shape": ({"m": FREE, "s": POSITIVE, "xi": FREE}, ["x ~ gev(m, s, xi)"], "xi", {}),
}


def main() -> None:
    heading("Model", "Verdict", "First order, s", "Verdict, s", "Grid, ms", "Second order, ms")
    for name, (parameters, observations, interest, constants) in _MODELS.items():
        model = {"parameters": parameters, "observations": observations, "constants": constants}
        request = {"model": model, "interest": interest}
        with fresh_service() as service:
            deciding, verdict = service.verdict(request | _SECOND_ORDER)
        with fresh_service() as service:
            cold, _ = service.once(request | {"grid": dict.fromkeys(parameters, 0.2)})
            cells = ["", ""]
            if verdict in ("unique", "family"):
                points = _INTEGRATED_POINTS if "written" in name else _GRID_POINTS
                whole = request | {"grid": spanning_grid(parameters, points)}
                first, second = (service.time(r, repeats=3) for r in (whole, whole | _SECOND_ORDER))
                assert np.isfinite([first.sample, second.sample]).all()
                ratio = second.per_point / first.per_point
                cells = [three_digits(1e3 * t.per_point * len(t.sample)) for t in (first, second)]
                cells[1] += f" ({ratio:.2g}x)"
        row(name, verdict, f"{cold:.1f}", f"{deciding:.1f} ({deciding / cold:.1f}x)", *cells)


if __name__ == "__main__":
    main()
