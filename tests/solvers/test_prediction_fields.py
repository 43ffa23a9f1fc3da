"""The predictive fields, through the residual of a prior that weighs each of their parts."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from tests import regions
from tests.helpers import POSITIVE, assert_close, check, predictive
from tests.regions import Law, law_of

SLOPE = [0.7, -0.4, 1.1]


def truncated(distribution, low, high):
    mass = distribution.cdf(high) - distribution.cdf(low)
    return Law(
        lambda x: distribution.pdf(x) / mass,
        lambda x: (distribution.cdf(np.clip(x, low, high)) - distribution.cdf(low)) / mass,
        (low, high),
    )


def mixture(a, b):
    def mixed(curve):
        return lambda x: 0.6 * curve(x) + 0.4 * curve(x, a, b)

    return Law(mixed(stats.norm.pdf), mixed(stats.norm.cdf), (-9, 15))


def step_hazard(a, b):
    """The density jumps up at 1."""

    def survival(x):
        return np.exp(-a * np.clip(x, 0, 1) - b * np.maximum(x - 1, 0))

    return Law(lambda x: np.where(x < 1, a, b) * survival(x), lambda x: 1 - survival(x), (0, 30))


def scipy(make):
    return lambda *theta: law_of(make(*theta))


def written(log_density, **limits):
    return {"name": "x", "log_density": log_density, **limits}


# The observation, its law, and the parameters a, b and c.
LAWS = {
    "normal": ("normal(a, b)", scipy(stats.norm), [1, 2]),
    "curved normal": ("normal(a, a^2)", scipy(lambda a: stats.norm(a, a**2)), [1.3]),
    "cauchy": ("cauchy(a, b)", scipy(stats.cauchy), [1, 2]),
    "logistic": ("logistic(a, b)", scipy(stats.logistic), [1, 2]),
    "laplace": ("double_exponential(a, b)", scipy(stats.laplace), [1, 2]),
    "gumbel": ("gumbel(a, b)", scipy(stats.gumbel_r), [1, 2]),
    "exponential": ("exponential(a)", scipy(lambda a: stats.expon(0, 1 / a)), [2]),
    "lognormal": ("lognormal(a, b)", scipy(lambda a, b: stats.lognorm(b, 0, np.exp(a))), [1, 0.7]),
    "weibull": ("weibull(a, b)", scipy(lambda a, b: stats.weibull_min(a, 0, b)), [2.5, 2]),
    "falling weibull": ("weibull(a, b)", scipy(lambda a, b: stats.weibull_min(a, 0, b)), [0.7, 2]),
    "frechet": ("frechet(a, b)", scipy(lambda a, b: stats.invweibull(a, 0, b)), [3, 2]),
    "pareto": ("pareto(2, a)", scipy(lambda a: stats.pareto(a, 0, 2)), [3]),
    "gev": ("gev(a, b, c - 1)", scipy(lambda a, b, c: stats.genextreme(1 - c, a, b)), [1, 2, 0.8]),
    "gpd": ("gpd(a, b - 1)", scipy(lambda a, b: stats.genpareto(b - 1, 0, a)), [2, 1.3]),
    "gamma": ("gamma(a, b)", scipy(lambda a, b: stats.gamma(a, 0, 1 / b)), [2.2, 2]),
    "inv_gamma": ("inv_gamma(a, b)", scipy(lambda a, b: stats.invgamma(a, 0, b)), [3, 2]),
    "student_t": ("student_t(a, b, c)", scipy(stats.t), [2, 1, 2]),
    "fixed student_t": ("student_t(4, a, b)", scipy(partial(stats.t, 4)), [1, 2]),
    "inverse_gaussian": (
        "inverse_gaussian(a, b)",
        lambda a, b: truncated(stats.invgauss(a / b, 0, b), 0, 300),
        [1.5, 2],
    ),
    "von_mises": (
        "von_mises(a, b)",
        lambda a, b: truncated(stats.vonmises(b, a), -np.pi, np.pi),
        [2.5, 2],
    ),
    "beta": ("beta(a, b)", scipy(stats.beta), [2, 4]),
    "U-shaped beta": (
        "beta(a, b)",
        lambda a, b: truncated(stats.beta(a, b), 0, 1)._replace(ends=(1e-15, 1 - 1e-15)),
        [0.5, 0.7],
    ),
    "truncated": (
        {"name": "x", "distribution": "normal(a, b)", "lower": 0, "upper": 4},
        lambda a, b: truncated(stats.norm(a, b), 0, 4),
        [1, 1.2],
    ),
    "censored": (
        {"name": "x", "distribution": "weibull(a, b)", "censor_above": 2, "count": 3},
        scipy(lambda a, b: stats.weibull_min(a, 0, b)),
        [2.5, 2],
    ),
    "written gamma": (
        written("(a - 1) * log(x) - b * x", lower=0),
        scipy(lambda a, b: stats.gamma(a, 0, 1 / b)),
        [2.2, 2],
    ),
    "two modes": (
        written("log(0.6 * exp(-x^2 / 2) + 0.4 * exp(-(x - a)^2 / (2 * b^2)) / b)"),
        mixture,
        [5, 0.8],
    ),
    "moving kink": (
        written("where(x > a, b * (a - x), (x - a) / b)"),
        scipy(lambda a, b: stats.laplace_asymmetric(b, a)),
        [1, 1.5],
    ),
    "jump": (
        written("where(x < 1, log(a) - a * x, log(b) - a - b * (x - 1))", lower=0),
        step_hazard,
        [0.6, 2],
    ),
}


def model_of(observation, size):
    statement = f"x ~ {observation}" if isinstance(observation, str) else observation
    return {"parameters": dict.fromkeys("abc"[:size], POSITIVE), "observations": [statement]}


def residuals(model, theta, criterion, **fields):
    names = list(model["parameters"])
    log_density = " + ".join(f"{slope} * {name}" for slope, name in zip(SLOPE, names, strict=False))
    points = {name: [value] for name, value in zip(names, theta, strict=True)}
    prior = {"kind": "expression", "log_density": log_density}
    return check(model, None, prior, points=points, criterion=criterion, **fields).residual[0]


@pytest.mark.parametrize("region", ["quantile", "hpd"])
@pytest.mark.parametrize("name", LAWS)
def test_fields_agree_with_scipy(name, region):
    observation, law_at, theta = LAWS[name]
    model, levels = model_of(observation, len(theta)), [0.3, 0.9]
    fields = (partial(regions.field, model, law_at, region, level) for level in levels)
    expected = [regions.residual(field, theta, SLOPE[: len(theta)]) for field in fields]
    assert_close(residuals(model, theta, predictive(region=region), levels=levels), expected, 1e-7)
