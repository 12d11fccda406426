import pytest

from tests.support.ingestion import FileStore


@pytest.fixture
def store(tmp_path):
    return FileStore(tmp_path)
