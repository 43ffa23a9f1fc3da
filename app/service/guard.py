"""Keep web pages from using a service that runs on their reader's machine."""

import ipaddress
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from app.service.problems import problem_response
from solvers.spec.errors import Refusal

_LOOPBACK_NAMES = ["localhost", "127.0.0.1", "::1"]


def are_loopback(addresses: list[str]) -> bool:
    return all(ipaddress.ip_address(address).is_loopback for address in addresses)


def hosts_to_allow(bound_addresses: list[str], configured: list[str]) -> list[str]:
    """Return the Host names to accept. An empty list accepts any."""
    if are_loopback(bound_addresses):
        return [*_LOOPBACK_NAMES, *bound_addresses, *configured]
    return [*_LOOPBACK_NAMES, *configured] if configured else []


class Guard:
    """Refuse other origins, and unexpected Host headers, which is how DNS rebinding shows."""

    def __init__(self, app: ASGIApp, allowed_hosts: list[str]) -> None:
        self._app = app
        self._allowed_hosts = {host.lower().strip("[]") for host in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (problem_response(refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Refusal | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = re.sub(r":\d+$", "", host).strip("[]")
        if self._allowed_hosts and name not in self._allowed_hosts:
            detail = (
                "The Host header is unexpected. Use localhost, or set MATCHPRIOR_ALLOWED_HOSTS."
            )
            return Refusal("host_not_allowed", detail, status=403)
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            detail = "Pages from other origins may not call this service. Call it from a program."
            return Refusal("origin_not_allowed", detail, status=403)
        return None
