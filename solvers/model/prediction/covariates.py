"""Read a statement again, with the new observation's values of the constants."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from solvers.model.build import scope_of
from solvers.model.expressions import graph
from solvers.model.expressions.graph import ExpressionError, Node, Op
from solvers.model.expressions.parser import parse_expression
from solvers.model.expressions.scope import Scope
from solvers.model.model import Model
from solvers.model.observations.statement import Statement
from solvers.spec.errors import Refusal, listed, pointer_to, quoted, suggestion
from solvers.spec.fields import Floats
from solvers.spec.model import ObservationSpec

_GATHERING = (Op.SUM, Op.PRODUCT, Op.MATMUL, Op.TAKE)


class Covariates:
    def __init__(
        self, model: Model, positions: Sequence[int], at: Mapping[str, Floats], role: str
    ) -> None:
        """`role` is the field of the request that holds `at`, and marks the new constants."""
        spec, self._model, self._role = model.spec, model, role
        chosen = [(spec.observations or [])[k].uncensored for k in positions]
        used = _names_in(chosen, spec.definitions)
        self.used = [name for name in spec.constants if name in used]
        self.by_row = [name for name in self.used if spec.constants[name].size > 1]
        self._values = spec.constants | {name: self._rows(name, at[name]) for name in at}
        definitions = {name: text for name, text in spec.definitions.items() if name in used}
        changes = {"constants": self._values, "definitions": definitions, "observations": chosen}
        self._spec = spec.model_copy(update=changes)
        self._positions, self.constants = positions, dict[str, Floats]()
        self.resized = {n for n in at if self._values[n].shape != spec.constants[n].shape}
        self._replaced = set(at) - self.resized
        for name, text in definitions.items():
            for names in self.resized, self._replaced:
                names |= {name} if names & _words(text) else set()

    def statements(self) -> list[Statement]:
        scope = scope_of(self._spec, self._model.space, partial(_Rereading, self._meaning))
        pairs = zip(self._spec.observations or [], self._positions, strict=True)
        return [Statement(spec, position, scope, self._values) for spec, position in pairs]

    def adopted(self, root: Node) -> Node:
        """Rename a node's constants, and add them to `constants`, so that they can join a model."""
        return _with_prefix(root, self._role, self._values, self.constants)

    def _meaning(self, node: Node, text: str) -> Node:
        """What does not follow the number of rows, as mean(x) and X[0] do not, stays as it was."""
        # A call such as mean(x) may wrap its sum.
        may_gather = any(
            part.op in _GATHERING for part in (node, *node.inputs[:1] * text.endswith(")"))
        )
        if node.variables or not may_gather:
            return node
        if self.resized & (words := _words(text)):
            old = parse_expression(text, self._model.scope, "/model")
            if old.shape == node.shape:
                return _with_prefix(old, "old", self._model.constants, self._values)
        elif self._replaced & words and not (node.parameters or node.shape or node.op is Op.TAKE):
            raise ExpressionError(
                "This could be a summary of the old rows or of the new ones, which are as many. "
                "Make it a constant, or give fewer rows"
            )
        return node

    def _rows(self, name: str, value: Floats) -> Floats:
        pointer = pointer_to(self._role, "at", name)
        if name not in self.used:
            remedy = suggestion(name, self.used) if self.used else "It has none. Leave `at` out."
            detail = (
                f"{quoted(name)} is not a constant of the new observation's distribution. {remedy}"
            )
            raise Refusal("unknown_name", detail, pointer)
        old = self._model.constants[name]
        value = value[None] if old.ndim == value.ndim + 1 else value
        if value.ndim != old.ndim or value.shape[1:] != old.shape[1:]:
            form = f"a row of {listed(map(str, old.shape[1:]))} numbers" if old.ndim > 1 else None
            detail = f"{name} has shape {old.shape} in the model. Give {form or 'one number'}."
            raise Refusal("invalid_observation", detail, pointer)
        return np.asarray(value)


class _Rereading(Scope):
    def __init__(
        self,
        meaning: Callable[[Node, str], Node],
        nodes: dict[str, Node],
        constants: Mapping[str, Floats],
    ) -> None:
        super().__init__(nodes, constants)
        self._meaning = meaning

    def note_source(self, node: Node, text: str, start: int, stop: int) -> Node:
        return super().note_source(self._meaning(node, text[start:stop]), text, start, stop)


def _with_prefix(
    root: Node, prefix: str, values: Mapping[str, Floats], renamed: dict[str, Floats]
) -> Node:
    replacements = {}
    for node in (node for node in graph.walk([root]) if node.op is Op.CONSTANT):
        name = f"{prefix} {node.payload}"
        renamed[name] = values[node.payload]
        replacements[node] = Node(Op.CONSTANT, node.shape, payload=name)
    return graph.substitute(root, replacements)


def _words(text: str) -> set[str]:
    """A graph would not do: a constant that is used as an index leaves no node."""
    return set(re.findall(r"\w+", text))


def _names_in(observations: Sequence[ObservationSpec], definitions: Mapping[str, str]) -> set[str]:
    fields = (value for spec in observations for name, value in spec if name != "name")
    names = _words(" ".join(value for value in fields if isinstance(value, str)))
    for name, text in reversed(list(definitions.items())):
        names |= _words(text) if name in names else set()
    return names
