"""The whitelist of elementwise operations."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.scipy import special

from solvers.model.special import (
    digamma,
    expm1,
    inv_logit,
    lbeta,
    lgamma,
    tanh,
    trigamma_anywhere,
    with_own_slopes,
)
from solvers.spec.histfactory.code4 import code4, smooth_abs


@dataclass(frozen=True)
class Function:
    name: str
    arity: int
    apply: Callable[..., Array]
    # The function is smooth wherever this test of its arguments keeps one answer.
    branch: Callable[..., Array] | None = None
    increasing: bool = False
    has_joints: bool = False  # at which its third derivative jumps

    def __repr__(self) -> str:
        return self.name


def _comparison(name: str, test: Callable[[Array, Array], Array]) -> Function:
    return Function(name, 2, lambda x, y: jnp.where(jnp.isnan(x - y), jnp.nan, test(x, y)), test)


def _where(condition: Array, if_true: Array, if_false: Array) -> Array:
    return jnp.where(jnp.isnan(condition), jnp.nan, jnp.where(condition != 0, if_true, if_false))


def _by_name(*functions: Function) -> dict[str, Function]:
    return {function.name: function for function in functions}


COMPARISONS = _by_name(
    _comparison("<", jnp.less),
    _comparison("<=", jnp.less_equal),
    _comparison(">", jnp.greater),
    _comparison(">=", jnp.greater_equal),
    _comparison("==", jnp.equal),
    _comparison("!=", jnp.not_equal),
)

OPERATORS = COMPARISONS | _by_name(
    Function("+", 2, jnp.add),
    Function("-", 2, jnp.subtract),
    Function("*", 2, jnp.multiply),
    Function("/", 2, jnp.divide),
    Function("^", 2, jnp.power),
    Function("negative", 1, jnp.negative),
)

FUNCTIONS = _by_name(
    Function("exp", 1, jnp.exp, increasing=True),
    Function("log", 1, jnp.log, increasing=True),
    Function("log10", 1, jnp.log10, increasing=True),
    Function("log1p", 1, jnp.log1p, increasing=True),
    Function("expm1", 1, expm1, increasing=True),
    Function("sqrt", 1, jnp.sqrt, increasing=True),
    Function("abs", 1, jnp.abs, branch=lambda x: x >= 0),
    Function("fmin", 2, jnp.minimum, branch=jnp.less),
    Function("fmax", 2, jnp.maximum, branch=jnp.less),
    Function("sin", 1, jnp.sin),
    Function("cos", 1, jnp.cos),
    Function("tan", 1, jnp.tan),
    Function("asin", 1, jnp.arcsin, increasing=True),
    Function("acos", 1, jnp.arccos),
    Function("atan", 1, jnp.arctan, increasing=True),
    Function("sinh", 1, jnp.sinh, increasing=True),
    Function("cosh", 1, jnp.cosh),
    Function("tanh", 1, tanh, increasing=True),
    Function("asinh", 1, jnp.arcsinh, increasing=True),
    Function("atanh", 1, jnp.arctanh, increasing=True),
    Function("logit", 1, special.logit, increasing=True),
    Function("inv_logit", 1, inv_logit, increasing=True),
    Function("Phi", 1, special.ndtr, increasing=True),
    Function("inv_Phi", 1, special.ndtri, increasing=True),
    Function("erf", 1, special.erf, increasing=True),
    Function("erfc", 1, special.erfc),
    Function("lgamma", 1, lgamma),
    Function("lbeta", 2, lbeta),
    Function("tgamma", 1, special.gamma),
    Function("digamma", 1, digamma),
    Function("trigamma", 1, trigamma_anywhere),
    Function("code4", 3, with_own_slopes(code4), has_joints=True),
    Function("smooth_abs", 1, with_own_slopes(smooth_abs), has_joints=True),
    Function("where", 3, _where),
)

NAMED_NUMBERS = {"pi": math.pi}


def whole_power(exponent: int) -> Function:
    """Return x^n by multiplication: faster than `pow`, and every derivative exists at 0."""
    return Function(f"^{exponent}", 1, lambda x: x**exponent)
