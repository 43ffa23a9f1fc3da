"""Decode the JSON of a request."""

import codecs
import json
from collections import Counter
from typing import Any

from pydantic_core import from_json

from solvers.spec.errors import Refusal, quoted

SHORT_BODY_BYTES = 2**18  # a longer one is left to a worker


def read_body(content: bytes) -> Any:
    is_short = len(content) <= SHORT_BODY_BYTES
    return read_json(content, "The body") if is_short else _read_long_json(content)


def read_json(content: bytes, source: str) -> Any:
    """Read what a person may have typed: a repeated key is a slip, not a choice."""
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError:
        raise Refusal("invalid_json", f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise Refusal("invalid_json", f"{source} is not well formed JSON: {error}.") from None


def _read_long_json(content: bytes) -> Any:
    """Read long lists of numbers, five times as fast. Of a repeated key, the last counts."""
    try:
        return from_json(content.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        detail = f"The body is not well formed JSON: {error}. Send UTF-8, with finite numbers."
        raise Refusal("invalid_json", detail) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document = dict(pairs)
    if len(document) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {quoted(key)} appears twice in one object. Keep one")
    return document
