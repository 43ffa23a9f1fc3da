"""HistFactory's default interpolations. They take NumPy or JAX arrays."""

from typing import Any


def code4(alpha: Any, lo: Any, hi: Any) -> Any:
    """Return hi^α above 1 and lo^−α below −1, joined by the sextic that is 1 at 0 and C² at ±1."""
    xp = alpha.__array_namespace__()
    up, down = xp.log(hi), xp.log(lo)
    # The value, slope and curvature at 1 of the even part, and then of the odd part.
    e0, e1, e2 = (hi + lo) / 2 - 1, (hi * up + lo * down) / 2, (hi * up**2 + lo * down**2) / 2
    o0, o1, o2 = (hi - lo) / 2, (hi * up - lo * down) / 2, (hi * up**2 - lo * down**2) / 2
    x = xp.where(xp.abs(alpha) < 1, alpha, 0)
    y = x * x
    even = 24 * e0 - 9 * e1 + e2 + y * (14 * e1 - 24 * e0 - 2 * e2 + y * (8 * e0 - 5 * e1 + e2))
    odd = 15 * o0 - 7 * o1 + o2 + y * (10 * o1 - 10 * o0 - 2 * o2 + y * (3 * o0 - 3 * o1 + o2))
    outer = xp.exp(alpha * xp.where(alpha > 0, up, -down))
    return xp.where(xp.abs(alpha) < 1, 1 + (x * odd + y * even) / 8, outer)


def smooth_abs(alpha: Any) -> Any:
    """Return |α| beyond ±1, joined by the sextic that is 0 at 0 and C² at ±1: that of code4p."""
    xp = alpha.__array_namespace__()
    y = xp.where(xp.abs(alpha) < 1, alpha, 0) ** 2
    return xp.where(xp.abs(alpha) < 1, y * (15 + y * (3 * y - 10)) / 8, xp.abs(alpha))
