import sqlite3
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pytest

from app.formats import Format
from app.jobs.store import SCHEMA_VERSION, Ended, Store
from tests.helpers import refusal


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "private" / "jobs.sqlite", 7, "this build").open()


def begun(store):
    job = store.add("", "key", "prior", Format.JSON, b"{}")
    store.begin(job)
    store.put_chunks(job, [b"first", b"second"])
    store.put_part(job, 0, b"done")
    return job


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_every_version_of_the_store_opens_whole(tmp_path, version):
    with closing(sqlite3.connect(path := tmp_path / "jobs.sqlite")) as db:
        db.executescript((Path(__file__).parent / "stores" / f"{version}.sql").read_text())
    store = Store(path, 36_500, "a later build").open()
    done, failed, running = store.of("")
    assert [job.state for job in (done, failed, running)] == ["done", "failed", "running"]
    assert b"".join(store.answer(done.id, Format.JSON)[1]) == b'{"warnings":[]}'
    assert "invalid_request" in failed.problem
    assert store.begin(running.id) == (b'{"model":{}}', False)


def test_a_later_store_or_another_file_is_refused_and_left_alone(store):
    with closing(sqlite3.connect(store.path)) as db:
        db.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    assert "later matchprior" in refusal(store.open).detail
    store.path.write_text("not a database, " * 99)
    assert refusal(store.open).code == "no_store"
    assert store.path.read_text().startswith("not a database")


def test_only_its_user_can_read_it(store):
    assert [path.stat().st_mode & 0o077 for path in (store.path, store.path.parent)] == [0, 0]


def test_parts_of_two_builds_are_never_mixed(store):
    job = begun(store)
    assert (store.begin(job), store.missing(job)) == ((b"{}", True), [1])
    assert replace(store, build="another").begin(job) == (b"{}", False)
    with pytest.raises(Ended):
        store.put_part(job, 1, b"late")
    assert store.get(job).chunks_done == 0


def test_the_same_request_takes_over_the_chunks_of_a_failed_job(store):
    store.finish(failed := begun(store), "failed", "{}")
    others, again = (store.add(owner, "key", "prior", Format.JSON, b"{}") for owner in ("b", ""))
    assert (store.begin(again)[1], store.missing(again)) == (True, [1])
    assert (store.get(failed).state, store.begin(others)[1]) == ("failed", False)


def test_a_deleted_store_is_not_made_again_in_passing(store):
    store.path.unlink()
    assert (refusal(store.unfinished).code, store.path.exists()) == ("no_store", False)


def test_an_end_is_final_and_space_comes_back(store):
    empty, job = store.path.stat().st_size, begun(store)
    store.put_answer(job, Format.NPZ, BytesIO(content := bytes(range(256)) * 40_000))
    store.finish(job, "done")
    store.finish(job, "cancelled")
    size, pieces = store.answer(job, Format.NPZ)
    assert (store.get(job).state, size, b"".join(pieces)) == ("done", len(content), content)
    store.remove_expired()
    assert store.get(job)
    replace(store, retention_days=1e-12).remove_expired()
    assert store.path.stat().st_size == empty
