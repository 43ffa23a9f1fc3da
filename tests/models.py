"""Small models whose second-order priors are known."""

from tests.helpers import POSITIVE


def model_of(parameters, *observations, **constants):
    return {"parameters": parameters, "observations": list(observations), "constants": constants}


GAMMA = model_of({"k": POSITIVE, "m": POSITIVE}, "x ~ gamma(k, k / m)")
WEIBULL = model_of({"a": POSITIVE, "b": POSITIVE}, "x ~ weibull(a, b)")
EXPONENTIALS = model_of(
    {"m1": POSITIVE, "m2": POSITIVE}, "x ~ exponential(1 / m1)", "y ~ exponential(1 / m2)"
)
BIVARIATE = model_of(
    {"s1": POSITIVE, "s2": POSITIVE, "rho": {"lower": -1, "upper": 1}},
    "x ~ multi_normal([0, 0], [[s1^2, rho * s1 * s2], [rho * s1 * s2, s2^2]])",
)
BEHRENS_FISHER = model_of(
    {"m1": {}, "s1": POSITIVE, "m2": {}, "s2": POSITIVE}, "x ~ normal(m1, s1)", "y ~ normal(m2, s2)"
)
