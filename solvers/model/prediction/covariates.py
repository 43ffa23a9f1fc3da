"""Read a statement again, with the new observation's values of the constants."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from solvers.model.build import scope_of
from solvers.model.expressions import graph
from solvers.model.expressions.graph import Node, Op
from solvers.model.expressions.parser import parse_expression
from solvers.model.model import Model
from solvers.model.observations.statement import Statement
from solvers.spec.errors import Refusal, listed, pointer_to, quoted, suggestion
from solvers.spec.fields import Floats
from solvers.spec.model import ObservationSpec


class Covariates:
    def __init__(
        self, model: Model, positions: Sequence[int], at: Mapping[str, Floats], role: str
    ) -> None:
        """`role` is the field of the request that holds `at`, and marks the new constants."""
        spec, self._model, self._role = model.spec, model, role
        # What is predicted is the outcome itself, which no test or detector cuts short.
        uncensored = {"censor_below": None, "censor_above": None}
        chosen = [(spec.observations or [])[k].model_copy(update=uncensored) for k in positions]
        used = _names_in(chosen, spec.definitions)
        self.used = [name for name in spec.constants if name in used]
        self.by_row = [name for name in self.used if spec.constants[name].size > 1]
        self._values = spec.constants | {name: self._rows(name, at[name]) for name in at}
        self._resized = {n for n in at if self._values[n].shape != spec.constants[n].shape}
        definitions = {name: text for name, text in spec.definitions.items() if name in used}
        changes = {"constants": self._values, "definitions": definitions, "observations": chosen}
        self._spec = spec.model_copy(update=changes)
        self._positions, self.constants = positions, dict[str, Floats]()

    def statements(self) -> list[Statement]:
        self._scope = scope_of(self._spec, self._model.space)
        pairs = zip(self._spec.observations or [], self._positions, strict=True)
        first = Statement(*next(pairs), self._scope, self._values)
        return [first, *(replace(first, spec=spec, position=k) for spec, k in pairs)]

    def adopted(self, root: Node) -> Node:
        """Rename a node's constants, and add them to `constants`, so that they can join the model.

        A summary of the rows, such as mean(x), keeps the value that it has in the model.
        """
        replacements, is_stale = {}, dict[Node, bool]()
        for node in graph.walk([root]):
            is_stale[node] = any(map(is_stale.get, node.inputs))
            if node.op is Op.CONSTANT:
                is_stale[node] = node.payload in self._resized
                name = f"{self._role} {node.payload}"
                self.constants[name] = self._values[node.payload]
                replacements[node] = Node(Op.CONSTANT, node.shape, payload=name)
            elif is_stale[node] and not node.shape and (text := self._scope.source_of(node)):
                if node.op is Op.TAKE:
                    detail = (
                        f"{quoted(text)} is one of the old rows. Give it a constant of its own."
                    )
                    raise Refusal("invalid_observation", detail)
                replacements[node] = parse_expression(text, self._model.scope, "/model")
        return graph.substitute(root, replacements)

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


def _names_in(observations: Sequence[ObservationSpec], definitions: Mapping[str, str]) -> set[str]:
    fields = (value for spec in observations for name, value in spec if name != "name")
    names = set(re.findall(r"\w+", " ".join(value for value in fields if isinstance(value, str))))
    for name, text in reversed(list(definitions.items())):
        names |= set(re.findall(r"\w+", text)) if name in names else set()
    return names
