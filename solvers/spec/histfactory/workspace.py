"""A workspace as pyhf's schema 1.0.0 has it."""

from typing import Annotated, Literal

from pydantic import FailFast, Field

from solvers.spec import limits
from solvers.spec.fields import Number, Spec

_Text = Annotated[str, Field(strict=True)]
_Bins = Annotated[list[Number], FailFast(), Field(min_length=1, max_length=limits.BINS)]
_Range = Annotated[list[Number], Field(min_length=2, max_length=2)]
type _Some[T] = Annotated[list[T], FailFast(), Field(max_length=limits.KEYS)]


class Factor(Spec):
    name: _Text
    type: Literal["normfactor", "lumi", "shapefactor"]
    data: None = None


class BinErrors(Spec):
    name: _Text
    type: Literal["shapesys", "staterror"]
    data: _Bins


class Scales(Spec):
    lo: Number
    hi: Number


class Normsys(Spec):
    name: _Text
    type: Literal["normsys"]
    data: Scales


class Shapes(Spec):
    lo_data: _Bins
    hi_data: _Bins


class Histosys(Spec):
    name: _Text
    type: Literal["histosys"]
    data: Shapes


Modifier = Annotated[Factor | BinErrors | Normsys | Histosys, Field(discriminator="type")]


class Sample(Spec):
    name: _Text
    data: _Bins
    modifiers: _Some[Modifier]


class Channel(Spec):
    name: _Text
    samples: _Some[Sample] = Field(min_length=1)


class Counts(Spec):
    name: _Text
    data: _Bins


class Setting(Spec):
    name: _Text
    inits: _Bins | None = None
    bounds: Annotated[list[_Range], FailFast(), Field(max_length=limits.BINS)] | None = None
    auxdata: _Bins | None = None
    factors: _Bins | None = None
    sigmas: _Bins | None = None
    fixed: bool = Field(False, strict=True)


class Config(Spec):
    poi: _Text
    parameters: _Some[Setting]


class Measurement(Spec):
    name: _Text
    config: Config


class Workspace(Spec):
    channels: _Some[Channel] = Field(min_length=1)
    observations: _Some[Counts] = Field(min_length=1)
    measurements: _Some[Measurement] = Field(min_length=1)
    version: Literal["1.0.0"]


class WorkspaceModel(Spec):
    """A `model` that is a pyhf workspace. The interest and the data default to its own."""

    histfactory: Workspace
    measurement: _Text | None = Field(None, description="Its name. By default the first.")
    bounds: dict[str, Annotated[list[Number | None], Field(min_length=2, max_length=2)]] = Field(
        {},
        description="By parameter: [lower, upper], with null for none. Fit ranges are not bounds.",
    )
