"""The `data` of a request, and its `censored` flags."""

import enum
import math
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from solvers.spec import limits
from solvers.spec.errors import quoted
from solvers.spec.fields import CSV_NOT_HERE, Floats, field_error

_DEEPEST = 4
_MISSING = {"", "na", "n/a", "nan", "null", "none"}


class Side(enum.IntEnum):
    """Where an outcome lies, seen from the value that was recorded."""

    LEFT = -1
    EXACT = 0
    RIGHT = 1


_SIDES: dict[str | bool, Side] = {
    "left": Side.LEFT,
    "right": Side.RIGHT,
    True: Side.RIGHT,
    False: Side.EXACT,
}


def _flattened(value: Any) -> tuple[list[Any], tuple[int, ...]]:
    if isinstance(value, dict) and "csv" in value:
        raise ValueError(CSV_NOT_HERE)
    items = [value.tolist() if isinstance(value, np.ndarray) else value]
    shape: tuple[int, ...] = ()
    while isinstance(items[0], list) and len(shape) < _DEEPEST:
        if not (length := len(items[0])):
            raise ValueError("This list is empty. Give at least one value")
        for position, row in enumerate(items):
            if not isinstance(row, list) or len(row) != length:
                count = len(row) if isinstance(row, list) else 1
                detail = (
                    f"This row has {count} value(s) and the first has {length}. Give rows of equal "
                    "length. Groups of unequal size need a statement for each size."
                )
                raise field_error("invalid_data", _path(position, shape), detail)
        items, shape = list(chain.from_iterable(items)), (*shape, length)
    if len(items) > limits.ARRAY_ELEMENTS:
        raise ValueError(f"This passes the limit of {limits.ARRAY_ELEMENTS:,} values. Give fewer")
    return items, shape


def _path(position: int, shape: tuple[int, ...]) -> list[int]:
    return [int(index) for index in np.unravel_index(position, shape)]


def _reader(complaint: Callable[[Any], str | None], meaning: Callable[[Any], float]) -> Any:
    def read(value: Any) -> Floats:
        items, shape = _flattened(value)
        for position, item in enumerate(items):
            if detail := complaint(item):
                raise field_error("invalid_data", _path(position, shape), detail)
        return np.fromiter(map(meaning, items), float, len(items)).reshape(shape)

    return PlainValidator(read)


def _value_complaint(item: Any) -> str | None:
    if isinstance(item, int | float) and abs(item) < 1e308:
        return None
    is_nan = isinstance(item, float) and math.isnan(item)
    if item is None or is_nan or (isinstance(item, str) and item.strip().lower() in _MISSING):
        return (
            f"This value is missing ({'null' if item is None else item!r}). Fill it in, or remove "
            "it, with its row of any covariates."
        ).replace("'null'", "null")
    return f"{quoted(str(item))} is not a finite number. Give plain numbers, without quotes."


def _flag_complaint(item: Any) -> str | None:
    if isinstance(item, str | bool) and item in _SIDES:
        return None
    habit = " A 1 means a failure in some programs, and censoring in others." * (item in (0, 1))
    return f'{quoted(str(item))} is not a flag.{habit} Give "right" (or true), "left", or false.'


def _nested(item: dict[str, Any]) -> Any:
    return WithJsonSchema({"anyOf": [item, {"type": "array", "items": {}, "minItems": 1}]})


Data = Annotated[
    Floats,
    _reader(_value_complaint, float),
    PlainSerializer(lambda array: array.tolist()),
    _nested({"type": "number"}),
]
Flags = Annotated[
    Floats,
    _reader(_flag_complaint, _SIDES.__getitem__),
    PlainSerializer(
        lambda sides: np.array([False, "right", "left"], object)[[sides.astype(int)]].tolist()[0]
    ),
    _nested({"enum": ["right", "left", True, False]}),
]
