"""Jobs, their finished chunks and their answers, in SQLite. Each change is one transaction."""

import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, NamedTuple

from app.formats import Format
from solvers.spec.errors import Refusal

State = Literal["queued", "running", "done", "failed", "cancelled"]

SCHEMA_VERSION = 1
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, owner TEXT NOT NULL, key TEXT, question TEXT NOT NULL, form TEXT NOT NULL,
    state TEXT NOT NULL, created REAL NOT NULL, finished REAL, problem TEXT,
    build TEXT, chunks INTEGER, chunks_done INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE IF NOT EXISTS requests (
    job TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, body BLOB NOT NULL
) STRICT;
CREATE TABLE IF NOT EXISTS chunks (
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE, position INTEGER NOT NULL,
    chunk BLOB NOT NULL, part BLOB, PRIMARY KEY (job, position)
) STRICT;
CREATE TABLE IF NOT EXISTS answers (
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE, form TEXT NOT NULL,
    position INTEGER NOT NULL, piece BLOB NOT NULL, PRIMARY KEY (job, form, position)
) STRICT;
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
# The chunks of a failed job are kept, since the cause may be a setting or a worker.
_SPENT = {
    "done": ("requests", "chunks"),
    "failed": ("requests", "answers"),
    "cancelled": ("requests", "chunks", "answers"),
}
_PIECE_BYTES, _LOCK_WAIT_S, _DAY_S = 2**22, 120, 86_400
_UNWRITABLE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


class Job(NamedTuple):
    id: str
    owner: str
    key: str | None  # by which a repeated request finds it
    question: str
    form: str
    state: State
    created: float
    finished: float | None
    problem: str | None  # as JSON, if it failed
    build: str | None  # of the solver that made its chunks
    chunks: int | None
    chunks_done: int

    @property
    def progress(self) -> float:
        return 1.0 if self.state == "done" else self.chunks_done / ((self.chunks or 0) + 1)


class Ended(Exception):
    """The job was cancelled or removed, or another process has finished it or taken it over."""


