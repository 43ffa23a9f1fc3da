import math

import numpy as np
import pytest
from scipy import special

from solvers.model.build import build_model
from solvers.model.expressions.functions import FUNCTIONS
from solvers.model.expressions.graph import is_affine
from solvers.model.expressions.parser import parse_expression
from solvers.spec import limits
from solvers.spec.model import ModelSpec
from tests.helpers import assert_close, information, refusal

X = np.arange(6.0).reshape(2, 3)
WIDE = np.arange(20.0).reshape(2, 10)
V = np.array([0.2, 0.3, 0.7])


def parse(text):
    spec = {
        "parameters": {"σ": {}, "lambda": {}, "v": {"size": 3}},
        "constants": {"X": X, "wide": WIDE, "group": [2, 0, 2], "column": [[1], [2], [3]], "k": -1},
        "definitions": {"twice": "2 * σ", "gamma": "twice + 1"},
        "observations": ["x ~ normal(v + lambda, σ)"],
    }
    model = build_model(ModelSpec.model_validate(spec))
    return model, parse_expression(text, model.scope, "/here")


def value_of(text):
    model, node = parse(text)
    return model.value_at(node, np.array([2.0, -3.0, *V]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-σ^2", -4),
        ("2^3^2", 512),
        ("2**-1 * 4", 2),
        ("lambda^3", -27),
        ("σ^0.5", math.sqrt(2)),
        ("8 / 4 / 2 - 1 - 1", -1),
        ("1 - -σ * +3", 7),
        ("1.5e1 + .5 + 2. + 010", 27.5),
        ("gamma * pi", 5 * math.pi),
        ("X @ v", X @ V),
        ("[1, σ] @ X", [1, 2] @ X),
        ("v @ v", V @ V),
        ("wide @ transpose(σ * wide)", 2 * WIDE @ WIDE.T),
        ("[[1, σ], [lambda, 4]] @ eye(2)", [[1, 2], [-3, 4]]),
        ("X[1, 2] + X[0][1] + v[-1]", 6.7),
        ("X[:, 1:] * v[:2]", X[:, 1:] * V[:2]),
        ("v[group] + v[[0, 1, 1]]", V[[2, 0, 2]] + V[[0, 1, 1]]),
        ("sum(X) + prod(v) + mean(v)", 15 + V.prod() + V.mean()),
        ("where(v > 0.25, v, σ)", [2, 0.3, 0.7]),
        ("(group == 2) * v", [0.2, 0, 0.7]),
        ("concat(v, σ, v[:2])", [*V, 2, *V[:2]]),
        ("fmin(v, 0.5) + fmax(v, 0.25)", [0.45, 0.6, 1.2]),
        (" σ\n\t+\u00a01 ", 3),
        (" + ".join(["σ"] * 1500), 3000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_expression_means_what_it_means_on_paper(text, expected):
    assert_close(value_of(text), expected, 1e-12)


SCIPY = {
    "inv_logit": special.expit,
    "Phi": special.ndtr,
    "inv_Phi": special.ndtri,
    "lgamma": special.gammaln,
    "tgamma": special.gamma,
    "trigamma": lambda x: special.polygamma(1, x),
    "smooth_abs": lambda x: (15 * x**2 - 10 * x**4 + 3 * x**6) / 8,
}


@pytest.mark.parametrize("name", [name for name, f in FUNCTIONS.items() if f.arity == 1])
def test_functions_agree_with_scipy(name):
    expected = SCIPY.get(name) or getattr(np, name, None) or getattr(special, name)
    np.testing.assert_allclose(value_of(f"{name}(v)"), expected(V), rtol=1e-12)


@pytest.mark.parametrize(
    ("function", "at", "slope"),
    [
        ("inv_logit", 40, math.exp(-40)),
        ("tanh", 20, 4 * math.exp(-40)),
        ("expm1", -40, math.exp(-40)),
    ],
)
def test_derivatives_keep_their_digits_in_the_tails(function, at, slope):
    model = {"parameters": {"z": {}}, "observations": [f"x ~ normal({function}(z), 1)"]}
    matrix = information(model, points={"z": at}).information
    np.testing.assert_allclose(matrix, slope**2, rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "mentions"),
    [
        ("__import__('os').getpid()", "not part of the language"),
        ("σ.__class__", "'.'"),
        ("exec(1)", "not a function"),
        ("lambda: 1", "operator"),
        ("lamda", "Did you mean 'lambda'"),
        ("plogis(σ)", "Write inv_logit"),
        ("X[, 1]", "X[:, 1]"),
        ("2σ", "operator"),
        ("σ − 1", "U+2212"),
        ("(σ", "ends early"),
        ("", "ends early"),
        ("1e999", "too large"),
        ("exp(1, 2)", "1 argument"),
        ("v[3]", "from 0 to 2"),
        ("v[k]", "out of range"),
        ("v[1:4]", "runs past"),
        ("v[2:1]", "no elements"),
        ("v[0.5]", "whole number"),
        ("v[σ]", "whole number"),
        ("σ[0]", "size"),
        ("v + [1, 2]", "do not match"),
        ("v + column", "every other"),
        ("v @ X", "do not fit"),
        ("[v, 1]", "differ in shape"),
        ("0 < σ < 1", "do not chain"),
        ("where(σ == 0, 1, σ)", "no derivative"),
        ("where(σ, 1, 2)", "comparison"),
        ("eye(1000000)", "limit"),
        ("(" * 10_000 + "1", "limit"),
        ("-" * 10_000 + "1", "limit"),
        ("1+" * (limits.OPERATIONS + 1) + "1", "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_expression_is_refused_with_its_cause(text, mentions):
    refused = refusal(parse, text)
    assert refused.pointer == "/here"
    assert mentions in refused.detail
    assert len(refused.detail) < 600


def test_a_tower_of_powers_overflows_at_once():
    assert value_of("9^9^9^9") == math.inf


@pytest.mark.parametrize(
    ("text", "affine"),
    [
        ("X @ v / 2 - exp(k) * σ", True),
        ("sum([v[0], -σ])", True),
        ("σ * lambda", False),
        ("v @ v", False),
        ("1 / σ", False),
        ("2 * exp(σ)", False),
        ("prod(v)", False),
    ],
)
def test_affine_expressions_are_recognised(text, affine):
    assert is_affine(parse(text)[1]) == affine
