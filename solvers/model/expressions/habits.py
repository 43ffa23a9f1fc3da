"""What users of R, Stan and SciPy write out of habit, and what to write here."""

from collections.abc import Iterable

from solvers.spec.errors import suggestion

# Among functions and families, a name that is only somewhat alike means something else.
_SAME_BUT_FOR_A_SLIP = 0.8
_NAMES = {
    **dict.fromkeys(["plogis", "expit", "sigmoid", "logistic", "ilogit"], "inv_logit(x)"),
    "qlogis": "logit(x)",
    "pnorm": "Phi(x)",
    "qnorm": "inv_Phi(x)",
    "gamma": "tgamma(x)",
    "gammaln": "lgamma(x)",
    "ln": "log(x)",
    "pow": "x^y",
    "square": "x^2",
    "min": "fmin(x, y)",
    "max": "fmax(x, y)",
    "ifelse": "where(condition, a, b)",
    "t": "transpose(X)",
    "c": "[a, b]",
    "dnorm": "normal(mu, sigma)",
    "dlnorm": "lognormal(mu, sigma)",
    "dexp": "exponential(rate)",
    "dpois": "poisson(lambda)",
    "dbinom": "binomial(N, p)",
    "bernoulli_logit": "bernoulli(inv_logit(z))",
    "binomial_logit": "binomial(N, inv_logit(z))",
    "poisson_log": "poisson(exp(z))",
    "neg_binomial_2_log": "neg_binomial_2(exp(z), phi)",
    "categorical_logit": "categorical(softmax(z))",
    **dict.fromkeys(["neg_binomial", "negative_binomial", "dnbinom"], "neg_binomial_2(mu, phi)"),
    **dict.fromkeys(["laplace", "dlaplace"], "double_exponential(mu, sigma)"),
    **dict.fromkeys(["mvnormal", "dmvnorm", "multivariate_normal"], "multi_normal(mu, Sigma)"),
    "multi_normal_cholesky": "multi_normal(mu, L @ transpose(L))",
    "dweibull": "weibull(shape, scale)",
    "dt": "student_t(nu, mu, sigma)",
    "chi_square": "gamma(nu / 2, 1 / 2)",
    "geometric": "neg_binomial_2(mu, 1)",
    "genextreme": "gev(mu, sigma, xi), where xi is minus SciPy's c",
    "genpareto": "gpd(sigma, xi)",
    "diag": "diag_matrix(v)",
}
RANDOM_EFFECT = (
    "A random effect goes in the covariance, as in multi_normal(mu, s^2 * eye(5) + tau^2)"
)
CHARACTERS = {
    ";": "Remove it",
    "%": "The matrix product is @",
    ".": "* and / already work element by element",
}


def respelling(name: str, choices: Iterable[str]) -> str:
    if name.endswith(("_lpdf", "_lpmf")):
        return "Write the formula, such as -((x - mu) / sigma)^2 / 2 - log(sigma)."
    if name in _NAMES:
        return f"Write {_NAMES[name]}."
    return suggestion(name, choices, _SAME_BUT_FOR_A_SLIP)
