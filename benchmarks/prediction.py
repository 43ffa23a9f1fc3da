"""Print the table of docs/performance.md for predictive priors."""

import numpy as np

from benchmarks.tables import heading, row, three_digits
from benchmarks.timing import fresh_service
from benchmarks.workloads import FREE, POSITIVE, spanning_grid

_GRID_POINTS = 10**6
_REGIONS = ("quantile", "hpd")
_TWO = {"a": POSITIVE, "b": POSITIVE}
_LOCATED = {"m": FREE, "s": POSITIVE}
_CENSORED = {"name": "x", "distribution": "weibull(a, b)", "censor_above": 3}
# Parameters, the observation, and the interest of the first-order prior.
_MODELS = {
    "normal": (_LOCATED, "x ~ normal(m, s)", "m"),
    "Gumbel": (_LOCATED, "x ~ gumbel(m, s)", "m + 2.25 * s"),
    "lognormal": (_LOCATED, "x ~ lognormal(m, s)", "m + s^2 / 2"),
    "gamma": (_TWO, "x ~ gamma(a, b)", "a / b"),
    "censored Weibull": (_TWO, _CENSORED, "b * log(2)^(1 / a)"),
    "inverse Gaussian": (_TWO, "x ~ inverse_gaussian(a, b)", "a^3 / b"),
    "beta": (_TWO, "x ~ beta(a + 1, b + 1)", "(a + 1) / (a + b + 2)"),
}


def main() -> None:
    heading(
        "Model",
        "First order, s",
        "Verdicts, s",
        "Grid, ms",
        "Quantile, ms",
        "Region, ms",
        "First, s",
    )
    for name, (parameters, observation, interest) in _MODELS.items():
        request = {"model": {"parameters": parameters, "observations": [observation]}}
        verdicts = []
        for region in _REGIONS:
            with fresh_service() as service:
                prior = {"kind": "predictive", "region": region}
                verdicts.append(service.verdict(request | {"prior": prior})[0])
        request["grid"] = spanning_grid(parameters, _GRID_POINTS)
        with fresh_service() as service:
            matching = request | {"interest": interest}
            cold, _ = service.once(matching | {"grid": dict.fromkeys(parameters, 0.2)})
            first = service.time(matching, repeats=3)
            levels = [
                service.time(
                    request | {"prior": {"kind": "predictive", "region": r, "level": 0.9}}, 3
                )
                for r in _REGIONS
            ]
        assert np.isfinite([timing.sample for timing in (first, *levels)]).all()
        grids = [three_digits(1e3 * t.per_point * len(t.sample)) for t in (first, *levels)]
        row(
            name,
            f"{cold:.1f}",
            ", ".join(f"{seconds:.1f} ({seconds / cold:.1f}x)" for seconds in verdicts),
            grids[0],
            *(
                f"{g} ({t.per_point / first.per_point:.3g}x)"
                for g, t in zip(grids[1:], levels, strict=True)
            ),
            ", ".join(f"{timing.setup:.0f}" for timing in levels),
        )


if __name__ == "__main__":
    main()
