"""Changes to a request from the command line."""

import re
from typing import Any

from app.command.request_files import read_yaml
from solvers.spec.errors import Refusal, quoted


def read_edit(text: str) -> tuple[list[str], Any]:
    """Read `path.to.field=value`, whose value is YAML."""
    path, equals, value = text.partition("=")
    if not (equals and path.strip()):
        detail = f"{quoted(text)} sets no field. Write it as --set 'levels=[0.9, 0.95]'."
        raise Refusal("invalid_option", detail)
    if re.match(r"\s*\{\s*\w+:\S", value):
        raise Refusal("invalid_option", "In --set, put a space after each colon: {mu: 1}.")
    return path.strip().split("."), read_yaml(value.encode(errors="replace"), f"--set {path}")


def edited(document: Any, path: list[str], value: Any) -> Any:
    """Null removes a field. A prior or a statement in text becomes the object for it."""
    first, *rest = path
    if isinstance(document, list):
        if first not in (items := {str(k): item for k, item in enumerate(document)}):
            detail = f"In --set, this list has no item {quoted(first)}. Count from 0."
            raise Refusal("invalid_option", detail)
        return list(edited(items, path, value).values())
    fields = dict(document) if isinstance(document, dict) else {}
    if isinstance(document, str):
        name, tilde, distribution = map(str.strip, document.partition("~"))
        fields = {"name": name, "distribution": distribution} if tilde else {"kind": name}
    if rest:
        fields[first] = edited(fields.get(first), rest, value)
    elif value is None:
        fields.pop(first, None)
    else:
        fields[first] = value
    return fields
