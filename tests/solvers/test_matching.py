"""The matching prior against closed forms and an independent solution."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from solvers.model.build import build_model
from solvers.priors.prepare import prepare_prior
from solvers.spec.model import ModelSpec
from solvers.spec.priors import MatchingSpec
from solvers.spec.status import Status
from tests import plain
from tests.helpers import NORMAL, POSITIVE, assert_close, check, lhc, on, prior, refusal

VARIANCE = "(eps * s + b + b / t + s^2 * eps / u)"
LHC_SOLUTION = f"sqrt(sum(eps^2 / {VARIANCE})) * prod({VARIANCE} / ((eps * s + b) * b))"


def lhc_solution(s, b, eps, t, u):
    """A solution derived by hand. Given on any surface, it must come back everywhere."""
    s, b, eps = s[:, None], b.reshape(len(s), -1), eps.reshape(len(s), -1)
    variance = eps * s + b + b / t + s**2 * eps / u
    per_channel = np.log(variance / ((eps * s + b) * b))
    return np.log((eps**2 / variance).sum(axis=1)) / 2 + per_channel.sum(axis=1)


def wide_points(count, channels=()):
    random = np.random.default_rng(0)
    return {
        "s": np.append(0, 10 ** random.uniform(-3, 4, count - 1)),
        "b": 10 ** random.uniform(-2, 2, (count, *channels)),
        "eps": 10 ** random.uniform(-1, 1, (count, *channels)),
    }


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize(("t", "u"), [(33.0, 100.0), (3.3, 10.0)])
def test_one_channel_is_within_tolerance_and_its_estimate(t, u, tolerance):
    points = wide_points(1500)
    answer = prior(lhc(t, u), "s", on("s = 1", LHC_SOLUTION), points=points, tolerance=tolerance)
    assert_close(answer.log_prior, lhc_solution(**points, t=t, u=u), answer.error_estimate)
    assert answer.error_estimate <= tolerance


@pytest.mark.parametrize("channels", [10, 100])
def test_many_channels(channels):
    t, u = np.linspace(3, 33, channels), np.linspace(10, 100, channels)
    points = wide_points(40, (channels,)) | {"s": np.linspace(0, 60, 40)}
    answer = prior(lhc(t, u), "s", on("s = 1", LHC_SOLUTION), points=points)
    assert_close(answer.log_prior, lhc_solution(**points, t=t, u=u))


@pytest.mark.parametrize("surface", ["s = 0", "2 = s * eps"])
def test_a_surface_on_a_bound_or_off_the_levels_of_the_interest(surface):
    points = wide_points(200)
    answer = prior(lhc(), "s", on(surface, LHC_SOLUTION), points=points)
    assert_close(answer.log_prior, lhc_solution(**points, t=33, u=100))


def test_values_and_feet_agree_with_scipy_for_a_gamma_model():
    def information(theta):
        k, rate = theta
        return jnp.array([[jax.scipy.special.polygamma(1, k), -1 / rate], [-1 / rate, k / rate**2]])

    def variance(theta):
        return theta[0] / theta[1] ** 2

    field, theta = plain.peers_field(information, variance), np.array([[0.3, 2.0], [9.0, 0.7]])
    feet, gains = zip(
        *(plain.follow(field, lambda t: variance(t) - 1, t) for t in theta), strict=True
    )
    model = {"parameters": {"k": POSITIVE, "r": POSITIVE}, "observations": ["x ~ gamma(k, r)"]}
    points = {"k": theta[:, 0], "r": theta[:, 1]}
    answer = prior(model, "k / r^2", on("k / r^2 = 1"), points=points, include=["foot", "density"])
    assert_close(answer.log_prior, gains)
    np.testing.assert_allclose(answer.density, np.exp(gains), rtol=1e-6)
    np.testing.assert_allclose(np.column_stack([*answer.foot.values()]), feet, rtol=1e-6)


def test_no_value_escapes_tolerance_where_characteristics_nearly_miss():
    """They keep mu - sigma, and meet the surface only where that is negative.

    The field is exponential, so among this many points some steps fall where the Runge-Kutta
    pair's own error estimate is blind.
    """
    random = np.random.default_rng(1)
    mu, sigma = random.normal(0, 10, 60_000), np.exp(random.normal(0, 2, 60_000))
    mu[:50] = sigma[:50] * (1 - np.geomspace(1e-5, 0.1, 50))
    points = {"mu": mu, "sigma": sigma}
    answer = prior(
        NORMAL, "mu + 2 * sigma", on("mu + 2 * sigma = 0"), points=points, include=["foot"]
    )
    assert_close(answer.log_prior, np.log(np.where(mu < sigma, sigma - mu, np.nan) / (3 * sigma)))
    (failure,) = answer.failures.values()
    assert answer.failures.keys() == {"misses_surface"}
    assert failure.count == np.sum(mu > sigma)
    assert failure.example["mu"] > failure.example["sigma"]


def test_a_surface_that_is_first_approached_by_moving_away_from_it():
    mu, sigma = np.array([-3, -50, 0.5, 1e4]), np.array([1, 0.1, 1e-6, 1])
    answer = prior(
        NORMAL, "mu + 2 * sigma", on("mu * sigma = 1"), points={"mu": mu, "sigma": sigma}
    )
    invariant = mu - sigma
    foot = 2 / (invariant + np.sqrt(invariant**2 + 4))
    assert_close(answer.log_prior, np.log(foot / sigma))


def model_of(observation):
    return NORMAL | {"observations": [observation]}


@pytest.mark.parametrize(
    ("model", "interest", "chosen", "point", "cause"),
    [
        (NORMAL, "mu", on("mu^2 = 1"), (3, 1), "crosses_surface_twice"),
        (NORMAL, "mu^2", on("mu^2 = 1"), (0, 1), "degenerate_interest"),
        (NORMAL, "mu^2", on("mu^2 = 1"), (2, 0), "invalid_model"),
        (NORMAL, "mu", on("mu = 0", "sigma - 2"), (1, 1), "boundary_undefined"),
        (NORMAL, None, {"kind": "expression", "density": "mu"}, (-1, 1), "prior_undefined"),
        (model_of("x ~ normal(mu^3, sigma)"), None, "jeffreys", (0, 1), "singular_information"),
        (
            model_of("x ~ normal(fmax(mu, 2 * mu), sigma)"),
            "mu",
            on("mu = 1"),
            (-1, 1),
            "not_smooth",
        ),
        (model_of("x ~ gamma(sigma, exp(mu))"), None, "jeffreys", (0, 1e10), "tolerance_not_met"),
        (NORMAL, "mu + exp(sigma - 90)", "matching", (0, 90), "surface_needed"),
    ],
)
def test_a_point_with_no_value_is_null_with_its_cause(model, interest, chosen, point, cause):
    answer = prior(model, interest, chosen, points=dict(zip(["mu", "sigma"], point, strict=True)))
    assert np.isnan(answer.log_prior).all()
    assert list(answer.failures) == [cause]


Z = np.array([0.0, 4, 30])
LOGISTIC = -np.logaddexp(Z / 2, -Z / 2)


@pytest.mark.parametrize(
    ("p", "expected"),
    [
        ("inv_logit(z)", LOGISTIC),
        ("1 / (1 + exp(-z))", LOGISTIC),
        ("1 - exp(z) / (exp(z) + 1)", LOGISTIC),
        ("(1 + tanh(z / 2)) / 2", [*LOGISTIC[:2], np.nan]),
        ("1 - exp(-exp(z))", [*(Z[:2] - np.log(np.expm1(np.exp(Z[:2]))) / 2), np.nan]),
    ],
)
def test_a_probability_that_rounds_to_one_gives_the_right_value_or_none(p, expected):
    model = {"parameters": {"z": {}}, "observations": [f"x ~ bernoulli({p})"]}
    assert_close(prior(model, None, "jeffreys", points={"z": Z}).log_prior, expected)


def test_characteristics_end_at_a_pole_of_the_interest():
    """Those of a ratio of means are circles, which would otherwise cross any line twice."""
    model = {"parameters": {"m": {"size": 2}}, "observations": ["x ~ normal(m, 1)"]}
    m = np.array([[1.0, 2], [-1, 2], [2, -1], [-30, -1]])
    answer = prior(model, "m[0] / m[1]", on("m[0] = m[1]", "m @ m"), points={"m": m})
    assert_close(answer.log_prior, np.log((m**2).sum(axis=1)))


def test_a_surface_that_no_characteristic_crosses_is_refused():
    refused = refusal(prior, NORMAL, "mu", on("sigma = 1"), points={"mu": 0, "sigma": 2})
    assert refused.pointer == "/prior/boundary/surface"


def test_given_information_is_used_as_it_stands():
    model = {"parameters": {"a": POSITIVE, "c": POSITIVE}, "information": [[1, 0], [0, "1"]]}
    a, c = np.array([2, 0.6, 5]), np.array([3, 0.5, 0.8])
    answer = prior(model, "a * c", on("a * c = 1", "sqrt(a^2 + c^2)"), points={"a": a, "c": c})
    assert_close(answer.log_prior, np.log(np.hypot(a, c)))


@pytest.mark.parametrize(
    ("chosen", "residual"),
    [
        ("jeffreys", -0.0060727220788),
        ("flat", 0.13640969153),
        ({"kind": "expression", "density": "eps / sqrt(eps * s + b)"}, -0.023428936768),
        ({"kind": "expression", "log_density": "-log((eps * s + b) * b) / 2"}, 0.0072471636129),
    ],
)
def test_residuals_of_the_usual_priors(chosen, residual):
    answer = check(lhc(), "s", chosen, points={"s": 10, "b": 3, "eps": 1})
    assert_close(answer.residual, [residual], 1e-11)


def test_the_solved_prior_has_no_residual_on_or_off_its_surface():
    answer = check(lhc(), "s", points={"s": [0, 1, 10, 300], "b": [3, 2, 3, 0.1], "eps": 0.5})
    assert_close(answer.residual, 0)


def test_a_prior_is_a_differentiable_jax_function():
    spec = MatchingSpec.model_validate(on("mu = 0", "1 / sigma"))
    solved = prepare_prior(spec, build_model(ModelSpec.model_validate(NORMAL)), "mu / sigma")

    def log_prior(point):
        estimates = solved.log_density(point[:, None])
        return estimates.value[0], estimates

    gradient = jax.jit(jax.jacfwd(log_prior, has_aux=True))
    for point in ([3.0, 2.0], [0.0, 2.0]):
        slopes, estimates = gradient(jnp.array(point))
        assert estimates.status == Status.OK
        assert_close(estimates.value, -np.log(2))
        assert_close(slopes, [0, -0.5])
    assert gradient(jnp.array([1.0, -1.0]))[1].status == Status.INVALID_MODEL


SIGNAL = {
    "parameters": {"s": POSITIVE, "b": POSITIVE},
    "constants": {"T": -50},
    "observations": ["n ~ poisson(s + b)", "y ~ poisson(3 * b)"],
}


def test_an_interest_that_saturates_gives_the_prior_of_its_argument():
    grid = {"s": [0.01, 0.8, 5], "b": 0.5}
    plainly, wrapped = (prior(SIGNAL, psi, grid=grid) for psi in ("s", "1 - exp(T * s)"))
    assert wrapped.prior.boundary.surface == "s = 1"
    assert_close(wrapped.log_prior, plainly.log_prior)
    inverted = prior(SIGNAL, "s", on("Phi(s - 1) = 0.5", "independence"), grid=grid | {"s": 50})
    assert_close(inverted.log_prior, prior(SIGNAL, "s", grid=grid | {"s": 50}).log_prior)


def test_the_residual_changes_sign_with_the_interest():
    rising, falling = (
        check(SIGNAL, psi, "flat", points={"s": 1, "b": 1}) for psi in ("s", "s / T")
    )
    assert rising.residual > 0.1
    assert_close(falling.residual, -rising.residual, 1e-14)


def test_a_surface_that_rounding_has_smeared_out_gives_no_value():
    answer = prior(SIGNAL, "s", on("erf(9 * s) = 1"), grid={"s": [0.8, 2, 5], "b": 0.5})
    assert np.isnan(answer.log_prior).all()


def test_cancellation_in_a_written_expression_gives_no_wrong_value():
    chosen, x = {"kind": "expression", "density": "1 - exp(-sigma)"}, np.array([1e-3, 1e-14])
    answer = prior(NORMAL, None, chosen, points={"mu": 0, "sigma": x})
    assert_close(answer.log_prior, [np.log(-np.expm1(-x[0])), np.nan])
    answer = prior(
        model_of("x ~ normal(mu, 1 - exp(-sigma))"), None, "jeffreys", points={"mu": 0, "sigma": x}
    )
    assert np.isnan(answer.log_prior).tolist() == [False, True]


@pytest.mark.parametrize("surface", ["sigma - 1 = mu^3 - mu", "sigma - 1 = mu / 10 + sin(mu)"])
def test_crossings_beyond_the_first_are_not_stepped_over(surface):
    answer = prior(NORMAL, "mu", on(surface), grid={"mu": [-30, -3, -2, 0, 2, 3, 8], "sigma": 1})
    assert answer.failures["crosses_surface_twice"].count == 7


@pytest.mark.parametrize(
    "observation",
    [
        "y ~ normal(c / (1 + (x / a)^b), 1)",
        "y ~ binomial(10, 1 - exp(-a * x^b - sqrt(c * x) * x))",
        "y ~ poisson(a * x + b * x^2 + [x, x^3][1] * c)",
    ],
)
def test_a_zero_covariate_is_the_limit_of_a_small_one(observation):
    def solve(first):
        model = {
            "parameters": dict.fromkeys("abc", POSITIVE),
            "constants": {"x": [first, 0.5, 1, 2, 4]},
            "observations": [observation],
        }
        return check(model, "a", "jeffreys", points={"a": 0.3, "b": [0.5, 1, 2], "c": 0.2})

    at_zero = solve(0)
    assert not at_zero.failures
    assert_close(at_zero.residual, solve(1e-40).residual, 1e-9)
