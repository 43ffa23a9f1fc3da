"""A model's statements as an experiment. A data set is one flat row of all their outcomes."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from solvers.model.expressions import graph
from solvers.model.expressions.graph import Node, Shape
from solvers.model.expressions.parser import parse_distribution
from solvers.model.likelihood.rows import named_rows, written_rows
from solvers.model.likelihood.support import support_of
from solvers.model.model import Model
from solvers.model.observations.normal_vectors import vector_shape
from solvers.model.observations.statement import Statement
from solvers.model.programs import compiled
from solvers.model.simulation import sources
from solvers.model.simulation.distributions import Arguments, Distributions
from solvers.model.simulation.sources import Source
from solvers.spec import limits
from solvers.spec.errors import Refusal
from solvers.spec.fields import Floats


@dataclass(frozen=True)
class Part:
    """One statement."""

    name: str
    repeats: int
    shape: Shape  # of one repeat
    nodes: tuple[Node, ...]
    source: Callable[..., Source]  # given the values of the nodes
    is_discrete: bool
    is_vector: bool = False

    @property
    def size(self) -> int:
        return self.repeats * math.prod(self.shape)

    def in_order(self, x: Floats) -> Floats:
        """Give one form to data sets that differ only in the order of their repeats."""
        if self.repeats == 1 or not self.is_discrete or self.is_vector:
            return x
        return np.sort(x.reshape(len(x), self.repeats, -1), axis=1).reshape(x.shape)


class Experiment:
    def __init__(self, model: Model) -> None:
        if model.spec.observations is None:
            detail = "The information cannot be simulated. Give `observations` in its place."
            raise Refusal("observations_needed", detail, "/model/information")
        constants = dict(model.constants)
        statements = [
            Statement(spec, position, model.scope, constants)
            for position, spec in enumerate(model.spec.observations)
        ]
        self._names = [statement.spec.name for statement in statements]
        self.parts = [_unless_idle(part) for part in map(_read, statements) if part]
        self.size = sum(part.size for part in self.parts)
        what, remedy = "values in one data set", "Use a smaller `count`."
        limits.require_within(self.size, limits.SIMULATED_VALUES, what, remedy, "/model")
        self._model = model.with_constants(constants)

    @property
    def is_discrete(self) -> bool:
        return all(part.is_discrete for part in self.parts)

    def sources(self, truth: Floats) -> Iterator[Source]:
        for part in self.parts:
            program = compiled(Arguments(self._model.formulas, part.nodes))
            yield part.source(*(a[..., 0] for a in program(truth[:, None], self._model.inputs)))

    def draw(self, of_parts: list[Source], random: np.random.Generator, count: int) -> Floats:
        columns = []
        for part, source in zip(self.parts, of_parts, strict=True):
            x = source.draw(random, count * part.repeats).reshape(count, -1)
            if not np.isfinite(x).all():
                detail = f"{part.name} cannot be drawn at every true value. Use less extreme ones."
                raise Refusal("simulation_failed", detail, "/truth")
            columns.append(part.in_order(x))
        return np.hstack(columns)

    def named(self, sets: Floats) -> dict[str, Floats]:
        """Return `data` for a request. Several data sets follow one another as more repeats."""
        ends = np.cumsum([part.size for part in self.parts])[:-1]
        pairs = zip(self.parts, np.split(sets, ends, axis=-1), strict=True)
        # What is free of the parameters is no part of the likelihood, and is never read.
        blank = dict.fromkeys(self._names, np.zeros(()))
        return blank | {part.name: x.reshape(-1, *part.shape) for part, x in pairs}


def _unless_idle(part: Part) -> Part:
    def source(*values: Floats) -> Source:
        return sources.Idle(part.source(*values))

    is_idle = not any(node.parameters for node in part.nodes)
    return replace(part, repeats=1, source=source, is_discrete=True) if is_idle else part


def _read(statement: Statement) -> Part | None:
    spec = statement.spec
    family, arguments = "", list[Node]()
    if spec.distribution is not None:
        family, arguments = parse_distribution(spec.distribution, statement.scope, "")
    if family == "categorical":
        return _categorical(statement, *arguments)
    if family in ("multinomial", "multi_normal"):
        return _vectors(statement, family, arguments)
    rows = named_rows(statement, family, arguments) if family else written_rows(statement)
    if rows is None:
        return None
    (component, shape), law = rows, rows[0].outcomes
    lower, upper, _ = support_of(component, statement.constants)

    def source(*inputs: Floats) -> Source:
        *flat, low, high = (np.broadcast_to(x, shape).ravel() for x in (*inputs, lower, upper))
        each = Distributions(law, np.array(flat), low, high)
        return sources.Numbers(each, shape, _by_row(statement.limits, shape))

    return Part(spec.name, spec.count, shape, component.inputs, source, law.discrete)


def _categorical(statement: Statement, chances: Node) -> Part:
    spec, outcomes = statement.spec, np.arange(chances.shape[-1])[:, None] + 1
    shape = np.broadcast_shapes(chances.shape[:-1], *map(np.shape, statement.limits.values()))
    ends = _by_row(statement.limits, shape)
    kept = (outcomes >= ends.get("lower", 0)) & (outcomes <= ends.get("upper", np.inf))

    def source(values: Floats) -> Source:
        return sources.Categories(
            sources.chances_in(values.reshape(-1, len(outcomes))) * kept.T, ends
        )

    nodes = (graph.broadcast_to(chances, (*shape, len(outcomes))),)
    return Part(spec.name, spec.count, shape, nodes, source, is_discrete=True)


def _vectors(statement: Statement, family: str, arguments: list[Node]) -> Part:
    spec, is_discrete = statement.spec, family == "multinomial"
    first, second = (*arguments, graph.number(1))[:2]
    if is_discrete:
        rows, size = second.shape or first.shape[:-1], first.shape[-1]
    else:
        rows, size = vector_shape(first, second, statement)

    def source(leading: Floats, other: Floats) -> Source:
        leading = sources.chances_in(leading) if is_discrete else leading
        return sources.Vectors(family, (leading, other), (*rows, size))

    return Part(spec.name, spec.count, (*rows, size), (first, second), source, is_discrete, True)


def _by_row(given: Mapping[str, Floats], shape: Shape) -> dict[str, Floats]:
    return {name: np.broadcast_to(limit, shape).ravel() for name, limit in given.items()}
