"""The life of a worker process."""

import gc
import multiprocessing
import os
import threading
import time
from functools import cache

import psutil

from app.device import open_device
from app.settings import Device

OUT_OF_MEMORY = 86  # the exit code by which the pool knows the cause
_WATCH_INTERVAL_S = 0.05


def start(memory_limit_mb: int, niceness: int) -> None:
    os.nice(niceness)  # before any thread starts, since each has its own
    threading.Thread(target=_watch, args=(memory_limit_mb * 2**20,), daemon=True).start()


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


@cache
def prepare(device: Device) -> str:
    """Open the device and load the solver, and return the device's name."""
    name = open_device(device)
    import solvers.questions  # noqa: F401

    gc.freeze()  # or each full collection walks JAX's many objects
    return name
