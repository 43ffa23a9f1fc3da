"""An answer as the command delivers it, whether it was computed in this process or not."""

import io
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import orjson

from app.formats import Format, as_document, write_answer
from solvers.spec.answers import Answer


class Reply(NamedTuple):
    write: Callable[[BinaryIO], object]
    document: Callable[[], dict[str, Any]]


def local_reply(answer: Answer, form: Format) -> Reply:
    return Reply(partial(write_answer, answer, form), partial(as_document, answer))


def stored_reply(content: bytes, form: Format) -> Reply:
    return Reply(lambda file: file.write(content), partial(_document, content, form))


def _document(content: bytes, form: Format) -> dict[str, Any]:
    if form == Format.JSON:
        return orjson.loads(content)
    if form == Format.NPZ:
        return orjson.loads(np.load(io.BytesIO(content))["metadata"].item())
    header, *rows = content.decode().splitlines()
    causes = Counter(row.rpartition(",")[2] for row in rows if header.endswith("failure"))
    return {"warnings": [f"No value at {n:,} point(s): {c}." for c, n in causes.items() if c]}
