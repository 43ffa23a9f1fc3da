"""The exports in Stan and PyMC. `make test-slow` installs their interfaces."""

import re

import numpy as np
import pytest

from tests.exports import CHANNELS, COUNTS, HOURS, LIVES, assert_gives_the_limits, module_of
from tests.helpers import export

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
EVERY_FORM = pytest.mark.parametrize(
    "request_", [COUNTS, LIVES, CHANNELS], ids=["table", "holes", "formula"]
)
NARROW = {"s": [0, 20], "b": [0.02, 1.2], "eps": [0.03, 0.5]}
DRAWS = 20_000


def in_stan(request, folder, **fields):
    """The program is the one that the file's own header lays out."""
    import cmdstanpy

    answer = export(request, **fields)
    (folder / "prior.stan").write_text(code := answer.files["prior.stan"])
    if request is LIVES:
        likelihood = f"{HOURS} ~ weibull(k, lambda_); target += -2 * (1000 / lambda_)^k;"
    else:
        (t, *_), (u, *_) = (np.ravel(request["model"]["constants"][name]) for name in "tu")
        n, y, z = (str(x).replace("[", "{").replace("]", "}") for x in request["data"].values())
        likelihood = (
            f"{n} ~ poisson(eps * s + b); {y} ~ poisson({t} * b); {z} ~ poisson({u} * eps);"
        )
    blocks = re.search(r"Then:\n((//  .*\n)+)", code)[1].replace(
        "// and your likelihood", likelihood
    )
    (folder / "model.stan").write_text("#include prior.stan\n" + blocks.replace("//", ""))
    model = cmdstanpy.CmdStanModel(stan_file=folder / "model.stan")
    fit = model.sample(
        chains=1, iter_sampling=DRAWS, inits=answer.start, seed=1, show_progress=False
    )
    return fit.stan_variables()


def in_pymc(request, **fields):
    import pymc

    exported, data = module_of(export(request, target="pymc", **fields)), request["data"]
    with pymc.Model():
        if request is LIVES:
            k, scale = exported.parameters()
            pymc.Weibull("x", k, scale, observed=HOURS)
            pymc.Potential("survivors", -2 * (1000 / scale) ** k)
        else:
            s, b, eps = exported.parameters()
            t, u = (np.array(request["model"]["constants"][name]) for name in "tu")
            for name, mean in {"n": eps * s + b, "y": t * b, "z": u * eps}.items():
                pymc.Poisson(name, mean, observed=data[name])
        found = pymc.sample(DRAWS, chains=1, init="adapt_diag", random_seed=1, progressbar=False)
    return {name: found.posterior[name].values for name in exported.START}


@EVERY_FORM
def test_stan_gives_the_limits_of_the_posterior(request_, tmp_path):
    assert_gives_the_limits(request_, in_stan(request_, tmp_path))


@EVERY_FORM
def test_pymc_gives_the_limits_of_the_posterior(request_):
    assert_gives_the_limits(request_, in_pymc(request_))


def test_a_region_that_cuts_the_posterior_stops_stan(tmp_path):
    with pytest.raises(RuntimeError, match="edge of the region"):
        in_stan(COUNTS, tmp_path, region=NARROW)


def test_a_region_that_cuts_the_posterior_stops_pymc():
    with pytest.raises(ValueError, match="edge of the region"):
        in_pymc(COUNTS, region=NARROW)
    with pytest.raises(ValueError, match="outside the region"):
        module_of(export(COUNTS, target="pymc", region=NARROW)).log_prior(21, 0.3, 0.2).eval()
