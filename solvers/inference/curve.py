"""A distribution on a line, from the log of its density at a few uneven places."""

from functools import cached_property

import numpy as np

from solvers.spec.fields import Floats

_ORDER = 10
_WARINESS, _MOST_WARINESS = 80, 60
_SLOWEST_FALL, _EXTRAPOLATION_ERROR = 0.05, 0.1
_CELLS = 64  # in each interval, over which the log density is taken as linear
_NIL = 32.0  # how far below the smallest tail a density is no longer interpolated


def masses_at(places: Floats, logs: Floats) -> Floats:
    """Return roughly the probability that goes with each place."""
    cells = np.diff(places)
    masses = np.nan_to_num(np.exp(logs - np.nanmax(logs))) * (np.r_[0, cells] + np.r_[cells, 0])
    return np.asarray(masses / masses.sum())


class Tabulated:
    """A density on cells, with the shape (intervals, points), whose logarithm is linear in each."""

    @np.errstate(all="ignore")
    def __init__(self, places: Floats, logs: Floats, outside: Floats) -> None:
        """`outside` is the integral past each end."""
        self.places, self.logs = (np.append(a[:, :-1], a[-1, -1]) for a in (places, logs))
        self._rises = np.clip(np.nan_to_num(np.diff(logs), nan=1e-12), -700, 700)
        self._rises[np.abs(self._rises) < 1e-12] = 1e-12
        larger, fall = np.exp(np.maximum(logs[:, 1:], logs[:, :-1])), -np.abs(self._rises)
        cells = np.diff(places) * larger * np.expm1(fall) / fall
        self.intervals, self.total = cells.sum(axis=1), float(cells.sum() + outside.sum())
        self.outside = outside / self.total
        self._cells = cells.ravel() / self.total
        self._below = self.outside[0] + np.r_[0, np.cumsum(self._cells)]

    @np.errstate(all="ignore")
    def quantile(self, levels: Floats) -> Floats:
        cell = np.clip(np.searchsorted(self._below, levels) - 1, 0, len(self._cells) - 1)
        share = np.clip(np.nan_to_num((levels - self._below[cell]) / self._cells[cell]), 0, 1)
        rise = self._rises.ravel()[cell]
        within = np.clip(np.log1p(share * np.expm1(rise)) / rise, 0, 1)
        return np.asarray(self.places[cell] + within * np.diff(self.places)[cell])

    def below(self, places: Floats) -> Floats:
        cell = np.clip(np.searchsorted(self.places, places) - 1, 0, len(self._cells) - 1)
        within = np.clip((places - self.places[cell]) / np.diff(self.places)[cell], 0, 1)
        rise = self._rises.ravel()[cell]
        return np.asarray(
            self._below[cell] + self._cells[cell] * np.expm1(within * rise) / np.expm1(rise)
        )

    def density(self, places: Floats) -> Floats:
        logs = np.interp(places, self.places, np.maximum(self.logs, -1e3), np.nan, np.nan)
        return np.asarray(np.exp(logs) / self.total)


