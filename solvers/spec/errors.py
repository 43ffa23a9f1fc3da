"""The one exception that reaches users."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from solvers.spec.evidence import Evidence

_LISTED_NAMES = 50
_QUOTED_CHARACTERS = 60


@dataclass
class Refusal(Exception):
    """A request that gets no answer. `detail` gives the cause and the remedy."""

    code: str
    detail: str
    pointer: str | None = None
    status: int = 422
    evidence: Evidence | None = None

    def __post_init__(self) -> None:
        # Exceptions are pickled through `args`, and refusals cross from the workers.
        self.args = (self.code, self.detail, self.pointer, self.status, self.evidence)

    def __str__(self) -> str:
        return self.detail if not self.pointer else f"{self.pointer}: {self.detail}"


def pointer_to(*path: str | int) -> str:
    """Return the JSON Pointer (RFC 6901) of a field."""
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in path)


def quoted(text: str) -> str:
    """Quote a user's text, shortened so that a message never echoes a whole request."""
    return repr(text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "...")


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_LISTED_NAMES]) + (", ..." if len(names) > _LISTED_NAMES else "")


def suggestion(name: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    """Return the remedy for a name that is not among the choices."""
    choices = list(choices)
    close = difflib.get_close_matches(name[:_QUOTED_CHARACTERS], choices, 1, likeness)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from: {listed(choices)}."
