"""Reference priors, against closed forms and against the definition by plain quadrature."""

import numpy as np
import pytest
from numpy.polynomial.legendre import leggauss
from scipy import special

from solvers.priors.berger_bernardo.limit import limit_of
from tests.helpers import NORMAL, POSITIVE, assert_close, check, lhc, prior, refusal

FREE, CHANCE = {}, {"lower": 0, "upper": 1}
FIRST, SECOND = np.array([0.6, 2.0, 9.0, 0.1]), np.array([1.0, 0.3, 2.5, 7.0])
POINTS = {"s": [1.0, 10.0, 0.0, 40.0], "b": [3.0, 1.0, 0.2, 8.0], "eps": [1.0, 0.4, 2.0, 1.0]}
S, B, EPS = map(np.array, POINTS.values())
ON_OFF = {
    "parameters": {"s": POSITIVE, "b": POSITIVE},
    "observations": ["n ~ poisson(s + b)", "y ~ poisson(3 * b)"],
}


def reference(**fields):
    return {"kind": "reference", **fields}


def model(observations, constants=None, **parameters):
    return {"parameters": parameters, "observations": observations, "constants": constants or {}}


def assert_proportional(answer, density, tolerance=None):
    """By default the answer is held to its own estimate, which is for each of two points."""
    difference = answer.log_prior - np.log(density)
    assert answer.error_estimate <= answer.prior.tolerance
    assert np.ptp(difference) <= (tolerance or 2 * answer.error_estimate + 1e-13)


@pytest.mark.parametrize(
    ("observations", "bounds", "forward", "reverse"),
    [
        (["x ~ normal(a, b)"], FREE, lambda a, b: 1 / b, None),
        (["x ~ normal(a * b, b)"], FREE, lambda a, b: (2 + a**2) ** -0.5 / b, lambda a, b: 1 / b),
        (
            ["x ~ gamma(a, a / b)"],
            POSITIVE,
            lambda a, b: (special.polygamma(1, a) - 1 / a) ** 0.5 / b,
            None,
        ),
        (["x ~ weibull(a, b)"], POSITIVE, lambda a, b: 1 / (a * b), None),
        (["x ~ exponential(1 / [a * b, b])"], POSITIVE, lambda a, b: 1 / (a * b), None),
        (["x ~ normal([a * b, b], 1)"], FREE, lambda a, b: (1 + a**2) ** -0.5, lambda a, b: b**0),
    ],
)
def test_information_that_factorises_needs_no_boxes(observations, bounds, forward, reverse):
    two = model(observations, a=bounds, b=POSITIVE)
    for kind, density in [("reference", forward), ("reverse_reference", reverse or forward)]:
        answer = prior(two, "a", kind, points={"a": FIRST, "b": SECOND})
        assert_proportional(answer, density(FIRST, SECOND), 1e-12)
        assert answer.convergence.integrated == []
        assert not answer.warnings


def test_the_correlation_with_three_groups():
    covariance = "[[s1^2, rho * s1 * s2], [rho * s1 * s2, s2^2]]"
    bounds = {"rho": {"lower": -1, "upper": 1}, "s1": POSITIVE, "s2": POSITIVE}
    rho, spec = np.array([0.2, -0.9, 0.5, 0]), reference(groups=["rho", "s1"])
    pair = model([f"x ~ multi_normal([0, 0], {covariance})"], **bounds)
    answer = prior(pair, None, spec, points={"rho": rho, "s1": FIRST, "s2": SECOND})
    assert_proportional(answer, 1 / (FIRST * SECOND * (1 - rho**2)), 1e-12)
    assert answer.prior.groups == [["rho"], ["s1"], ["s2"]]


def test_a_regression_of_many_coefficients_factorises_with_its_groups_cutting_a_vector():
    design = np.random.default_rng(0).normal(size=(80, 50))
    linear = model(
        ["y ~ normal(X @ beta, sigma)"], {"X": design}, beta={"size": 50}, sigma=POSITIVE
    )
    grid = {"beta": 0.3, "sigma": SECOND}
    apart = prior(linear, None, reference(groups=["beta[7]", "beta", "sigma"]), grid=grid)
    assert_proportional(apart, 1 / SECOND, 1e-11)
    assert_proportional(prior(linear, "beta[7]", "reference", grid=grid), SECOND**-50, 1e-10)
    # With one group it is Jeffreys' prior.
    together = prior(linear, None, reference(groups=[["sigma", "beta"]]), grid=grid)
    assert_proportional(together, SECOND**-51, 1e-10)


