"""BlackJAX's NUTS, judged by ArviZ, for a posterior that no product of profiles resembles."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from solvers.inference.climb import Height, Sites
from solvers.inference.landscape import Landscape, Place
from solvers.inference.nodes import RANDOM_CAUTION, RANDOM_REPLICATES, Nodes, Unreliable
from solvers.model.programs import in_parallel
from solvers.priors.prior import LogDensity
from solvers.spec.fields import Floats

_WARM_UP, _ROUND = 600, 500  # iterations of each chain
_ACCEPTANCE = 0.9
_HIGHEST_LEVEL = 5
_LARGEST_R_HAT, _FEWEST_EFFECTIVE = 1.01, 400


class Chains:
    """A rule for one site. Each level doubles the length of the same chains."""

    method, replicates = "NUTS", RANDOM_REPLICATES
    caution = RANDOM_CAUTION
    first_levels, slowness = (2, 2), 2.0

    def __init__(self, guide: Landscape, modes: Sites, seed: int) -> None:
        self._centre, self._frame = modes.x[0], modes.frame[0]
        self._shared = (self._centre, self._frame, guide.inputs, *guide.shared)
        place = Place(guide.sample.likelihood)
        is_reverse = _has_reverse_gradient(place, guide.density, self._shared)
        warm_up, self._advance = _programs(place, guide.density, is_reverse)
        random = np.random.default_rng(seed)
        # Chains start at every peak, so that R-hat shows whether they mix.
        peaks = np.linalg.solve(self._frame, (modes.x - self._centre).T).T
        starts = peaks[np.arange(self.replicates) % len(peaks)]
        moved = starts + random.normal(size=starts.shape)
        is_inside = np.isfinite(guide(self._centre + moved @ self._frame.T))
        starts = np.where(is_inside[:, None], moved, starts)
        self._keys = jax.random.split(jax.random.key(seed), self.replicates)
        self._states = in_parallel(
            lambda k: jax.block_until_ready(warm_up(self._keys[k], starts[k], self._shared)),
            range(self.replicates),
        )
        self._rounds: list[Floats] = []
        self._divergences = 0

    def nodes(self, function: Height, sites: Sites, levels: Sequence[int]) -> list[Nodes]:
        while len(self._rounds) < 2 ** max(levels):
            self._rounds.append(np.array(in_parallel(self._one_round, range(self.replicates))))
            if self._divergences:
                raise Unreliable(f"NUTS had {self._divergences} divergent transition(s)")
        return list(map(self._nodes, levels))

    def finer(self, level: int, excess: float, nodes: Nodes) -> int | None:
        is_hopeless = level + np.log2(excess) > _HIGHEST_LEVEL + 1
        return None if is_hopeless or level == _HIGHEST_LEVEL else level + 1

    def diagnostics(self, nodes: Nodes) -> dict[str, float]:
        from arviz_stats.base import array_stats  # slow to import, and seldom needed

        draws = np.moveaxis(np.concatenate(self._rounds, axis=1) @ self._frame.T, -1, 0)
        r_hat = float(array_stats.rhat(draws).max())
        sizes = [array_stats.ess(draws), array_stats.ess(draws, method="tail", prob=(0.05, 0.95))]
        weights = np.exp(nodes.log_weight - nodes.log_weight.max())
        effective = float(np.min(sizes) * weights.mean() ** 2 / (weights**2).mean())
        if not (r_hat <= _LARGEST_R_HAT and effective >= _FEWEST_EFFECTIVE):
            raise Unreliable(
                f"NUTS had an R-hat of {r_hat:.3f} and {effective:.0f} effective draws"
            )
        return {"r_hat": r_hat, "effective_size": effective, "divergences": self._divergences}

    def _one_round(self, chain: int) -> Floats:
        key = jax.random.fold_in(self._keys[chain], len(self._rounds))
        self._states[chain], draws, diverged = self._advance(key, self._states[chain], self._shared)
        self._divergences += int(diverged)
        return np.asarray(draws)

    def _nodes(self, level: int) -> Nodes:
        draws = np.concatenate(self._rounds[: 2**level], axis=1)
        x = self._centre + draws.reshape(-1, draws.shape[-1]) @ self._frame.T
        chain, zeros = np.repeat(np.arange(len(draws)), draws.shape[1]), np.zeros(len(x))
        return Nodes(x, zeros, zeros.astype(int), chain, zeros.astype(bool))


def _log_density(place: Place, density: LogDensity, shared: Any, z: Array) -> Array:
    centre, frame, inputs, *placing = shared
    theta, log_likelihood, log_volume = place((centre + frame @ z)[:, None], *placing)
    prior = density(theta, inputs, 1.0)
    return jnp.where(prior.status == 0, log_likelihood + log_volume + prior.value, -np.inf)[0]


def _has_reverse_gradient(place: Place, density: LogDensity, shared: Any) -> bool:
    """It has none through a quadrature's loop, and NaN through a branch that is not taken."""
    try:
        return bool(jnp.isfinite(_reverse_gradient(place, density)(shared, 0 * shared[0])).all())
    except ValueError:
        return False


@lru_cache(maxsize=8)
def _reverse_gradient(place: Place, density: LogDensity) -> Callable[[Any, Floats], Array]:
    return jax.jit(jax.grad(partial(_log_density, place, density), argnums=1))


@lru_cache(maxsize=8)
def _programs(place: Place, density: LogDensity, is_reverse: bool) -> tuple[Any, Any]:
    import blackjax  # slow to import, and seldom needed

    def target(shared: Any) -> Callable[[Array], Array]:
        function = partial(_log_density, place, density, shared)
        if is_reverse:
            return function
        forward = jax.custom_jvp(lambda z: function(z))
        forward.defjvps(lambda tangent, _, z: jax.jacfwd(function)(z) @ tangent)
        return forward

    def warm_up(key: Array, start: Array, shared: Any) -> Any:
        adaptation = blackjax.window_adaptation(
            blackjax.nuts, target(shared), target_acceptance_rate=_ACCEPTANCE
        )
        return tuple(adaptation.run(key, start, _WARM_UP)[0])

    def advance(key: Array, chain: Any, shared: Any) -> tuple[Any, Array, Array]:
        state, tuning = chain
        kernel = blackjax.nuts(target(shared), **tuning)

        def step(state: Any, key: Array) -> tuple[Any, Any]:
            state, info = kernel.step(key, state)
            return state, (state.position, info.is_divergent)

        state, records = jax.lax.scan(step, state, jax.random.split(key, _ROUND))
        return (state, tuning), records[0], records[1].sum()

    return jax.jit(warm_up), jax.jit(advance)
