"""Read a request from a JSON or YAML file."""

import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from app.command.tables import FlagsSpec, TableError, TableSpec, read_table
from app.documents import read_json
from solvers.spec.errors import Refusal, pointer_to
from solvers.spec.histfactory.request import has_workspace
from solvers.spec.model import LIMITS
from solvers.spec.validation import validate


def read_request_file(path: Path) -> Any:
    """A pyhf workspace stands for the request that has it as its model."""
    if path.suffix.lower() == ".csv":
        detail = (
            f"Give a request, which names this file: data: {{x: {{csv: {path.name}, column: x}}}}."
        )
        raise Refusal("invalid_request", f"{detail} docs/tutorial.md has a whole one.")
    document = _read_document(path)
    is_workspace = isinstance(document, dict) and "channels" in document
    return {"model": {"histfactory": document}} if is_workspace else document


def read_named_files(document: Any, path: Path) -> list[Path]:
    """Put the contents of the files that a request names into it, and return every file read."""
    files = [path]
    if has_workspace(document) and isinstance(name := document["model"]["histfactory"], str):
        files.append(path.parent / name)
        document["model"]["histfactory"] = _read_document(files[-1])
    for holder, key, pointer in _table_references(document):
        try:
            spec = validate(
                FlagsSpec if pointer.startswith("/censored") else TableSpec, holder[key]
            )
            files.append(path.parent / spec.csv)
            holder[key] = read_table(files[-1], spec)
        except Refusal as refusal:
            raise Refusal(refusal.code, refusal.detail, pointer + (refusal.pointer or "")) from None
        except (OSError, ValueError) as error:
            detail = f"Cannot read {files[-1]}: {getattr(error, 'strerror', error)}."
            raise Refusal("unreadable_file", detail, f"{pointer}/csv") from None
        except TableError as error:
            raise Refusal("invalid_csv", f"In {files[-1]}, {error}.", pointer) from None
    return files


def _table_references(document: Any) -> list[tuple[dict[str, Any], str, str]]:
    """Return each object that holds one, with its key there and its pointer."""

    def field(holder: Any, key: str, kind: type) -> Any:
        value = holder.get(key) if isinstance(holder, dict) else None
        return value if isinstance(value, kind) else kind()

    model = field(document, "model", dict)
    constants = field(model, "constants", dict)
    places = [(constants, name, pointer_to("model", "constants", name)) for name in constants]
    for section in "data", "censored":
        named = field(document, section, dict)
        places += [(named, name, pointer_to(section, name)) for name in named]
    for position, observation in enumerate(field(model, "observations", list)):
        places += [
            (observation, name, pointer_to("model", "observations", position, name))
            for name in LIMITS
        ]
    return [(holder, key, pointer) for holder, key, pointer in places if field(holder, key, dict)]


def _read_document(path: Path) -> Any:
    """Read JSON from a .json file or from `-`, the standard input, and YAML from any other."""
    if str(path) == "-":
        return read_json(sys.stdin.buffer.read(), "The standard input")
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        detail = f"Cannot read {path}: {getattr(error, 'strerror', error)}."
        raise Refusal("unreadable_file", detail) from None
    return (read_json if path.suffix.lower() == ".json" else read_yaml)(content, str(path))


def read_yaml(content: bytes, source: str) -> Any:
    try:
        # YAML 1.2: 1e-6 is a number, and `n` and `y`, common names for counts, are text.
        return YAML(typ="safe", pure=True).load(content)
    except MarkedYAMLError as error:
        cause = f"{error.problem}, on line {error.problem_mark.line + 1}"
    except YAMLError:
        cause = "it holds a character that is not text. Save it as UTF-8"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise Refusal("invalid_yaml", f"{source} is not well formed YAML: {cause}.")
