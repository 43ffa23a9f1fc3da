"""Brackets of any depth at a few probes, by finite differences, each with its measured error.

Nested autodiff would compile anew for every bracket, at a cost that triples with each level.
This needs only the compiled fields, and loses about two digits a level.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from solvers.equations.brackets import FlowAt, Word, brackets
from solvers.equations.field import Flow, length
from solvers.model.space import Bounds
from solvers.model.special import ROUNDING
from solvers.spec.fields import Floats
from solvers.spec.status import Status

_WEIGHTS = np.array([4 / 5, -1 / 5, 4 / 105, -1 / 280])  # central, of eighth order
_OFFSETS = np.arange(1, len(_WEIGHTS) + 1) * np.array([[1.0], [-1.0]])
# Fields count as straight over a reach, which is about a tenth of the scale on which they vary.
_BEND, _SCALE_PER_REACH = 0.01, 10
_REACHES = 2.0 ** np.r_[-40:-8:2, -8:8, 8:24:2, 24:100:6]
_REACH_IF_FLAT = 1e6
_STEPS = 0.35 * 0.6 ** np.arange(5)  # in reaches


class Row(NamedTuple):
    """One field at each probe. Lengths are those that the information gives."""

    velocity: Floats  # (parameters, probes), in coordinates in which the information is 1
    divergence: Floats
    velocity_floor: Floats  # what numerical error could explain
    divergence_floor: Floats
    # The length and the defect that it could have had, given how fast the fields vary.
    natural_length: Floats
    natural_defect: Floats


class Sampler:
    """A criterion's fields and their brackets, at some probes."""

    @np.errstate(all="ignore")
    def __init__(self, fields: FlowAt, probes: Floats, information: Floats, bounds: Bounds) -> None:
        """`information` has the shape (parameters, parameters, probes)."""
        self._fields, self._probes, self._bounds = fields, probes, bounds
        self._here = here = fields(probes)
        self.spread = here.spread
        scaled = np.moveaxis(information * here.spread * here.spread[:, None], -1, 0)
        self._roots = np.linalg.cholesky(scaled)
        reach = self._reach()
        to_bound = np.minimum(probes - bounds.lower, bounds.upper - probes)
        self._unit = np.minimum(reach * here.spread, to_bound / _SCALE_PER_REACH)
        self.scale = _SCALE_PER_REACH * reach
        self._lengths = self._length(here.velocity)

    @staticmethod
    def evaluations(word: Word) -> int:
        """Return roughly how often a bracket evaluates the fields, for each probe."""
        return len(_STEPS) * int((1 + _OFFSETS.size) ** (len(word) - 1))

    def rows(self, words: Sequence[Word]) -> dict[Word, Row]:
        """Shallow words share their stencils. A deep one is cheaper alone, with its own."""
        shallow = [word for word in words if len(word) <= 2]
        batches = [shallow] * bool(shallow) + [[word] for word in words if len(word) > 2]
        return {word: row for batch in batches for word, row in self._rows(batch).items()}

    @np.errstate(all="ignore")
    def _rows(self, words: Sequence[Word]) -> dict[Word, Row]:
        """Try several steps, and keep the one that differs least from its two neighbours."""
        is_exact = max(map(len, words)) == 1
        trials = [
            brackets(self._smooth, words, partial(self._differentiate, step), self._probes)
            for step in (_STEPS[:1] if is_exact else _STEPS)
        ] * (3 if is_exact else 1)
        velocity, divergence, *sizes = (np.stack([t[k] for t in trials]) for k in range(4))
        gaps = self._length(np.diff(velocity, axis=0)), np.abs(np.diff(divergence, axis=0))
        errors = [np.maximum(gap[1:], gap[:-1]) for gap in gaps]
        best = np.nan_to_num(errors[0] + self.scale * errors[1], nan=np.inf).argmin(axis=0)

        def chosen(by_step: Floats) -> Floats:
            index = best[None, :, None] if by_step.ndim == 4 else best[None]
            return np.take_along_axis(by_step, index, axis=0)[0]

        values = [chosen(part[1:-1]) for part in (velocity, divergence, *sizes)]
        measured = zip(words, *values, *map(chosen, errors), strict=True)
        return {word: self._row(word, *parts) for word, *parts in measured}

    def _row(self, word: Word, *measured: Floats) -> Row:
        """Add to the scatter between steps the error that the fields have at every step alike."""
        velocity, divergence, size, divergence_size, velocity_error, divergence_error = measured
        here, letters = self._here, list(word)
        noise = here.noise + 4 * ROUNDING
        own = self._length(velocity)
        size = np.maximum(size, own)
        if len(word) > 1:
            noise = noise * (here.velocity_size / self._lengths)[letters].sum(axis=0)
            size += self._lengths[letters].prod(axis=0) / self.scale ** (len(word) - 1)
        velocity_floor = velocity_error + noise * size
        divergence_floor = divergence_error + noise * divergence_size + velocity_floor / self.scale

        # Crooked coordinates shorten the scale, but must not make a coarse floor look fine.
        rate = np.minimum(1 / self.scale, 1)
        natural = (
            self._lengths[letters].prod(axis=0) * rate ** (len(word) - 1) if word[1:] else rate
        )
        is_exactly_zero = (own == 0) & (divergence == 0) & (velocity_error == 0)
        # Where all the fields vanish, nothing varies that could set a scale.
        natural = np.where(is_exactly_zero | here.vanishes.all(), np.inf, np.maximum(own, natural))
        floors = velocity_floor, divergence_floor
        return Row(self._whitened(velocity), divergence, *floors, natural, natural * rate)

    def in_parameters(self, row: Row) -> Floats:
        """Return a row's velocity in the model's own coordinates."""
        return self.spread * np.linalg.solve(self._roots.mT, row.velocity.T[..., None])[..., 0].T

    def _whitened(self, velocity: Floats) -> Floats:
        return np.einsum("zij,...iz->...jz", self._roots, velocity / self.spread)

    def _length(self, velocity: Floats) -> Floats:
        return np.linalg.norm(self._whitened(velocity), axis=-2)

    def _tiled(self, per_probe: np.ndarray, theta: Floats) -> np.ndarray:
        """In every batch of points, the probe that each belongs to varies fastest."""
        return np.tile(per_probe, theta.shape[-1] // self._probes.shape[-1])

    def _smooth(self, theta: Floats) -> Flow:
        """Return the fields, with NaN where no smooth path is known to lead from the probe."""
        inside = ((theta > self._bounds.lower) & (theta < self._bounds.upper)).all(axis=0)
        flow = self._fields(np.where(inside, theta, self._tiled(self._probes, theta)))
        same_side = flow.branch == self._tiled(self._here.branch, theta)
        poison = np.where(inside & same_side & (flow.status == Status.OK), 0, np.nan)
        return flow._replace(velocity=flow.velocity + poison, divergence=flow.divergence + poison)

    def _differentiate(
        self, step: float, fields: FlowAt, theta: Floats, directions: Floats
    ) -> tuple[Floats, Floats]:
        speed = length(directions, self._tiled(self._unit, theta))
        time = step / np.where(speed == 0, 1, speed)
        moves = _OFFSETS[..., None, None, None] * (directions * time[:, None])
        velocity, divergence = (
            np.tensordot(_WEIGHTS, part[0] - part[1], 1) for part in _around(fields, theta, moves)
        )
        return velocity / time[:, None, None], divergence / time[:, None]

    def _reach(self) -> Floats:
        """Return how many spreads each probe can move along the fields before they bend."""
        here = self._here
        lengths = length(here.velocity, here.spread)
        headings = here.velocity / np.where(lengths == 0, 1, lengths)[:, None]
        moves = np.multiply.outer([_REACHES, -_REACHES], headings)
        ahead, behind = _around(self._smooth, self._probes, moves)[0]
        bends = length(ahead + behind - 2 * here.velocity, here.spread)
        is_straight = bends <= _BEND * lengths + 1e3 * here.noise * here.velocity_size
        count = np.logical_and.accumulate(is_straight.all(axis=(1, 2))).sum(axis=0)
        return np.where(count < len(_REACHES), _REACHES[np.maximum(count - 1, 0)], _REACH_IF_FLAT)


def _around(fields: FlowAt, theta: Floats, moves: Floats) -> list[Floats]:
    """Return the velocities and divergences at moved points, after the moves' leading axes."""
    *leading, size, count = moves.shape
    flow = fields(np.moveaxis(theta + moves, -2, 0).reshape(size, -1))
    return [
        np.moveaxis(part.reshape(*part.shape[:-1], -1, count), -2, 0).reshape(
            *leading, *part.shape[:-1], count
        )
        for part in flow[:2]
    ]
