"""Coverage against its nominal level, with error bands."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from app.plots.style import (
    INK,
    PANELS,
    add_note,
    middle_slice,
    numbers,
    panels,
    plain,
    scale_of,
    spaced,
)
from solvers.spec.fields import Floats

_BANDED, _MARKED = 2, 25  # points, for a band in place of a bar, and for markers
_MARKERS = "os^Dv"  # hollow, since priors often agree exactly
_STANDARD_ERRORS = 2


def draw_coverage(figure: Figure, answer: dict[str, Any]) -> None:
    """With a few levels, each has a panel along the truth. With more, each true value has one."""
    levels, (names, index, held) = numbers(answer["levels"]), middle_slice(answer["axes"], kept=1)
    truths = numbers(answer["axes"][names[0]]) if names else np.zeros(1)
    is_by_level = bool(names) and len(levels) <= PANELS
    chosen = range(len(levels)) if is_by_level else spaced(len(truths), PANELS)
    for axes, k in zip(panels(figure, len(chosen)), chosen, strict=True):
        if is_by_level:
            lines = _draw_priors(axes, answer, (*index, k), truths, 0)
            title = f"{100 * levels[k]:g}% limit"
            axes.set(xlabel=f"true {plain(names[0])}", ylabel="coverage", xscale=scale_of(truths))
        else:
            place = tuple(k if isinstance(part, slice) else part for part in index)
            lines = _draw_priors(axes, answer, place, levels, levels)
            title = plain(f"{names[0]} = {truths[k]:.4g}") if names else ""
            axes.set(xlabel="nominal level", ylabel="coverage less the level")
        nominal = axes.axhline(levels[k] if is_by_level else 0, color=INK, lw=0.8, ls=(0, (4, 2)))
        axes.set_title(", ".join(filter(None, [title, held])))
    labels = [*map(plain, answer["coverage"]), "nominal"]
    handles: list[Artist] = [*lines, nominal]
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 4))
    add_note(figure, _notes(answer))


def _draw_priors(
    axes: Axes, answer: dict[str, Any], index: tuple[Any, ...], x: Floats, offset: Floats | float
) -> list[Line2D]:
    lines, order = [], np.argsort(x)
    for (label, coverage), marker in zip(answer["coverage"].items(), cycle(_MARKERS)):
        if answer["method"] == "exact":
            error = numbers(answer["numerical_error"][label])[index][order]
        else:
            error = _STANDARD_ERRORS * numbers(answer["standard_error"][label])[index][order]
        y = (numbers(coverage)[index] - offset)[order]
        (line,) = axes.plot(
            x[order], y, marker=marker if len(x) <= _MARKED else None, mfc="none", ms=6
        )
        colour = line.get_color()
        if len(x) >= _BANDED:
            axes.fill_between(x[order], y - error, y + error, color=colour, alpha=0.2, linewidth=0)
        else:
            axes.vlines(x[order], y - error, y + error, color=colour)
        if failures := answer["failures"].get(label):
            low, high = (numbers(failures["coverage_range"])[index].T - offset)[:, order]
            axes.vlines(x[order], low, high, color=colour, linestyle=":")
        lines.append(line)
    return lines


def _notes(answer: dict[str, Any]) -> list[str]:
    subject = (
        answer["subject"] if answer["target"] == "interest" else f"the next {answer['subject']}"
    )
    how = "Exact, with bands for the numerical error."
    if answer["method"] == "simulation":
        how = (
            f"From {answer['replicates']:,} data sets at each point, with bands of "
            f"±{_STANDARD_ERRORS} standard errors."
        )
    ranges = "Dotted bars span what data sets with no limit leave open." * bool(answer["failures"])
    return [f"The chance that {plain(subject)} lies at or below its limit.", how, ranges]
