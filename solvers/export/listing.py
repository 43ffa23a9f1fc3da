"""What the code for every sampler says. Users' text enters only as JSON, in comments."""

import json
import keyword
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from textwrap import wrap
from typing import Any, NamedTuple

from solvers.export.box import TRIAL_POINTS
from solvers.export.forms import Form
from solvers.model.space import Space

_WIDTH = 92
_SITES = ("matchprior", "log_prior_value")  # that the modules add to a model
OUTSIDE = "matchprior: a parameter is outside the region of the exported prior."
CROWDED = (
    "matchprior: a draw lies at the edge of the region, which may cut the posterior short. "
    "Export the prior again, with a wider region."
)


class Argument(NamedTuple):
    declared: str
    name: str  # plain ASCII, and no keyword of Python's
    size: int | None
    lower: float
    upper: float
    start: float | list[float]


@dataclass(frozen=True)
class Listing:
    form: Form
    space: Space
    request: dict[str, Any]

    @cached_property
    def arguments(self) -> list[Argument]:
        found, bounds = list[Argument](), self.form.box.bounds
        for declared, start in self.space.split(self.form.box.start[:, 0]).items():
            row, name = self.space.places[declared].start, declared
            is_plain = re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name)
            if not is_plain or keyword.iskeyword(name) or name in _SITES:
                name = f"{name}_" if is_plain else f"p{row + 1}_"
            ends = float(bounds.lower[row, 0]), float(bounds.upper[row, 0])
            size = start.size if start.ndim else None
            found.append(Argument(declared, name, size, *ends, start.tolist()))
        return found

    def header(self, mark: str, usage: str) -> str:
        return "".join(f"{mark} {line}".rstrip() + "\n" for line in self._header(usage))

    def _header(self, usage: str) -> Iterator[str]:
        patches, box = self.form.patches, self.form.box
        kind = "a formula"
        if patches:
            count, *shape = patches.coefficients.shape
            kind = f"{count} Chebyshev series of {' x '.join(map(str, shape))} terms"
        yield from wrap(
            f"A log prior from matchprior {version('matchprior')}, as a density of the parameters "
            f"themselves, up to a constant. It is {kind}. Checked against the prior at "
            f"{TRIAL_POINTS} points or more, its error is at most {self.form.error:.1e}.",
            _WIDTH,
        )
        yield from ["", *usage.splitlines(), "", "The region:"]
        for label, (low,), (high,) in zip(self.space.labels, box.low, box.high, strict=True):
            yield f"  {json.dumps(label)[1:-1]} from {low} to {high}"
        if patches and patches.has_holes:
            yield "  less some parts that have no table, where the data leave next to no posterior"
        yield from ["", "The request:"]
        # JSON escapes this character inside its strings, so only the separators are split.
        yield from filled(json.dumps(self.request, separators=(",\0", ": ")).split("\0"), "  ")


def filled(words: Iterable[str], indent: str) -> Iterator[str]:
    line = ""
    for word in words:
        if line and len(indent + line + word) > _WIDTH:
            yield indent + line.rstrip()
            line = ""
        line += f"{word} "
    yield indent + line.rstrip()


def numbers(values: Iterable[float], indent: str, infinities: tuple[str, str]) -> str:
    names = {"-inf": infinities[0], "inf": infinities[1]}
    texts = (f"{names.get(text, text)}," for text in map(repr, map(float, values)))
    return "\n".join(filled(texts, indent)).removesuffix(",")