def lhc_reverse(s, b, eps, u):
    own = (eps**2 / (eps * s[:, None] + b)).sum(axis=1)
    return np.sqrt(own * (eps * u).sum(axis=1) / (b * eps).prod(axis=1)) / eps.sum(axis=1)


def test_the_reverse_prior_of_ten_channels():
    t, u, random = np.linspace(33, 15, 10), np.linspace(100, 53, 10), np.random.default_rng(0)
    s, b, eps = (
        np.linspace(0, 50, 30),
        random.uniform(0.2, 9, (30, 10)),
        random.uniform(0.2, 2, (30, 10)),
    )
    answer = prior(lhc(t, u), "s", "reverse_reference", points={"s": s, "b": b, "eps": eps})
    assert_proportional(answer, lhc_reverse(s, b, eps, u))
    assert answer.convergence.depends_on_boxes is False
    assert not answer.warnings


def test_a_tighter_tolerance_is_met_and_reported():
    answer = prior(lhc(), "s", "reverse_reference", points=POINTS, tolerance=1e-6)
    assert_proportional(answer, lhc_reverse(S, B[:, None], EPS[:, None], 100))
    approach = answer.convergence.approach
    assert answer.prior.tolerance == 1e-6
    assert approach.error <= 1e-6
    assert np.all(np.diff(np.abs(np.array(approach.values) - approach.limit)) < 0)


def lhc_nuisance_root(s, b, eps, t=33.0, u=100.0):
    rate = eps * s + b
    return np.sqrt((rate + b / t + s**2 * eps / u) / (b * eps * rate))


def test_the_lhc_prior_depends_on_the_boxes_and_says_so():
    points = {"s": [1, 10], "b": 3, "eps": 1}
    root = lhc_nuisance_root(np.array([1, 10]), 3, 1)
    answer = prior(lhc(), "s", "reference", points=points)
    assert_proportional(answer, root * [1, 0.4505463], 1e-6)
    assert answer.convergence.depends_on_boxes
    assert "depends on how" in answer.warnings[0]
    assert answer.prior.boxes == {"b": ["1 / R", "R"], "eps": ["1 / R", "R"]}
    again = prior(lhc(), "s", answer.prior.model_dump(), points=points)
    assert_close(again.log_prior, answer.log_prior, 0)

    for wider, ratio in [("b", 1), ("eps", 0.2903546)]:
        boxes = answer.prior.boxes | {wider: [None, "R^2"]}
        chosen = prior(lhc(), "s", reference(boxes=boxes), points=points)
        assert_proportional(chosen, root * [1, ratio], 1e-6)
        assert chosen.convergence.depends_on_boxes
        assert not chosen.warnings


def test_blocks_give_what_the_definition_does():
    """With equal ends, the limit keeps the terms of V and of the rate that grow with the box."""
    t, u, s = np.array([33.0, 5.0]), np.array([100.0, 8.0]), np.array([1.0, 6.0, 25.0])
    nodes, weights = leggauss(48)
    unit, weights = ((nodes + 1) / 2) ** 4, weights * (nodes + 1) ** 3
    b, eps, weights = unit[:, None], unit[None], np.outer(weights, weights).ravel()

    def factor(s):
        roots = [weights * lhc_nuisance_root(s, b, eps, *c).ravel() for c in zip(t, u, strict=True)]
        parts = [
            (eps**2 / (eps * s + b + b / tk + s**2 * eps / uk)).ravel()
            for tk, uk in zip(t, u, strict=True)
        ]
        mass = roots[0].sum() * roots[1].sum()
        return np.exp(roots[0] @ np.log(parts[0][:, None] + parts[1]) @ roots[1] / mass / 2) / mass

    answer = prior(lhc(t, u), "s", "reference", points={"s": s, "b": 2, "eps": 0.5})
    roots = lhc_nuisance_root(s[:, None], 2, 0.5, t, u).prod(axis=1)
    assert_proportional(answer, roots * [factor(value) for value in s], 2e-5)


def test_a_block_may_say_nothing_of_the_interest():
    rows = model(
        ["n ~ poisson(f * s + b)", "y ~ poisson(3 * b)"],
        {"f": [0, 1, 0]},
        s=POSITIVE,
        b=POSITIVE | {"size": 3},
    )
    alone, among = (prior(m, "s", "reference", points={"s": S, "b": 2}) for m in (ON_OFF, rows))
    assert_proportional(alone, np.sqrt(1 / (S + 2) + 3 / 2))
    assert_proportional(among, np.exp(alone.log_prior))


