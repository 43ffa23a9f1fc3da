"""Ask a server, at once or as a job."""

import json
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx
import numpy as np

from app.catalogue import Question
from app.formats import Format
from app.problem import MEDIA_TYPE, refusal_in
from app.settings import Settings
from solvers.spec.errors import Refusal

Show = Callable[[float, str | None], object]  # the progress, and what the job waits for

POLL_INTERVAL_S = 0.25
_CONNECT_TIMEOUT_S, _STATUS_TIMEOUT_S, _RESTART_PATIENCE_S = 10, 30, 120


class Remote:
    def __init__(self, url: str, settings: Settings) -> None:
        self.url, key = (url if "://" in url else f"http://{url}").rstrip("/"), settings.api_key
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
        self._client = httpx.Client()

    def close(self) -> None:
        self._client.close()

    def ask(self, question: Question, request: Any, form: Format) -> bytes:
        return self._send("POST", f"/v1/{question.name}", form, request).content

    def start(self, question: Question, request: Any, form: Format) -> str:
        """Return the job's id. The same request finds the same job again."""
        headers = {"Prefer": "respond-async", "Idempotency-Key": "matchprior"}
        accepted = self._send("POST", f"/v1/{question.name}", form, request, headers)
        return str(accepted.json()["id"])

    def wait(self, job: str, show: Show) -> None:
        """A server that restarts takes its jobs up again, so it is given time to."""
        progress, last_heard = 0.0, time.monotonic()
        while True:
            try:
                status = self._send("GET", _path(job), timeout=_STATUS_TIMEOUT_S).json()
            except _Unreachable:
                if time.monotonic() - last_heard > _RESTART_PATIENCE_S:
                    raise
                show(progress, "The server does not answer. Waiting for it.")
            else:
                if status["state"] not in ("queued", "running"):
                    return
                progress, last_heard = status["progress"], time.monotonic()
                show(progress, status.get("problem", {}).get("detail"))
            time.sleep(POLL_INTERVAL_S)

    def result(self, job: str, form: Format) -> bytes:
        return self._send("GET", f"{_path(job)}/result", form).content

    def cancel(self, job: str) -> str:
        return str(self._send("DELETE", _path(job)).json()["state"])

    def _send(
        self,
        method: str,
        path: str,
        form: Format | None = None,
        request: Any = None,
        headers: dict[str, str] | None = None,
        timeout: float | None = None,  # the server limits the work
    ) -> httpx.Response:
        query, headers = {"format": form} if form else {}, self._headers | (headers or {})
        content = None if request is None else json.dumps(request, default=_as_a_list)
        try:
            response = self._client.request(
                method,
                self.url + path,
                params=query,
                content=content,
                headers=headers,
                timeout=httpx.Timeout(timeout, connect=_CONNECT_TIMEOUT_S),
            )
            if response.headers.get("content-type") != MEDIA_TYPE:
                return response.raise_for_status()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            detail = (
                f"No answer from {self.url} ({error}). Check the address, and that it is running."
            )
            raise _Unreachable("no_server", detail) from None
        if (refusal := refusal_in(response.text)).code == "not_found":
            raise Refusal("no_server", "Give the service's address, without a route.")
        raise refusal


def _as_a_list(array: Any) -> Any:
    return np.asarray(array, dtype=None if hasattr(array, "dtype") else float).tolist()


def _path(job: str) -> str:
    return f"/v1/jobs/{quote(job, safe='')}"


class _Unreachable(Refusal):
    pass
