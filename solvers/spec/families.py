"""What each family is called and what it takes. The formulas are in `solvers.model.families`."""

import enum

from pydantic import BaseModel


class Domain(enum.StrEnum):
    REAL = "a finite number"
    POSITIVE = "positive"
    NEGATIVE = "negative"
    PROBABILITY = "between 0 and 1"
    REGULAR_TAIL = "above -1/2, or the support's moving end makes the information infinite"
    TRIALS = "a fixed whole number, 0 or more"
    FIXED_POSITIVE = "a fixed positive number"
    VECTOR = "a vector of finite numbers"
    SIMPLEX = "a vector of probabilities that sum to 1"
    COVARIANCE = "a symmetric, positive definite matrix"

    @property
    def sets_support(self) -> bool:
        return self in (Domain.TRIALS, Domain.FIXED_POSITIVE)


class FamilyInfo(BaseModel, frozen=True):
    name: str
    arguments: dict[str, Domain]
    support: str
    discrete: bool = False
    convention: str

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.arguments)})"


_REAL, _POSITIVE = Domain.REAL, Domain.POSITIVE
_LINE, _COUNTS, _TRIALS = "the real line", "0, 1, 2, ...", "0, 1, ..., N"

_CONTINUOUS = [
    ("normal", {"mu": _REAL, "sigma": _POSITIVE}, _LINE, "sigma is the standard deviation."),
    ("lognormal", {"mu": _REAL, "sigma": _POSITIVE}, "x > 0", "log(x) is normal(mu, sigma)."),
    (
        "student_t",
        {"nu": _POSITIVE, "mu": _REAL, "sigma": _POSITIVE},
        _LINE,
        "(x - mu) / sigma has nu degrees of freedom.",
    ),
    ("cauchy", {"mu": _REAL, "sigma": _POSITIVE}, _LINE, "sigma is the half width at half height."),
    (
        "logistic",
        {"mu": _REAL, "sigma": _POSITIVE},
        _LINE,
        "F(x) = inv_logit((x - mu) / sigma).",
    ),
    (
        "double_exponential",
        {"mu": _REAL, "sigma": _POSITIVE},
        _LINE,
        "Laplace's: the density is exp(-abs(x - mu) / sigma) / (2 sigma).",
    ),
    ("exponential", {"rate": _POSITIVE}, "x >= 0", "The mean is 1 / rate."),
    ("gamma", {"shape": _POSITIVE, "rate": _POSITIVE}, "x > 0", "The mean is shape / rate."),
    (
        "inv_gamma",
        {"shape": _POSITIVE, "scale": _POSITIVE},
        "x > 0",
        "1 / x is gamma(shape, scale).",
    ),
    (
        "inverse_gaussian",
        {"mu": _POSITIVE, "lambda": _POSITIVE},
        "x > 0",
        "The mean is mu, and the variance mu^3 / lambda.",
    ),
    (
        "weibull",
        {"shape": _POSITIVE, "scale": _POSITIVE},
        "x >= 0",
        "F(x) = 1 - exp(-(x / scale)^shape).",
    ),
    (
        "frechet",
        {"shape": _POSITIVE, "scale": _POSITIVE},
        "x > 0",
        "F(x) = exp(-(x / scale)^-shape).",
    ),
    (
        "gumbel",
        {"mu": _REAL, "beta": _POSITIVE},
        _LINE,
        "For maxima: F(x) = exp(-exp(-(x - mu) / beta)).",
    ),
    (
        "gev",
        {"mu": _REAL, "sigma": _POSITIVE, "xi": Domain.REGULAR_TAIL},
        "xi (x - mu) > -sigma",
        "F(x) = exp(-(1 + xi (x - mu) / sigma)^(-1 / xi)). xi > 0 is the heavy tail, and xi = 0 "
        "is gumbel. SciPy's c is -xi.",
    ),
    (
        "gpd",
        {"sigma": _POSITIVE, "xi": Domain.REGULAR_TAIL},
        "x >= 0 and xi x > -sigma",
        "For the excess over a threshold: F(x) = 1 - (1 + xi x / sigma)^(-1 / xi). xi > 0 is the "
        "heavy tail, and xi = 0 is exponential.",
    ),
    (
        "pareto",
        {"y_min": Domain.FIXED_POSITIVE, "alpha": _POSITIVE},
        "x >= y_min",
        "F(x) = 1 - (y_min / x)^alpha.",
    ),
    ("beta", {"a": _POSITIVE, "b": _POSITIVE}, "0 < x < 1", "The mean is a / (a + b)."),
    (
        "von_mises",
        {"mu": _REAL, "kappa": _POSITIVE},
        "the circle, in radians",
        "The density is proportional to exp(kappa cos(x - mu)). Limits lie from -pi to pi.",
    ),
    (
        "multi_normal",
        {"mu": Domain.VECTOR, "Sigma": Domain.COVARIANCE},
        "vectors",
        "Sigma is the covariance. A matrix mu holds one observation in each row.",
    ),
]
_DISCRETE = [
    ("poisson", {"lambda": _POSITIVE}, _COUNTS, "lambda is the mean."),
    (
        "neg_binomial_2",
        {"mu": _POSITIVE, "phi": _POSITIVE},
        _COUNTS,
        "The mean is mu, and the variance mu + mu^2 / phi.",
    ),
    ("bernoulli", {"p": Domain.PROBABILITY}, "0, 1", "p is the probability of 1."),
    (
        "binomial",
        {"N": Domain.TRIALS, "p": Domain.PROBABILITY},
        _TRIALS,
        "The number of successes in N trials.",
    ),
    (
        "beta_binomial",
        {"N": Domain.TRIALS, "a": _POSITIVE, "b": _POSITIVE},
        _TRIALS,
        "binomial(N, p), where p is beta(a, b).",
    ),
    (
        "categorical",
        {"theta": Domain.SIMPLEX},
        "1, 2, ..., K",
        "Outcome k has probability theta[k - 1]. A matrix theta holds one observation in each row.",
    ),
    (
        "multinomial",
        {"theta": Domain.SIMPLEX, "N": Domain.TRIALS},
        "K counts that sum to N",
        "The counts of N draws from categorical(theta). N is 1 if it is left out.",
    ),
]
FAMILIES = {
    name: FamilyInfo(
        name=name, arguments=arguments, support=support, discrete=discrete, convention=convention
    )
    for table, discrete in [(_CONTINUOUS, False), (_DISCRETE, True)]
    for name, arguments, support, convention in table
}
