"""The special functions keep their digits, and so do their derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from solvers.model.special import lbeta, lgamma, log_rising, trigamma, trigamma_drop


def slope(function):
    return lambda x: jax.jvp(function, (jnp.asarray(x),), (jnp.ones_like(x),))[1]


def test_trigamma_and_its_derivative_are_exact_to_rounding():
    x = np.geomspace(1e-6, 1e9, 200)
    np.testing.assert_allclose(trigamma(x), special.polygamma(1, x), rtol=2e-15)
    np.testing.assert_allclose(slope(trigamma)(x), special.polygamma(2, x), rtol=1e-14)


def test_lgamma_and_its_derivatives_hold_on_both_sides_of_zero():
    x = np.array([-3.3, -0.5, 1e-9, 0.2, 1, 2, 40, 1e40])
    np.testing.assert_allclose(lgamma(x), special.gammaln(x), 1e-14, 1e-14)
    np.testing.assert_allclose(slope(lgamma)(x), special.digamma(x), 1e-14, 1e-14)
    assert (lgamma(np.array([-2.0, 0.0])) == np.inf).all()
    np.testing.assert_allclose(slope(slope(lgamma))(x), special.polygamma(1, x), rtol=1e-13)


def test_differences_of_gamma_functions_do_not_cancel():
    """For a whole step each is a finite sum."""
    a = np.geomspace(1e-3, 1e12, 50)
    terms = a + np.arange(3)[:, None]
    np.testing.assert_allclose(log_rising(a, 3.0), np.log(terms).sum(axis=0), 1e-14, 1e-14)
    np.testing.assert_allclose(slope(lambda a: log_rising(a, 3.0))(a), (1 / terms).sum(0), 1e-13)
    np.testing.assert_allclose(trigamma_drop(a, 3.0), (terms**-2).sum(axis=0), 1e-14)
    np.testing.assert_allclose(lbeta(a, 1.0), -np.log(a), 1e-14, 1e-14)
