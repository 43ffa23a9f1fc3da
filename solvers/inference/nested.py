"""Quadrature in few dimensions: trapezoid rules, nested, each centred on its conditional peak.

The nodes are evenly spaced in asinh of the distance, so a power-law tail decays exponentially,
and they run outward until the mass has faded. Replicates differ by a shift.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solvers.inference.climb import Height, Sites, climb
from solvers.inference.nodes import Nodes
from solvers.spec.fields import Floats

_KNEE = 2.0  # in widths: the spacing is nearly even up to here
_FIRST_REACH, _FURTHER = 3.4, 1.6  # in the stretched coordinate
_FARTHEST = 1400.0
_COARSEST, _FINER = 1.3, 1.5
_FIRST_DEPTH, _DEEPER = np.log(1e-5), np.log(0.1)
_RIM = np.log(3)
_SHIFT = (np.sqrt(5) - 1) / 2
_MOST_NODES = 6_000_000


def stretched(t: Floats) -> tuple[Floats, Floats]:
    """Return the distance in widths, and its derivative."""
    return _KNEE * np.sinh(t / _KNEE), np.cosh(t / _KNEE)


def unstretched(distance: Floats) -> Floats:
    return _KNEE * np.arcsinh(distance / _KNEE)


class March(NamedTuple):
    """In order of parent, and then of step."""

    sites: Sites
    parent: np.ndarray
    step: np.ndarray
    log_cell: Floats  # the parent's, times this node's share of the line
    floor: Floats  # by parent


@np.errstate(all="ignore")
def march(
    function: Height,
    sites: Sites,
    row: int,
    spacing: Floats,
    phase: Floats,
    log_cell: Floats,
    owner: np.ndarray,
    depth: Floats,
    mixed: bool = True,
) -> March:
    """Step along one coordinate until the mass is `depth` below the most of its owner's."""
    count = len(sites.x)
    ridge, held = sites.holding(row)
    width, top = ridge[:, row], np.full(owner.max() + 1, -np.inf)
    origin, parts = sites.x[:, row], []
    # Each parent has two arms, which start from it and go on from their own last nodes.
    parent, way = np.tile(np.arange(count), 2), np.repeat([1, -1], count)
    ends, slope, last = held.take(parent), (ridge / width[:, None])[parent], (way - 1) // 2 - way
    reach = np.full(2 * count, _FIRST_REACH if held.directions else _FIRST_REACH + _FURTHER)
    while len(parent):
        lengths = np.maximum(reach / spacing[parent], 2).astype(int)
        arm = np.repeat(np.arange(len(parent)), lengths)
        tips = np.cumsum(lengths) - 1
        step = last[arm] + way[arm] * (np.arange(len(arm)) - tips[arm] + lengths[arm])
        of = parent[arm]
        t = spacing[of] * (step + phase[of])
        distance, stretch = stretched(t)
        place = origin[of] + width[of] * distance
        start = ends.take(arm)
        x = start.x + (place - start.x[:, row])[:, None] * slope[arm]
        x[:, row] = place
        cell = log_cell[of] + np.log(spacing[of] * width[of] * stretch)
        floor = np.maximum(top[owner[of]], (sites.log_mass + log_cell - 3)[of]) + depth[of] - cell
        found = climb(function, start._replace(x=x), floor=floor, mixed=mixed)
        mass = found.log_mass + cell
        np.fmax.at(top, owner[of], mass)
        parts.append((found, of, step, cell))

        is_rising = mass[tips] > mass[tips - 1]
        is_open = mass[tips] > top[owner[parent]] + depth[parent] - 5 * is_rising
        is_open &= np.abs(t[tips]) < _FARTHEST
        tips = tips[is_open]
        slope = found.x[tips] - found.x[tips - 1]
        ends, slope, last = found.take(tips), slope / slope[:, row, None], step[tips]
        parent, way = parent[is_open], way[is_open]
        reach = np.maximum(_FURTHER, np.abs(t[tips]) / 4)

    found_parts, *others = zip(*parts, strict=True)
    of, step, cell = map(np.concatenate, others)
    order = np.lexsort([step, of])
    floor = top[owner] + depth
    return March(Sites.joined(found_parts).take(order), of[order], step[order], cell[order], floor)


class Nested:
    method = "quadrature"
    first_levels, slowness = (1, 0), 0.0

    def __init__(
        self, rows: Sequence[int], smallest_tail: float = 1.0, replicates: int = 3
    ) -> None:
        """`rows` are the coordinates to integrate over, the outermost first."""
        self._rows, self._depth = rows, _FIRST_DEPTH + np.log(smallest_tail)
        self.replicates = replicates if rows else 1
        self.caution = 3.0 if replicates == 2 else 1.0  # two may agree by chance

    @np.errstate(all="ignore")
    def nodes(self, function: Height, sites: Sites, levels: Sequence[int]) -> list[Nodes]:
        shape = len(levels), len(sites.x), self.replicates
        which, site, replicate = (index.ravel() for index in np.indices(shape))
        level = np.array(levels)[which]
        spacing, depth = _COARSEST / _FINER**level, self._depth + _DEEPER * np.minimum(level, 8)
        owner = np.flatnonzero(np.isfinite(sites.height[site]))
        sites, phase = sites.take(site[owner]), (replicate[owner] + 0.5) / self.replicates
        log_cell, is_rim = np.zeros(len(owner)), np.zeros(len(owner), dtype=bool)
        for row in self._rows if len(owner) else ():
            lanes = spacing[owner], phase, log_cell, owner, depth[owner]
            sites, parent, step, log_cell, floor = march(function, sites, row, *lanes)
            mass = sites.log_mass + log_cell
            is_unknown, is_sibling = np.isnan(mass), np.diff(parent) == 0
            is_rim = is_rim[parent] | (mass < floor[parent] + _RIM)
            is_rim[1:] |= is_unknown[:-1] & is_sibling
            is_rim[:-1] |= is_unknown[1:] & is_sibling
            kept = mass > floor[parent]
            # Neighbouring lines are shifted apart, so that their errors do not add up.
            phase = (2 * phase[parent] + _SHIFT * (step + 1))[kept] % 1
            sites, log_cell, is_rim = sites.take(kept), log_cell[kept], is_rim[kept]
            owner = owner[parent[kept]]
        nodes = Nodes(sites.x, sites.height + log_cell, site[owner], replicate[owner], is_rim)
        return [nodes.take(which[owner] == k) for k in range(len(levels))]

    def finer(self, level: int, excess: float, nodes: Nodes) -> int | None:
        growth = 1.2 * _FINER ** len(self._rows)
        return level + 1 if self._rows and len(nodes.x) * growth <= _MOST_NODES else None

    def diagnostics(self, nodes: Nodes) -> dict[str, float]:
        return {}
