"""Logs as lines of JSON that hold nothing of a request."""

import json
import logging
import re
import traceback
from datetime import UTC, datetime

_DISCREET = ("matchprior", "uvicorn.error")
_FRAME = re.compile(r'^\s*File "([^"]+\.py)", line (\d+), in ([\w<>]+)$', re.MULTILINE)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # Other libraries quote what they were handling, so only their place is kept.
            "message": record.getMessage()
            if record.name in _DISCREET
            else f"From {record.name}, at {record.filename}:{record.lineno}",
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's text may quote a model or data. Its type and its frames cannot.
            frames = _FRAME.findall("".join(traceback.format_exception(error)))
            line |= {"exception": type(error).__name__, "frames": list(map(":".join, frames))}
        return json.dumps(line)


def log_to_stderr(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in _DISCREET:
        logging.getLogger(name).setLevel(level)