def test_a_variance_component_converges_in_powers_of_log_r():
    """Between groups of five, the exponent is that of Berger and Bernardo's closed form."""
    between = {"name": "m", "distribution": "normal(mu, sqrt(va + ve / 5))", "count": 8}
    within = {"name": "w", "distribution": "normal(0, sqrt(ve))", "count": 32}
    layout = model([between, within], mu=FREE, va=POSITIVE, ve=POSITIVE)
    spec, points = reference(groups=["mu", "va", "ve"]), {"mu": 0, "va": FIRST, "ve": SECOND}
    answer = prior(layout, "va", spec, points=points)
    exponent = 1 - 2 / (np.sqrt(5) + 2) ** 3
    density = FIRST ** (-exponent / 2) / SECOND * np.sqrt(4 + (1 + 5 * FIRST / SECOND) ** -2)
    assert_proportional(answer, density)
    assert "log R" in answer.convergence.approach.method
    assert answer.convergence.depends_on_boxes


def by_definition(information, first, ranges, count=160):
    """Follow the definition on one box, for three groups of one, by a tensor rule."""
    nodes, weights = leggauss(count)
    turn = np.pi * (nodes + 1) / 2
    weights, (second, third) = (
        weights * np.sin(turn),
        (a + (b - a) * (1 - np.cos(turn)) / 2 for a, b in ranges),
    )

    def half_logs(*theta):
        matrix = information(*np.broadcast_arrays(*theta))
        logs = [np.linalg.slogdet(matrix[..., j:, j:])[1] for j in range(3)]
        return (logs[0] - logs[1]) / 2, (logs[1] - logs[2]) / 2, logs[2] / 2

    def conditional(a, b):
        top, middle, last = half_logs(a, np.asarray(b)[..., None], third)
        mass = np.exp(last) @ weights
        return *((np.exp(last) * part) @ weights / mass for part in (top, middle)), np.log(mass)

    a, b, c = first
    top, middle, _ = conditional(a, second)
    mass, (_, own, own_mass) = np.exp(middle) @ weights, conditional(a, b)
    return (
        np.exp(middle) * top @ weights / mass
        + own
        - np.log(mass)
        + half_logs(a, b, c)[2]
        - own_mass
    )


def test_three_coupled_groups_follow_the_definition():
    design = np.array([[1, 0.2, 0.1], [0.3, 1, 0.5], [0.1, 0.6, 1], [0.9, 0.9, 0.2]])
    mixed = model(
        ["y ~ poisson(X @ [a, b, c] + 0.05)"],
        {"X": design},
        a=POSITIVE,
        b=CHANCE,
        c={"lower": -0.04, "upper": 3},
    )

    def information(*theta):
        rates = np.stack(theta, axis=-1) @ design.T + 0.05
        return np.einsum("...r,ri,rj->...ij", 1 / rates, design, design)

    points = {"a": [0.5, 4.0, 0.01], "b": [0.3, 0.9, 0.1], "c": [1.0, 0.1, 2.5]}
    answer = prior(mixed, None, reference(groups=["a", "b", "c"]), points=points, tolerance=1e-6)
    expected = [
        by_definition(information, at, [(0, 1), (-0.04, 3)])
        for at in zip(*points.values(), strict=True)
    ]
    assert_proportional(answer, np.exp(expected))


def test_a_dose_response_slope_follows_the_definition_in_any_units():
    doses, slopes, intercept = np.array([-2.0, -1, 0, 1, 2.5]), np.array([0, 0.7, -2, 4]), 0.3
    grid = np.arange(-70, 70, 0.05)[:, None]

    def last_weights(a, slope):
        return special.expit(a + slope * doses) * special.expit(-a - slope * doses)

    def factor(slope):
        w = last_weights(grid, slope)
        spread = np.einsum("ni,nj,ij->n", w, w, (doses[:, None] - doses) ** 2) / 2 / w.sum(axis=1)
        root = np.sqrt(w.sum(axis=1))
        return np.exp(root @ np.log(spread) / root.sum() / 2) / root.sum()

    density = [factor(slope) * np.sqrt(last_weights(intercept, slope).sum()) for slope in slopes]
    for unit in (1, 1e4):
        assay = model(
            ["y ~ binomial(20, inv_logit(a + b * x))"], {"x": unit * doses}, a=FREE, b=FREE
        )
        assert_proportional(
            prior(assay, "b", "reference", points={"a": intercept, "b": slopes / unit}), density
        )


