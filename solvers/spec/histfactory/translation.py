"""From a workspace to the `model`, `interest` and `data` of an ordinary request."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from solvers.spec import limits
from solvers.spec.errors import Refusal, listed, pointer_to, quoted, suggestion
from solvers.spec.fields import Floats
from solvers.spec.histfactory.edges import edge_remedy
from solvers.spec.histfactory.expected import Expected
from solvers.spec.histfactory.layout import ROOT, Layout, fault, require_distinct
from solvers.spec.histfactory.names import Names
from solvers.spec.histfactory.parameters import (
    SHIFTS,
    Parameter,
    apply_setting,
    read_parameter,
    require_constraint,
)
from solvers.spec.histfactory.workspace import WorkspaceModel


class Translation:
    def __init__(self, given: WorkspaceModel) -> None:
        self._given, self._layout = given, Layout(given.histfactory)
        self.warnings: list[str] = []
        self.data: dict[str, Floats] = {}
        self._constants: dict[str, Floats] = {}
        uses, remedy = self._layout.uses, "Prune the workspace."
        limits.require_within(len(uses), limits.DECLARATIONS, "modifier names", remedy, ROOT)
        self._names = Names(uses)
        self._parameters = {name: read_parameter(name, self._layout) for name in uses}
        self._poi = self._configure()
        self._free = {self._names.of[n]: p for n, p in self._parameters.items() if p.is_free.any()}
        if not self._free:
            raise fault("No parameter is free. Add a normfactor for the signal.", ROOT)
        self.model = self._model()
        self.warnings += self._notes()

    @property
    def interest(self) -> str | None:
        poi = self._poi
        return self._names.of[poi.name] + "[0]" * poi.is_vector if poi else None

    @property
    def initial(self) -> dict[str, Any]:
        """The workspace's starting values that are within the bounds, as a grid takes them."""
        found = {}
        for name, parameter in self._free.items():
            values, declared = parameter.initial[parameter.is_free], self.model["parameters"][name]
            if (
                declared.get("lower", -np.inf)
                <= min(values)
                <= max(values)
                <= declared.get("upper", np.inf)
            ):
                found[name] = values.tolist() if parameter.is_vector else values.item()
        return found

    @property
    def edge_remedy(self) -> str:
        return edge_remedy(self._layout, list(self._free.values()), self._poi, self._names)

    def _configure(self) -> Parameter | None:
        """Apply the measurement, and return its parameter of interest."""
        measurements, wanted = self._given.histfactory.measurements, self._given.measurement
        names = [measurement.name for measurement in measurements]
        if wanted is not None and wanted not in names:
            detail = f"There is no measurement {quoted(wanted)}. {suggestion(wanted, names)}"
            raise Refusal("unknown_name", detail, "/model/measurement")
        if wanted is None and len(names) > 1:
            self.warnings.append(
                f"The first measurement was used, of: {listed(map(quoted, names))}. "
                "`measurement` chooses another."
            )
        place = 0 if wanted is None else names.index(wanted)
        config, pointer = measurements[place].config, f"{ROOT}/measurements/{place}/config"
        require_distinct((s.name for s in config.parameters), "settings", f"{pointer}/parameters")
        for position, setting in enumerate(config.parameters):
            if parameter := self._parameters.get(setting.name):
                apply_setting(parameter, setting, self._layout, f"{pointer}/parameters/{position}")
            if setting.fixed and parameter is None:
                self.warnings.append(
                    f"The measurement fixes {quoted(setting.name)}, but no modifier has that name. "
                    "As in pyhf, that fixes nothing."
                )
            elif setting.fixed and setting.name == config.poi:
                self.warnings.append("The measurement fixes its `poi`, which was left free.")
            elif setting.fixed and parameter:
                parameter.is_free = np.zeros_like(parameter.is_free)
        for parameter in self._parameters.values():
            require_constraint(parameter, f"{pointer}/parameters")
        return self._of_interest(config.poi, f"{pointer}/poi") if config.poi else None

    def _of_interest(self, name: str, pointer: str) -> Parameter:
        if not (parameter := self._parameters.get(name)):
            remedy = suggestion(name, self._parameters)
            raise fault(f"No modifier is named {quoted(name)}. {remedy}", pointer)
        if len(parameter.initial) > 1:
            raise fault(f"{quoted(name)} has an element for each bin. Give a single one.", pointer)
        if not parameter.is_free.any():
            detail = f"{quoted(name)} scales only empty samples, so the data say nothing of it."
            raise fault(f"{detail} Give the signal's expected counts.", pointer)
        return parameter

    def _constant(self, wanted: str, values: Floats) -> str:
        self._constants[name := self._names.fresh(wanted)] = values
        return name

    def _model(self) -> dict[str, Any]:
        layout, parameters = self._layout, list(self._parameters.values())
        for name in (name for name in self._given.bounds if name not in self._free):
            detail = f"{quoted(name)} is not a free parameter. {suggestion(name, self._free)}"
            raise Refusal("unknown_name", detail, pointer_to("model", "bounds", name))
        for held in (p for p in parameters if not (p.is_vector or p.is_free.any())):
            self._constants[self._names.of[held.name]] = held.initial[0]
        text = Expected(layout, parameters, self._names, self._constant).text()
        expected = self._names.fresh("expected")
        counts = self._counts("n", expected, layout.observed[layout.is_kept])
        observations = [counts, *self._auxiliary()]
        return {
            "parameters": {name: self._declared(name, p) for name, p in self._free.items()},
            "constants": {name: values.tolist() for name, values in self._constants.items()},
            "definitions": {expected: text},
            "observations": observations,
        }

    def _declared(self, name: str, parameter: Parameter) -> dict[str, Any]:
        is_signed = parameter.may_be_negative and parameter.constraint is None
        is_open = parameter.kind in SHIFTS or (is_signed and parameter is not self._poi)
        lower, upper = self._given.bounds.get(name, (None if is_open else 0, None))
        if lower is not None and upper is not None and lower >= upper:
            detail = "Give the lower bound first, and a higher upper one."
            raise Refusal("invalid_request", detail, pointer_to("model", "bounds", name))
        size = int(parameter.is_free.sum()) if parameter.is_vector else None
        fields = {"lower": lower, "upper": upper, "size": size}
        return {key: value for key, value in fields.items() if value is not None}

    def _observe(self, wanted: str, distribution: str, values: Floats) -> dict[str, Any]:
        self.data[name := self._names.fresh(wanted)] = values
        return {"name": name, "distribution": distribution}

    def _counts(self, name: str, mean: str, values: Floats) -> dict[str, Any]:
        return self._observe(name, f"poisson({mean})", values) | {"fractional": True}

    def _auxiliary(self) -> Iterator[dict[str, Any]]:
        """Scalars and vectors stay apart, since only vectors can form independent blocks."""
        kinds = (
            ("normal", False, "aux"),
            ("normal", True, "aux_stat"),
            ("poisson", True, "aux_shape"),
        )
        for family, is_vector, name in kinds:
            chosen = {
                key: p
                for key, p in self._free.items()
                if (p.constraint, p.is_vector) == (family, is_vector)
            }
            if not chosen:
                continue
            measured = np.concatenate([p.measured[p.is_free] for p in chosen.values()])
            scales = np.concatenate([p.scale[p.is_free] for p in chosen.values()])
            joined = ("concat({})" if is_vector else "[{}]").format(", ".join(chosen))
            scale = self._constant(f"{name}_scale", scales)
            if family == "normal":
                yield self._observe(name, f"normal({joined}, {scale})", measured)
            else:
                yield self._counts(name, f"{scale} * {joined}", measured)

    def _notes(self) -> Iterator[str]:
        layout, poi = self._layout, self._poi
        if renamed := [f"{quoted(p.name)} is {n}" for n, p in self._free.items() if n != p.name]:
            yield f"A name here is an identifier, so {listed(renamed)}."
        if not layout.is_kept.all():
            empty = listed(np.array(layout.labels)[~layout.is_kept])
            yield f"Bins with no event expected or seen were left out: {empty}."
        for name, parameter in self._free.items():
            if not parameter.is_free.all():
                held = listed(map(str, np.flatnonzero(~parameter.is_free)))
                yield (
                    f"{name} leaves out its element(s) {held}, which have no yield or no "
                    "uncertainty. The rest are numbered from 0."
                )
        is_cut = poi and poi.may_be_negative and poi.kind not in SHIFTS
        if poi and is_cut and (name := self._names.of[poi.name]) not in self._given.bounds:
            yield (
                f"{name} is a signal strength, so it was kept at 0 or more, though its fit range "
                f'goes below. "bounds": {{"{name}": [null, null]}} in the `model` frees it.'
            )
