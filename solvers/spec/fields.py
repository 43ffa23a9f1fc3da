"""Field types that the request models share."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)

from solvers.spec import limits

Floats = NDArray[np.float64]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _has_few_keys(cls, data: Any) -> Any:
        # Pydantic would otherwise check every key, and report on each, before counting them.
        objects = [data, *data.values()] if isinstance(data, dict) else []
        if any(isinstance(item, dict) and len(item) > limits.KEYS for item in objects):
            raise ValueError(
                f"An object here passes the limit of {limits.KEYS:,} keys. Use vectors"
            )
        return data


Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Vector = Annotated[list[Number], FailFast(), Field(min_length=1)]
_Matrix = Annotated[list[_Vector], FailFast(), Field(min_length=1)]
_BY_RANK: list[TypeAdapter[Any]] = [TypeAdapter(Number), TypeAdapter(_Vector), TypeAdapter(_Matrix)]


def _to_array(value: Any) -> Floats:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    rank = 0 if not isinstance(value, list) else 2 if value and isinstance(value[0], list) else 1
    numbers = _BY_RANK[rank].validate_python(value)
    if rank == 2:
        for row, entries in enumerate(numbers):
            if len(entries) != len(numbers[0]):
                raise ValueError(
                    f"Row {row} has {len(entries)} numbers and row 0 has {len(numbers[0])}. "
                    "Give rows of equal length"
                )
    return np.array(numbers, dtype=np.float64)


_NUMBER = {"type": "number"}
_VECTOR = {"type": "array", "items": _NUMBER, "minItems": 1}
Numbers = Annotated[
    Floats,
    PlainValidator(_to_array),
    PlainSerializer(lambda array: array.tolist()),
    WithJsonSchema({"anyOf": [_NUMBER, _VECTOR, {"type": "array", "items": _VECTOR}]}),
]


def _number_as_text(value: Any) -> Any:
    return repr(value) if type(value) in (int, float) else value


Expression = Annotated[
    str,
    Field(strict=True, min_length=1, max_length=limits.EXPRESSION_CHARACTERS),
    BeforeValidator(_number_as_text, json_schema_input_type=str | float),
]


def _require_identifier(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("A name holds letters, digits and _, and does not start with a digit")
    return name


Name = Annotated[
    str, Field(strict=True, max_length=limits.NAME_CHARACTERS), AfterValidator(_require_identifier)
]
