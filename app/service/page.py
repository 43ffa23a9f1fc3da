"""The page and the API reference. They are static files, and load nothing from elsewhere."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter
from fastapi.responses import Response

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_PAGES = {"index.html": "/", "docs.html": "/docs"}
_FILES = {
    _PAGES.get(file.name, f"/page/{file.name}"): file
    for file in (files("app") / "page").iterdir()
    if PurePath(file.name).suffix in _TYPES
}
PATHS = frozenset(_FILES)
router = APIRouter(include_in_schema=False)


def _serving(path: str) -> Callable[[], Response]:
    file = _FILES[path]
    return lambda: Response(file.read_bytes(), 200, _HEADERS, _TYPES[PurePath(file.name).suffix])


for _path in PATHS:
    router.get(_path)(_serving(_path))
