"""A coverage study, as text for the terminal."""

from typing import Any

import numpy as np
from rich.console import Console

from app.command.text import new_table
from app.display import spaced

_TRUTHS, _LEVELS = 6, 9


def print_coverage(answer: dict[str, Any], console: Console) -> None:
    axes, levels, labels = answer["axes"], answer["levels"], list(answer["coverage"])
    subject = (
        answer["subject"] if answer["target"] == "interest" else f"the next {answer['subject']}"
    )
    design = "; ".join(answer["design"])
    how = "exactly, over the listed data sets"
    if answer["method"] == "simulation":
        how = f"from {answer['replicates']:,} data sets at each true value, seed {answer['seed']}"
    console.print(f"Chance that {subject} lies at or below each limit, {how}.")
    console.print(f"A lower limit covers with 1 minus that. Each data set: {design}.")
    error = "a bound on the error" if answer["method"] == "exact" else "the standard error"
    ranges = " [The range that unanswered data sets leave.]" * bool(answer["failures"])
    console.print(f"After ± is {error}. (What the asymptotic expansion predicts.){ranges}")
    places = list(np.ndindex(*map(len, axes.values())))
    rows, shown = spaced(len(levels), _LEVELS), [places[k] for k in spaced(len(places), _TRUTHS)]
    for place in shown:
        if axes:
            pairs = zip(axes.items(), place, strict=True)
            console.print(f"\nAt {', '.join(f'{name} = {v[k]:g}' for (name, v), k in pairs)}")
        table = new_table("level", *(text for label in labels for text in (label, "median limit")))
        for row in rows:
            cells = (text for label in labels for text in _cells(answer, label, (*place, row)))
            table.add_row(f"{levels[row]:g}", *cells)
        cells = (text for k in labels for text in (_measured(answer, "interval_", k, place), ""))
        table.add_row(f"{100 * answer['confidence']:g}% interval", *cells)
        console.print(table)
    if len(shown) < len(places) or len(rows) < len(levels):
        console.print(
            f"These are {len(shown)} of {len(places):,} true values, and {len(rows)} of "
            f"{len(levels)} levels. For all, use --json, or --output with .csv."
        )


def print_unanswered(answer: dict[str, Any], console: Console) -> None:
    for label, failures in answer["failures"].items():
        for code, cause in failures["causes"].items():
            console.print(
                f"No limits under {label} for {cause['count']:,} data set(s) ({code}), such as "
                f"{str(cause['example'])[:200]}: {cause['detail']}"
            )


def _cells(answer: dict[str, Any], label: str, at: tuple[int, ...]) -> tuple[str, str]:
    predicted = answer["levels"][at[-1]] + _value(answer["predicted_error"][label], at)
    median = _value(answer["median_limit"][label], at)
    expected = "" if np.isnan(predicted) else f" ({predicted:.4f})"
    return _measured(answer, "", label, at) + expected, "none" if np.isnan(
        median
    ) else f"{median:.6g}"


def _measured(answer: dict[str, Any], prefix: str, label: str, at: tuple[int, ...]) -> str:
    kind = "numerical_error" if answer["method"] == "exact" else "standard_error"
    value, error = (_value(answer[prefix + name][label], at) for name in ("coverage", kind))
    text = f"{value:.4f} ± {error:.4f}"
    if failures := answer["failures"].get(label):
        low, high = (_value(failures[f"{prefix}coverage_range"], (*at, end)) for end in (0, 1))
        text += f" [{low:.4f} to {high:.4f}]" * bool(high - low >= 5e-5)
    return text


def _value(array: Any, at: tuple[int, ...]) -> float:
    return float(np.asarray(array, dtype=float)[at])
