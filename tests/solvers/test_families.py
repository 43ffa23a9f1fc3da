"""One table takes every family through the same checks."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from solvers.model.expectations import trigamma
from solvers.model.expressions.functions import FUNCTIONS
from solvers.model.families import FORMULAS
from solvers.spec.families import FAMILIES
from tests.helpers import POSITIVE, assert_close, on, prior

TABLE = [
    ("normal", (-1.0, 2.5), stats.norm(-1, 2.5)),
    ("lognormal", (0.3, 0.8), stats.lognorm(0.8, scale=np.exp(0.3))),
    ("exponential", (4.0,), stats.expon(scale=0.25)),
    ("gamma", (0.4, 3.0), stats.gamma(0.4, scale=1 / 3)),
    ("gamma", (50.0, 0.1), stats.gamma(50, scale=10)),
    ("poisson", (3.7,), stats.poisson(3.7)),
    ("binomial", (12.0, 0.3), stats.binom(12, 0.3)),
    ("bernoulli", (0.8,), stats.bernoulli(0.8)),
]
each_family = pytest.mark.parametrize(("name", "arguments", "scipy_twin"), TABLE)


def test_the_table_covers_every_family():
    assert {name for name, *_ in TABLE} == set(FAMILIES) == set(FORMULAS)


@each_family
def test_density_support_and_cdf_agree_with_scipy(name, arguments, scipy_twin):
    family, x = FORMULAS[name], jnp.array([-1, 0.25, *scipy_twin.ppf([0.1, 0.5, 0.99])])
    log_density = (scipy_twin.logpmf if family.info.discrete else scipy_twin.logpdf)(x)
    inside = np.isfinite(log_density)
    np.testing.assert_array_equal(family.in_support(x, *arguments), inside)
    assert_close(family.log_density(x, *arguments)[inside], log_density[inside], 1e-9)
    assert_close(family.cdf(x, *arguments), scipy_twin.cdf(x), 1e-11)


@each_family
def test_samples_follow_the_distribution(name, arguments, scipy_twin):
    draws = np.asarray(FORMULAS[name].sample(jax.random.key(0), (40_000,), *arguments), float)
    cuts = scipy_twin.ppf([0.1, 0.5, 0.9])
    assert_close((draws[:, None] <= cuts).mean(axis=0), scipy_twin.cdf(cuts), 0.01)


@each_family
def test_the_closed_form_is_the_covariance_of_the_autodiff_score(name, arguments, scipy_twin):
    family, arguments = FORMULAS[name], [jnp.array([a]) for a in arguments]
    by_autodiff = replace(family, closed_form=None).information()
    assert family.closed_form.keys() <= by_autodiff.keys()
    for pair, entry in by_autodiff.items():
        shortcut = family.closed_form[pair](*arguments) if pair in family.closed_form else 0
        np.testing.assert_allclose(entry(*arguments), shortcut, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "arguments"), [row[:2] for row in TABLE if FORMULAS[row[0]].links]
)
def test_a_link_shortcut_is_the_chain_rule(name, arguments):
    family, z = FORMULAS[name], jnp.array([-2.0, -0.4])
    (entry,) = family.closed_form.values()
    for link, shortcut in family.links.items():
        value, slope = jax.jvp(FUNCTIONS[link].apply, (z,), (jnp.ones(2),))
        expected = entry(*arguments[:-1], value) * slope**2
        np.testing.assert_allclose(shortcut(*arguments[:-1], z), expected, rtol=1e-12)


def test_a_family_needs_no_closed_form(monkeypatch):
    family = FORMULAS["normal"]
    bare = replace(family, closed_form=None, info=family.info.model_copy(update={"name": "bare"}))
    monkeypatch.setitem(FORMULAS, "bare", bare)
    model = {"parameters": {"m": {}, "s": POSITIVE}, "observations": ["x ~ bare(m, s)"]}
    answer = prior(model, "m / s", on("m = 0", "1 / s"), points={"m": [1, -4], "s": [2, 0.5]})
    assert_close(answer.log_prior, -np.log([2, 0.5]))


def test_trigamma_and_its_derivative_are_exact_to_rounding():
    x = np.geomspace(1e-6, 1e9, 200)
    value, slope = jax.jvp(trigamma, (jnp.array(x),), (jnp.ones(200),))
    np.testing.assert_allclose(value, special.polygamma(1, x), rtol=2e-15)
    np.testing.assert_allclose(slope, special.polygamma(2, x), rtol=1e-14)
