import pytest

from tests.app.live import running_service


@pytest.fixture(scope="session")
def service():
    with running_service() as started:
        yield started


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("MATCHPRIOR_STATE_DIR", str(tmp_path / "state"))
