"""A posterior or a predictive density, with its limits."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from app.display import shown_beside, spaced
from app.plots.style import COLOURS, INK, PANELS, add_note, numbers, panels, plain
from solvers.spec.fields import Floats

_LEVELS, _DIGITS = 5, 3
_MARGIN = 0.75  # of the limits' span: the most that is shown of a tail beyond them
_LOG_RANGE = 1e3  # a density that spans this factor is drawn per decade


def draw_limits(figure: Figure, answer: dict[str, Any]) -> None:
    subjects = answer.get("interest", answer.get("observation"))
    listed = subjects[:PANELS] if isinstance(subjects, list) else [f"{subjects}"]
    for k, (axes, subject) in enumerate(zip(panels(figure, len(listed)), listed, strict=True)):
        index = (k,) if isinstance(subjects, list) else ()
        _draw_one(axes, answer, index)
        axes.set_xlabel(plain(subject if "interest" in answer else f"the next {subject}"))
    add_note(figure, [f"Prior: {answer['prior']['kind']}."])


def _draw_one(axes: Axes, answer: dict[str, Any], index: tuple[int, ...]) -> None:
    at, density = (numbers(answer["marginal"][field])[index] for field in ("at", "density"))
    order = np.argsort(at)[: np.isfinite(at).sum()]
    at, density = at[order], density[order]
    quantiles, (low, high) = (numbers(answer[field])[index] for field in ("quantiles", "interval"))
    shown = partial(shown_beside, float(numbers(answer["spread"])[index]), digits=_DIGITS)
    kind = "posterior" if "interest" in answer else "predictive"
    is_count = kind == "predictive" and all((x == np.round(x)).all() for x in (at, quantiles))
    interval = f"{100 * answer['confidence']:g}% interval, {shown(low)} to {shown(high)}"
    if is_count:
        is_inside = (low <= at) & (at <= high)
        axes.bar(at[is_inside], density[is_inside], color=COLOURS[0], alpha=0.45, label=interval)
        axes.bar(at[~is_inside], density[~is_inside], color="#cccccc")
        axes.set_ylabel("probability")
    else:
        axes.set_ylabel(f"{kind} density")
        if _is_wide(at, density):
            density = density * at * np.log(10)
            axes.set(xscale="log", ylabel=f"{kind} probability per decade")
        inside = np.unique(np.clip(at, low, high))
        heights = np.interp(inside, at, density)
        axes.fill_between(inside, heights, color=COLOURS[0], alpha=0.2, lw=0, label=interval)
        axes.plot(at, density, color=COLOURS[0])
    top = float(np.fmax.reduce(density, initial=0)) or 1
    for k in spaced(len(quantiles), _LEVELS):
        label = f"{100 * answer['levels'][k]:g}%: {shown(quantiles[k])}"
        axes.vlines(quantiles[k], 0, 1.05 * top, color=INK, linewidth=0.7, linestyle=(0, (4, 2)))
        axes.text(quantiles[k], 1.07 * top, label, rotation=90, ha="center", va="bottom", size=8)
    axes.set_ylim(0, 1.42 * top)
    first, last = min(low, quantiles.min()), max(high, quantiles.max())
    if axes.get_xscale() == "linear" and first < last:
        (left, right), margin = axes.get_xlim(), _MARGIN * (last - first)
        axes.set_xlim(max(left, first - margin), min(right, last + margin))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)


def _is_wide(at: Floats, density: Floats) -> bool:
    """Whether a long upper tail would squeeze the peak against the edge."""
    peak = at[np.nan_to_num(density * at).argmax()]
    return bool(at[0] > 0 and at[-1] > _LOG_RANGE * at[0] and at[-1] > 20 * peak)
