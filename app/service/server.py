"""Assemble the service and run it."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI

from app.service.guard import Guard, hosts_to_allow
from app.service.openapi import add_question_schemas
from app.service.pool import Pool
from app.service.problems import install_problem_handlers
from app.service.routes import router
from app.settings import Settings
from solvers.spec.errors import Refusal

_SHUTDOWN_GRACE_S = 5


def create_app(pool: Pool, allowed_hosts: list[str]) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Pool]]:
        try:
            yield {"pool": pool}
        finally:
            pool.stop()

    app = FastAPI(
        title="matchprior",
        version=version("matchprior"),
        summary="Probability matching priors for any model.",
        lifespan=lifespan,
        redoc_url=None,
    )
    app.include_router(router)
    app.add_middleware(Guard, allowed_hosts=allowed_hosts)
    install_problem_handlers(app)
    add_question_schemas(app)
    return app


def serve(host: str, port: int, settings: Settings) -> None:
    """Start the workers, and only then listen, so that a missing GPU stops the start."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        socket.create_server(found[0][4], family=found[0][0]).close()
    except OSError as error:
        detail = f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port."
        raise Refusal("cannot_listen", detail) from None
    addresses = [str(entry[4][0]) for entry in found]
    pool = Pool(settings)
    try:
        asyncio.run(pool.start())
        app = create_app(pool, hosts_to_allow(addresses, settings.allowed_hosts))
        gc.freeze()  # long lists in a request set off collections, which need not walk all this
        uvicorn.run(app, host=host, port=port, timeout_graceful_shutdown=_SHUTDOWN_GRACE_S)
    finally:
        pool.stop()
