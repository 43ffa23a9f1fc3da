"""The `grid` of a request."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from solvers.spec import limits
from solvers.spec.fields import Floats, Number, Numbers, Spec, Whole


class RangeAxis(Spec):
    start: Number
    stop: Number
    num: Whole = Field(le=limits.POINTS)
    spacing: Literal["linear", "log"] = "linear"

    @model_validator(mode="after")
    def _can_be_spaced(self) -> Self:
        if self.spacing == "log" and min(self.start, self.stop) <= 0:
            raise ValueError("Log spacing needs a positive `start` and `stop`")
        if not np.isfinite(self.stop - self.start):
            raise ValueError("The range overflows; bring `start` and `stop` closer")
        return self

    @property
    def values(self) -> Floats:
        space: Any = np.geomspace if self.spacing == "log" else np.linspace
        # Rounding must not carry a value past an end that is also a bound.
        low, high = sorted([self.start, self.stop])
        return np.clip(space(self.start, self.stop, self.num), low, high)


class ListAxis(Spec):
    values: Numbers

    @model_validator(mode="after")
    def _is_a_list(self) -> Self:
        if self.values.ndim != 1:
            raise ValueError("`values` is a plain list of numbers")
        return self

    @property
    def num(self) -> int:
        return len(self.values)


def _form_of(entry: Any) -> str:
    if isinstance(entry, ListAxis) or (isinstance(entry, dict) and "values" in entry):
        return "list axis"
    return "range axis" if isinstance(entry, RangeAxis | dict) else "plain numbers"


GridEntry = Annotated[
    Annotated[RangeAxis, Tag("range axis")]
    | Annotated[ListAxis, Tag("list axis")]
    | Annotated[Numbers, Tag("plain numbers")],
    Discriminator(_form_of),
]