def test_a_large_grid_agrees_with_its_own_points():
    axes = {"b": {"start": 0.1, "stop": 9, "num": 60}, "s": {"start": 0, "stop": 50, "num": 200}}
    answer = prior(ON_OFF, "s", "reference", grid=axes)
    b, s = np.meshgrid(*answer.axes.values(), indexing="ij")
    assert_proportional(answer, np.sqrt(1 / (s + b) + 3 / b))
    alone = prior(ON_OFF, "s", "reference", grid={"b": 9, "s": 50})
    assert_close(alone.log_prior, answer.log_prior[-1, -1], 1e-3)


def test_the_prior_has_the_derivatives_of_its_limit():
    """At the centre the values are the same on every box, though their slopes are not."""
    points, formula = {"s": [1, 10], "b": [1, 3], "eps": 1}, "1 / sqrt((eps * s + b) * b)"
    fields = {"points": points, "criterion": {"order": 2}, "levels": [0.95]}
    got = check(lhc(), "s", "reverse_reference", **fields)
    expected = check(lhc(), "s", {"kind": "expression", "density": formula}, **fields)
    assert got.first_order_residual[1] == pytest.approx(0.0072471636129, abs=1e-7)
    for name in ("first_order_residual", "residual", "coverage_error"):
        assert_close(getattr(got, name), getattr(expected, name), got.error_estimate)


def test_a_limit_that_does_not_exist_is_refused():
    shapes = model(["y ~ beta(a, b)"], a=POSITIVE, b=POSITIVE)
    refused = refusal(prior, shapes, "a", "reference", grid={"a": 1, "b": 1})
    assert refused.code == "no_limit"
    assert "do not settle" in refused.detail


def test_a_model_that_is_invalid_inside_its_bounds_is_refused():
    cells = model(["y ~ categorical([p, q, 1 - p - q])"], p=CHANCE, q=CHANCE)
    refused = refusal(prior, cells, "p", "reference", grid={"p": 0.2, "q": 0.2})
    assert refused.code == "no_limit"
    assert "invalid" in refused.detail


def test_a_coupling_far_from_the_reference_is_found():
    far = NORMAL | {
        "observations": [{"name": "x", "distribution": "normal(mu, sigma)", "censor_above": 1e4}]
    }
    wide = far | {
        "parameters": {
            "mu": {"lower": -1e5, "upper": 1e4, "reference": 0},
            "sigma": {"lower": 0.5, "upper": 2e4, "reference": 1},
        }
    }
    assert prior(wide, "mu", "reference", grid={"mu": 0, "sigma": 1}).convergence.integrated == [
        "sigma"
    ]


@pytest.mark.parametrize(
    ("interest", "fields", "code", "pointer"),
    [
        (None, {}, "interest_needed", "/interest"),
        ("s / b", {}, "parameter_needed", "/interest"),
        ("s", {"groups": [["s"], ["c"]]}, "unknown_name", "/prior/groups/1/0"),
        ("s", {"groups": [["s"], ["b", "s"]]}, "duplicate_name", "/prior/groups/1/1"),
        ("s", {"groups": [["s"], []]}, "invalid_request", "/prior/groups/1"),
        ("s", {"boxes": {"c": [None, "R"]}}, "unknown_name", "/prior/boxes/c"),
        ("s", {"boxes": {"b": ["R"]}}, "invalid_request", "/prior/boxes/b"),
        ("s", {"boxes": {"b": [0, "R"]}}, "invalid_boxes", "/prior/boxes/b/0"),
        ("s", {"boxes": {"b": ["-R", "R"]}}, "invalid_boxes", "/prior/boxes/b/0"),
        ("s", {"boxes": {"b": [None, 10]}}, "invalid_boxes", "/prior/boxes/b/1"),
        ("s", {"boxes": {"b": [None, "9 - 1 / R"]}}, "invalid_boxes", "/prior/boxes/b/1"),
        ("s", {"boxes": {"b": [None, "s * R"]}}, "unknown_name", "/prior/boxes/b/1"),
        ("s", {"boxes": {"b": ["1e-9 / R", "R^1.2"]}}, "invalid_boxes", "/prior/boxes/b/0"),
    ],
)
def test_a_wrong_request_is_located(interest, fields, code, pointer):
    refused = refusal(prior, ON_OFF, interest, reference(**fields), grid={"s": 1, "b": 1})
    assert (refused.code, refused.pointer) == (code, pointer)


def test_too_many_nested_integrals_are_refused():
    channels = lhc([33.0, 20.0], [100.0, 50.0])
    refused = refusal(prior, channels, "b[0]", "reference", grid={"s": 1, "b": 1, "eps": 1})
    assert refused.code == "limit_exceeded"
    assert "4 parameters" in refused.detail


