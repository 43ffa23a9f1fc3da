import json
import re

import jax
import numpy as np
import numpyro
import pytest
from numpyro import distributions, infer

from tests.exports import CHANNELS, COUNTS, HOURS, LIVES, assert_gives_the_limits, module_of
from tests.helpers import NORMAL, POSITIVE, assert_close, export, lhc, one, prior, refusal

REGION = {"s": [0, 60], "b": [0.05, 1], "eps": [0.05, 0.5]}
WITHOUT_DATA = {"model": COUNTS["model"], "interest": "s"}
DESIGN = np.random.default_rng(0).normal(size=(7, 5))
GROUPED = one(
    {"mu": {"size": 3}, "sigma": POSITIVE},
    {"group": [0, 2, 1, 1, 0, 2, 2]},
    distribution="normal(exp(mu[group]), sigma)",
)


def sampled(request, count=20_000, **fields):
    exported, data = module_of(export(request, target="numpyro", **fields)), request["data"]

    def counts():
        s, b, eps = exported.parameters()
        t, u = (np.array(request["model"]["constants"][name]) for name in "tu")
        for name, mean in {"n": eps * s + b, "y": t * b, "z": u * eps}.items():
            numpyro.sample(name, distributions.Poisson(mean), obs=np.array(data[name]))

    def lives():
        k, scale = exported.parameters()
        numpyro.sample("x", distributions.Weibull(scale, k), obs=np.array(HOURS, float))
        numpyro.factor("survivors", -2 * (1000 / scale) ** k)

    start = infer.init_to_value(values=exported.START)
    kernel = infer.NUTS(lives if request is LIVES else counts, init_strategy=start)
    chain = infer.MCMC(kernel, num_warmup=1000, num_samples=count, progress_bar=False)
    chain.run(jax.random.key(0))
    return jax.tree.map(np.asarray, chain.get_samples())


@pytest.mark.parametrize("request_", [COUNTS, LIVES, CHANNELS], ids=["table", "holes", "formula"])
def test_numpyro_gives_the_limits_of_the_posterior(request_):
    assert_gives_the_limits(request_, sampled(request_))


def test_a_region_that_cuts_the_posterior_stops_the_sampler():
    narrow = REGION | {"s": [0, 20]}
    assert "Widen" in export(COUNTS, region=narrow).warnings[0]
    with pytest.raises(Exception, match="edge of the region"):
        sampled(COUNTS, 1000, region=narrow)


def test_a_table_is_within_its_error_has_the_priors_slope_and_never_extrapolates():
    answer = export(WITHOUT_DATA, region=REGION, target="numpyro", tolerance=1e-6)
    function, random = module_of(answer).log_prior, np.random.default_rng(1)
    points = {name: random.uniform(*ends, 300) for name, ends in REGION.items()}
    points["s"][0] = 0
    exact = prior(COUNTS["model"], "s", points=points, tolerance=1e-9).log_prior
    assert answer.error_estimate <= 1e-6
    assert_close(jax.vmap(function)(*points.values()), exact, answer.error_estimate)
    pair = prior(
        COUNTS["model"], "s", grid={"s": [4.999, 5.001], "b": 0.3, "eps": 0.2}, tolerance=1e-11
    )
    assert_close(jax.grad(function)(5.0, 0.3, 0.2), np.diff(pair.log_prior)[0] / 0.002, 1e-5)
    with pytest.raises(ValueError, match="outside the region"):
        function(61, 0.3, 0.2)
    assert np.isnan(jax.jit(function)(5.0, 0.3, 0.51))


