"""A quantity over a grid: a curve, a few curves, or a heat map."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from app.display import spaced
from app.plots.style import (
    GREY,
    PANELS,
    add_note,
    middle_slice,
    numbers,
    panels,
    plain,
    scale_of,
)
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats

_CURVES, _MARKED = 6, 25
_MOST_CELLS, _MOST_POINTS = 600, 5000  # along one axis of a map, and of a curve
_LEAST_RANGE = 1e-6  # or rounding would look like structure
Range = tuple[float, float]


def draw_prior(figure: Figure, answer: dict[str, Any]) -> None:
    label = "log prior, up to a constant"
    (axes,), notes = _draw(figure, answer, {"": numbers(answer["log_prior"])}, label, "viridis")
    prior, curves = answer["prior"], answer.get("characteristics")
    surface = prior.get("boundary", {}).get("surface")
    if isinstance(surface, str):
        notes.append(f"The boundary is {plain(surface)}.")
    if curves and axes.collections:
        x, y = (numbers(values).T for values in curves["along"].values())
        edge = [withStroke(linewidth=1.6, foreground="black", alpha=0.35)]
        axes.plot(x, y, "-", color="white", linewidth=0.7, path_effects=edge)
        projected = ", projected onto this plane" * curves["leave_the_plane"]
        notes.append(f"White lines are characteristics{projected}.")
    add_note(figure, [f"Prior: {prior['kind']}.", *notes])


def draw_residual(figure: Figure, answer: dict[str, Any]) -> None:
    residual, interest = numbers(answer["residual"]), answer.get("interest")
    titles = interest if isinstance(interest, list) else []
    if answer["criterion"].get("level") == "all":
        titles = [f"level {level:g}" for level in answer["levels"]]
    layers = {titles[k]: residual[..., k] for k in spaced(len(titles), PANELS) if titles}
    reach = float(np.fmax.reduce(np.abs(residual), axis=None, initial=_LEAST_RANGE))
    span = -reach, reach
    _, notes = _draw(figure, answer, layers or {"": residual}, "residual", "RdBu_r", span)
    add_note(figure, [f"Prior: {answer['prior']['kind']}. It matches where this is 0.", *notes])


def draw_information(figure: Figure, answer: dict[str, Any]) -> None:
    if "relative_information" not in answer:
        detail = "The plot is of the relative information. Give an `interest` and a `grid`."
        raise Refusal("nothing_to_plot", detail)
    values, interest = numbers(answer["relative_information"]), answer["interest"]
    layers = {"": values}
    if isinstance(interest, list):
        layers = {name: values[..., k, k] for k, name in enumerate(interest[:PANELS])}
    _, notes = _draw(figure, answer, layers, "relative information", "cividis", (0, 1))
    add_note(figure, ["It is 1 where the nuisance parameters cost the interest nothing.", *notes])


def _draw(
    figure: Figure,
    answer: dict[str, Any],
    layers: dict[str, Floats],
    label: str,
    colours: str,
    span: Range | None = None,
) -> tuple[list[Axes], list[str]]:
    names, index, held = middle_slice(answer["axes"], kept=2)
    every, has_nulls = panels(figure, len(layers)), False
    for axes, (title, whole) in zip(every, layers.items(), strict=True):
        values = np.atleast_1d(whole[index])
        along = {name: numbers(answer["axes"][name]) for name in names}
        along = along or {"point": np.arange(len(values), dtype=float)}
        has_nulls |= bool(np.isnan(values).any())
        if values.ndim == 2 and min(len(np.unique(x)) for x in along.values()) > _CURVES:
            _heat_map(axes, along, values, label, colours, span)
        else:
            _curves(axes, along, values, label, span, are_joined=bool(names))
        axes.set_title(", ".join(filter(None, [plain(title), held])))
    return every, ["Points with no value are left blank." * has_nulls]


def _in_order(values: Floats, most: int) -> np.ndarray:
    order = np.unique(values, return_index=True)[1]
    return np.asarray(order[spaced(len(order), most)])


def _range_of(values: Floats) -> Range | None:
    """Only for values that are all but constant."""
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    return (low - 1, high + 1) if high - low < _LEAST_RANGE else None


def _curves(
    axes: Axes,
    along: dict[str, Floats],
    values: Floats,
    label: str,
    span: Range | None,
    are_joined: bool,
) -> None:
    (name, x), *others = sorted(along.items(), key=lambda axis: -len(np.unique(axis[1])))
    values = (values if name == next(iter(along)) else values.T).reshape(len(x), -1)
    order = _in_order(x, _MOST_POINTS)
    kept = _in_order(others[0][1], _CURVES) if others else [0]
    lines = axes.plot(
        x[order],
        values[order][:, kept],
        marker="o" if len(x) <= _MARKED or not are_joined else None,
        linestyle="-" if are_joined else "none",
    )
    axes.set(xlabel=plain(name), ylabel=label, xscale=scale_of(x))
    if not are_joined:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for other, levels in others:
        axes.legend(lines, [f"{level:.7g}" for level in levels[kept]], title=plain(other))
    for end in ([0] if span[0] < 0 else span) if span else []:
        axes.axhline(end, color=GREY, linewidth=0.7, zorder=0)
    if limits := _range_of(values):
        axes.set_ylim(limits if not span or span[0] < 0 else (-0.05, 1.05))


def _heat_map(
    axes: Axes,
    along: dict[str, Floats],
    values: Floats,
    label: str,
    colours: str,
    span: Range | None,
) -> None:
    (x_name, x), (y_name, y) = along.items()
    across, up = _in_order(x, _MOST_CELLS), _in_order(y, _MOST_CELLS)
    low, high = span or _range_of(values) or (None, None)
    axes.set(xlabel=plain(x_name), ylabel=plain(y_name), xscale=scale_of(x), yscale=scale_of(y))
    mesh = axes.pcolormesh(
        _edges(x[across]),
        _edges(y[up]),
        values[np.ix_(across, up)].T,
        cmap=colormaps[colours].with_extremes(bad="#d9d9d9"),
        vmin=low,
        vmax=high,
        rasterized=True,
    )
    axes.set(xlim=x[across][[0, -1]], ylim=y[up][[0, -1]])
    axes.figure.colorbar(mesh, label=label)


def _edges(centres: Floats) -> Floats:
    """The outer cells end on the grid, which may end on a bound."""
    low, high = centres[:-1], centres[1:]
    middles = np.sqrt(low) * np.sqrt(high) if scale_of(centres) == "log" else low / 2 + high / 2
    return np.r_[centres[0], middles, centres[-1]]
