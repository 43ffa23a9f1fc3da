"""Print the tables of docs/performance.md for the priors to compare against."""

import numpy as np

from benchmarks.tables import heading, row, three_digits
from benchmarks.timing import fresh_service
from benchmarks.workloads import FREE, POSITIVE, Request, lhc, lhc_grid, spanning_grid

_GRID_POINTS = 10**6
_DOSES = {"x": [-2, -1, 0, 1, 2.5]}
_CENSORED = {"name": "x", "distribution": "weibull(a, b)", "censor_above": 4}
_LAYOUT = ["m ~ normal(mu, sqrt(va + ve / 5))", "w ~ normal([0, 0, 0, 0], sqrt(ve))"]


def _model(
    observations: list[Request | str], constants: Request | None = None, **parameters: Request
) -> Request:
    return {"parameters": parameters, "observations": observations, "constants": constants or {}}


# The first parameter is the interest.
_MODELS = {
    "standardised mean": _model(["x ~ normal(psi * s, s)"], psi=FREE, s=POSITIVE),
    "gamma shape": _model(["x ~ gamma(k, k / m)"], k=POSITIVE, m=POSITIVE),
    "Student t scale": _model(["x ~ student_t(nu, m, s)"], s=POSITIVE, nu=POSITIVE, m=FREE),
    "negative binomial mean": _model(["y ~ neg_binomial_2(mu, phi)"], mu=POSITIVE, phi=POSITIVE),
    "dose-response slope": _model(
        ["y ~ binomial(20, inv_logit(a + b * x))"], _DOSES, b=FREE, a=FREE
    ),
    "variance component": _model([*_LAYOUT], va=POSITIVE, ve=POSITIVE, mu=FREE),
    "censored Weibull shape": _model([_CENSORED], a=POSITIVE, b=POSITIVE),
    "LHC": lhc(1)["model"],
    "LHC, ten channels": lhc(10)["model"],
}


_DESIGN = np.column_stack([np.ones(40), np.random.default_rng(0).normal(size=(40, 2))])
_BOUNDED = {"lower": -10, "upper": 10}
_MIXTURE = {"name": "x", "log_density": "log_mix(w, -x^2 / 2, -(x - m)^2 / 2)"}
# Their reference priors are too slow for a large grid.
_HARD_MODELS = {
    "logistic slope, three bounded coefficients": _model(
        ["y ~ bernoulli(inv_logit(X @ [a, b, c]))"],
        {"X": _DESIGN},
        b=_BOUNDED,
        a=_BOUNDED,
        c=_BOUNDED,
    ),
    "written mixture weight": _model([_MIXTURE], w={"lower": 0, "upper": 1}, m=FREE),
}


def _times(model: Request, prior: str, is_warm_wanted: bool = True) -> tuple[float, float]:
    """Return the first answer at one point on a new service, and a warm one on a large grid."""
    parameters = {name: p if p == FREE else POSITIVE for name, p in model["parameters"].items()}
    request = {"model": model, "interest": next(iter(parameters)), "prior": prior}
    with fresh_service() as service:
        cold, value = service.once(request | {"grid": dict.fromkeys(parameters, 0.7)})
        assert np.isfinite(value).all()
        if not is_warm_wanted:
            return cold, np.nan
        warm = service.time(request | {"grid": spanning_grid(parameters, _GRID_POINTS)}, repeats=5)
        assert np.isfinite(warm.sample).all()
        return cold, 1e3 * warm.per_point * len(warm.sample)


def _orthogonality() -> None:
    heading("Request to `/v1/information`", "First answer, s", "Warm, ms")
    grid, ranges = (
        lhc_grid(100, 100, 100)["grid"],
        {"s": [0.1, 50], "b": [0.1, 5], "eps": [0.7, 0.9]},
    )
    one, ten = ({"model": lhc(channels)["model"], "interest": "s"} for channels in (1, 10))
    mapped = {"reparameterisation": {"psi": "s", "l1": "b", "l2": "log(eps) + s"}}
    for name, request, field in [
        ("10⁶ points, the matrix alone", {"model": one["model"], "grid": grid}, "information"),
        ("with relative information", one | {"grid": grid}, "relative_information"),
        ("and in new coordinates", one | mapped | {"grid": grid}, "relative_information"),
        ("the index, one channel", one | {"region": ranges}, "orthogonality_index"),
        ("the index, ten channels", ten | {"region": ranges}, "orthogonality_index"),
    ]:
        with fresh_service() as service:
            cold, *warm = (service.once(request, "information", field)[0] for _ in range(4))
        row(name, f"{cold:.1f}", three_digits(1e3 * float(np.median(warm))))


def hard_models() -> None:
    heading("Model", "First order, s", "Reference, s", "Reverse, s")
    for name, model in _HARD_MODELS.items():
        kinds = "matching", "reference", "reverse_reference"
        matching, *others = (_times(model, kind, is_warm_wanted=False)[0] for kind in kinds)
        row(name, f"{matching:.1f}", *(f"{cold:.1f} ({cold / matching:.1f}x)" for cold in others))


def main() -> None:
    heading("Model", "Jeffreys, s", "Grid, ms", "Tibshirani", "Local")
    for name, model in _MODELS.items():
        cold, warm = _times(model, "jeffreys")
        others = (_times(model, kind) for kind in ("tibshirani", "local"))
        ratios = (f"{first / cold:.2g}x, {later / warm:.2g}x" for first, later in others)
        row(name, f"{cold:.1f}", three_digits(warm), *ratios)

    heading("Model", "First order, s", "Reference, s", "Grid, ms", "Reverse, s", "Grid, ms")
    for name, model in _MODELS.items():
        matching, cells = _times(model, "matching", is_warm_wanted=False)[0], []
        for kind in ("reference", "reverse_reference"):
            cold, warm = _times(model, kind)
            cells += [f"{cold:.1f} ({cold / matching:.1f}x)", three_digits(warm)]
        row(name, f"{matching:.1f}", *cells)
    hard_models()
    _orthogonality()


if __name__ == "__main__":
    main()