@pytest.mark.parametrize(
    ("model", "interest", "kind"),
    [
        (NORMAL, "mu", "matching"),
        (NORMAL, "mu", "flat"),
        (NORMAL, "mu / sigma", {"kind": "local", "base": "jeffreys", "tempered": True}),
        (
            NORMAL,
            "mu",
            {"kind": "expression", "log_density": "-fmax(abs(mu), 1)^1.5 - erf(sigma)"},
        ),
        (one({"a": POSITIVE, "b": POSITIVE}, distribution="gamma(a, b)"), "a / b", "jeffreys"),
        (
            one({"b": {"size": 5}}, {"X": DESIGN}, distribution="bernoulli(inv_logit(X @ b))"),
            "b[0]",
            "local",
        ),
        (GROUPED, "sigma", "jeffreys"),
    ],
)
def test_a_formula_is_the_prior_everywhere(model, interest, kind):
    answer = export({"model": model, "interest": interest, "prior": kind}, target="numpyro")
    assert (answer.form, answer.region) == ("formula", None)
    random, function = np.random.default_rng(0), module_of(answer).log_prior
    points = {
        name: random.uniform(0.2, 1.5, (5, *np.shape(at))) for name, at in answer.start.items()
    }
    exact = prior(model, interest, kind, points=points).log_prior
    assert_close(jax.vmap(function)(*points.values()), exact, 1e-9)
    assert np.isfinite(jax.vmap(jax.grad(function))(*points.values())).all()


def test_a_formula_has_no_value_where_rounding_spoils_it():
    model = one(
        {"a": {}, "b": {}}, {"d": [10, 20, 30, 40]}, distribution="bernoulli(inv_logit(a + b * d))"
    )
    request = {"model": model, "prior": "jeffreys", "target": "numpyro"}
    assert refusal(export, request, region={"a": [-1, 1], "b": [-8, 8]}).code == "prior_has_gaps"
    b, function = np.linspace(0, 8, 81), module_of(export(request)).log_prior
    weights = 1 / (2 + 2 * np.cosh(b[:, None] * (d := np.array([10, 20, 30, 40]))))
    exact = np.log(np.einsum("ni,nj,ij->n", weights, weights, (d - d[:, None]) ** 2) / 2) / 2
    found = jax.vmap(function)(0 * b, b)
    assert np.isfinite(found[:20]).all()
    assert np.nanmax(np.abs(found - exact)) <= 1e-3


def test_an_idle_branch_that_would_spoil_a_gradient_needs_a_region():
    written = {"kind": "expression", "log_density": "where(m < 50, sqrt(100 - m), sqrt(50))"}
    request = {"model": one({"m": POSITIVE}, distribution="poisson(m)"), "prior": written}
    assert refusal(export, request).pointer == "/region"


def test_the_request_in_the_file_makes_the_same_file():
    code = export(COUNTS | {"levels": [0.9]}).files["prior.stan"]
    recorded = re.search(r"The request:\n((//.*\n)+)", code)[1].replace("//", "")
    assert export(json.loads(recorded)).files["prior.stan"] == code


def test_names_and_texts_stay_text():
    names = ["σ", "def", "_flat", "START", "target"]
    model = one(dict.fromkeys(names, POSITIVE), distribution=f"poisson([{', '.join(names)}])")
    request = {"model": model, "interest": "σ\n+\r0", "prior": "jeffreys"}
    assert_close(module_of(export(request, target="numpyro")).log_prior(1, 1, 1, 1, 4), -np.log(2))
    header = export(request).files["prior.stan"].partition("functions {")[0]
    assert header.isascii()
    assert all(line.startswith("//") for line in header.splitlines())


def test_what_cannot_be_exported_is_refused_with_a_way_on():
    large = refusal(export, {"model": lhc([33] * 10, [100] * 10), "interest": "s"})
    assert (large.code, '"local"' in large.detail) == ("too_large_to_tabulate", True)
    assert refusal(export, WITHOUT_DATA).pointer == "/region"
    assert refusal(export, WITHOUT_DATA, region=REGION | {"b": 3}).code == "invalid_region"
    assert refusal(export, WITHOUT_DATA, region=REGION | {"b": [0, 1]}).code == "prior_has_gaps"
    improper = COUNTS | {"data": {"n": 1, "y": 8, "z": 0}, "prior": "flat"}
    assert refusal(export, improper).code == "improper_posterior"
