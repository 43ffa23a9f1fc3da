"""Sets of points in parameter space: grids and scattered lists."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from solvers.model.space import Bounds, Space
from solvers.spec import limits
from solvers.spec.errors import Refusal, listed, pointer_to, quoted, suggestion
from solvers.spec.fields import Floats
from solvers.spec.locations import GridEntry, ListAxis, RangeAxis

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Coordinate:
    """A quantity that varies over the points. It sets one or more of the flat parameters."""

    name: str
    rows: tuple[int, ...]
    values: Floats


@dataclass(frozen=True)
class Points:
    """The product of the coordinates (a grid), or the coordinates side by side (a list)."""

    fixed: Floats  # shape (parameters,); the coordinates override their rows
    coordinates: tuple[Coordinate, ...]
    is_grid: bool

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = tuple(len(coordinate.values) for coordinate in self.coordinates)
        return lengths if self.is_grid else lengths[:1] or (1,)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def theta(self) -> Floats:
        """Return the parameters, with one column per point, in flat order."""
        theta = np.empty((len(self.fixed), *self.shape))
        theta.T[...] = self.fixed
        for coordinate, values in zip(self.coordinates, self.open_mesh(), strict=True):
            theta[list(coordinate.rows)] = values
        return theta.reshape(len(self.fixed), -1)

    def open_mesh(self) -> Sequence[Floats]:
        """Return each coordinate's values, shaped to broadcast to the shape of the points."""
        values = [coordinate.values for coordinate in self.coordinates]
        return np.meshgrid(*values, indexing="ij", sparse=True) if self.is_grid else values

    def at(self, positions: Positions) -> Points:
        """Return the points at flat positions, as a list."""
        on_grid = self.is_grid and self.coordinates
        along = np.unravel_index(positions, self.shape) if on_grid else repeat(positions)
        pairs = zip(self.coordinates, along, strict=False)
        return Points(self.fixed, tuple(replace(c, values=c.values[i]) for c, i in pairs), False)

    def select(self, axis: int, keep: slice | NDArray[np.bool_]) -> Points:
        """Return the points at which one coordinate takes the kept values."""
        coordinates = tuple(
            replace(c, values=c.values[keep]) if position == axis or not self.is_grid else c
            for position, c in enumerate(self.coordinates)
        )
        return replace(self, coordinates=coordinates)

    def pieces(self, most: int) -> Iterator[Points]:
        """Yield sets of at most `most` points that, joined in order, give the flat order."""
        if self.size <= most:
            yield self
            return
        axis = next(axis for axis, length in enumerate(self.shape) if length > 1)
        length = self.shape[axis]
        step = max(1, most // (self.size // length))
        step = math.ceil(length / math.ceil(length / step))
        for start in range(0, length, step):
            yield from self.select(axis, slice(start, start + step)).pieces(most)


def scattered(theta: Floats, space: Space) -> Points:
    columns = (Coordinate(label, (row,), theta[row]) for row, label in enumerate(space.labels))
    return Points(theta[:, 0], tuple(columns), is_grid=False)


def read_grid(
    grid: Mapping[str, GridEntry], space: Space, bounds: Bounds, field: str = "grid"
) -> Points:
    fixed = np.full(space.size, np.nan)
    rows = every_row_by_key(grid, space, field)
    axes: dict[str, RangeAxis | ListAxis] = {}
    for key, entry in grid.items():
        if not isinstance(entry, np.ndarray):
            axes[key] = entry
        elif entry.ndim == 1 and not space.shapes.get(key):
            axes[key] = ListAxis(values=entry)
    limits.require_within(len(axes), limits.AXES, "axes", "Use fewer.", pointer_to(field))
    _require_few(math.prod(axis.num for axis in axes.values()), pointer_to(field))

    coordinates = []
    for key, entry in grid.items():
        pointer = pointer_to(field, key)
        if key in axes:
            coordinates.append(Coordinate(key, rows[key], axes[key].values))
            require_inside(coordinates[-1], bounds, pointer)
        elif isinstance(entry, np.ndarray):
            _assign_rows(fixed, key, rows[key], entry, space, bounds, pointer)
    return Points(fixed, tuple(coordinates), is_grid=True)


def read_points(columns: Mapping[str, Floats], space: Space, bounds: Bounds) -> Points:
    fixed = np.full(space.size, np.nan)
    coordinates: list[Coordinate] = []
    for key, rows in every_row_by_key(columns, space, "points").items():
        column, pointer, shape = columns[key], pointer_to("points", key), space.shapes.get(key, ())
        if column.ndim == 0:
            _assign_rows(fixed, key, rows, column, space, bounds, pointer)
            continue
        if column.shape[1:] != shape:
            form = f"one row of {shape[0]} numbers" if shape else "one number"
            raise Refusal("invalid_points", f"Give {key} a list with {form} per point.", pointer)
        if coordinates and len(column) != len(coordinates[0].values):
            detail = (
                f"{key} has {len(column)} points and {coordinates[0].name} has "
                f"{len(coordinates[0].values)}. Give columns of equal length."
            )
            raise Refusal("invalid_points", detail, pointer)
        _require_few(len(column), pointer)
        for row in rows:
            values = column[:, row - space.places[key].start] if shape else column
            coordinates.append(Coordinate(space.labels[row], (row,), values))
            require_inside(coordinates[-1], bounds, pointer)
    return Points(fixed, tuple(coordinates), is_grid=False)


def assign(
    point: Floats, key: str, value: Floats, space: Space, bounds: Bounds, pointer: str
) -> None:
    """Set one parameter, or one element of it, in a flat point."""
    _assign_rows(point, key, _rows_of(key, space, pointer), value, space, bounds, pointer)


def _assign_rows(
    point: Floats,
    key: str,
    rows: tuple[int, ...],
    value: Floats,
    space: Space,
    bounds: Bounds,
    pointer: str,
) -> None:
    shape = space.shapes.get(key, ())
    if value.shape not in ((), shape):
        form = f"one number, or a list of {shape[0]}" if shape else "one number"
        raise Refusal(
            "invalid_points", f"{key} has shape {value.shape} here. Give {form}.", pointer
        )
    values = value[np.array(rows) - space.places[key].start] if value.shape else value
    require_inside(Coordinate(key, rows, np.atleast_1d(values)), bounds, pointer)
    point[list(rows)] = values


def _rows_of(key: str, space: Space, pointer: str) -> tuple[int, ...]:
    if key in space.places:
        return tuple(space.places[key])
    if key in space.labels:
        return (space.labels.index(key),)
    detail = f"{quoted(key)} is not a parameter. {suggestion(key, space.labels)}"
    raise Refusal("unknown_name", detail, pointer)


def rows_by_key(pointers: Mapping[str, str], space: Space) -> dict[str, tuple[int, ...]]:
    """Return the flat parameters that each key names, once elements have overridden vectors."""
    rows = {key: _rows_of(key, space, pointer) for key, pointer in pointers.items()}
    overridden = {rows[key][0] for key in rows if key not in space.places}
    for key in space.places.keys() & rows.keys():
        rows[key] = tuple(row for row in rows[key] if row not in overridden)
        if not rows[key]:
            detail = f"Every element of {key} is also given by itself. Remove {key!r}."
            raise Refusal("duplicate_name", detail, pointers[key])
    return rows


def every_row_by_key(keys: Iterable[str], space: Space, field: str) -> dict[str, tuple[int, ...]]:
    rows = rows_by_key({key: pointer_to(field, key) for key in keys}, space)
    given = set().union(*rows.values())
    missing = [label for row, label in enumerate(space.labels) if row not in given]
    if missing:
        detail = f"Every parameter needs a value. Add: {listed(missing)}."
        raise Refusal("invalid_points", detail, pointer_to(field))
    return rows


def _require_few(count: int, pointer: str) -> None:
    limits.require_within(count, limits.POINTS, "points", "Ask for them in parts.", pointer)


def require_inside(coordinate: Coordinate, bounds: Bounds, pointer: str) -> None:
    lower, upper = bounds.lower[coordinate.rows[0], 0], bounds.upper[coordinate.rows[0], 0]
    for value in (coordinate.values.min(), coordinate.values.max()):
        if not lower <= value <= upper:
            detail = (
                f"{coordinate.name} = {value} is outside its bounds, [{lower}, {upper}]. "
                "Move the point or widen the bounds."
            )
            raise Refusal("out_of_bounds", detail, pointer)