@dataclass(frozen=True)
class Store:
    path: Path
    retention_days: float
    build: str

    def open(self) -> Store:
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.path.touch(0o600)
            self.path.chmod(0o600)
            with self._connection() as db:
                if not (version := db.execute("PRAGMA user_version").fetchone()[0]):
                    db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            detail = f"The job store cannot be opened ({error}). Set MATCHPRIOR_STATE_DIR."
            raise Refusal("no_store", f"{self.path}: {detail}") from None
        if version > SCHEMA_VERSION:
            detail = (
                f"{self.path} is from a later matchprior. Upgrade, or set MATCHPRIOR_STATE_DIR."
            )
            raise Refusal("no_store", detail)
        return self

    def add(self, owner: str, key: str | None, question: str, form: Format, body: bytes) -> str:
        """It takes over the chunks that a failed job with the same key has left."""
        job = secrets.token_hex(16)
        with self._writing() as db:
            db.execute(
                "INSERT INTO jobs (id, owner, key, question, form, state, created) "
                "VALUES (?, ?, ?, ?, ?, 'queued', ?)",
                (job, owner, key, question, form, time.time()),
            )
            db.execute("INSERT INTO requests VALUES (?, ?)", (job, body))
            failed = "SELECT id FROM jobs WHERE owner = ? AND key = ? AND state = 'failed'"
            query = f"{failed} AND id IN (SELECT job FROM chunks) ORDER BY chunks_done DESC"
            for (earlier,) in db.execute(query, (owner, key)).fetchall()[:1]:
                db.execute("UPDATE chunks SET job = ? WHERE job = ?", (job, earlier))
                columns = "build, chunks, chunks_done"
                copied = f"({columns}) = (SELECT {columns} FROM jobs WHERE id = ?)"
                db.execute(f"UPDATE jobs SET {copied} WHERE id = ?", (earlier, job))
        return job

    def get(self, job: str) -> Job | None:
        return next(iter(self._jobs("id = ?", job)), None)

    def of(self, owner: str) -> list[Job]:
        return self._jobs("owner = ?", owner)

    def unfinished(self) -> list[Job]:
        return self._jobs("finished IS NULL")

    def repeated(self, owner: str, key: str) -> Job | None:
        """An answer from another build is not reused."""
        usable = "finished IS NULL OR state = 'done' AND build = ?"
        found = self._jobs(f"owner = ? AND key = ? AND ({usable})", owner, key, self.build)
        return next(iter(found), None)

    def counts(self) -> dict[str, int]:
        with self._connection() as db:
            return dict(db.execute("SELECT state, count(*) FROM jobs GROUP BY state"))

    def expiry(self, job: Job) -> float | None:
        return job.finished and job.finished + self.retention_days * _DAY_S

    def begin(self, job: str) -> tuple[bytes, bool]:
        """Return the request, and whether it has chunks. Those of another build are dropped."""
        with self._writing() as db:
            stale = "UPDATE jobs SET chunks = NULL, chunks_done = 0 WHERE id = ? AND build != ?"
            if db.execute(f"{stale} AND finished IS NULL", (job, self.build)).rowcount:
                db.execute("DELETE FROM chunks WHERE job = ?", (job,))
            start = "UPDATE jobs SET state = 'running', build = ? WHERE id = ? AND finished IS NULL"
            db.execute(start, (self.build, job))
            has_chunks = self._require_running(db, job) is not None
            (body,) = db.execute("SELECT body FROM requests WHERE job = ?", (job,)).fetchone()
        return body, has_chunks

    def put_chunks(self, job: str, chunks: Sequence[bytes]) -> None:
        with self._writing() as db:
            if self._require_running(db, job) is None:
                rows = ((job, *each) for each in enumerate(chunks))
                db.executemany("INSERT INTO chunks VALUES (?, ?, ?, NULL)", rows)
                db.execute("UPDATE jobs SET chunks = ? WHERE id = ?", (len(chunks), job))

    def missing(self, job: str) -> list[int]:
        query = "SELECT position FROM chunks WHERE job = ? AND part IS NULL ORDER BY position"
        with self._connection() as db:
            return [position for (position,) in db.execute(query, (job,))]

    def chunk(self, job: str, position: int) -> bytes:
        return self._of_chunk("chunk", job, position)

    def put_part(self, job: str, position: int, part: bytes) -> None:
        with self._writing() as db:
            self._require_running(db, job)
            update = "UPDATE chunks SET part = ? WHERE job = ? AND position = ? AND part IS NULL"
            if db.execute(update, (part, job, position)).rowcount:
                db.execute("UPDATE jobs SET chunks_done = chunks_done + 1 WHERE id = ?", (job,))

    def parts(self, job: str) -> Iterator[bytes]:
        with self._connection() as db:
            count = self._require_running(db, job) or 0
        return (self._of_chunk("part", job, position) for position in range(count))

    def put_answer(self, job: str, form: Format, file: IO[bytes]) -> None:
        with self._writing() as db:
            self._require_running(db, job)
            db.execute("DELETE FROM answers WHERE job = ? AND form = ?", (job, form))
            pieces = enumerate(iter(lambda: file.read(_PIECE_BYTES), b""))
            rows = ((job, form, *each) for each in pieces)
            db.executemany("INSERT INTO answers VALUES (?, ?, ?, ?)", rows)

    def answer(self, job: str, form: Format) -> tuple[int, Iterator[bytes]] | None:
        """Return its size and its pieces. A slow reader holds no lock between them."""
        where = "FROM answers WHERE job = ? AND form = ?"
        with self._connection() as db:
            query = f"SELECT count(*), sum(length(piece)) {where}"
            count, size = db.execute(query, (job, form)).fetchone()

        def piece(position: int) -> bytes:
            with self._connection() as db:
                query = f"SELECT piece {where} AND position = ?"
                return db.execute(query, (job, form, position)).fetchone()[0]

        return (size, map(piece, range(count))) if count else None

    def finish(self, job: str, state: State, problem: str | None = None) -> None:
        with self._writing() as db:
            end = "UPDATE jobs SET state = ?, problem = ?, finished = ? WHERE id = ?"
            if db.execute(
                f"{end} AND finished IS NULL", (state, problem, time.time(), job)
            ).rowcount:
                for table in _SPENT[state]:
                    db.execute(f"DELETE FROM {table} WHERE job = ?", (job,))

    def remove(self, job: str) -> None:
        with self._writing() as db:
            db.execute("DELETE FROM jobs WHERE id = ?", (job,))

    def remove_expired(self) -> None:
        with self._writing() as db:
            db.execute("DELETE FROM jobs WHERE finished < ?", (self._oldest_kept,))

    @property
    def _oldest_kept(self) -> float:
        return time.time() - self.retention_days * _DAY_S

    def _jobs(self, condition: str, *values: str) -> list[Job]:
        query = f"SELECT {', '.join(Job._fields)} FROM jobs WHERE {condition}"
        query += " AND (finished IS NULL OR finished >= ?) ORDER BY created"
        with self._connection() as db:
            return list(map(Job._make, db.execute(query, (*values, self._oldest_kept))))

    def _of_chunk(self, column: str, job: str, position: int) -> bytes:
        query = f"SELECT {column} FROM chunks WHERE job = ? AND position = ?"
        with self._connection() as db:
            db.execute("BEGIN")
            self._require_running(db, job)
            return db.execute(query, (job, position)).fetchone()[0]

    def _require_running(self, db: sqlite3.Connection, job: str) -> int | None:
        """Return its number of chunks."""
        query = "SELECT chunks FROM jobs WHERE id = ? AND state = 'running' AND build = ?"
        if (row := db.execute(query, (job, self.build)).fetchone()) is None:
            raise Ended
        return row[0]

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as db:
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.execute("COMMIT")

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """The journal is the rollback one, under which a full disk can still be read."""
        existing = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            with closing(
                sqlite3.connect(existing, uri=True, timeout=_LOCK_WAIT_S, autocommit=True)
            ) as db:
                yield db
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in _UNWRITABLE:
                raise
            if not self.path.exists():
                detail = "The job store has been deleted. Restart matchprior to make a new one."
                raise Refusal("no_store", detail, status=503) from None
            detail = (
                f"The job store cannot be written ({error}). Free space in MATCHPRIOR_STATE_DIR. "
                "What was stored is kept, and unfinished jobs then go on."
            )
            raise Refusal("no_space", detail, status=503) from None
