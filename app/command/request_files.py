"""Read a request from a JSON or YAML file."""

import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from app.documents import read_json
from solvers.spec.errors import Refusal


def read_request_file(path: Path) -> Any:
    """Read JSON from a .json file or from `-`, the standard input, and YAML from any other."""
    if str(path) == "-":
        return read_json(sys.stdin.buffer.read(), "The standard input")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise Refusal("unreadable_file", f"Cannot read {path}: {error.strerror}.") from None
    if path.suffix.lower() == ".json":
        return read_json(content, str(path))
    try:
        # YAML 1.2: 1e-6 is a number, and `n` and `y`, common names for counts, are text.
        return YAML(typ="safe", pure=True).load(content)
    except MarkedYAMLError as error:
        cause = f"{error.problem}, on line {error.problem_mark.line + 1}"
    except YAMLError:
        cause = "it holds a character that is not text. Save it as UTF-8"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise Refusal("invalid_yaml", f"{path} is not well formed YAML: {cause}.")
