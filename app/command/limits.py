"""Limits from data, as text for the terminal."""

from typing import Any

import numpy as np
from rich.console import Console

from app.command.text import new_table
from app.display import shown_beside

_DIGITS_OF_SPREAD = 4  # the error, a thousandth of it, is then in the last one
_ELEMENTS = 12


def print_limits(answer: dict[str, Any], console: Console) -> None:
    subjects = answer.get("interest", answer.get("observation"))
    if isinstance(subjects, list):
        for index, subject in enumerate(subjects):
            _print_one(answer, (index,), subject, console)
    else:
        _print_one(answer, (), str(subjects), console)
    estimates = (f"{name} = {_estimate(value)}" for name, value in answer["mle"].items())
    figures = dict(answer["diagnostics"])
    method, tolerance = figures.pop("method"), figures.pop("tolerance")
    del figures["share_without_prior"]  # where it matters, a warning gives it
    others = "".join(f", {name} {value:.4g}" for name, value in figures.items() if value)
    console.print(f"Data: {'; '.join(map(_observed, answer['observed'].items()))}")
    console.print(f"MLE: {', '.join(estimates)}")
    console.print(f"Method: {method}, to a tolerance of {tolerance:g}{others}")
    if "draws" in answer:
        console.print("For the draws, use --json, or --output with .json or .npz.")


def _print_one(
    answer: dict[str, Any], index: tuple[int, ...], subject: str, console: Console
) -> None:
    def part(holder: dict[str, Any], field: str) -> np.ndarray:
        return np.asarray(np.asarray(holder[field], dtype=float)[index])

    spread, share = float(part(answer, "spread")), f"{100 * answer['confidence']:.10g}%"

    def shown(value: float) -> str:
        return shown_beside(spread, value, _DIGITS_OF_SPREAD)

    def spans(ends: Any) -> str:
        return " and ".join(
            f"{shown(low)} to {shown(high)}" for low, high in np.reshape(ends, (-1, 2))
        )

    kind = "Posterior of" if "interest" in answer else "Prediction of the next"
    estimate = (
        f", whose MLE is {_estimate(part(answer, 'interest_mle'))}" if "interest" in answer else ""
    )
    console.print(f"{kind} {subject}{estimate}")
    others = {"plug-in": answer["plug_in"]} if "plug_in" in answer else {}
    others |= {
        label: other
        for label, other in answer.get("sensitivity", {}).items()
        if "quantiles" in other
    }
    table = new_table("level", "quantile", "error", *others, "")
    for row, level in enumerate(answer["levels"]):
        value, *rest = (
            shown(part(holder, "quantiles")[row]) for holder in (answer, *others.values())
        )
        table.add_row(
            f"{level:.10g}",
            value,
            f"{part(answer, 'quantile_errors')[row]:.1g}",
            *rest,
            _meaning(level),
        )
    console.print(table)
    console.print(f"{share} interval: {spans(part(answer, 'interval'))}")
    for label, other in others.items():
        console.print(f"  {label}: {spans(part(other, 'interval'))}")
    if len(answer.get("region", [])):
        console.print(f"{share} region of highest density: {spans(answer['region'])}")
        if len(answer.get("plug_in", {}).get("region", [])):
            console.print(f"  plug-in: {spans(answer['plug_in']['region'])}")
    for label, other in answer.get("sensitivity", {}).items():
        if "detail" in other:
            console.print(f"No limits under {label} ({other['code']}): {other['detail']}")


def _meaning(level: float) -> str:
    side = "upper" if level > 0.5 else "lower"
    return "median" if level == 0.5 else f"{100 * max(level, 1 - level):.10g}% {side} limit"


def _observed(entry: tuple[str, dict[str, int]]) -> str:
    name, counts = entry
    sides = (
        f", {n:,} {side}-censored"
        for side in ("right", "left")
        if (n := counts[f"{side}_censored"])
    )
    return f"{counts['values']:,} of {name}{''.join(sides)}"


def _estimate(value: Any) -> str:
    values = np.asarray(value, dtype=float)
    texts = ["undefined" if np.isnan(each) else f"{each:.6g}" for each in values.flat[:_ELEMENTS]]
    return f"[{', '.join(texts)}{', ...' * (values.size > _ELEMENTS)}]" if values.ndim else texts[0]
