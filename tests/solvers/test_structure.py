"""Every way of reading a model's sparsity must give what a dense computation gives."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from solvers.equations.first_order import FirstOrderField
from solvers.equations.interest import read_interests
from solvers.model.build import build_model
from solvers.spec.model import ModelSpec
from tests import plain
from tests.helpers import POSITIVE, assert_close, check, information, prior

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0.1, 1, (20, 5))
GROUP = np.arange(20) % 4
OTHER = np.arange(20) // 7


def vector(size):
    return POSITIVE | {"size": size}


class Case(NamedTuple):
    parameters: dict
    observations: list
    interest: str
    information: object
    psi: object
    blocks: int


def counts(means):
    return plain.chain_rule(
        lambda t: jnp.concatenate([m.ravel() for m in means(t)]), jnp.reciprocal
    )


def normal(means, deviations):
    def weights(arguments):
        precision = jnp.split(arguments, 2)[1] ** -2
        return jnp.concatenate([precision, 2 * precision])

    return plain.chain_rule(lambda t: jnp.concatenate([means(t), deviations(t)]), weights)


def channels(interest, psi, blocks, size=3):
    return Case(
        {"s": POSITIVE, "b": vector(size), "e": vector(size)},
        ["n ~ poisson(e * s + b)", "y ~ poisson(3 * b)", "z ~ poisson(5 * e)"],
        interest,
        counts(lambda t: [t[-size:] * t[0] + t[1:-size], 3 * t[1:-size], 5 * t[-size:]]),
        psi,
        blocks,
    )


CASES = {
    "many channels": channels("s", lambda t: t[0], 20, size=20),
    "interest in one block": channels("s * e[1]^2", lambda t: t[0] * t[5] ** 2, 3),
    "interest summed over blocks": channels(
        "log(mean(s * e / b))", lambda t: t[0] * sum(t[4:] / t[1:4]), 3
    ),
    "interest across blocks": channels("b[0] * e[2]", lambda t: t[1] * t[6], 3),
    "blocks picked by an index, under a dense border": Case(
        {"a": vector(4), "beta": vector(5)},
        ["y ~ poisson(a[group] * (X @ beta))", "z ~ poisson(a)"],
        "beta[0] / beta[1]",
        counts(lambda t: [t[:4][GROUP] * (X @ t[4:]), t[:4]]),
        lambda t: t[4] / t[5],
        4,
    ),
    "crossed factors": Case(
        {"a": vector(4), "c": vector(3)},
        ["y ~ poisson(a[group] + c[other])", "z ~ poisson(c[0])"],
        "c[1]",
        counts(lambda t: [t[:4][GROUP] + t[4:][OTHER], t[4:5]]),
        lambda t: t[5],
        4,
    ),
    "rows that repeat each block": Case(
        {"s": POSITIVE, "b": vector(5)},
        ["y ~ poisson(b + X * s)"],
        "s",
        counts(lambda t: [t[1:] + X * t[0]]),
        lambda t: t[0],
        5,
    ),
    "a dense regression with a link": Case(
        {"beta": vector(5)},
        ["y ~ poisson(exp(X @ beta))"],
        "prod(beta[:2])",
        counts(lambda t: [jnp.exp(X @ t)]),
        lambda t: t[0] * t[1],
        1,
    ),
    "two dense groups": Case(
        {"beta": vector(5), "g": vector(4)},
        ["y ~ normal(X @ beta + X[:, :4] @ g^2, sqrt(X[:, 1:] @ g))"],
        "beta[0] * g[0]",
        normal(lambda t: X @ t[:5] + X[:, :4] @ t[5:] ** 2, lambda t: jnp.sqrt(X[:, 1:] @ t[5:])),
        lambda t: t[0] * t[5],
        1,
    ),
    "orthogonal in one term, coupled through another": Case(
        {"m": POSITIVE, "s": POSITIVE, "c": POSITIVE},
        ["x ~ normal(m, s)", "y ~ normal(m + c, 1)", "z ~ normal(s * c, 1)"],
        "m",
        normal(
            lambda t: jnp.array([t[0], t[0] + t[2], t[1] * t[2]]), lambda t: jnp.array([t[1], 1, 1])
        ),
        lambda t: t[0],
        1,
    ),
    "many scalars in one term": Case(
        {f"p{i}": POSITIVE for i in range(10)},
        ["n ~ poisson(" + " + ".join(f"p{i}" for i in range(10)) + ")"]
        + [f"y{i} ~ poisson(p{i}^2)" for i in range(1, 10)],
        "p0",
        counts(lambda t: [t.sum(), t[1:] ** 2]),
        lambda t: t[0],
        1,
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_structured_algebra_agrees_with_dense(case):
    constants = {"X": X, "group": GROUP, "other": OTHER}
    spec = {
        "parameters": case.parameters,
        "observations": case.observations,
        "constants": constants,
    }
    model = build_model(ModelSpec.model_validate(spec))
    field = FirstOrderField(model.formulas, *read_interests(case.interest, model, ""))
    theta = np.random.default_rng(1).uniform(0.5, 1.5, (model.space.size, 3))
    points = {name: part.T for name, part in model.space.split(theta).items()}
    dense_field = plain.peers_field(case.information, case.psi)
    expected = np.array([dense_field(point) for point in theta.T])
    matrices = np.array([jax.jit(case.information)(point) for point in theta.T])

    assert field._structure.blocks == case.blocks
    assert_close(jax.jit(field)(theta, model.inputs).velocity[0].T, expected[:, :-1], 1e-10)
    assert_close(check(spec, case.interest, "flat", points=points).residual, expected[:, -1], 1e-10)
    np.testing.assert_allclose(information(spec, points=points).information, matrices, atol=1e-11)
    jeffreys = prior(spec, prior="jeffreys", points=points).log_prior
    assert_close(jeffreys, np.linalg.slogdet(matrices)[1] / 2, 1e-10)
