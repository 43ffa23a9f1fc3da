"""One table takes every family through the same checks."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from solvers.model.expressions.functions import FUNCTIONS
from solvers.model.families import FORMULAS
from solvers.model.quadrature.moments import information_of
from solvers.spec.families import FAMILIES
from solvers.spec.status import Status
from tests import brute
from tests.brute import assert_same_information
from tests.helpers import assert_close, information


class Row(NamedTuple):
    """A family whose parameters a, b, c are `theta`, and the same distribution in SciPy."""

    name: str
    theta: tuple[float, ...]
    twin: Callable
    written: str = ""  # the arguments, where they are not just the parameters
    arguments: Callable = lambda *theta: theta

    def model(self, **limits):
        names = "abc"[: len(self.theta)]
        distribution = f"{self.name}({self.written or ', '.join(names)})"
        observation = {"name": "x", "distribution": distribution, **limits}
        return {"parameters": {name: {} for name in names}, "observations": [observation]}

    def information(self, **limits):
        points = dict(zip("abc", self.theta, strict=False))
        return information(self.model(**limits), points=points, tolerance=1e-9).information[0]


def simplex(a, b):
    return jnp.array([a, b, 1 - a - b])


def covariance(b, c):
    return jnp.array([[b, c], [c, 2 * b]])


TABLE = [
    Row("normal", (-1.0, 2.5), stats.norm),
    Row("lognormal", (0.3, 0.8), lambda a, b: stats.lognorm(b, scale=np.exp(a))),
    Row("student_t", (3.5, 1.0, 2.0), stats.t),
    Row("cauchy", (1.0, 2.0), stats.cauchy),
    Row("logistic", (1.0, 2.0), stats.logistic),
    Row("double_exponential", (1.0, 2.0), stats.laplace),
    Row("exponential", (4.0,), lambda a: stats.expon(scale=1 / a)),
    Row("gamma", (0.4, 3.0), lambda a, b: stats.gamma(a, scale=1 / b)),
    Row("inv_gamma", (2.5, 3.0), lambda a, b: stats.invgamma(a, scale=b)),
    Row("inverse_gaussian", (2.0, 5.0), lambda a, b: stats.invgauss(a / b, scale=b)),
    Row("weibull", (1.7, 3.0), lambda a, b: stats.weibull_min(a, scale=b)),
    Row("frechet", (2.5, 3.0), lambda a, b: stats.invweibull(a, scale=b)),
    Row("gumbel", (1.0, 2.0), stats.gumbel_r),
    Row("gev", (1.0, 2.0, 0.2), lambda a, b, c: stats.genextreme(-c, a, b)),
    Row("gpd", (2.0, -0.1), lambda a, b: stats.genpareto(b, scale=a)),
    Row("pareto", (2.5,), lambda a: stats.pareto(a, scale=3), "3, a", lambda a: (3.0, a)),
    Row("beta", (0.6, 2.5), stats.beta),
    Row("von_mises", (0.0, 2.0), lambda a, b: stats.vonmises(b, loc=a)),
    Row("poisson", (3.7,), stats.poisson),
    Row("neg_binomial_2", (6.0, 1.5), lambda a, b: stats.nbinom(b, b / (a + b))),
    Row("bernoulli", (0.7,), stats.bernoulli),
    Row("binomial", (0.3,), lambda a: stats.binom(45, a), "45, a", lambda a: (45.0, a)),
    Row(
        "beta_binomial",
        (0.8, 2.0),
        lambda a, b: stats.betabinom(70, a, b),
        "70, a, b",
        lambda a, b: (70.0, a, b),
    ),
    Row(
        "categorical",
        (0.2, 0.5),
        lambda a, b: stats.rv_discrete(values=([1, 2, 3], [a, b, 1 - a - b]))(),
        "[a, b, 1 - a - b]",
        lambda a, b: (simplex(a, b),),
    ),
    Row(
        "multinomial",
        (0.2, 0.5),
        lambda a, b: stats.multinomial(6, [a, b, 1 - a - b]),
        "[a, b, 1 - a - b], 6",
        lambda a, b: (simplex(a, b), 6.0),
    ),
    Row(
        "multi_normal",
        (0.7, 2.0, -1.0),
        lambda a, b, c: stats.multivariate_normal([a, a * b], covariance(b, c)),
        "[a, a * b], [[b, c], [c, 2 * b]]",
        lambda a, b, c: (jnp.array([a, a * b]), covariance(b, c)),
    ),
]
VECTORS = ("multinomial", "multi_normal")
UNIVARIATE = [row for row in TABLE if row.name not in VECTORS]


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def test_the_table_covers_every_family():
    assert {row.name for row in TABLE} == set(FAMILIES) == set(FORMULAS)


@each(TABLE)
def test_density_support_and_cdf_agree_with_scipy(row):
    family, twin, arguments = FORMULAS[row.name], row.twin(*row.theta), row.arguments(*row.theta)
    if row.name in VECTORS:
        x = jnp.array([*twin.rvs(4, random_state=0), twin.rvs(2, random_state=1)[0] + 1.0])
    else:
        x = jnp.array([-1, 0.25, *twin.ppf([0.1, 0.5, 0.99])])
    expected = brute.log_density(twin, np.asarray(x))
    inside = np.isfinite(expected)
    np.testing.assert_array_equal(family.in_support(x, *arguments), inside)
    assert_close(jax.jit(family.log_density)(x, *arguments)[inside], expected[inside], 1e-11)
    if row.name not in VECTORS:
        assert_close(
            jax.jit(family.cdf or (lambda *at: jax.numpy.exp(family.log_tails(*at)[0])))(
                x, *arguments
            ),
            twin.cdf(np.floor(x) if brute.is_discrete(twin) else x),
            1e-11,
        )


@each(TABLE)
def test_information_agrees_with_brute_force_and_with_simulated_scores(row):
    family, found = FORMULAS[row.name], row.information()
    assert_same_information(found, brute.information(row.twin, row.theta), 2e-6)

    arguments = map(np.asarray, row.arguments(*jnp.array(row.theta)))
    x = jnp.array(family.sample(np.random.default_rng(0), (100_000,), *arguments), dtype=float)

    @jax.jit
    def simulate(theta):
        return jax.jacfwd(lambda moved: family.log_density(x, *row.arguments(*moved)))(theta)

    # Only the right sampler gives scores with a mean of zero and this covariance.
    scores = np.asarray(simulate(jnp.array(row.theta)))
    products = scores[:, :, None] * scores[:, None]
    for sample, expected in [(scores, 0), (products, found)]:
        error = sample.std(axis=0) / np.sqrt(len(sample))
        assert (np.abs(sample.mean(axis=0) - expected) <= 4.5 * error + 1e-10).all()


@pytest.mark.parametrize(
    ("row", "names"),
    [(row, ("lower", "censor_above")) for row in UNIVARIATE]
    + [
        (row, ("censor_below", "upper"))
        for row in TABLE
        if row.name in ("gev", "categorical", "poisson")
    ]
    + [
        (row, ("censor_below", "censor_above")) for row in TABLE if FORMULAS[row.name].censored_form
    ],
    ids=lambda value: value.name if isinstance(value, Row) else " ".join(value),
)
def test_censored_and_truncated_information_agrees_with_brute_force(row, names):
    twin = row.twin(*row.theta)
    limits = dict(zip(names, twin.ppf([0.22, 0.75]).tolist(), strict=True))
    if row.name == "von_mises":  # SciPy's support turns with the mean, and ours stays put
        expected = brute.information(
            row.twin, row.theta, **{"lower": -np.pi, "upper": np.pi} | limits
        )
    else:
        expected = brute.information(row.twin, row.theta, **limits)
    assert_same_information(row.information(**limits), expected, 2e-6)


EXTREMES = {
    "student_t": [[0.3, 1, 30, 1e3], [0, 1e6, -1, 0], [1e-6, 1, 1e6, 2]],
    "gamma": [[1e-3, 1, 1e5, 7], [1e6, 1, 1e-6, 2]],
    "beta": [[1e-3, 1e4, 0.5, 300], [1e-2, 1e-2, 0.5, 1e4]],
    "von_mises": [[0, 3.1, -20, 1, 1], [1e-3, 3, 24.9, 25.1, 1e5]],
    "gev": [[0] * 8, [2] * 8, [-0.45, -0.401, -0.399, -1e-9, 0, 0.399, 0.401, 2]],
    "gpd": [[2] * 4, [-0.45, 0, 1e-9, 5]],
    "beta_binomial": [[1000, 1000, 2, 30], [1e-3, 2e3, 0.5, 300], [0.5, 3, 0.5, 500]],
    "neg_binomial_2": [[1e-3, 1e6, 5, 1e4, 30, 1e8, 2], [0.5, 0.01, 300, 3, 1, 0.3, 1e-4]],
}


@pytest.mark.parametrize("name", EXTREMES)
def test_a_closed_form_and_its_slopes_are_those_of_the_quadrature_at_extreme_arguments(name):
    family, arguments = FORMULAS[name], tuple(jnp.array(EXTREMES[name], float))
    positions = sorted({a for pair in family.closed_form for a in pair})

    order = range(len(positions))

    def integrated(*at):
        integral = information_of(family.shape.density(at, positions))
        entries = [[integral.entries[min(a, b), max(a, b)] for a in order] for b in order]
        return jnp.where(integral.status == Status.OK, jnp.array(entries), jnp.nan).T

    def closed(*at):
        matrix = jnp.zeros((len(at[0]), len(at), len(at)))
        for (a, b), entry in family.closed_form.items():
            matrix = matrix.at[:, a, b].set(entry(*at)).at[:, b, a].set(entry(*at))
        return matrix[:, positions[0] :, positions[0] :]

    direction = tuple(
        (0.1 * (i + 1) * jnp.abs(a) + 1e-9) * (i in positions) for i, a in enumerate(arguments)
    )
    (got, slope), (expected, expected_slope) = (
        jax.jit(lambda at, f=f: jax.jvp(f, at, direction))(arguments) for f in (closed, integrated)
    )
    assert_same_information(got, expected, 1e-9)
    assert_same_information(got + slope / 10, expected + expected_slope / 10, 1e-9)


@each([row for row in TABLE if FORMULAS[row.name].links])
def test_a_link_shortcut_is_the_chain_rule(row):
    family, z, others = FORMULAS[row.name], jnp.array([-2.0, -0.4]), row.arguments(*row.theta)[:-1]
    for link, shortcuts in family.links.items():
        value, slope = jax.jvp(FUNCTIONS[link].apply, (z,), (jnp.ones(2),))
        for order, shortcut in enumerate(shortcuts, 2):
            (entry,) = family.form(order).values()
            expected = entry(*others, value) * slope**order
            np.testing.assert_allclose(shortcut(*others, z), expected, 1e-12)
