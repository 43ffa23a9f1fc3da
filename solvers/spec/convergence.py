"""How a reference prior reaches its limit."""

from pydantic import BaseModel, Field

from solvers.spec.evidence import Point


class Approach(BaseModel):
    """At the probe that converges least well: the log prior there, less that at the reference."""

    at: Point
    sizes: list[float] = Field(description="R, for each box on which there is a value.")
    values: list[float] = Field(description="On each of those boxes.")
    limit: float
    error: float
    method: str = Field(description="How the limit was read from the values.")


class Convergence(BaseModel):
    integrated: list[str] = Field(
        description="The parameters that are integrated over. With none, the information "
        "factorises, and every box gives the same prior."
    )
    depends_on_boxes: bool | None = Field(None, description="Absent where that is undecided.")
    approach: Approach | None = None
