"""The three steps of a job, as a worker does them. A cluster's workers call `run_chunk` too."""

import hashlib
import io
import pickle
import sys
import tempfile
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

import solvers
from app.catalogue import Question
from app.documents import read_body
from app.formats import DATA_FORMS, PLOT_FORMS, Format, write_answer
from app.jobs.store import Store
from app.settings import Device
from app.spooling import refusing_when_full
from app.workers.process import prepare
from solvers.spec.errors import Refusal

if TYPE_CHECKING:
    from solvers.questions.plan import Plan

PLANS_KEPT = 4


@cache
def build() -> str:
    """Identify the code that makes chunks, so that no two versions' parts are ever combined."""
    libraries = (version(name) for name in ("numpy", "scipy", "jax", "diffrax", "pydantic"))
    digest = hashlib.sha256(repr((sys.version_info[:2], *libraries)).encode())
    for path in sorted(Path(solvers.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class Order(NamedTuple):
    question: Question
    body: bytes
    build: str
    form: Format


def plan_chunks(device: Device, order: Order) -> list[bytes]:
    return [pickle.dumps(chunk) for chunk in _plan(device, order).chunks()]


def run_chunk(device: Device, order: Order, chunk: bytes) -> bytes:
    plan = _plan(device, order)  # first, since it opens the device
    return pickle.dumps(plan.run(pickle.loads(chunk)))


def store_answer(device: Device, order: Order, store: Store, job: str) -> None:
    """A study's answer is small beside its cost, so it is kept in every form of data."""
    answer = _plan(device, order).combine(map(pickle.loads, store.parts(job)))
    form = Format.JSON if order.form in PLOT_FORMS else order.form
    for each in DATA_FORMS if order.question.is_long else [form]:
        with refusing_when_full(), tempfile.TemporaryFile() as file:
            write_answer(answer, each, file)
            file.seek(0)
            store.put_answer(job, each, file)


def plot_answer(_: Device, store: Store, job: str, form: Format) -> bytes:
    """A plot is drawn when it is asked for, from the stored JSON."""
    from app.plots import write_plot

    if not (stored := store.answer(job, Format.JSON)):
        detail = "This answer is not kept as JSON. Give `format` when you send the job."
        raise Refusal("invalid_query", detail)
    write_plot(orjson.loads(b"".join(stored[1])), form, file := io.BytesIO())
    return file.getvalue()


@lru_cache(PLANS_KEPT)
def _plan(device: Device, order: Order) -> Plan[Any, Any]:
    if order.build != build():
        detail = (
            "A worker has another version of matchprior or of its libraries. Install the same "
            "everywhere, and restart the service and its workers."
        )
        raise Refusal("version_mismatch", detail, status=503)
    request = order.question.read(read_body(order.body), order.form)
    prepare(device)
    from solvers.questions import plan_for

    return plan_for(request)
