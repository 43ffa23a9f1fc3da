"""Run chunks on a Dask cluster."""

import asyncio
import logging
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from app.jobs.steps import Order, run_chunk
from app.settings import Settings
from solvers.spec.errors import Refusal

_CONNECT_TIMEOUT_S, _CLOSE_TIMEOUT_S = 10, 3
_log = logging.getLogger("matchprior")


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            detail = "MATCHPRIOR_DASK_SCHEDULER is set. Install matchprior's `cluster` extra."
            raise Refusal("invalid_setting", detail) from None
        try:
            distributed.comm.get_address_host_port(address, strict=True)
        except ValueError, NotImplementedError:
            detail = "MATCHPRIOR_DASK_SCHEDULER: Give an address such as tcp://127.0.0.1:8786."
            raise Refusal("invalid_setting", detail) from None
        self._dask: Any = distributed
        self._address, self._connecting = address, asyncio.Lock()
        self._client: Any = None
        self._freeing = set[asyncio.Task[None]]()

    async def capacity(self) -> int:
        """Return how many chunks it can run at once."""
        try:
            threads = sum((await (await self._connected()).nthreads()).values())
        except OSError:
            raise _unavailable("its scheduler cannot be reached") from None
        if not threads:
            raise _unavailable("it has no workers")
        return int(threads)

    async def run(self, order: Order, chunk: bytes) -> bytes:
        try:
            client = await self._connected()
            future = client.submit(_on_worker, _Parcel(order, chunk), pure=False)
            try:
                return await future
            except asyncio.CancelledError:
                self._freeing.add(task := asyncio.create_task(_free(client, future)))
                task.add_done_callback(self._freeing.discard)
                raise
        except self._dask.KilledWorker:
            detail = "A chunk stopped every Dask worker that ran it. Give them more memory."
            raise Refusal("worker_stopped", detail, status=503) from None
        except OSError, CancelledError:
            raise _unavailable("its scheduler was lost") from None

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_TIMEOUT_S):
                await asyncio.gather(*self._freeing)
        if self._client:
            with suppress(TimeoutError):
                await self._client.close(timeout=_CLOSE_TIMEOUT_S)

    async def _connected(self) -> Any:
        async with self._connecting:
            if self._client is None or self._client.status == "closed":
                self._client = None
                options = {"timeout": _CONNECT_TIMEOUT_S, "set_as_default": False}
                self._client = await self._dask.Client(self._address, asynchronous=True, **options)
            if self._client.status != "running":
                raise ConnectionError
            return self._client


class _Parcel:
    """Dask would take the tuples of an order apart, in search of tasks."""

    def __init__(self, order: Order, chunk: bytes) -> None:
        self.order, self.chunk = order, chunk


def _on_worker(parcel: _Parcel) -> bytes:
    return run_chunk(Settings().device, parcel.order, parcel.chunk)


async def _free(client: Any, future: Any) -> None:
    """A task that Dask cancels runs on to its end, so its worker is restarted."""
    try:
        running = list(await client.call_stack(keys=[future.key]))
        await client.cancel([future])
        if running:
            await client.restart_workers(running, raise_for_error=False)
    except Exception:
        _log.exception("A cancelled chunk was left to run to its end on the cluster")


def _unavailable(cause: str) -> Refusal:
    detail = f"The job waits for the Dask cluster: {cause}. It goes on when the cluster is back."
    return Refusal("cluster_unavailable", detail, status=503)
