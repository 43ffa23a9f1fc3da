"""Look along straight lines from each mode for a tail that does not decay.

The nodes show a divergence that begins within their depth. This finds one that begins beyond.
"""

import numpy as np

from solvers.inference.batch.landscapes import Landscapes, sets_of
from solvers.inference.batch.priors import Priors
from solvers.inference.climb import Sites
from solvers.inference.tails import are_far, fails_to_decay, survey_distances

_VALLEY, _FADED = 7.0, 25.0


class Screen:
    @np.errstate(all="ignore")
    def __init__(self, guide: Landscapes, modes: Sites) -> None:
        size, self._count = guide.size, len(modes.x)
        widths = modes.widths[:, :size, None]
        ridges = modes.frame[:, :size] @ modes.frame.swapaxes(1, 2) / widths**2
        # A logarithm that kept pace with a plain coordinate would soon overflow.
        ridges[..., :size] *= guide.is_bounded[:, None] == guide.is_bounded
        axes = np.broadcast_to(np.eye(size, size + 1), ridges.shape)
        headings = np.stack([axes, -axes, ridges, -ridges][: 2 + 2 * (size > 1)], axis=1)
        widths, is_log = (
            np.broadcast_to(each, headings.shape[:-1]).ravel()
            for each in (widths[:, None, :, 0], guide.is_bounded)
        )
        distances = survey_distances(widths, is_log)
        self._is_ridge = np.resize(np.repeat(np.arange(headings.shape[1]) >= 2, size), len(widths))
        self._peaks = np.repeat(modes.height, len(widths) // self._count)
        self._is_far = are_far(distances, widths, is_log)
        # Only a far step can show a level tail, by comparison with the one before.
        self._is_asked = self._is_far | np.roll(self._is_far, -1, axis=0)
        steps, lanes = np.nonzero(self._is_asked)
        origins = modes.x[lanes // (len(widths) // self._count)]
        x = origins + distances[steps, lanes, None] * headings.reshape(-1, size + 1)[lanes]
        theta, log_likelihood, log_volume = guide.placed(x)
        rises = log_likelihood + log_volume + np.log(distances[steps, lanes])
        is_live = np.isfinite(rises)
        self._is_asked[steps, lanes] = is_live
        self._rises, self._theta, self._sets = (
            rises[is_live],
            theta[:, is_live],
            sets_of(x[is_live]),
        )

    def is_suspect(self, priors: Priors) -> np.ndarray:
        masses = np.full(self._is_asked.shape, np.nan)
        masses[self._is_asked] = self._rises + priors.stand_in(self._theta, self._sets)
        with np.errstate(invalid="ignore"):
            is_level = fails_to_decay(masses, self._is_far)
            # A ridge bends, so a line that leaves it and nears it again is no sign of a level tail.
            last = masses[
                np.isfinite(masses).cumsum(axis=0).argmax(axis=0), np.arange(len(is_level))
            ]
            has_strayed = (np.fmin.reduce(masses) < last - _VALLEY) & (last < self._peaks - _FADED)
        is_level &= ~(self._is_ridge & has_strayed)
        return np.asarray(is_level.reshape(self._count, -1).any(axis=1))
