"""Field types that the request models share."""

from itertools import chain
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
from pydantic_core import PydanticCustomError

from solvers.spec import limits
from solvers.spec.errors import quoted, suggestion

Floats = NDArray[np.float64]
CSV_NOT_HERE = (
    "Only the command reads CSV files, for constants, limits and data. Give the numbers here, or "
    "send the request with `matchprior ... --url`"
)
_PREDICTIVE = 'It goes in a `prior`, or for `check` a `criterion`, beside "kind": "predictive".'
_REMEDIES = {
    "data": "`posterior`, `predict`, `coverage` and `export` take data. A prior needs `count`.",
    "censored": "Flags go beside `data`. A prior uses `censor_above` and `censor_below` instead.",
    "order": 'Only a matching `prior`, or for `check` a matching `criterion`, takes {"order": 2}.',
    "criterion": 'Only `check` takes one. Elsewhere it is the `prior`: {"order": 2}, "predictive".',
    "levels": "`posterior`, `predict`, `coverage` and `check` take them. A prior has a `level`.",
    "level": f"Limits from data take `levels`, or `confidence`. For a prediction: {_PREDICTIVE}",
    **dict.fromkeys(["observation", "at"], f"{_PREDICTIVE} `predict` also takes it by itself."),
    "region": f"{_PREDICTIVE} Or, with ranges, it goes to `information` or `export`.",
    "local": f'{_PREDICTIVE} For an interest, give {{"kind": "local", "base": ...}}.',
    **dict.fromkeys(["weight", "reparameterisation"], "Only `information` takes one."),
    **dict.fromkeys(["groups", "boxes"], 'They go in a `prior`, beside "kind": "reference".'),
    **dict.fromkeys(["truth", "priors", "replicates"], "Only `coverage` takes it."),
    "target": "Only `coverage` and `export` take one.",
    "channels": 'A pyhf workspace goes in {"model": {"histfactory": ...}}.',
    "measurement": "It goes in the `model`, beside `histfactory`.",
    "patches": "This is a patch set. Apply a patch first, with `pyhf patchset apply`.",
    "factor": 'It goes in a `prior`, beside "kind": "tibshirani".',
    "base": 'It goes in a `prior`, beside "kind": "local".',
    "reference": "Only a `prior` or a parameter takes one.",
    "density": 'A density goes in a prior, beside "kind": "expression".',
}


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, data: Any) -> Any:
        # Pydantic would check every key, and report on each, before it counted them.
        for key, value in data.items() if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                remedy = _REMEDIES.get(key) or suggestion(str(key), cls.model_fields)
                detail = f"{quoted(str(key))} is not a field here. {remedy}"
                raise field_error("unknown_field", [key], detail)
            if isinstance(value, dict) and len(value) > limits.KEYS:
                detail = f"This passes the limit of {limits.KEYS:,} keys. Use vectors."
                raise field_error("limit_exceeded", [key], detail)
        return data


def field_error(code: str, path: list[Any], detail: str) -> PydanticCustomError:
    """Return an error that points further into the field that is being checked."""
    # Pydantic cannot hold a lone surrogate.
    keys = [str(key).encode(errors="replace").decode() for key in path]
    return PydanticCustomError("field", "", {"code": code, "path": keys, "detail": detail})


Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Tolerance = Annotated[Number, Field(ge=1e-12, le=0.1)]
USUAL_TOLERANCE = 1e-6
Whole = Annotated[
    int,
    Field(strict=True, ge=1),
    BeforeValidator(lambda v: int(v) if isinstance(v, float) and v.is_integer() else v),
]
_Vector = Annotated[list[Number], FailFast(), Field(min_length=1)]
_Matrix = Annotated[list[_Vector], FailFast(), Field(min_length=1)]
_BY_RANK: list[TypeAdapter[Any]] = [TypeAdapter(Number), TypeAdapter(_Vector), TypeAdapter(_Matrix)]


def _to_array(value: Any) -> Floats:
    if isinstance(value, dict) and "csv" in value:
        raise ValueError(CSV_NOT_HERE)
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
        return np.fromiter(chain.from_iterable(numbers), float).reshape(len(numbers), -1)
    return np.fromiter(numbers, float, len(numbers)) if rank else np.array(numbers)


_NUMBER = {"type": "number"}
_VECTOR = {"type": "array", "items": _NUMBER, "minItems": 1}
_ARRAYS = [_NUMBER, _VECTOR, {"type": "array", "items": _VECTOR}]
Numbers = Annotated[
    Floats,
    PlainValidator(_to_array),
    PlainSerializer(lambda array: array.tolist()),
    WithJsonSchema({"anyOf": _ARRAYS}),
]


def _number_as_text(value: Any) -> Any:
    return repr(value) if type(value) in (int, float) else value


Expression = Annotated[
    str,
    Field(strict=True, min_length=1, max_length=limits.EXPRESSION_CHARACTERS),
    BeforeValidator(_number_as_text, json_schema_input_type=str | float),
]
_TEXT: TypeAdapter[str] = TypeAdapter(Expression)


def one_or_a_list(most: int) -> Any:
    """Return the validator of a field that takes an expression, or a list of them."""
    several: TypeAdapter[list[str]] = TypeAdapter(
        Annotated[list[Expression], Field(min_length=1, max_length=most)]
    )
    return PlainValidator(
        lambda value: (several if isinstance(value, list) else _TEXT).validate_python(value),
        json_schema_input_type=Expression | list[Expression],
    )


NumbersOrExpression = Annotated[
    Floats | str,
    PlainValidator(lambda v: _TEXT.validate_python(v) if isinstance(v, str) else _to_array(v)),
    PlainSerializer(lambda value: value if isinstance(value, str) else value.tolist()),
    WithJsonSchema({"anyOf": [*_ARRAYS, {"type": "string"}]}),
]


def _require_identifier(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("A name holds letters, digits and _, and does not start with a digit")
    return name


Name = Annotated[
    str, Field(strict=True, max_length=limits.NAME_CHARACTERS), AfterValidator(_require_identifier)
]
