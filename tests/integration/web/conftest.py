import shutil
from types import SimpleNamespace

import polars as pl
import pytest

from tests.support import factories
from tests.support.scenarios import create_scenario, read_labels
from tests.support.web import MARKUP, create_client

UNLABELED_SHOTS = [41, 42, 43]
EXCLUDED_SHOT = 40


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A workspace after one run, with unlabeled, excluded and quarantined shots. Do not edit it."""
    driver = create_scenario(tmp_path_factory.mktemp("web") / "lab")
    factories.write_golem_files(driver.root / "files", UNLABELED_SHOTS)
    (driver.root / "files" / "unreadable_88.csv").write_text(f"{MARKUP},b\n1,2\n")
    original_path = next((driver.root / "files").glob("*39.parquet"))
    shutil.copy(original_path, original_path.with_name(original_path.name.replace("39", "77")))
    shots = range(1, 44)
    campaigns = [MARKUP if shot == 1 else f"C{shot % 2}" for shot in shots]
    metadata = pl.DataFrame({"shot": shots, "campaign": campaigns, "gas": shots})
    metadata.write_csv(driver.root / "metadata.csv")
    driver.update_params(
        "devices", "golem", exclude={EXCLUDED_SHOT: MARKUP}, metadata={"file": "metadata.csv"}
    )
    run = driver.run_nightly()
    assignment = driver.load_split("alarm")
    labels = read_labels(driver)
    disruptive_shots = [shot for shot, time in labels.items() if time is not None]
    return SimpleNamespace(
        driver=driver,
        run=run.name,
        labels=labels,
        test_shots=assignment.list_shots("test"),
        test_shot=next(s for s in assignment.list_shots("test") if s in disruptive_shots),
        train_shot=next(s for s in assignment.list_shots("train") if s in disruptive_shots),
    )


@pytest.fixture(scope="session")
def client(trained):
    with create_client(trained.driver.root) as client:
        yield client


@pytest.fixture
def driver(trained, tmp_path):
    """A copy of the trained workspace."""
    return trained.driver.copy_workspace(tmp_path / "lab")


@pytest.fixture
def format1_root(format1, tmp_path):
    """A copy of the format 1 workspace, which also has a state study."""
    return shutil.copytree(format1 / "workspace", tmp_path / "format1", symlinks=True)
