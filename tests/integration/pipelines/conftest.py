import pytest

from tests.support import scenarios


def copy_with_linked_shots(driver, root):
    """Link the source files, since copies have new inodes and would be ingested again.

    A test that modifies an existing source file must use `driver.copy` instead.
    """
    copy = driver.copy_workspace(root)
    for path in list((root / "files").iterdir()):
        path.unlink()
        path.symlink_to(driver.root / "files" / path.name)
    return copy


@pytest.fixture(scope="session")
def initial_workspace(tmp_path_factory):
    """A workspace after its first run. Tests that modify it use the copy `driver`."""
    driver = scenarios.create_scenario(tmp_path_factory.mktemp("initial") / "workspace")
    assert driver.run_nightly().studies["alarm"].status == "promoted"
    return driver


@pytest.fixture(scope="session")
def retrained_workspace(initial_workspace, tmp_path_factory):
    """A workspace whose second run promoted a different model."""
    driver = copy_with_linked_shots(
        initial_workspace, tmp_path_factory.mktemp("retrained") / "workspace"
    )
    driver.update_params("disruption", "alarm", seed=1, promotion={"margin": 1})
    assert driver.run_nightly().studies["alarm"].status == "promoted"
    return driver


@pytest.fixture
def driver(initial_workspace, tmp_path):
    return copy_with_linked_shots(initial_workspace, tmp_path / "lab é")


@pytest.fixture
def retrained_driver(retrained_workspace, tmp_path):
    return copy_with_linked_shots(retrained_workspace, tmp_path / "lab é")
