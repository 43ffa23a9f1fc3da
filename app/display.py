"""How much of an answer to show, in a summary or a plot."""

import math

import numpy as np


def shown_beside(spread: float, value: float, digits: int) -> str:
    """Give `digits` of the spread, however far the value is from zero."""
    extra = math.ceil(math.log10(abs(value) / spread)) if math.inf > abs(value) > spread > 0 else 0
    return f"{value:.{min(digits + max(extra, 1), 17)}g}"


def spaced(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()
