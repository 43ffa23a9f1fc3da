"""Values that carry their error and their status."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from solvers.spec.fields import Floats
from solvers.spec.status import Status

_TIGHTENING = 50
TIGHTEST = 1e-13


class Estimates(NamedTuple):
    """NumPy or JAX arrays, with the points last. A value counts only where its status is OK."""

    value: Any
    error: Any
    status: Any
    foot: Any = None  # (parameters, points), where a characteristic was followed

    @staticmethod
    def blank(count: int) -> Estimates:
        return Estimates(np.empty(count), np.empty(count), np.empty(count, dtype=np.int8))

    @staticmethod
    def joined(parts: Sequence[Estimates]) -> Estimates:
        if len(parts) == 1:
            return parts[0]
        columns = zip(*parts, strict=True)
        return Estimates(*(None if c[0] is None else np.concatenate(c, axis=-1) for c in columns))

    def put(self, positions: Any, part: Estimates) -> None:
        for whole, piece in zip(self, part, strict=True):
            if whole is not None:
                whole[..., positions] = piece

    def plus(self, other: Estimates) -> Estimates:
        status = first_failure(self.status, other.status)
        return Estimates(self.value + other.value, self.error + other.error, status, self.foot)

    def within(self, tolerance: Any) -> Estimates:
        """Return these with NaN, and a cause, wherever the value is not known to be good."""
        xp = self.value.__array_namespace__()
        good = xp.isfinite(self.value) & (self.error <= tolerance)
        good = good.all(axis=tuple(range(good.ndim - 1)))
        status = first_failure(self.status, xp.where(good, Status.OK, Status.TOLERANCE_NOT_MET))
        value, error, foot = (
            None if array is None else xp.where(status == Status.OK, array, xp.nan)
            for array in (self.value, self.error, self.foot)
        )
        return Estimates(value, error, status, foot)


Attempt = Callable[[Floats, float], Estimates]  # at columns of theta, aiming for some error


def first_failure(status: Any, *later: Any) -> Any:
    xp = status.__array_namespace__()
    for other in later:
        status = xp.where(status == Status.OK, other, status)
    return status


def refined(
    attempt: Attempt,
    theta: Floats,
    tolerance: float,
    tightening: float = _TIGHTENING,
    tightest: float = TIGHTEST,
) -> Estimates:
    """Repeat an attempt, more tightly each time, at the points that are not yet in tolerance."""
    estimates, aim = attempt(theta, tolerance).within(tolerance), tolerance
    while aim > tightest:
        again = np.flatnonzero(estimates.status == Status.TOLERANCE_NOT_MET)
        if not again.size:
            break
        aim = max(aim / tightening, tightest)
        estimates.put(again, attempt(theta[:, again], aim).within(tolerance))
    return estimates
