"""Readable text for the terminal."""

import json
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

_LINE = 84
_ROWS = 12
_MATRICES = 3


def print_summary(answer: dict[str, Any], console: Console) -> None:
    """Print an answer's document, which may hold arrays or, from a server, lists."""
    if "information" in answer:
        _print_matrices(answer, console)
    else:
        _print_values(answer, "log_prior" if "log_prior" in answer else "residual", console)
    print_notes(answer, console)


def print_notes(answer: dict[str, Any], console: Console) -> None:
    """Print what a reader must know besides the values."""
    if "prior" in answer:
        console.print(_describe_prior(answer["prior"]))
    for cause, failure in answer.get("failures", {}).items():
        console.print(
            f"No value at {failure['count']:,} point(s), such as {_point(failure['example'])} "
            f"({cause}). {failure['detail']} {failure['remedy']}"
        )
    for warning in answer.get("warnings", []):
        console.print(f"Warning: {warning}")


def pretty_request(value: Any, indent: str = "") -> str:
    """Write JSON for editing: whatever fits on a line stays on one."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + "  "
    if len(indent + flat) <= _LINE or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        lines = [inner + pretty_request(item, inner) for item in value]
    else:
        lines = [f"{inner}{json.dumps(k)}: {pretty_request(v, inner)}" for k, v in value.items()]
    return "\n".join([flat[0], ",\n".join(lines), indent + flat[-1]])


def _describe_prior(prior: dict[str, Any]) -> str:
    text = f"Prior: {prior['kind']}"
    if boundary := prior.get("boundary"):
        surface = boundary.get("surface")
        where = f"on {surface}" if surface else "everywhere, since that solves the equation"
        text += f", equal to {boundary['value']} {where}"
    return f"{text}\nReference: {_point(prior['reference'])}"


def _point(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in values.items())


def _location(axes: dict[str, Any], index: tuple[Any, ...]) -> dict[str, str]:
    if not axes:
        return {"point": str(index[0] if index else 0)}
    return {name: f"{axis[i]:.6g}" for (name, axis), i in zip(axes.items(), index, strict=True)}


def _sample(shape: tuple[int, ...], most: int) -> list[tuple[Any, ...]]:
    """Return the indices of a few points, evenly spread in flat order."""
    size = int(np.prod(shape))
    return [
        np.unravel_index(i, shape) for i in np.linspace(0, size - 1, min(size, most), dtype=int)
    ]


def _number(value: float) -> str:
    return "null" if np.isnan(value) else f"{value:.7g}"


def _print_values(answer: dict[str, Any], field: str, console: Console) -> None:
    values = np.asarray(answer[field], dtype=float)
    low, high = (_number(f.reduce(values, axis=None)) for f in (np.fmin, np.fmax))
    error = answer["error_estimate"]
    spread = f"from {low} to {high}, with an estimated error of at most {error:.1e}"
    console.print(f"{field} at {values.size:,} point(s): {'all null' if low == 'null' else spread}")
    indices = _sample(values.shape, _ROWS)
    table = _table(*_location(answer["axes"], indices[0]), field)
    for index in indices:
        table.add_row(*_location(answer["axes"], index).values(), _number(values[index]))
    console.print(table)
    _note_omissions(len(indices), values.size, console)


def _print_matrices(answer: dict[str, Any], console: Console) -> None:
    matrices, labels = np.asarray(answer["information"], dtype=float), answer["parameters"]
    indices = _sample(matrices.shape[:-2], _MATRICES)
    for index in indices:
        where = ", ".join(f"{k} = {v}" for k, v in _location(answer["axes"], index).items())
        console.print(f"Information at {where}")
        table = _table("", *labels[:_ROWS])
        for label, row in zip(labels[:_ROWS], matrices[index], strict=False):
            table.add_row(label, *map(_number, row[:_ROWS]))
        console.print(table)
    if len(labels) > _ROWS:
        console.print(f"Showing the first {_ROWS} of {len(labels)} parameters.")
    _note_omissions(len(indices), matrices[..., 0, 0].size, console)


def _table(*headings: str) -> Table:
    table = Table(box=None)
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _note_omissions(shown: int, total: int, console: Console) -> None:
    if shown < total:
        console.print(f"Showing {shown} of {total:,} points. For all, use --output or --json.")
