"""Read the data of a request."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from jax import Array

from solvers.model.build import build_model
from solvers.model.expressions import graph
from solvers.model.expressions.evaluate import evaluate_at
from solvers.model.expressions.graph import ExpressionError, Node, Shape
from solvers.model.expressions.parser import parse_distribution
from solvers.model.likelihood import factors
from solvers.model.likelihood.censoring import LIMIT_NAMES, estimated_design
from solvers.model.likelihood.factors import Factor, Likelihood
from solvers.model.likelihood.records import Record, read_record, within_limits
from solvers.model.likelihood.rows import named_rows, written_rows
from solvers.model.likelihood.support import support_of
from solvers.model.model import Inputs, Model
from solvers.model.observations.laws import Component, Named
from solvers.model.observations.normal_vectors import vector_shape
from solvers.model.observations.statement import Design, Statement
from solvers.spec.data import Side
from solvers.spec.errors import Refusal, listed, pointer_to, quoted, suggestion
from solvers.spec.families import FAMILIES, Domain
from solvers.spec.fields import Floats
from solvers.spec.model import ModelSpec

_BELOW_DETECTION = "Flag a value below a detection limit as censored"


@dataclass(frozen=True)
class Sample:
    model: Model  # with the counts and the censoring that the data show
    likelihood: Likelihood
    inputs: Inputs  # of the likelihood
    records: dict[Factor, Record]
    domains: list[tuple[str, str, Domain]]  # each parameter that is an argument, with its family
    warnings: list[str]

    @property
    def data(self) -> dict[str, Array]:
        """The constants of the likelihood that hold the data."""
        nodes = [n for f in self.records for n in (f.data, getattr(f, "sides", None)) if n]
        return {node.payload: self.inputs.constants[node.payload] for node in nodes}

    def require_possible(self, theta: Floats) -> None:
        """Name a value that is impossible at every one of some points."""
        values = self.likelihood.formulas.values(theta, self.inputs)  # type: ignore[arg-type]
        for factor, record in self.records.items():
            is_possible = np.isfinite(np.asarray(factor(values))).any(axis=-1)
            if is_possible.any() and is_possible.shape == record.values.shape:
                complaint = "is impossible under the model, at every value of the parameters tried"
                record.require(is_possible, complaint)


def read_sample(
    spec: ModelSpec, data: Mapping[str, Floats], censored: Mapping[str, Floats]
) -> Sample:
    _require_names(spec, data, censored)
    model = build_model(spec)
    found = _Findings()
    for position, observation in enumerate(spec.observations or []):
        statement = Statement(observation, position, model.scope, dict(model.constants))
        try:
            _Reader(statement, data[observation.name], censored.get(observation.name), found).read()
        except ExpressionError as error:
            raise Refusal(error.code, f"{error}.", pointer_to("data", observation.name)) from None
    if found.designs:
        model = build_model(spec, found.designs)
    counts = {name: count for name, count in found.counts.items() if name in model.constants}
    model = replace(model, constants={**model.constants, **counts}, has_data=True)
    likelihood = Likelihood(model.formulas, tuple(found.records))
    inputs = model.inputs.with_constants(found.constants)
    return Sample(model, likelihood, inputs, found.records, found.domains, found.warnings)


def _require_names(
    spec: ModelSpec, data: Mapping[str, Floats], censored: Mapping[str, Floats]
) -> None:
    if spec.observations is None:
        detail = "The information gives no likelihood of data. Give `observations` in its place."
        raise Refusal("observations_needed", detail, "/model/information")
    names = [observation.name for observation in spec.observations]
    for section, given in ("data", data), ("censored", censored):
        for name in (name for name in given if name not in names):
            habit = " Covariates go in the model's `constants`." * (section == "data")
            detail = f"{quoted(name)} is not an observation. {suggestion(name, names)}{habit}"
            raise Refusal("unknown_name", detail, pointer_to(section, name))
    if missing := [name for name in names if name not in data]:
        detail = f"The data for {listed(missing)} are missing. Every observation needs its values."
        raise Refusal("invalid_data", detail, pointer_to("data", missing[0]))


@dataclass
class _Findings:
    records: dict[Factor, Record] = field(default_factory=dict)
    constants: dict[str, Floats] = field(default_factory=dict)  # that the likelihood adds
    counts: dict[str, Floats] = field(default_factory=dict)
    designs: dict[int, Design] = field(default_factory=dict)
    domains: list[tuple[str, str, Domain]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class _Reader:
    statement: Statement
    values: Floats
    flags: Floats | None
    found: _Findings

    def read(self) -> None:
        statement, known = self.statement, set(self.statement.constants)
        if statement.spec.distribution is None:
            self._written()
        else:
            name, arguments = parse_distribution(statement.spec.distribution, statement.scope, "")
            readers: dict[str, Callable[..., None]] = {
                "categorical": self._categorical,
                "multinomial": self._multinomial,
                "multi_normal": self._normal_vectors,
            }
            if name in readers:
                readers[name](*arguments)
            else:
                self._family(name, arguments)
        self.found.constants |= {k: v for k, v in statement.constants.items() if k not in known}

    def _record(self, shape: Shape, may_be_censored: bool = True) -> Record:
        spec = self.statement.spec
        record = read_record(spec.name, self.values, self.flags, shape)
        if not may_be_censored:
            record.require(record.sides == 0, "is part of a vector, which cannot be censored")
        repeats = len(record.values)
        self.found.counts[self.statement.count.payload] = np.array(float(repeats))
        if spec.count not in (1, repeats):
            self.found.warnings.append(
                f"{spec.name} has a `count` of {spec.count} in the model, and {repeats} repeat(s) "
                "in the data. The data decide."
            )
        return record

    def _add(self, factor: Factor, record: Record) -> None:
        self.found.records[factor] = record

    def _data(self, record: Record) -> Node:
        return self.statement.constant("data", record.values)

    def _family(self, name: str, arguments: list[Node]) -> None:
        for node, domain in zip(arguments, FAMILIES[name].arguments.values(), strict=True):
            if node.op is graph.Op.PARAMETER:
                self.found.domains.append((node.payload, name, domain))
        support = f"that of {name} is {FAMILIES[name].support}"
        self._numbers(*named_rows(self.statement, name, arguments), support)

    def _written(self) -> None:
        if rows := written_rows(self.statement):
            self._numbers(*rows, "a discrete density is on the whole numbers")

    def _numbers(self, component: Component, shape: Shape, support: str) -> None:
        statement, law = self.statement, component.outcomes
        record = within_limits(self._record(shape), statement.limits, law.discrete)
        x, sides = record.values, record.sides
        if not (law == Named("von_mises") and not sides.any()):  # any angle is on the circle
            lower, upper, is_open = support_of(component, statement.constants)
            may_be_split = not law.discrete or (statement.spec.fractional and not sides.any())
            is_inside = (x >= lower) & (x <= upper) & ((x == np.round(x)) | may_be_split)
            if is_open:
                is_inside &= (sides != 0) | ((x > lower) & (x < upper)) | _is_limit(x, statement)
                support = f"{support.replace('>=', '>')}. {_BELOW_DETECTION}"
            record.require(is_inside, f"is outside the support: {support}")
            is_empty = np.where(sides == Side.LEFT, x <= lower, x >= upper) & (sides != 0)
            record.require(~is_empty, "is censored, but no outcome lies beyond it")

        self._note_censoring(record, law.discrete)
        is_censored = record.has_flags or len(statement.limits) > len(statement.truncated.limits)
        factor: Factor | None = None
        if law in (Named("bernoulli"), Named("binomial")) and not is_censored:
            *trials, chance = component.arguments
            factor = factors.Trials.of(self._data(record), (*trials, graph.number(1))[0], chance)
        if statement.spec.fractional and not sides.any():
            factor = factors.FractionalCounts(self._data(record), *component.arguments)
        flags = statement.constant("sides", sides) if is_censored else None
        self._add(factor or factors.Numbers(self._data(record), component, flags), record)

    def _note_censoring(self, record: Record, discrete: bool) -> None:
        statement = self.statement
        if not record.has_flags and (count := np.count_nonzero(record.sides)):
            self.found.warnings.append(
                f"{count} value(s) of {record.name} reach a censoring limit of the model, and "
                "were taken as censored there."
            )
        unstated = [
            side
            for side, name in LIMIT_NAMES.items()
            if name not in statement.limits and (record.sides == side).any()
        ]
        if unstated:
            design = estimated_design(record, unstated, statement.limits, discrete)
            self.found.designs[statement.position] = design
            del self.found.counts[statement.count.payload]
            self.found.warnings.append(
                f"The model states no {' or '.join(f'`{LIMIT_NAMES[s]}`' for s in unstated)} for "
                f"{record.name}, so its information uses the censoring distribution estimated "
                "from the data (reverse Kaplan-Meier), the same for every row."
            )

    def _categorical(self, chances: Node) -> None:
        statement, count = self.statement, chances.shape[-1]
        shape = np.broadcast_shapes(chances.shape[:-1], *map(np.shape, statement.limits.values()))
        record = self._record(shape)
        outcomes = np.arange(count) + 1
        complaint = f"is outside the support: the categories are 1 to {count}"
        record.require(np.isin(record.values, outcomes), complaint)
        record = within_limits(record, statement.limits, discrete=True)
        for side, name in LIMIT_NAMES.items():
            complaint = f"is a censored category, which needs the model's `{name}`. State it"
            record.require((record.sides != side) | (name in statement.limits), complaint)
        self._note_censoring(record, discrete=True)
        flags = np.sign(outcomes - record.values[..., None]) == record.sides[..., None]
        limits = {name: value[..., None] for name, value in statement.limits.items()}
        kept = (outcomes >= limits.get("lower", 0)) & (outcomes <= limits.get("upper", np.inf))
        data, mask = (
            statement.constant("data", flags.astype(float)),
            statement.constant("in", kept.astype(float)),
        )
        self._add(factors.Categories(data, chances, mask), record)

    def _multinomial(self, chances: Node, trials: Node | None = None) -> None:
        total = evaluate_at(trials, self.statement.constants) if trials else np.ones(())
        rows = total.shape or chances.shape[:-1]
        record = self._record((*rows, chances.shape[-1]), may_be_censored=False)
        x = record.values
        record.require((x >= 0) & (x == np.round(x)), "is not a count")
        record.require(x.sum(axis=-1) == total, "does not sum to N in multinomial(theta, N)")
        self._add(factors.Tallies(self._data(record), chances), record)

    def _normal_vectors(self, mean: Node, covariance: Node) -> None:
        rows, size = vector_shape(mean, covariance, self.statement)
        record = self._record((*rows, size), may_be_censored=False)
        self._add(factors.NormalVectors(self._data(record), mean, covariance), record)


def _is_limit(x: Floats, statement: Statement) -> np.ndarray:
    """A limit that truncates a family inside its support can itself be an outcome."""
    ends = (statement.limits.get(name, np.nan) for name in ("lower", "upper"))
    return np.logical_or(*(x == end for end in ends)) & (x != 0)
