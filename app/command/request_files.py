"""Read a request from a JSON or YAML file."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from solvers.spec.errors import Refusal, quoted


def read_request_file(path: Path) -> Any:
    """Read JSON from a .json file or from `-`, the standard input, and YAML from any other."""
    try:
        content = sys.stdin.buffer.read() if path.name == "-" else path.read_bytes()
        if path.name == "-" or path.suffix.lower() == ".json":
            return json.loads(content, object_pairs_hook=_without_repeats)
        # YAML 1.2: 1e-6 is a number, and `n` and `y`, common names for counts, are text.
        return YAML(typ="safe", pure=True).load(content)
    except OSError as error:
        raise Refusal("unreadable_file", f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refusal("unreadable_file", f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, YAMLError, RecursionError) as error:
        raise Refusal("unreadable_file", f"{path} is not well formed: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document = dict(pairs)
    if len(document) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {quoted(key)} appears twice in one object. Keep one.")
    return document
