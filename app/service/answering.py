"""What a worker does for a request that is answered at once."""

from pathlib import Path
from typing import NamedTuple

from app.catalogue import Question
from app.documents import read_body
from app.formats import Format, write_answer
from app.settings import Device
from app.spooling import refusing_when_full
from app.workers.process import prepare
from solvers.spec.requests import Request


class Task(NamedTuple):
    question: Question
    request: Request | None  # a long body waits in the file, so that the server stays responsive
    form: Format
    path: Path


def answer_to_file(device: Device, task: Task) -> None:
    """Write the answer to a file, so that the server never holds a large one in memory."""
    prepare(device)
    from solvers.questions import ask

    question, request, form, path = task
    if request is None:
        request = question.read(read_body(path.read_bytes()), form)
    answer = ask(request)
    # The server made the file, and removes it if the client leaves. Do not make it again.
    with refusing_when_full(), path.open("r+b") as file:
        write_answer(answer, form, file)
        file.truncate()
