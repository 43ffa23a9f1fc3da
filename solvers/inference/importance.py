"""Importance sampling on scrambled Sobol points, for more dimensions than quadrature can take.

The proposal is a product, along triangular axes, of the density's own profile on each axis. Given
the interest, a model's blocks are independent and each has axes of its own, so this integrates
them apart. An axis of a bounded parameter may also rescale the later ones, as a scale does.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from solvers.inference.climb import MANY_DIRECTIONS, Height, Sites, heights
from solvers.inference.nested import stretched
from solvers.inference.nodes import RANDOM_CAUTION, RANDOM_REPLICATES, Nodes, Unreliable
from solvers.spec.fields import Floats

_FIRST_POINTS = 32  # in each replicate
_PER_LEVEL, _GAIN_PER_LEVEL = 2, 1.5
_MOST_NUMBERS = 60_000_000
# Where each profile is found, and where it is tabulated, in the stretched coordinate.
_PLACES = np.linspace(-7, 7, 25), np.linspace(-7, 7, 481)
_ROUGH_PLACES = np.array([-7, -3.6, -2.2, -1.1, 0, 1.1, 2.2, 3.6, 7]), np.linspace(-7, 7, 113)
_NUMBERS_AT_ONCE = 2**19
_SCORES = np.linspace(-6.5, 6.5, 131)  # of a standard normal, at which each map is tabulated
_LEAN = 1.5  # in widths: where the rescaling is measured
_FEW_SCALES = 4  # in a large model, more bounded parameters than these are not taken for scales
_LARGEST_K, _FEWEST_EFFECTIVE = 0.7, 100


class Importance:
    method, replicates = "importance sampling", RANDOM_REPLICATES
    caution = RANDOM_CAUTION
    slowness = 1.5

    def __init__(
        self,
        rows: Sequence[int],
        is_bounded: np.ndarray,
        seed: int,
        is_rough: bool = False,
        is_sparing: bool = False,
    ) -> None:
        """`rows` are the coordinates to integrate over, the bounded ones first."""
        self._rows, self._scales, self._seed = list(rows), int(is_bounded[rows].sum()), seed
        self._is_large = len(rows) > MANY_DIRECTIONS
        self._profile, self._fine = _ROUGH_PLACES if is_rough or self._is_large else _PLACES
        # Where each value of a prior is dear, a few show whether more are needed.
        self._is_sparing = is_sparing
        self.first_levels = (1 if self._is_large else 3, -4 if is_sparing else 0)

    @np.errstate(all="ignore")
    def nodes(self, function: Height, sites: Sites, levels: Sequence[int]) -> list[Nodes]:
        counts = [int(_FIRST_POINTS * _PER_LEVEL**level) for level in levels]
        scores = _scores(len(self._rows), self.replicates, max(counts), self._seed)
        if self._is_sparing:  # mirrored pairs cancel what is linear, which so few points would not
            half = scores[: len(scores) // 2].reshape(-1, 1, self.replicates, len(self._rows))
            scores = np.concatenate([half, -half], axis=1).reshape(scores.shape)
        knots = np.clip((scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0]), 0, len(_SCORES) - 1.001)
        below, axes = knots.astype(int), np.arange(len(self._rows))
        log_normal = -(scores**2).sum(axis=1) / 2 - len(axes) * np.log(2 * np.pi) / 2
        replicate = np.arange(len(scores)) % self.replicates

        alive = np.flatnonzero(np.isfinite(sites.height))
        sites = sites.take(alive)
        frames = self._triangular(sites.frame)
        rescaling = self._rescaling(function, sites, frames)
        tables = self._tables(function, sites, frames, rescaling)
        parts: list[list[Nodes]] = [[] for _ in levels]
        stride = max(1, _NUMBERS_AT_ONCE // scores.size)
        for lanes in (slice(start, start + stride) for start in range(0, len(alive), stride)):
            gaps = np.diff(tables[lanes])
            z = tables[lanes][:, axes, below] + (knots - below) * gaps[:, axes, below]
            log_scales = z[..., : self._scales] @ rescaling[lanes]
            z[..., self._scales :] *= np.exp(log_scales)
            x = sites.x[lanes, None] + z @ frames[lanes]
            log_cell = np.log(gaps / (_SCORES[1] - _SCORES[0]))[:, axes, below].sum(axis=2)
            log_cell += log_scales.sum(axis=2) + sites.log_volume[lanes, None] - log_normal
            logs = heights(function, x) + log_cell
            # A point with no value counts as a typical one, all of which is error.
            if (is_rim := np.isnan(logs)).any():
                logs = np.where(is_rim, np.median(np.fmax(logs, -np.inf), 1, keepdims=True), logs)
            for part, count in zip(parts, counts, strict=True):
                at = np.nonzero(logs[:, : count * self.replicates] > -np.inf)
                weights, site = logs[at] - np.log(count), alive[lanes][at[0]]
                part.append(Nodes(x[at], weights, site, replicate[at[1]], is_rim[at]))
        return list(map(Nodes.joined, parts))

    def finer(self, level: int, excess: float, nodes: Nodes) -> int | None:
        steps = max(1, int(np.ceil(np.log(min(excess, 1e6)) / np.log(_GAIN_PER_LEVEL))))
        # The error often falls faster than it must, so a hopeful step is taken first.
        is_affordable = nodes.x.size * _PER_LEVEL ** (2 * steps / 3) <= _MOST_NUMBERS
        room = int(np.log(_MOST_NUMBERS / nodes.x.size) / np.log(_PER_LEVEL))
        return level + min(steps, 2, room) if is_affordable and room > 0 else None

    def diagnostics(self, nodes: Nodes) -> dict[str, float]:
        from arviz_stats.base import array_stats  # slow to import, and seldom needed

        weights = np.exp(nodes.log_weight - nodes.log_weight.max())
        effective = weights.sum() ** 2 / (weights**2).sum()
        if effective < _FEWEST_EFFECTIVE:
            raise Unreliable(f"the importance weights amount to only {effective:.0f} points")
        # Weights that are all but equal have no tail to fit.
        if weights.mean() > 0.1:
            return {"effective_size": effective}
        k = float(array_stats.pareto_khat(weights[None], tail="right", r_eff=1))
        if not k <= _LARGEST_K:
            raise Unreliable(f"the importance weights have a Pareto k of {k:.2f}")
        return {"effective_size": effective, "pareto_k": k}

    def _triangular(self, frame: Floats) -> Floats:
        """Return axes, in rows, of which each moves no earlier coordinate."""
        turn = np.linalg.qr(frame[:, self._rows].swapaxes(1, 2))[0]
        return (frame @ turn).swapaxes(1, 2)

    def _rescaling(self, function: Height, sites: Sites, frames: Floats) -> Floats:
        """Return how the log width along each unbounded axis grows along each bounded one."""
        scales, others = frames[:, : self._scales], frames[:, self._scales :]
        if not (scales.size and others.size) or (self._is_large and self._scales > _FEW_SCALES):
            return np.zeros((len(frames), scales.shape[1], others.shape[1]))
        rates, stride = [], max(1, _NUMBERS_AT_ONCE // (scales[0].size * others.shape[1]))
        for lanes in (slice(start, start + stride) for start in range(0, len(frames), stride)):
            leans = _LEAN * np.stack([scales[lanes], -scales[lanes]])
            centres, moves = (sites.x[lanes, None] + leans)[..., None, :], others[lanes, None]
            ahead, behind = (heights(function, centres + sign * moves) for sign in (1, -1))
            logs = np.log(2 * heights(function, centres) - ahead - behind)
            rates.append((logs[1] - logs[0]) / (4 * _LEAN))
        return np.clip(np.nan_to_num(np.concatenate(rates), posinf=0, neginf=0), -2, 2)

    def _tables(self, function: Height, sites: Sites, frames: Floats, rescaling: Floats) -> Floats:
        """Return the distance along each axis that goes with each normal score."""
        from scipy.interpolate import PchipInterpolator  # slow to import, and seldom needed

        z, (fine, stretch) = stretched(self._profile)[0], stretched(self._fine)
        profiles = heights(function, sites.x[:, None, None] + z[:, None] * frames[:, :, None])
        profiles[:, : self._scales] += rescaling.sum(axis=2)[..., None] * z
        profiles = np.nan_to_num(profiles, nan=-np.inf, neginf=-1e300)
        falls = np.sqrt(np.clip(profiles.max(axis=2, keepdims=True) - profiles + 1, 1, 1e3))
        falls = PchipInterpolator(self._profile, falls, axis=2)(self._fine) ** 2
        # A marginal has heavier tails than a profile, and an edge may move with the other axes.
        temper = 1 - min(0.25, 0.4 / np.sqrt(len(self._rows)))
        density = np.exp(-temper * falls) + 1e-5 / (1 + fine**2) ** 2
        cells = (density * stretch)[..., 1:] + (density * stretch)[..., :-1]
        sums = np.cumsum(np.insert(cells, 0, 0, axis=2), axis=2)
        rows = (sums / sums[..., -1:]).reshape(-1, len(fine))
        chances = ndtr(_SCORES)
        tables = np.array([np.interp(chances, row, fine) for row in rows])
        return tables.reshape(*sums.shape[:2], -1)


@lru_cache(maxsize=4)
def _scores(size: int, replicates: int, count: int, seed: int) -> Floats:
    """Return normal points with the replicates interleaved, so that a level is a prefix."""
    from scipy.stats import qmc  # slow to import, and seldom needed

    seeds = np.random.SeedSequence(seed).spawn(replicates)
    each = [qmc.Sobol(size, rng=np.random.default_rng(own)).random(count) for own in seeds]
    return ndtri(np.clip(np.stack(each, axis=1).reshape(-1, size), 1e-10, 1 - 1e-10))
