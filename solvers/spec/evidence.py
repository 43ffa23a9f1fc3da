"""A verdict on whether a prior exists, and what it rests on."""

import enum

from pydantic import BaseModel, Field

Point = dict[str, float | list[float]]


class Verdict(enum.StrEnum):
    NONE = "none"
    UNIQUE = "unique"
    FAMILY = "family"
    UNDECIDED = "undecided"


class Finding(enum.StrEnum):
    INDEPENDENT = "independent"  # it raises the rank
    CONSISTENT = "consistent"  # a combination of the basis, with no defect
    INCONSISTENT = "inconsistent"  # a combination of the basis, with a defect
    UNCLEAR = "unclear"


class FieldTest(BaseModel):
    """One field or bracket against the basis. The finding is from all the probes."""

    field: str
    finding: Finding
    remainder: float | None = Field(
        None, description="The length, in the information metric, of its part outside the span."
    )
    remainder_floor: float | None = None
    defect: float | None = Field(
        None, description="Its divergence, less the same combination of the basis's."
    )
    noise_floor: float | None = Field(None, description="Of the defect.")


class TiltEvidence(BaseModel):
    """A prior that matches every quantile can only be Jeffreys' times exp(the integral of h)."""

    at: Point
    parameters: list[str] = Field(description="The order of `h`, and of `curl`'s rows and columns.")
    h: list[float]
    h_error: list[float]
    curl: list[list[float]] | None = Field(None, description="[i][j] is dh_j/di less dh_i/dj.")
    curl_error: list[list[float]] | None = None


class Evidence(BaseModel):
    rank: int = Field(description="Of the fields and the brackets that were taken.")
    augmented_rank: int | None = Field(
        None, description="With the divergence as a last column. Absent when undecided."
    )
    basis: list[str]
    field: str | None = Field(None, description="The one with the most telling defect.")
    defect: float | None = None
    noise_floor: float | None = Field(None, description="What numerical error could explain.")
    at: Point = Field(description="The probe at which the numbers here are given.")
    tests: list[FieldTest]
    probes: list[Point]
    tilt: TiltEvidence | None = None
