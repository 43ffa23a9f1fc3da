"""Print the tables of docs/performance.md for limits from data."""

import numpy as np

from benchmarks.peers import nuts, pyhf
from benchmarks.tables import heading, row, three_digits
from benchmarks.timing import CORES, fresh_service
from benchmarks.workloads import FREE, POSITIVE, Request, lhc

_LEVEL, _DATA_SETS = 0.95, 7
_NUTS_DRAWS = 20_000
_RANDOM = np.random.default_rng(7)


def _counts(model: Request) -> Request:
    t, u = (model["constants"][name] for name in "tu")
    means = {"n": 5 + 0 * t, "y": 2 * t, "z": 0.5 * u}
    return {name: np.asarray(_RANDOM.poisson(mean)).tolist() for name, mean in means.items()}


def _lhc(channels: int) -> None:
    """Every timed request has data that the service has not seen."""
    request = lhc(channels) | {"levels": [_LEVEL]}
    constants = request["model"]["constants"]
    first, *sets = (_counts(request["model"]) for _ in range(1 + _DATA_SETS))
    with fresh_service() as service:
        service.document(request | {"data": first}, "posterior")
        timed, rivals = [], []
        for data in sets:
            timed.append(service.document(request | {"data": data}, "posterior"))
            if channels == 1:
                rivals.append([pyhf.seconds_for_a_limit(constants, data, 60, s) for s in (0, 1)])
    seconds = float(np.median([each for each, _ in timed]))
    answer = timed[0][1]
    (limit,), (error,) = answer["quantiles"], answer["quantile_errors"]
    sampled = nuts.upper_limit(constants, sets[0], _LEVEL, _NUTS_DRAWS)
    if not abs(sampled.limit - limit) < 4 * sampled.standard_error:
        raise SystemExit(f"NUTS gives {sampled.limit}, not {limit}, so its time means nothing.")

    def beside(theirs: float) -> str:
        return f"{three_digits(theirs)} ({three_digits(theirs / seconds)}x)"

    def nuts_for(wanted: float) -> float:
        return sampled.seconds / CORES * (sampled.standard_error / wanted) ** 2

    row(
        channels,
        three_digits(seconds),
        f"{100 * error / answer['spread']:.1g}%",
        beside(nuts_for(error)),
        beside(nuts_for(0.01 * answer["spread"])),
        *(map(beside, np.median(rivals, axis=0)) if rivals else ["", ""]),
    )


def _others() -> dict[str, tuple[str, Request]]:
    def request(
        statement: str, interest: str | None, data: np.ndarray, **parameters: Request
    ) -> Request:
        model = {"parameters": parameters, "observations": [f"x ~ {statement}"]}
        return {"model": model, "interest": interest, "data": {"x": data}}

    def logistic(rows: int, size: int) -> Request:
        design = np.column_stack([np.ones(rows), _RANDOM.normal(size=(rows, size - 1))])
        outcomes = 1.0 * (_RANDOM.logistic(size=rows) < design @ np.full(size, 0.4))
        made = request("bernoulli(inv_logit(X @ b))", "b[1]", outcomes, b={"size": size})
        made["model"]["constants"] = {"X": design}
        return made

    normal, lives, ends = "normal(m, s)", _RANDOM.weibull(1.5, 50), _RANDOM.uniform(0.3, 2, 50)
    weibull = request(
        "weibull(k, s)", "s * 0.105^(1 / k)", np.minimum(lives, ends), k=POSITIVE, s=POSITIVE
    )
    maxima, shape = _RANDOM.gumbel(10, 2, 60), {"lower": -0.5, "upper": 2}
    gev = request(
        "gev(m, s, xi)", "m + s / xi * (0.01^-xi - 1)", maxima, m=FREE, s=POSITIVE, xi=shape
    )
    groups = _RANDOM.normal(size=(8, 1)) + _RANDOM.normal(size=(8, 5))
    layout = request("multi_normal(m, e * eye(5) + v)", "v", groups, m=FREE, e=POSITIVE, v=POSITIVE)
    posteriors = {
        "normal mean, 10 values": request(normal, "m", _RANDOM.normal(size=10), m=FREE, s=POSITIVE),
        "normal mean, 100,000 values": request(
            normal, "m", _RANDOM.normal(size=10**5), m=FREE, s=POSITIVE
        ),
        "Weibull B10 life, 50 with estimated censoring": weibull
        | {"censored": {"x": (lives > ends).tolist()}},
        "GEV return level, 60 maxima": gev,
        "variance component, 8 groups of 5": layout,
        "logistic slope, 100 rows, 3 coefficients": logistic(100, 3),
        "logistic slope, 1,000 rows, 10 coefficients": logistic(1000, 10),
    }
    predictions = {
        "next normal value": posteriors["normal mean, 10 values"],
        "next GEV maximum": gev,
    }
    return {name: ("posterior", each) for name, each in posteriors.items()} | {
        name: ("predict", each | {"interest": None}) for name, each in predictions.items()
    }


def main() -> None:
    columns = "NUTS, equal error", "NUTS, 1% error", "pyhf", "pyhf, 21-point scan"
    heading("Channels", "matchprior, s", "Its error", *columns)
    for channels in 1, 10:
        _lhc(channels)
    heading("Limit", "First answer, s", "Warm, s")
    for name, (route, request) in _others().items():
        with fresh_service() as service:
            cold, warm = (service.document(request, route)[0] for _ in range(2))
        row(name, f"{cold:.1f}", three_digits(warm))


if __name__ == "__main__":
    main()
