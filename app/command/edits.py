"""Changes to a request from the command line."""

from typing import Any

from app.command.request_files import read_yaml
from solvers.spec.errors import Refusal, quoted


def read_edit(text: str) -> tuple[list[str], Any]:
    """Read `path.to.field=value`, whose value is YAML."""
    path, equals, value = text.partition("=")
    if not (equals and path.strip()):
        detail = f"{quoted(text)} sets no field. Write it as --set 'levels=[0.9, 0.95]'."
        raise Refusal("invalid_option", detail)
    return path.strip().split("."), read_yaml(value.encode(errors="replace"), f"--set {path}")


def edited(document: Any, path: list[str], value: Any) -> Any:
    """Null removes a field. A prior's kind, given alone, becomes the object that it stands for."""
    first, *rest = path
    fields = dict(document) if isinstance(document, dict) else {}
    if isinstance(document, str):
        fields["kind"] = document
    if rest:
        fields[first] = edited(fields.get(first), rest, value)
    elif value is None:
        fields.pop(first, None)
    else:
        fields[first] = value
    return fields
