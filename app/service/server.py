"""Assemble the service and run it."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI

from app.jobs.runner import Runner
from app.logs import log_to_stderr
from app.service import jobs, page, routes
from app.service.guard import Guard, are_loopback, hosts_to_allow
from app.service.keys import Keys, owners_of
from app.service.monitoring import Observer, new_registry
from app.service.openapi import complete_schema
from app.service.problems import install_problem_handlers
from app.settings import Settings
from app.workers.pool import Pool
from solvers.spec.errors import Refusal

_SHUTDOWN_GRACE_S = 5


def create_app(pool: Pool, runner: Runner, allowed_hosts: list[str]) -> FastAPI:
    registry, keys = new_registry(pool, runner), runner.settings.api_keys

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        sweeping = asyncio.create_task(runner.sweep())
        for job in runner.store.unfinished():
            if job.owner in owners_of(keys):  # nobody could cancel another
                runner.resume(job)
        try:
            yield {"pool": pool, "runner": runner, "registry": registry}
        finally:
            sweeping.cancel()
            await runner.stop()
            pool.stop()

    app = FastAPI(
        title="matchprior",
        version=version("matchprior"),
        summary="Probability matching priors for any model.",
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own would load its scripts from the network
        redoc_url=None,
    )
    app.include_router(routes.router)
    app.include_router(jobs.router)
    app.include_router(page.router)
    app.add_middleware(Keys, keys=keys)
    app.add_middleware(Guard, allowed_hosts=allowed_hosts)
    app.add_middleware(Observer, registry=registry)
    install_problem_handlers(app)
    complete_schema(app, needs_key=bool(keys))
    return app


def serve(host: str, port: int, settings: Settings, without_key: bool) -> None:
    """Start the workers, and only then listen, so that a missing GPU stops the start."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if not (are_loopback(addresses) or settings.api_keys or without_key):
            detail = (
                f"Other machines can reach {host}. Set MATCHPRIOR_API_KEYS, or give --without-key "
                "if everyone who can reach the port may use the service and read its jobs."
            )
            raise Refusal("key_needed", detail)
        socket.create_server(found[0][4], family=found[0][0]).close()
    except OSError as error:
        detail = f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port."
        raise Refusal("cannot_listen", detail) from None
    log_to_stderr()
    runner, pool = Runner(settings, "service"), Pool.for_requests(settings)
    try:
        asyncio.run(pool.start())
        app = create_app(pool, runner, hosts_to_allow(addresses, settings.allowed_hosts))
        gc.freeze()  # long lists in a request set off collections, which need not walk all this
        uvicorn.run(
            app,
            host=host,
            port=port,
            timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
            log_config=None,
            access_log=False,
        )
    finally:
        pool.stop()
