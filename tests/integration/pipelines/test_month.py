"""Thirty runs between which shots arrive, change, disappear and are relabeled."""

import numpy as np
import pytest

from tests.support import factories, scenarios

RUN_COUNT = 30


def read_git_state(driver):
    commands = ("symbolic-ref HEAD", "rev-parse HEAD", "ls-files --stage", "diff", "stash list")
    return [driver.run_git(*command.split()) for command in commands]


def create_user_changes(driver):
    """Leave one committed, one staged and one unstaged version of a file."""
    path = driver.root / "notes.txt"
    path.write_text("committed")
    driver.run_git("add", path)
    driver.run_git("commit", "-m", "Add notes")
    path.write_text("staged")
    driver.run_git("add", path)
    path.write_text("unstaged")


@pytest.mark.slow
def test_splits_stay_stable_and_runs_reproducible(initial_workspace, tmp_path):
    driver = initial_workspace.copy_workspace(tmp_path / "copy")
    generator = np.random.default_rng(0)
    shot_directory = driver.root / "files"
    shot_count = scenarios.SHOT_COUNT
    create_user_changes(driver)
    expected_git_state = read_git_state(driver)
    for run_index in range(1, RUN_COUNT):
        previous_split = driver.load_split("alarm").split_by_shot
        old_shot = int(generator.integers(1, shot_count))
        match run_index % 6:
            case 1 | 4:
                new_count = shot_count + int(generator.integers(1, 5))
                scenarios.add_shots(driver, range(shot_count + 1, new_count + 1))
                shot_count = new_count
            case 2:
                factories.write_golem_files(shot_directory, [old_shot], seed=run_index)
            case 3:
                is_disruptive = scenarios.read_labels(driver)[old_shot] is not None
                scenarios.update_labels(driver, {old_shot: None if is_disruptive else 0.005})
                (shot_directory / f"shot_{1000 + run_index}.parquet").write_text("corrupt")
            case 5:
                (shot_directory / f"shot_{old_shot}.parquet").unlink(missing_ok=True)
                driver.workspace.get_split_path("alarm").unlink()
        driver.run_nightly()
        assert previous_split.items() <= driver.load_split("alarm").split_by_shot.items()
    assert len(driver.load_split("alarm").split_by_shot) == shot_count
    assert read_git_state(driver) == expected_git_state
    assert len(driver.read_json("runs")) == RUN_COUNT
    for run in ("1", "9", "20"):
        assert "all are the same" in driver.call_cli("reproduce", run).stdout
