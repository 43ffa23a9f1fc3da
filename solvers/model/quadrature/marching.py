"""Integrate along every arm at once, a panel at a time, each as wide as its error allows.

Widths only steer, and carry no derivative. The factors are 1, the scores, and the products of any
pairs of scores that are asked for. The integrands are the weight times two factors. Those with one
factor squared, "the diagonal", are the ones whose error is watched.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.model.quadrature.arms import FARTHEST, OBSERVED, Arms
from solvers.model.quadrature.density import Density
from solvers.model.quadrature.panels import NODES, Nodes, panels_for
from solvers.spec.status import Status

LEAST_MASS = 1e-270  # times a tolerance it must not be subnormal, which XLA takes for zero
_RUNNING = -1
_NEGLIGIBLE = 1e-15
_LOUDEST_NOISE = 1e-6
_LOST = 1e-3
_MOST_WALLS = 14  # panels rejected for holding a value that is not a number


class Log(NamedTuple):
    """Each arm's steps in order, on a first axis. A rejected step adds nothing."""

    positions: Array  # where the step ended, and infinite past the last
    parts: Array  # the integrals over it of the weight, and of the weight times each score


class Sums(NamedTuple):
    """For each arm, with s the vector of factors, and the scores less their offsets."""

    products: Array  # the integral of s s' times the weight
    error: Array  # of its diagonal, relative to the arm's zone and the observed zone together
    status: Array
    steps: Array
    positions: Array  # where each arm ended
    log: Log | None


class _March(NamedTuple):
    panels: Array
    position: Array
    width: Array
    products: Array
    error: Array
    rough: Array  # the diagonal with rejected panels counted, as a measure of what is negligible
    slack: Array  # on the tolerance, which grows where rounding is all that is left to resolve
    typical: Array  # a distance at which the integrands count
    walls: Array
    branch: Array
    status: Array
    log: Log | None


def integrate(
    density: Density, arms: Arms, pairs: Sequence[tuple[int, int]], depth: Array | None = None
) -> Sums:
    """With a `depth`, keep a log, and give each tail of that probability all its digits."""
    marcher = _Marcher(density, arms, pairs, depth)

    def is_unfinished(march: _March) -> Array:
        """A lane ends with the first of its arms to fail."""
        return (_some(march.status == _RUNNING) & _every(march.status <= Status.OK)).any()

    done = jax.lax.while_loop(is_unfinished, marcher.advance, marcher.set_out())
    error, sizes = stop_gradient((done.error, diagonal(done.products)))
    if density.rounding is not None:
        rounding = stop_gradient(density.rounding(arms.start + arms.direction * done.typical))
        error += jnp.where(done.typical > 0, rounding, 0) * sizes
    error /= marcher.yardstick(sizes, least_spread=1e-9)
    is_lost = (done.status == Status.OK) & ~_every(error < _LOST)
    status = jnp.where(is_lost, Status.INTEGRATION_FAILED, done.status)
    return Sums(done.products, error, status, done.panels, done.position, done.log)