K = np.arange(1.0, 13)


@pytest.mark.parametrize(
    ("values", "has_limit"),
    [
        (K * np.exp(-K / 2), True),
        (np.log((K + 2) / (K - 0.5)), True),
        (3 / (K + 1) + np.exp(-3 * K), True),
        (0 * K, True),
        (K**-0.5, False),
        (K / 100, False),
        (np.log(K) / 10, False),
        (np.exp(K) / 1e5, False),
        (np.sin(K), False),
        (np.maximum(K - 9, 0) / 50, False),
    ],
)
def test_a_limit_is_claimed_only_with_an_error_that_holds(values, has_limit):
    found = limit_of(values[:, None], np.full((12, 1), 1e-9), np.full((12, 1), True))
    assert (found.error[0] < 1e-3) == has_limit
    assert not has_limit or abs(found.value[0]) <= found.error[0]


def weighted(weight, **bounds):
    """A model whose reference prior for a is the weight, normalised over b."""
    parameters = {"a": POSITIVE, "b": bounds}
    return {"parameters": parameters, "information": [["1", "0"], ["0", f"({weight})^2"]]}


@pytest.mark.parametrize("tolerance", [1e-3, 1e-2])
def test_values_that_rest_at_a_false_limit_are_null(tolerance):
    """The limit at a shape k sets in only where log R passes 1 / k."""
    lives = {"name": "x", "distribution": "weibull(k, lam)", "censor_above": 2}
    k, censored = np.geomspace(3, 1e-9, 30), model([lives], k=POSITIVE, lam=POSITIVE)
    answer = prior(censored, "k", "reference", points={"k": k, "lam": 1}, tolerance=tolerance)
    error = answer.log_prior - np.log(np.sqrt(-np.expm1(-(2**k))) / k)
    assert np.isfinite(error[k > 0.2]).all()
    assert np.nanmax(np.abs(error - error[0])) <= tolerance
    assert list(answer.failures) == ["no_limit"]
    assert answer.convergence.depends_on_boxes is False


def test_narrow_peaks_between_the_nodes_are_found():
    a, centres = np.array([1, 0.05, 6, 40]), np.array([20, 50, 71])
    peaks = " + ".join(f"exp(-(b - {c})^2 / 0.02)" for c in centres)
    answer = prior(
        weighted(f"1 + a * ({peaks})", lower=0, upper=100),
        "a",
        "reference",
        points={"a": a, "b": 5},
    )
    assert_proportional(answer, 1 / (100 + 3 * a * np.sqrt(0.02 * np.pi)))


@pytest.mark.parametrize("weight", ["where(b < a, 10, 1)", "1 + abs(b - a)"])
def test_a_kink_in_the_range_is_refused(weight):
    refused = refusal(
        prior, weighted(weight, lower=0, upper=40), "a", "reference", grid={"a": 1, "b": 39}
    )
    assert "kink" in refused.detail


def test_one_row_may_outweigh_the_others_by_any_number_of_digits():
    """Far out, the determinant is a sum over the pairs of rows that J' G J would lose."""
    doses, median = np.array([-1.0, 0.2, 1.5, 3]), np.array([0.7, 0.3, 2.0, -0.6])
    slopes = np.exp(np.arange(-30, 7, 0.01))[:, None]

    def log_weights(slope, m):
        return special.log_expit(slope * (doses - m)) + special.log_expit(slope * (m - doses))

    def log_prior(m):
        rows, (i, j) = log_weights(slopes, m), np.triu_indices(len(doses), 1)
        last = special.logsumexp(rows, b=(doses - m) ** 2, axis=1)
        whole = special.logsumexp(
            rows[:, i] + rows[:, j], b=(slopes * (doses[i] - doses[j])) ** 2, axis=1
        )
        weights = np.exp(last / 2) * slopes[:, 0]
        own = special.logsumexp(log_weights(2, m), b=(doses - m) ** 2)
        return (own + weights @ (whole - last) / weights.sum()) / 2 - np.log(weights.sum())

    assay = model(
        ["y ~ bernoulli(inv_logit(b * (x - m)))"], {"x": doses}, m={"reference": 0.7}, b=POSITIVE
    )
    answer = prior(assay, "m", "reference", points={"m": median, "b": 2})
    assert_proportional(answer, np.exp([log_prior(m) for m in median]))


def test_groups_that_do_not_start_with_the_interest_get_a_warning():
    (warning,) = prior(
        NORMAL, "mu", reference(groups=["sigma"]), grid={"mu": 0, "sigma": 1}
    ).warnings
    assert "put sigma first" in warning
