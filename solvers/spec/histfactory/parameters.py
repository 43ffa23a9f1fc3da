"""What each name in a workspace stands for: its size, its constraint and its fixed elements."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from solvers.spec.errors import quoted
from solvers.spec.fields import Floats
from solvers.spec.histfactory.layout import Layout, Use, fault
from solvers.spec.histfactory.workspace import Setting

SHIFTS = {"normsys", "histosys"}  # the only two types that may share a parameter
BY_BIN = {"shapesys", "staterror", "shapefactor"}


@dataclass
class Parameter:
    name: str  # in the workspace
    kind: str
    uses: list[Use]
    initial: Floats
    # For each use, the element that acts in each of its bins.
    elements: list[np.ndarray] = field(default_factory=list)
    constraint: Literal["normal", "poisson"] | None = None
    measured: Floats = field(default_factory=lambda: np.zeros(0))
    scale: Floats = field(default_factory=lambda: np.zeros(0))  # sigma, or the Poisson's factor
    is_free: np.ndarray = field(default_factory=lambda: np.ones(1, dtype=bool))
    may_be_negative: bool = False  # by its fit range

    @property
    def is_vector(self) -> bool:
        return self.kind in BY_BIN


def read_parameter(name: str, layout: Layout) -> Parameter:
    uses = layout.uses[name]
    kind = uses[0].modifier.type
    for use in uses:
        if use.modifier.type != kind and not {use.modifier.type, kind} <= SHIFTS:
            detail = f"{quoted(name)} is both a {kind} and a {use.modifier.type}. Rename one."
            raise fault(detail, use.pointer)
    if kind in SHIFTS:
        return Parameter(name, kind, uses, np.zeros(1), [], "normal", np.zeros(1), np.ones(1))
    if kind == "lumi":
        return Parameter(name, kind, uses, np.ones(1), [], "normal", np.ones(1), np.full(1, np.nan))
    if kind == "normfactor":
        acts = any(layout.is_filled[use.row, use.bins].any() for use in uses)
        return Parameter(name, kind, uses, np.ones(1), is_free=np.array([acts]))
    readers = {"shapesys": _shapesys, "staterror": _staterror, "shapefactor": _shapefactor}
    return readers[kind](name, uses, layout)


@np.errstate(all="ignore")
def _shapesys(name: str, uses: list[Use], layout: Layout) -> Parameter:
    use, *others = uses
    for other in others:
        raise fault(f"A shapesys serves one sample. Rename this {quoted(name)}.", other.pointer)
    nominal, errors = layout.nominal[use.row, use.bins], np.array(use.modifier.data)
    is_free = (nominal > 0) & (errors > 0)
    counts, ones = np.where(is_free, (nominal / errors) ** 2, 1), np.ones(len(nominal))
    elements = [np.arange(len(nominal))]
    return Parameter(name, "shapesys", uses, ones, elements, "poisson", counts, counts, is_free)


@np.errstate(all="ignore")
def _staterror(name: str, uses: list[Use], layout: Layout) -> Parameter:
    """It has an element for each bin of its channels, which pyhf puts in the order of the names."""
    by_channel = {use.channel: use.bins for use in uses}
    bins = np.concatenate([by_channel[channel] for channel in sorted(by_channel)])
    element_of = np.zeros(len(layout.labels), dtype=int)
    element_of[bins] = np.arange(len(bins))
    total, variance = np.zeros((2, len(bins)))
    for use in uses:
        total[element_of[use.bins]] += layout.nominal[use.row, use.bins]
        variance[element_of[use.bins]] += np.array(use.modifier.data) ** 2
    is_free, ones = (total > 0) & (variance > 0), np.ones(len(bins))
    sigmas, elements = np.sqrt(variance) / total, [element_of[use.bins] for use in uses]
    return Parameter(name, "staterror", uses, ones, elements, "normal", ones, sigmas, is_free)


def _shapefactor(name: str, uses: list[Use], layout: Layout) -> Parameter:
    size = len(uses[0].bins)
    for use in (use for use in uses if len(use.bins) != size):
        detail = f"The channels that share {quoted(name)} differ in their number of bins."
        raise fault(f"{detail} Rename one.", use.pointer)
    acts = np.any([layout.is_filled[use.row, use.bins] for use in uses], axis=0)
    elements = [np.arange(size)] * len(uses)
    return Parameter(name, "shapefactor", uses, np.ones(size), elements, is_free=np.asarray(acts))


def apply_setting(parameter: Parameter, setting: Setting, layout: Layout, pointer: str) -> None:
    constraint, size = parameter.constraint, len(parameter.initial)
    targets = {
        "inits": "initial",
        "auxdata": constraint and "measured",
        "sigmas": constraint == "normal" and "scale",
        "factors": constraint == "poisson" and "scale",
    }
    for key, target in targets.items():
        if (values := getattr(setting, key)) is None:
            continue
        if not target:
            raise fault(f"A {parameter.kind} has no `{key}`. Remove them.", f"{pointer}/{key}")
        if len(values) != size:
            detail = f"{quoted(setting.name)} has {size} element(s). Give one value for each."
            raise fault(detail, f"{pointer}/{key}")
        setattr(parameter, target, np.array(values))
    is_freed = "fixed" in setting.model_fields_set and not setting.fixed
    if is_freed and parameter.is_vector and (setting.sigmas or setting.factors):
        for use, elements in zip(parameter.uses, parameter.elements, strict=True):
            parameter.is_free[elements] |= layout.is_filled[use.row, use.bins]
    parameter.may_be_negative = any(low < 0 for low, _ in setting.bounds or [])


def require_constraint(parameter: Parameter, pointer: str) -> None:
    if parameter.constraint is None or not parameter.is_free.any():
        return
    scale, measured = parameter.scale[parameter.is_free], parameter.measured[parameter.is_free]
    key = "sigmas" if parameter.constraint == "normal" else "factors"
    if not ((scale > 0) & (scale < np.inf)).all():
        detail = f"{quoted(parameter.name)} needs finite, positive `{key}` in the measurement."
        raise fault(f"{detail} Give them, or fix it.", pointer)
    if parameter.constraint == "poisson" and (measured < 0).any():
        raise fault(
            f"The `auxdata` of {quoted(parameter.name)} are counts. Give 0 or more.", pointer
        )
