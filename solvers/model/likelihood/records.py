"""Check one statement's data against its shape, its support and its limits."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from solvers.model.expressions.graph import Shape
from solvers.spec.data import Side
from solvers.spec.errors import Refusal, pointer_to
from solvers.spec.fields import Floats


@dataclass(frozen=True)
class Record:
    name: str
    given_shape: Shape
    values: Floats  # with a first axis for the repeats
    sides: Floats
    has_flags: bool

    def require(self, is_fine: np.ndarray, complaint: str, code: str = "invalid_data") -> None:
        """The flags have the shape of the values, or lack their last axis."""
        if is_fine.all():
            return
        place = np.unravel_index(np.argmin(is_fine), is_fine.shape)
        path = [int(index) for index in place][self.values.ndim - len(self.given_shape) :]
        label = self.name + (str(path) if path else "")
        value = re.sub(r"\.0\b", "", str(self.values[place].tolist()))
        raise Refusal(code, f"{label} = {value} {complaint}.", pointer_to("data", self.name, *path))


def read_record(name: str, values: Floats, flags: Floats | None, shape: Shape) -> Record:
    if shape not in (values.shape, values.shape[1:]):
        raise Refusal("invalid_data", _misfit(name, values.shape, shape), pointer_to("data", name))
    if flags is not None and flags.shape != values.shape:
        detail = (
            f"{name} has {_extent(values.shape)} and its flags have {_extent(flags.shape)}. "
            "Give one flag for each value."
        )
        raise Refusal("invalid_data", detail, pointer_to("censored", name))
    sides = np.zeros(values.shape) if flags is None else flags
    full = (-1, *shape)
    return Record(name, values.shape, values.reshape(full), sides.reshape(full), flags is not None)


def within_limits(record: Record, limits: Mapping[str, Floats], discrete: bool) -> Record:
    """Apply the model's limits. With no flags, a value beyond one is censored there."""
    values, sides = record.values, record.sides
    record.require(values >= limits.get("lower", -np.inf), "is below the observation's `lower`")
    record.require(values <= limits.get("upper", np.inf), "is above the observation's `upper`")
    for name, side in ("censor_above", Side.RIGHT), ("censor_below", Side.LEFT):
        if name not in limits:
            continue
        beyond = side * (values - limits[name])
        if record.has_flags:
            complaint = f"lies beyond `{name}`, so it cannot have been seen. Flag it as censored"
            record.require((beyond <= 0) | (sides == side), complaint)
        else:
            # A continuous outcome is never exactly on its limit, but a count may be.
            sides = np.where(
                (sides == 0) & ((beyond > 0) if discrete else (beyond >= 0)), side, sides
            )
        values = np.where((beyond > 0) & (sides == side), limits[name], values)
    return Record(record.name, record.given_shape, values, sides, record.has_flags)


def _misfit(name: str, given: Shape, shape: Shape) -> str:
    if not shape:
        remedy = "Give one number, or a plain list with one for each repeat."
    else:
        remedy = f"Give {_extent(shape)}, or a list of such with one for each repeat."
    if len(given) == len(shape) == 1 and given[0] % shape[0] == 0:
        remedy += " From a CSV file, `by` makes a row of each group."
    if len(given) == 2 and given[::-1][1:] == shape:
        remedy += " These look transposed."
    return (
        f"The data for {name} have {_extent(given)}, and the model has {_extent(shape)}. {remedy}"
    )


def _extent(shape: Shape) -> str:
    return f"{' × '.join(map(str, shape)) or 1} value{'s' * (math.prod(shape) > 1)}"
