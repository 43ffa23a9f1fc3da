import pytest

from tests.app.live import running_service


@pytest.fixture(scope="session")
def service():
    with running_service() as started:
        yield started
