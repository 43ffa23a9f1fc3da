"""What the plots share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from solvers.spec.fields import Floats

# Okabe and Ito's colours stay distinct to colour-blind readers.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
INK, GREY = "#222222", "#8a8a8a"
PANELS = 6
_LABEL_CHARACTERS = 48
STYLE: dict[str, Any] = {
    "axes.prop_cycle": cycler(linestyle=["-", "--"]) * cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.formatter.use_mathtext": True,
    "axes.formatter.limits": (-4, 6),
    "figure.labelsize": 8,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse Type 3
    "savefig.dpi": 300,
    "svg.hashsalt": "matchprior",  # so that the same answer gives the same file
}


def plain(text: str) -> str:
    """A user's text is never read as mathematics, and cannot spoil the SVG."""
    text = "".join(c if c.isprintable() else " " for c in text)
    shortened = text if len(text) <= _LABEL_CHARACTERS else f"{text[: _LABEL_CHARACTERS - 1]}…"
    return shortened.replace("$", r"\$")


def numbers(values: Any) -> Floats:
    """An answer holds arrays or, from JSON, lists with None."""
    return np.asarray(values, dtype=float)


def panels(figure: Figure, count: int) -> list[Axes]:
    columns = count if count <= 3 else 2 + (count > 4)
    rows = math.ceil(count / columns)
    figure.set_size_inches((6, 4) if count == 1 else (3.3 * columns + 0.3, 2.7 * rows + 0.7))
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def scale_of(values: Floats) -> str:
    """An axis whose values are nearly even in the logarithm is drawn so."""
    values = np.unique(values)
    if len(values) < 3 or values[0] <= 0 or values[-1] < 20 * values[0]:
        return "linear"
    unevenness = (np.diff(x).max() / np.ptp(x) for x in (np.log(values), values))
    return "log" if next(unevenness) < next(unevenness) else "linear"


def middle_slice(axes: Mapping[str, Any], kept: int) -> tuple[list[str], tuple[Any, ...], str]:
    """Return the first axes that vary, an index that holds the rest, and their values as text."""
    names = [name for name, values in axes.items() if len(values) > 1][:kept]
    index = tuple(slice(None) if name in names else len(v) // 2 for name, v in axes.items())
    held = [f"{name} = {v[len(v) // 2]:.7g}" for name, v in axes.items() if name not in names]
    return names, index, plain(", ".join(held))


def add_note(figure: Figure, parts: Sequence[str]) -> None:
    if text := " ".join(filter(None, parts)):
        figure.supxlabel(text, x=0.01, ha="left", color="#555555", wrap=True)