class _Marcher:
    def __init__(
        self, density: Density, arms: Arms, pairs: Sequence[tuple[int, int]], depth: Array | None
    ) -> None:
        self._density, self._arms, self._pairs, self._depth = density, arms, pairs, depth
        self._panels = panels_for(density, arms)

    def set_out(self) -> _March:
        arms, zero = self._arms, jnp.zeros(self._arms.length.shape)
        size = 1 + len(arms.offsets) + len(self._pairs)
        status = jnp.where(arms.length > 0, _RUNNING, Status.OK)
        is_undefined = jnp.isnan(arms.length) | ~(arms.top > -np.inf)
        status = jnp.where(is_undefined, Status.DENSITY_UNDEFINED, status)
        steps = self._panels.most + 2
        log = Log(jnp.full((steps, *zero.shape), np.inf), jnp.zeros((steps, size, *zero.shape)))
        return _March(
            panels=jnp.array(0),
            position=zero,
            width=zero + self._panels.first_width,
            products=jnp.zeros((size, size, *zero.shape)),
            error=jnp.zeros((size, *zero.shape)),
            rough=jnp.zeros((size, *zero.shape)),
            slack=zero + 1,
            typical=zero + np.nan,
            walls=zero,
            branch=zero.astype(int),
            status=jnp.where(arms.top == np.inf, Status.NO_FINITE_INTEGRAL, status),
            log=None if self._depth is None else log,
        )

    def yardstick(self, sizes: Array, least_spread: float = 1e-3) -> Array:
        """Return what each arm's error is measured against: its zone, and the observed zone."""
        zone, offsets = self._arms.zone, self._arms.offsets
        totals = sum(
            jnp.where((zone == other) | (other == OBSERVED), sizes[:, arm, None], 0)
            for arm, other in enumerate(zone)
        )
        # A score that is constant but for rounding must not be resolved.
        floors = (least_spread * offsets) ** 2
        products = [(floors[a] * floors[b])[None] for a, b in self._pairs]
        floors = jnp.concatenate([jnp.zeros_like(floors[:1]), floors, *products])
        return totals + floors * jnp.asarray(totals)[0] + LEAST_MASS

    def advance(self, march: _March) -> _March:
        density, arms, panels = self._density, self._arms, self._panels
        nodes = panels.place(march.position, march.width)
        y = arms.start + arms.direction * nodes.distance
        height = density.log_weight(y) - arms.top
        squares, products = self._integrals(y, height, nodes, march.rough)

        # A log must follow an arm's end as it moves.
        stride = nodes.width if march.log else stop_gradient(nodes.width)
        nodes, y, height, added = stop_gradient((nodes, y, height, diagonal(products)))
        running, trial = march.status == _RUNNING, stop_gradient(diagonal(march.products)) + added
        spectra = jnp.abs(jnp.stack([jnp.tensordot(panels.spectrum, s, 1) for s in squares], 1))
        last = jnp.where(nodes.is_exact, 0, spectra[0] + spectra[1])
        middle = spectra[2] + spectra[3] + 1e-300
        is_finite = _every(jnp.isfinite(trial))
        # A panel whose sum rests on one node says nothing of the integral's size.
        is_rough = running & is_finite & (last <= trial)
        rough = jnp.where(is_rough, jnp.maximum(march.rough, trial), march.rough)
        measure = self.yardstick(rough)
        least = self._deepened(measure)
        own = measure if self._depth is None else jnp.minimum(measure, least + added)
        excesses = last / (panels.tolerance * march.slack * own)
        is_noise = _some((middle < 30 * last) & (last < _LOUDEST_NOISE * added) & (excesses > 0.1))
        excess = reduce(jnp.maximum, excesses)
        if density.horizon is not None:
            is_surveyed = (nodes.distance[0] < arms.reach) & ~nodes.is_exact
            excess += jnp.where(is_surveyed & _may_hide_peak(height), 1e4, 0)
        is_wall = ~is_finite
        if density.horizon is not None and not density.discrete:
            # A density that drops to nothing has overflowed, and what lies beyond is unknown.
            is_wall |= _some((squares[0][:-1] > _NEGLIGIBLE * least[0]) & (height[1:] == -np.inf))
        accepted = running & ~is_wall & (excess <= 1)

        error, branch = last * jnp.clip(last / middle, panels.best_discount, 1), march.branch
        if not density.discrete:
            # A break with no anchor may move, and the derivative would then miss far more.
            is_break = (middle < 30 * last) & (march.position > 0) & ~nodes.is_last
            error = jnp.where(is_break, error / jnp.minimum(nodes.width, 1), error)
        if density.branch is not None:
            sides = density.branch(y)
            branch = jnp.where(march.position == 0, sides[NODES // 2], branch)
            astray = jnp.where(sides != branch, nodes.weights, 0)
            error += jnp.stack([jnp.sum(astray * square, axis=0) for square in squares])
        if self._depth is not None:
            error *= measure / own

        # One outcome may be impossible where its neighbours are not.
        ends = [square.max(axis=0) if density.discrete else square[-1] for square in squares]
        beyond = jnp.stack(ends) * nodes.tail_factor
        has_faded = _every(beyond <= _NEGLIGIBLE * least) & (nodes.distance[-1] >= arms.reach)
        has_faded &= ~(height[-1] > height[-2]) & (height[-1] < arms.summit - 10)
        walls = march.walls + is_wall
        status = jnp.where(march.panels >= panels.most, Status.INTEGRATION_FAILED, _RUNNING)
        cause = jnp.where(trial[0] == np.inf, Status.NO_FINITE_INTEGRAL, Status.DENSITY_UNDEFINED)
        status = jnp.where(walls > _MOST_WALLS, cause, status)
        ending = jnp.where(arms.length < FARTHEST, Status.OK, Status.NO_FINITE_INTEGRAL)
        status = jnp.where(accepted & nodes.is_last, ending, status)
        status = jnp.where(accepted & has_faded, Status.OK, status)

        growth = jnp.clip(0.9 * jax.lax.rsqrt(jnp.sqrt(jnp.sqrt(jnp.sqrt(excess)))), 0.2, 3)
        is_typical = accepted & _some(added > 0.01 * measure)
        position = jnp.where(accepted, march.position + stride, march.position)
        log = march.log and Log(
            march.log.positions.at[march.panels].set(position),
            march.log.parts.at[march.panels].set(jnp.where(accepted, products[0], 0)),
        )
        return _March(
            panels=march.panels + 1,
            position=position,
            width=nodes.width * jnp.where(is_wall, 0.3, growth),
            products=jnp.where(accepted, march.products + products, march.products),
            error=jnp.where(accepted, march.error + error, march.error),
            rough=rough,
            slack=jnp.where(is_noise & (march.position > 0), 3 * march.slack, march.slack),
            typical=jnp.where(is_typical, nodes.distance[NODES // 3], march.typical),
            walls=walls,
            branch=branch,
            status=jnp.where(running, status, march.status),
            log=log,
        )

    def _deepened(self, measure: Array) -> Array:
        return measure if self._depth is None else self._depth * measure + LEAST_MASS

    def _integrals(
        self, y: Array, height: Array, nodes: Nodes, rough: Array
    ) -> tuple[list[Array], Array]:
        """Return the diagonal's integrands at the nodes, and all the integrals over the panel."""
        root = jnp.exp(height / 2) * jnp.sqrt(nodes.stretch)
        scores = list(map(jnp.subtract, self._density.scores(y), self._arms.offsets, strict=True))
        factors = [root, *(root * score for score in scores)]
        factors += [factors[1 + a] * scores[b] for a, b in self._pairs]
        is_nil = (root == 0) | (nodes.weights == 0)
        squares = stop_gradient([jnp.where(is_nil, 0, factor**2) for factor in factors])
        # Far out in a tail, derivatives can overflow where the values are nothing.
        least = 1e-9 * _NEGLIGIBLE * self._deepened(self.yardstick(rough))
        is_nil = reduce(jnp.logical_and, map(jnp.less_equal, squares, least, strict=True))
        kept = jnp.stack([jnp.where(is_nil, 0, factor) for factor in factors])
        return list(stop_gradient(kept) ** 2), _gram(kept, stop_gradient(nodes.weights))


def _inner(left: Array, right: Array, weights: Array) -> Array:
    return (left[:, None] * (right * weights)).sum(axis=2)


@jax.custom_jvp
def _gram(factors: Array, weights: Array) -> Array:
    """Return the weighted sums of products. By symmetry, their derivative takes half the work."""
    return _inner(factors, factors, weights)


@_gram.defjvp
def _gram_slope(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    half = _inner(tangents[0], *primals)
    return _gram(*primals), half + half.swapaxes(0, 1)


def diagonal(products: Array) -> Array:
    return jnp.stack([products[index, index] for index in range(len(products))])


def _may_hide_peak(height: Array) -> Array:
    """Return whether the log weight climbs so fast that a peak could lie between two nodes."""
    rise = height[1:] - height[:-1]
    return _some((rise > 8) & (height[1:] + 3 * rise > -60))


# Written out, since XLA does not vectorise a short reduction on a CPU.
def _some(flags: Array) -> Array:
    return reduce(jnp.logical_or, jnp.unstack(flags))


def _every(flags: Array) -> Array:
    return ~_some(~flags)