class Curve:
    """Each interval has the polynomial through the nearest places. Shorter ones give its error."""

    @np.errstate(all="ignore")
    def __init__(self, places: Floats, logs: Floats, smallest_tail: float) -> None:
        """`logs` is -inf where the density is zero, and NaN where it is not known."""
        self.places, self._is_unknown, self._peak = places, np.isnan(logs), np.nanmax(logs)
        self._logs = logs = np.where(self._is_unknown, -np.inf, logs - self._peak)
        self._is_usable = logs > np.log(smallest_tail) - _NIL
        self._fine = places[:-1, None] + np.diff(places)[:, None] * np.linspace(0, 1, _CELLS + 1)
        (long, middle, short), self._is_smooth = self._interpolated()
        self._beyond, self._is_falling = self._extrapolated()
        self._outside = self._beyond * (self._is_falling & self.is_cut_off)
        self._long, self.table = long, Tabulated(self._fine, long, self._outside)
        self.rough = Tabulated(self._fine[:, ::2], short[:, ::2], self._outside)
        last, before = np.abs(np.diff(np.exp([long, middle, short]), axis=0)).mean(axis=-1)
        # Terms that shrink slowly are the sign of a cusp, whose error is far more than they show.
        self._gaps = last + before * np.fmin(1 + _WARINESS * (last / before) ** 2, _MOST_WARINESS)

    @cached_property
    def masses(self) -> Floats:
        return masses_at(self.places, self._logs)

    @property
    def total(self) -> float:
        return float(self.table.total * np.exp(self._peak))

    @property
    def known_range(self) -> Floats:
        """That of the places at which the density is interpolated."""
        smooth = np.flatnonzero(self._is_smooth)
        return self.places[[smooth[0], smooth[-1] + 1]]

    def tilted(self, changes: Floats) -> Tabulated:
        """Return the table with these changes in the logs at the places."""
        logs = self._long + np.interp(self._fine, self.places, changes)
        return Tabulated(self._fine, logs, self._outside)

    @cached_property
    def interval_errors(self) -> Floats:
        # A stretch with no values, between two with some, may hold as much as they suggest.
        known = self.places[~self._is_unknown], np.maximum(self._logs[~self._is_unknown], -1e3)
        guess = np.interp(self.places, *known, -np.inf, -np.inf)
        widths, ends = np.diff(self.places), np.exp(np.maximum(guess[1:], guess[:-1]))
        errors = np.maximum(
            self._gaps * widths, np.abs(self.table.intervals - self.rough.intervals)
        )
        return np.asarray(np.where(self._is_smooth, errors, ends * widths) / self.table.total)

    @property
    def end_errors(self) -> Floats:
        return np.asarray(
            (self._beyond - (1 - _EXTRAPOLATION_ERROR) * self._outside) / self.table.total
        )

    def _extrapolated(self) -> tuple[Floats, np.ndarray]:
        """Return the integral past each end of what is known, and whether it is falling there."""
        known = np.flatnonzero(~self._is_unknown)
        places, logs = self.places[known], np.maximum(self._logs[known], -1e3)
        steps = np.array([0.2, -0.2])
        falls = (np.interp(places[[0, -1]] + steps, places, logs) - logs[[0, -1]]) / np.abs(steps)
        return np.exp(logs[[0, -1]]) / np.maximum(falls, 1e-3), falls > _SLOWEST_FALL

    @property
    def is_cut_off(self) -> np.ndarray:
        """Whether the density cannot be computed past each end."""
        return self._is_unknown[[0, -1]]

    @property
    def is_edge(self) -> np.ndarray:
        """Whether the density has a value at just one end of each interval."""
        return np.asarray(np.isfinite(self._logs[1:]) != np.isfinite(self._logs[:-1]))

    def _interpolated(self) -> tuple[Floats, np.ndarray]:
        places, logs, first = self.places, self._logs, np.arange(len(self.places) - 1)
        run = np.cumsum(~self._is_usable)
        near = first[:, None] + np.arange(2 - _ORDER, _ORDER)
        inside = np.clip(near, 0, len(places) - 1)
        is_member = (near == inside) & self._is_usable[inside] & (run[inside] == run[first, None])
        is_member &= (self._is_usable[:-1] & self._is_usable[1:])[:, None]
        middle = self._fine[:, _CELLS // 2, None]
        distance = np.where(is_member, np.abs(places[inside] - middle), np.inf)
        nearest = np.take_along_axis(inside, np.argsort(distance, axis=1)[:, :_ORDER], axis=1)
        count = np.minimum(is_member.sum(axis=1), _ORDER)[:, None]

        x, differences = places[nearest], logs[nearest]
        sums, product = np.zeros((3, *self._fine.shape)), np.ones(self._fine.shape)
        lengths = np.maximum(count - np.array([0, 2, 4])[:, None, None], 2)
        for k in range(_ORDER):
            sums += np.where(k < np.minimum(lengths, count), differences[:, :1] * product, 0)
            differences = np.diff(differences) / (x[:, k + 1 :] - x[:, : _ORDER - k - 1])
            product = product * (self._fine - x[:, k, None])
        # At an edge, or where a polynomial runs wild, a chord holds the place until it is halved.
        ends = np.maximum(logs, -1e3)
        chord = ends[:-1, None] + np.diff(ends)[:, None] * np.linspace(0, 1, _CELLS + 1)
        is_smooth = (count[:, 0] > 4) & (np.ptp(sums, axis=0).max(axis=1) < 1)
        return np.where(is_smooth[:, None], sums, chord), is_smooth
