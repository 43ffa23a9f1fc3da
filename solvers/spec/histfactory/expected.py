"""The expected counts as one expression, whose length does not grow with the samples or the bins.

Each factor is a short vector, and a constant index spreads it over the samples and the bins.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from solvers.spec import limits
from solvers.spec.fields import Floats
from solvers.spec.histfactory.code4 import code4
from solvers.spec.histfactory.layout import ROOT, Layout, Use, fault
from solvers.spec.histfactory.names import Names
from solvers.spec.histfactory.parameters import Parameter
from solvers.spec.histfactory.workspace import Histosys, Normsys

_BETWEEN = np.linspace(-1, 1, 81)[:, None]


@dataclass(frozen=True)
class Expected:
    layout: Layout
    parameters: list[Parameter]
    names: Names
    constant: Callable[[str, np.ndarray], str]  # declares one, and returns its name

    def text(self) -> str:
        factors = [self._shifted(), *self._normsys(), *self._normfactors(), *self._by_bin()]
        every = self.constant("every_sample", np.ones(len(self.layout.nominal)))
        return f"{every} @ ({' * '.join(factors)})"

    def _matrix(self, name: str, values: np.ndarray) -> str:
        return self.constant(name, values[:, self.layout.is_kept])

    def _blank(self) -> np.ndarray:
        return np.zeros(self.layout.nominal.shape, dtype=int)

    def _uses(self, *types: str) -> list[tuple[Parameter, Use]]:
        return [(p, use) for p in self.parameters for use in p.uses if use.modifier.type in types]

    def _vector(self, uses: list[tuple[Parameter, Use]]) -> tuple[str, list[int]]:
        """Return a list of their parameters, and each use's place in it."""
        places: dict[str, int] = {}
        found = [places.setdefault(self.names.of[p.name], len(places)) for p, _ in uses]
        return f"[{', '.join(places)}]", found

    def _shifted(self) -> str:
        """code4p adds α (up + down) / 2 + smooth_abs(α) (up − down) / 2."""
        nominal, uses = self._matrix("nominal", self.layout.nominal), self._uses("histosys")
        if not uses:
            return nominal
        (alpha, columns), is_moved = self._vector(uses), self._blank()
        for _, use in uses:
            is_moved[use.row, use.bins] = 1
        cells = is_moved * is_moved.cumsum().reshape(is_moved.shape)  # cell 0 stays at zero
        odd, even = _zeros(2, cells.max() + 1, max(columns) + 1)
        for (_, use), column in zip(uses, columns, strict=True):
            assert isinstance(use.modifier, Histosys)
            high, low = np.array([use.modifier.data.hi_data, use.modifier.data.lo_data])
            at, centre = (cells[use.row, use.bins], column), self.layout.nominal[use.row, use.bins]
            odd[at], even[at] = (high - low) / 2, (high + low) / 2 - centre
        shifts = (
            f"{self.constant('histosys_odd', odd)} @ {alpha} + "
            f"{self.constant('histosys_even', even)} @ smooth_abs({alpha})"
        )
        return f"({nominal} + ({shifts})[{self._matrix('histosys_cell', cells)}])"

    def _normsys(self) -> Iterator[str]:
        if not (uses := self._uses("normsys")):
            return
        (alpha, columns), samples = self._vector(uses), dict[tuple[str, int], int]()
        cells, rows, scales = self._blank(), [], []
        for _, use in uses:
            assert isinstance(use.modifier, Normsys)
            rows.append(samples.setdefault((use.channel, use.row), len(samples) + 1))
            cells[use.row, use.bins] = rows[-1]
            scales.append((use.modifier.data.lo, use.modifier.data.hi))
        low, high = np.transpose(scales)
        with np.errstate(all="ignore"):
            is_positive = (code4(_BETWEEN, low, high) > 0).all(axis=0)
        for place in np.flatnonzero(~is_positive):
            detail = (
                "HistFactory's interpolation of this `lo` and `hi` is not positive throughout. "
                "Give positive ones that are nearer to 1."
            )
            raise fault(detail, f"{uses[place][1].pointer}/data")
        members = _zeros(1, len(samples) + 1, len(uses))[0]
        members[rows, np.arange(len(uses))] = 1
        each = f"{alpha}[{self.constant('normsys_parameter', np.array(columns))}]"
        ends = f"{self.constant('normsys_lo', low)}, {self.constant('normsys_hi', high)}"
        logs = f"{self.constant('normsys_members', members)} @ log(code4({each}, {ends}))"
        yield f"exp({logs})[{self._matrix('normsys_sample', cells)}]"

    def _normfactors(self) -> Iterator[str]:
        by_sample: dict[tuple[str, int], list[tuple[Parameter, Use]]] = defaultdict(list)
        for parameter, use in self._uses("normfactor", "lumi"):
            by_sample[use.channel, use.row].append((parameter, use))
        products, cells = {"1": 0}, self._blank()
        for uses in by_sample.values():
            product, use = " * ".join(self.names.of[p.name] for p, _ in uses), uses[0][1]
            cells[use.row, use.bins] = products.setdefault(product, len(products))
        if by_sample:
            yield f"[{', '.join(products)}][{self._matrix('factor_of', cells)}]"

    def _by_bin(self) -> Iterator[str]:
        """A sample with several such modifiers needs as many factors."""
        vectors = [p for p in self.parameters if p.is_vector]
        held = np.unique(np.concatenate([[1.0], *(p.initial[~p.is_free] for p in vectors)]))
        unit, filled, depths = int(held.searchsorted(1)), len(held), self._blank()
        layers: list[np.ndarray] = []
        for parameter in vectors:
            is_free = parameter.is_free
            places = np.where(
                is_free, filled + is_free.cumsum() - 1, held.searchsorted(parameter.initial)
            )
            filled += is_free.sum()
            for use, elements in zip(parameter.uses, parameter.elements, strict=True):
                if (depth := depths[use.row, use.bins[0]]) == len(layers):
                    what, most = "bin-wise modifiers on one sample", limits.FACTORS_BY_BIN
                    limits.require_within(depth + 1, most, what, "Merge some.", use.pointer)
                    layers.append(self._blank() + unit)
                # An empty cell must not tie its bin to another's parameter.
                is_filled = self.layout.is_filled[use.row, use.bins]
                layers[depth][use.row, use.bins] = np.where(is_filled, places[elements], unit)
                depths[use.row, use.bins] += 1
        if layers:
            free = (self.names.of[p.name] for p in vectors if p.is_free.any())
            joined = f"concat({', '.join([self.constant('held', held), *free])})"
            yield from (f"{joined}[{self._matrix('element_of', layer)}]" for layer in layers)


def _zeros(count: int, rows: int, columns: int) -> Floats:
    what, remedy = "samples or their bins × systematics", "Prune the workspace."
    limits.require_within(int(rows) * columns, limits.ARRAY_ELEMENTS, what, remedy, ROOT)
    return np.zeros((count, rows, columns))
