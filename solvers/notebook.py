"""A prior as a JAX function, for a notebook or for a sampler of your own."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from solvers.inference.fit import Fit
from solvers.model.build import build_model
from solvers.model.likelihood.sample import read_sample
from solvers.priors.prepare import prepare_prior
from solvers.spec.requests import PriorOfDataRequest
from solvers.spec.validation import validate


class LogPrior:
    """Call it with each parameter by name. It is NaN wherever `/v1/prior` has no value.

    It is open to `jit`, `vmap`, `grad` and `hessian`. With `data` in the request, it is the prior
    that `posterior` uses.
    """

    def __init__(self, request: Mapping[str, Any]) -> None:
        read = validate(PriorOfDataRequest, dict(request))
        if read.data is None:
            model = build_model(read.model)
        else:
            model = Fit(read_sample(read.model, read.data, read.censored)).model
        prior = prepare_prior(read.prior.for_tolerance(read.tolerance), model, read.interest)
        self.prior, self.shapes = prior.spec, model.space.shapes
        self.warnings = [*(read.workspace.warnings if read.workspace else []), *prior.warnings]

        def value(theta: Array) -> Array:
            found = prior.log_density(theta[:, None], read.tolerance).value[0]
            return jnp.asarray(found)

        # The solver's loops have only forward derivatives, so the gradient is found by those.
        def rule(at: tuple[Array], change: tuple[Array]) -> tuple[Array, Array]:
            slopes, found = jax.jacfwd(lambda theta: (value(theta),) * 2, has_aux=True)(*at)
            return found, jnp.where(jnp.isnan(found), jnp.nan, slopes) @ change[0]

        differentiable = jax.custom_jvp(value)
        differentiable.defjvp(rule)
        self._function = jax.jit(differentiable)

    def __call__(self, /, **parameters: ArrayLike) -> Array:
        given = {name: jnp.asarray(value, dtype=float) for name, value in parameters.items()}
        if {name: value.shape for name, value in given.items()} != self.shapes:
            raise TypeError(f"Give one point, with these names and shapes: {self.shapes}")
        return self._function(jnp.concatenate([given[name].ravel() for name in self.shapes]))
