import jax
import numpy as np
import pytest

from solvers.notebook import LogPrior
from tests.helpers import NORMAL, assert_close, on, prior


def test_a_transported_prior_has_the_value_and_the_gradient_of_its_closed_form():
    """Carried from sigma = 1, this boundary gives 1 / sigma times a function of mu."""
    function = LogPrior(
        {"model": NORMAL, "interest": "sigma", "prior": on("sigma = 1", "exp(-mu^2)")}
    )
    value, slopes = jax.value_and_grad(lambda at: function(**at))({"mu": 0.5, "sigma": 2.0})
    assert_close(value, -0.25 - np.log(2))
    assert_close([slopes["mu"], slopes["sigma"]], [-1, -0.5], 1e-5)
    many = jax.vmap(function)(mu=np.zeros(3), sigma=np.array([1, 4, -1.0]))
    assert_close(many, [0, -np.log(4), np.nan])


def test_with_data_it_is_the_posteriors_prior_and_has_no_slope_where_it_has_no_value():
    function = LogPrior({"model": NORMAL, "interest": "mu", "data": {"x": [11, 12, 16]}})
    assert function.prior.reference["mu"] == 13
    exact = prior(NORMAL, "mu", function.prior.model_dump(), grid={"mu": 1, "sigma": [1, 3]})
    assert_close(function(mu=1, sigma=3) - function(mu=1, sigma=1), np.diff(exact.log_prior)[0])
    assert_close(jax.hessian(lambda sigma: function(mu=0, sigma=sigma))(2.0), 0.25)
    assert np.isnan(jax.grad(lambda sigma: function(mu=0, sigma=sigma))(-1.0))
    with pytest.raises(TypeError, match="sigma"):
        function(mu=1)
