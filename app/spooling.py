"""Requests and answers pass through temporary files."""

from collections.abc import Iterator
from contextlib import contextmanager

from solvers.spec.errors import Refusal


@contextmanager
def refusing_when_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        detail = f"A temporary file could not be written ({error.strerror}). Free space in TMPDIR."
        raise Refusal("no_space", detail, status=503) from None
