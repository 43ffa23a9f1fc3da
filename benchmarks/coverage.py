"""Print the tables of docs/performance.md for coverage studies."""

import sys

import numpy as np

from benchmarks.tables import heading, row, three_digits
from benchmarks.timing import CORES, fresh_service
from benchmarks.workloads import FREE, POSITIVE, Request, lhc_study

_LEVEL, _LOOPED, _TOLERANCE = 0.95, 12, 0.01
_DENSITIES = {
    "RRP": "1 / sqrt((eps * s + b) * b)",
    "Jeff/eps": "1 / sqrt((eps * s + b) * b * eps)",
    "d=1": "eps / sqrt(eps * s + b)",
}


def _studies() -> dict[str, Request]:
    five = {k: {"kind": "expression", "density": text} for k, text in _DENSITIES.items()}
    whole = lhc_study(
        1,
        priors={"Jeff": "jeffreys", "Flat": "flat", **five},
        truth={"s": [0.1, 0.5, *np.arange(1, 21) * 2.5], "b": 3, "eps": 1},
        levels=np.arange(1, 100) / 100,
        replicates=5000,
    )

    def sample(statement: str, count: int, truth: dict, replicates: int, **fields: str) -> Request:
        observation = {"name": "x", "distribution": statement, "count": count}
        parameters = {name: FREE if name == "mu" else POSITIVE for name in truth}
        model = {"parameters": parameters, "observations": [observation]}
        return {"model": model, "truth": truth, "replicates": replicates, **fields}

    default, normal = {"priors": {"default": None}}, {"mu": 1, "s": 0.8}
    return {
        "one channel, 22 signals, 99 levels, five priors": whole,
        "ten channels, three priors": lhc_study(10, replicates=5000),
        "one channel, the default prior": lhc_study(1, replicates=5000, **default),
        "ten channels, the default prior": lhc_study(10, replicates=2000, **default),
        "normal mean, 5 values": sample("normal(mu, s)", 5, normal, 40_000, interest="mu"),
        "the same, ten times over": sample("normal(mu, s)", 5, normal, 400_000, interest="mu"),
        "lognormal mean, 20 values": sample(
            "lognormal(mu, s)", 20, normal, 2000, interest="exp(mu + s^2 / 2)"
        ),
        "next Weibull life, 10 values": sample(
            "weibull(k, s)", 10, {"k": 1.5, "s": 9}, 10_000, target="prediction"
        ),
    }


def studies() -> None:
    shown = {}
    heading("Study", "Data sets", "Distinct", "Seconds", "ms for each", "Worker's peak, MB")
    for name, request in _studies().items():
        with fresh_service() as service:
            seconds, answer = service.study(request)
            peak = service.peak_worker_bytes() / 2**20
        count = answer["replicates"] * np.prod([len(axis) for axis in answer["axes"].values()])
        first = next(iter(answer["priors"].values()))
        sets = (f"{int(n):,}" for n in (count, first["together"] + first["one_by_one"]))
        row(name, *sets, *map(three_digits, [seconds, 1e3 * seconds / count, peak]))
        if name.startswith("ten channels"):
            shown[name] = {k: answer[k] for k in ("coverage", "interval_coverage", "median_limit")}
    heading("Ten weak channels", "5%", "50%", "95%", "Interval", "Median 95% limit")
    for covered, intervals, medians in (each.values() for each in shown.values()):
        for label, chances in covered.items():
            row(
                label,
                *(f"{p:.3f}" for p in [*chances, intervals[label]]),
                f"{medians[label][-1]:.1f}",
            )


def beside_nuts() -> None:
    from benchmarks.peers import nuts

    heading("Channels", "Prior", "Ours, ms", "NUTS, ms", "Its error", "NUTS to our tolerance, ms")
    for channels, replicates in (1, 10_000), (10, 500):
        request = lhc_study(
            channels, levels=[_LEVEL], tolerance=_TOLERANCE if channels == 1 else None
        )
        constants, tolerance = request["model"]["constants"], request["tolerance"] or 0.05
        means = np.array([13 + 0 * constants["t"], 3 * constants["t"], constants["u"]])
        sets = 1.0 * np.random.default_rng(0).poisson(means.reshape(3, -1), (_LOOPED, 3, channels))
        with fresh_service() as service:
            ours = {}
            for prior in "matching", "jeffreys":
                own = request | {"priors": {prior: request["priors"][prior]}}
                service.study(own | {"replicates": replicates // 4})  # which compiles
                seconds, _ = service.study(own | {"replicates": replicates, "seed": 1})
                ours[prior] = seconds / replicates
        for prior, each in ours.items():
            chains = nuts.in_a_loop(constants, sets, prior, _LEVEL)
            theirs = np.mean([chain.seconds for chain in chains]) / CORES
            error = np.median([chain.standard_error / chain.spread for chain in chains])
            # Half of its time is warm-up. Our tolerance is a bound, and so three standard errors.
            equal = theirs * (1 + (3 * error / tolerance) ** 2) / 2
            cells = (
                f"{three_digits(1e3 * t)} ({three_digits(t / each)}x)" for t in (theirs, equal)
            )
            row(channels, prior, three_digits(1e3 * each), next(cells), f"{error:.0%}", *cells)


if __name__ == "__main__":
    for table in studies, beside_nuts:
        if table.__name__ in sys.argv or not sys.argv[1:]:
            table()
