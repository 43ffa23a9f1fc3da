"""What runs inside a worker process."""

import gc
import multiprocessing
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from app.catalogue import Question
from app.device import open_device
from app.documents import read_long_json
from app.formats import Format, write_answer
from app.settings import Device, Settings
from solvers.spec.errors import Refusal
from solvers.spec.requests import Request
from solvers.spec.validation import validate

OUT_OF_MEMORY = 86  # the exit code by which the pool knows the cause
_WATCH_INTERVAL_S = 0.05


def start(settings: Settings) -> None:
    threading.Thread(target=_watch, args=(settings.memory_limit_mb * 2**20,), daemon=True).start()


def _watch(memory_limit: int) -> None:
    """End the process when it outgrows its memory, or outlives the server.

    An address-space limit cannot do this, because XLA and CUDA reserve far more than they use.
    """
    process, server = psutil.Process(), multiprocessing.parent_process()
    while server is not None and server.is_alive():
        if process.memory_info().rss > memory_limit:
            os._exit(OUT_OF_MEMORY)
        time.sleep(_WATCH_INTERVAL_S)
    os._exit(0)


def prepare(device: Device) -> str:
    """Open the device and load the solver, and return the device's name."""
    name = open_device(device)
    import solvers.questions  # noqa: F401

    gc.freeze()  # or each full collection walks JAX's many objects
    return name


class Task(NamedTuple):
    question: Question
    request: Request | None  # a long body waits in the file, so that the server stays responsive
    model_key: int
    form: Format
    path: Path


def answer_to_file(device: Device, task: Task) -> None:
    """Write the answer to a file, so that the server never holds a large one in memory."""
    open_device(device)
    from solvers.questions import ask

    question, request, _, form, path = task
    if request is None:
        request = validate(question.request, read_long_json(path.read_bytes()))
    answer = ask(request)
    # The server made the file, and removes it if the client leaves. Do not make it again.
    with refusing_when_full(), path.open("r+b") as file:
        write_answer(answer, form, file)
        file.truncate()


@contextmanager
def refusing_when_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        detail = f"A temporary file could not be written ({error.strerror}). Free space in TMPDIR."
        raise Refusal("no_space", detail, status=503) from None
