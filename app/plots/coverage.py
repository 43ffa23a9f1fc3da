"""Coverage against its nominal level, with error bands."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from app.display import spaced
from app.plots.style import (
    INK,
    PANELS,
    add_note,
    middle_slice,
    numbers,
    panels,
    plain,
    scale_of,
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
            # A lower limit covers what is not below it, so that higher is always safer.
            is_lower, level = levels[k] < 0.5, max(levels[k], 1 - levels[k])
            lines = _draw_priors(axes, answer, (*index, k), truths, 1.0 * is_lower, is_lower)
            title = f"{100 * level:.7g}% {'lower' if is_lower else 'upper'} limit"
            axes.set(xlabel=f"true {plain(names[0])}", ylabel="coverage", xscale=scale_of(truths))
        else:
            place = tuple(k if isinstance(part, slice) else part for part in index)
            lines = _draw_priors(axes, answer, place, levels, levels)
            title = plain(f"{names[0]} = {truths[k]:.7g}") if names else ""
            axes.set(xlabel="nominal level", ylabel="chance at or below, less the level")
        nominal = axes.axhline(level if is_by_level else 0, color=INK, lw=0.8, ls=(0, (4, 2)))
        axes.set_title(", ".join(filter(None, [title, held])))
    labels = [*(_named(answer, label) for label in answer["coverage"]), "nominal"]
    handles: list[Artist] = [*lines, nominal]
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 4))
    add_note(figure, _notes(answer))


def _draw_priors(
    axes: Axes,
    answer: dict[str, Any],
    index: tuple[Any, ...],
    x: Floats,
    offset: Floats | float,
    is_turned: bool = False,
) -> list[Line2D]:
    lines, order, sign = [], np.argsort(x), -1 if is_turned else 1
    for (label, coverage), marker in zip(answer["coverage"].items(), cycle(_MARKERS)):
        if answer["method"] == "exact":
            error = numbers(answer["numerical_error"][label])[index]
        else:
            error = _STANDARD_ERRORS * numbers(answer["standard_error"][label])[index]
        covered = numbers(coverage)[index]
        y, low, high = (
            sign * (np.clip(covered + way * error, 0, 1) - offset)[order] for way in (0, -1, 1)
        )
        (line,) = axes.plot(
            x[order], y, marker=marker if len(x) <= _MARKED else None, mfc="none", ms=6
        )
        colour = line.get_color()
        if len(x) >= _BANDED:
            axes.fill_between(x[order], low, high, color=colour, alpha=0.15, linewidth=0)
        else:
            axes.vlines(x[order], low, high, color=colour)
        if failures := answer["failures"].get(label):
            low, high = sign * (numbers(failures["coverage_range"])[index].T - offset)[:, order]
            axes.vlines(x[order], low, high, color=colour, linestyle=":")
        lines.append(line)
    return lines


def _named(answer: dict[str, Any], label: str) -> str:
    prior = answer["priors"][label].get("prior")
    return f"default ({prior['kind']})" if label == "default" and prior else plain(label)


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
    return [
        f"Limits for {plain(subject)}, from {plain('; '.join(answer['design']))}.",
        how,
        ranges,
    ]
