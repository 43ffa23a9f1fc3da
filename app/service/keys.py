"""API keys. A key owns the jobs that it makes."""

import hashlib
import secrets
from collections.abc import Sequence

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from app.service import page
from app.service.problems import problem_response
from solvers.spec.errors import Refusal

_OPEN_PATHS = {"/healthz", "/openapi.json", *page.PATHS}
_REFUSAL = Refusal(
    "unauthorized",
    "This service needs an API key. Send `Authorization: Bearer KEY`, or for the command set "
    "MATCHPRIOR_API_KEY.",
    status=401,
)


class Keys:
    """With no keys, every caller is the same owner."""

    def __init__(self, app: ASGIApp, keys: Sequence[SecretStr]) -> None:
        self._app, self._owners = app, owners_of(keys)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, owner = self._app, ""
        if scope["type"] == "http" and self._owners != [""] and scope["path"] not in _OPEN_PATHS:
            scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
            owner = _owner(key.strip())
            is_known = any(secrets.compare_digest(owner, known) for known in self._owners)
            if not (is_known and scheme.lower() == "bearer"):
                app = problem_response(_REFUSAL)
        if scope["type"] == "http":
            scope["state"]["owner"] = owner
        await app(scope, receive, send)


def owners_of(keys: Sequence[SecretStr]) -> list[str]:
    return [_owner(key.get_secret_value()) for key in keys] or [""]


def _owner(key: str) -> str:
    """The store never holds a key itself."""
    return hashlib.sha256(key.encode()).hexdigest()
