import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.processes import run_prefect_server

# With a worker on each core, OpenMP threads would spin while they wait for one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real discharges in ../shared/data are absent")
    return directory


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    """A real Prefect server on loopback, shared so that each run need not start its own."""
    with run_prefect_server(tmp_path_factory.mktemp("prefect"), "--no-services") as url:
        yield url


@pytest.fixture(scope="session")
def format1(tmp_path_factory):
    """The extracted format 1 archive. Copy its workspace before modifying it."""
    directory = tmp_path_factory.mktemp("format1")
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "format1.tar.xz", directory)
    return directory
