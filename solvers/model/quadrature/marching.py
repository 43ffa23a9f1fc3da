"""Integrate along every arm at once, a panel at a time.

A continuous arm is traversed in v, at the distance scale * sinh(v), so that even a power law
decays exponentially. Widths only steer, and carry no derivative.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from solvers.model.quadrature.arms import FARTHEST, OBSERVED, Arms
from solvers.model.quadrature.density import Density
from solvers.model.quadrature.panels import NODES, panel, summation_weights
from solvers.model.special import expm1
from solvers.spec.status import Status

_RUNNING = -1
_FIRST_WIDTH = 1.5
_NEGLIGIBLE = 1e-15
_LOUDEST_NOISE = 1e-6
_LOST = 1e-3
_MOST_WALLS = 14  # panels rejected for holding a value that is not a number


class _Settings(NamedTuple):
    tolerance: float  # on a panel's last Legendre coefficients, relative to the whole integral
    # The rule's degree is twice theirs, so its error is less by their decay, to at most this.
    best_discount: float
    most_panels: int


_CONTINUOUS, _DISCRETE = _Settings(1e-9, 1e-3, 150), _Settings(3e-11, 0.03, 400)


class Sums(NamedTuple):
    """For each arm, with s the vector of 1 and the scores less their offsets."""

    products: Array  # the integral of s s' times the weight
    error: Array  # of its diagonal, relative to the zone's and the observed zone's together
    status: Array


class _March(NamedTuple):
    panels: Array
    position: Array
    width: Array
    products: Array
    error: Array
    rough: Array  # the diagonal with rejected panels counted, as a measure of what is negligible
    slack: Array  # on the tolerance, which grows where rounding is all that is left to resolve
    typical: Array  # a distance at which the integrand counts
    walls: Array
    branch: Array
    status: Array


class _Nodes(NamedTuple):
    width: Array
    is_last: Array
    distance: Array
    stretch: Array  # the derivative of the distance by the panel's own coordinate
    weights: Array
    tail_factor: Array  # turns the integrand at the last node into a bound on what lies beyond


def integrate(density: Density, arms: Arms) -> Sums:
    settings = _DISCRETE if density.discrete else _CONTINUOUS
    # The integrand may be undefined on a kink itself.
    rule = panel(closed=not (density.discrete or density.kinks))
    is_endless = arms.length >= FARTHEST
    end = jnp.where(is_endless, FARTHEST, arms.length)
    end = end if density.discrete else jnp.arcsinh(end / arms.scale)
    shares = (arms.zone[:, None] == arms.zone) | (arms.zone == OBSERVED)

    def yardstick(diagonal: Array, least_spread: float = 1e-3) -> Array:
        totals = jnp.sum(jnp.where(shares, diagonal[:, None], 0), axis=2)
        # A score that is constant but for rounding must not be resolved.
        floor = jnp.concatenate([0 * totals[:1], (least_spread * arms.offsets) ** 2 * totals[:1]])
        return totals + floor + 1e-300

    def advance(march: _March) -> _March:
        place = _discrete_nodes if density.discrete else _continuous_nodes
        nodes = place(march, arms, end, rule.nodes, rule.weights)
        y = arms.start + arms.direction * nodes.distance
        height = density.log_weight(y) - arms.top
        weight = jnp.exp(height) * nodes.stretch
        scores = [
            score - offset for score, offset in zip(density.scores(y), arms.offsets, strict=True)
        ]
        factors = jnp.stack([jnp.broadcast_to(s, y.shape) for s in (1.0, *scores)])
        squares = stop_gradient(jnp.where(weight == 0, 0, weight * factors**2))
        squares = jnp.where(nodes.weights == 0, 0, squares)
        # Far out in a tail, derivatives can overflow where the values are nothing.
        counts = ~(squares <= 1e-9 * _NEGLIGIBLE * yardstick(march.rough)[:, None]).all(axis=0)
        factors = jnp.where(counts, factors, 0)
        weighted = jnp.where(counts, weight * nodes.weights, 0) * factors
        products = _sum_of_products(weighted, factors)

        nodes, height = stop_gradient((nodes, height))
        trial = stop_gradient(_diagonal(march.products + products))
        is_finite = jnp.isfinite(trial).all(axis=0)
        running = march.status == _RUNNING
        spectrum = jnp.abs(jnp.einsum("dn,knal->dkal", rule.spectrum, squares))
        last, middle = spectrum[0] + spectrum[1], spectrum[2] + spectrum[3] + 1e-300
        if density.discrete:
            last = jnp.where(nodes.width <= NODES, 0, last)
        # A panel whose sum rests on one node says nothing of the integral's size.
        is_rough = running & is_finite & (last <= trial)
        rough = jnp.where(is_rough, jnp.maximum(march.rough, trial), march.rough)
        measure = yardstick(rough)
        excess = (last / measure).max(axis=0) / (settings.tolerance * march.slack)
        is_noise = (middle < 30 * last) & (last < _LOUDEST_NOISE * squares.max(axis=1))
        is_noise = (is_noise & (last > 0.1 * settings.tolerance * march.slack * measure)).any(
            axis=0
        )
        error = last * jnp.clip(last / middle, settings.best_discount, 1)

        is_wall = ~is_finite
        if not density.discrete:
            # A density that drops to nothing has overflowed, and what lies beyond is unknown.
            matters = squares[0, :-1] > _NEGLIGIBLE * measure[0]
            is_wall |= (matters & (height[1:] == -np.inf)).any(axis=0)
        is_surveyed = nodes.distance[0] < arms.reach
        if density.horizon is not None:
            rise = height[1:] - height[:-1]
            may_hide_peak = ((rise > 8) & (height[1:] + 3 * rise > -60)).any(axis=0)
            may_hide_peak &= is_surveyed & ~(density.discrete & (nodes.width <= NODES))
            excess = jnp.where(may_hide_peak, jnp.maximum(excess, 1e4), excess)
        accepted = running & ~is_wall & (excess <= 1)

        branch = march.branch
        if density.branch is not None:
            sides = density.branch(stop_gradient(y))
            branch = jnp.where(march.position == 0, sides[NODES // 2], branch)
            error += jnp.sum(jnp.where(sides != branch, squares * nodes.weights, 0), axis=1)

        beyond = squares[:, -1] * nodes.tail_factor
        has_faded = (beyond <= _NEGLIGIBLE * measure).all(axis=0) & ~(height[-1] > height[-2])
        has_faded &= (nodes.distance[-1] >= arms.reach) & (height[-1] < arms.summit - 10)
        counted = (_diagonal(stop_gradient(products)) > 0.01 * measure).any(axis=0)
        walls = march.walls + is_wall
        status = jnp.select(
            [
                accepted & (has_faded | nodes.is_last & ~is_endless),
                accepted & nodes.is_last,
                (walls > _MOST_WALLS) & (jnp.isnan(height) | (height == -np.inf)).any(axis=0),
                (walls > _MOST_WALLS) & jnp.isinf(squares[0]).any(axis=0),
                (walls > _MOST_WALLS) | (march.panels >= settings.most_panels),
            ],
            [
                Status.OK,
                Status.NO_FINITE_INTEGRAL,
                Status.DENSITY_UNDEFINED,
                Status.NO_FINITE_INTEGRAL,
                Status.INTEGRATION_FAILED,
            ],
            _RUNNING,
        )
        growth = jnp.clip(0.9 * jnp.exp(-jnp.log(excess) / 16), 0.2, 3)
        return _March(
            panels=march.panels + 1,
            position=jnp.where(accepted, march.position + nodes.width, march.position),
            width=nodes.width * jnp.where(is_wall, 0.3, growth),
            products=jnp.where(accepted, march.products + products, march.products),
            error=jnp.where(accepted, march.error + error, march.error),
            rough=rough,
            slack=jnp.where(is_noise & (march.position > 0), 3 * march.slack, march.slack),
            typical=jnp.where(accepted & counted, nodes.distance[NODES // 3], march.typical),
            walls=walls,
            branch=branch,
            status=jnp.where(running, status, march.status),
        )

    zero, size = jnp.zeros(arms.length.shape), len(arms.offsets) + 1
    status = jnp.where(arms.length > 0, _RUNNING, Status.OK)
    status = jnp.where(
        jnp.isnan(arms.length) | ~(arms.top > -np.inf), Status.DENSITY_UNDEFINED, status
    )
    first = _March(
        panels=jnp.array(0),
        position=zero,
        width=zero + (NODES if density.discrete else _FIRST_WIDTH),
        products=jnp.zeros((size, size, *zero.shape)),
        error=jnp.zeros((size, *zero.shape)),
        rough=jnp.zeros((size, *zero.shape)),
        slack=zero + 1,
        typical=zero + np.nan,
        walls=zero,
        branch=zero.astype(int),
        status=jnp.where(arms.top == np.inf, Status.NO_FINITE_INTEGRAL, status),
    )
    done = jax.lax.while_loop(lambda march: (march.status == _RUNNING).any(), advance, first)
    measure = yardstick(stop_gradient(_diagonal(done.products)), least_spread=1e-9)
    error = done.error
    if density.rounding is not None:
        rounding = stop_gradient(density.rounding(arms.start + arms.direction * done.typical))
        error += jnp.where(done.typical > 0, rounding, 0) * _diagonal(done.products)
    error = stop_gradient(error) / measure
    is_lost = (done.status == Status.OK) & ~(error[0] < _LOST)
    return Sums(done.products, error, jnp.where(is_lost, Status.INTEGRATION_FAILED, done.status))


def _diagonal(products: Array) -> Array:
    return jnp.stack([products[index, index] for index in range(len(products))])


def _sum_of_products(weighted: Array, factors: Array) -> Array:
    return jnp.sum(weighted[:, None] * factors[None], axis=2)


def _continuous_nodes(
    march: _March, arms: Arms, end: Array, nodes: np.ndarray, weights: np.ndarray
) -> _Nodes:
    is_surveyed = arms.scale * jnp.sinh(march.position) < arms.reach
    width = jnp.where(is_surveyed, jnp.minimum(march.width, _FIRST_WIDTH), march.width)
    is_last = 1.05 * width >= end - march.position
    width = jnp.where(is_last, end - march.position, width)
    grown = expm1(march.position + width * nodes[:, None, None])
    shrunk = 1 / (1 + grown)
    distance = arms.scale / 2 * grown * (1 + shrunk)
    stretch = width * arms.scale / 2 * (1 + grown + shrunk)
    return _Nodes(width, is_last, distance, stretch, jnp.asarray(weights)[:, None, None], 1 / width)


def _discrete_nodes(
    march: _March, arms: Arms, end: Array, nodes: np.ndarray, _: np.ndarray
) -> _Nodes:
    """Sum a few outcomes one by one, and many through the smooth function that joins them."""
    remaining = end - march.position
    widest = jnp.where(march.position < arms.reach, march.position, np.inf)
    # The outcomes at an end are always summed one by one, since a pole may lie just past it.
    widest = jnp.where(end < FARTHEST, jnp.minimum(widest, 0.75 * remaining), widest)
    width = jnp.maximum(jnp.floor(jnp.minimum(march.width, widest)), NODES)
    is_last = width >= remaining
    width = jnp.where(is_last, remaining, width)
    steps = np.arange(NODES)[:, None, None]
    weights = jnp.zeros(1)
    for row in summation_weights()[::-1]:
        weights = weights / width**2 + row[:, None, None]
    is_exact = width <= NODES
    offset = jnp.where(
        is_exact, jnp.minimum(steps + 0.5, width - 0.5), width * nodes[:, None, None]
    )
    weights = jnp.where(is_exact, jnp.where(steps < width, 1 / width, 0), weights)
    tail_factor = (march.position + width) / width
    return _Nodes(width, is_last, march.position + offset, width, weights, tail_factor)
