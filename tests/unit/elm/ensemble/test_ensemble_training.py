import shutil
from dataclasses import replace

import numpy as np
import pytest

from fusion_core.datasets.cross_fitting import Fold, TrainingPlan
from fusion_core.elm.ensemble.training import train_model
from fusion_core.errors import DataError
from tests.support.states import train_state_model


def rewrite_rows(dataset, directory, shots, transform):
    """Return a copy of `dataset` in which `transform` has changed the rows of `shots` in place."""
    shutil.copytree(dataset.directory, directory)
    for shot in shots:
        (path,) = (p for p in directory.glob(f"{shot}-*.npy") if "counts" not in p.name)
        rows = np.load(path)
        transform(rows)
        np.save(path, rows)
    return replace(dataset, directory=directory)


def read_model_files(model, directory):
    directory.mkdir()
    model.save(directory)
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def reverse_rows(rows):
    rows[:] = rows[::-1].copy()


def test_altering_test_shots_leaves_model_byte_identical(model, dataset, config, tmp_path):
    altered = rewrite_rows(dataset, tmp_path / "dataset", dataset.list_shots("test"), reverse_rows)
    actual = read_model_files(train_state_model(altered, config), tmp_path / "actual")
    assert actual == read_model_files(model, tmp_path / "expected")


def test_member_does_not_learn_from_labels_of_its_held_out_shots(dataset, config, tmp_path):
    shots = tuple(dataset.list_shots("train", "validation"))
    plan = TrainingPlan(shots, (Fold(0, shots[3:], shots[:3]), Fold(1, shots[:3], shots[3:])))

    def rotate_labels(rows):
        rows[:, -1] = (rows[:, -1] + 1) % 4

    altered = rewrite_rows(dataset, tmp_path / "dataset", shots[:3], rotate_labels)
    expected, actual = (train_model("study", data, config, plan) for data in (dataset, altered))
    expected_arrays = expected.all_members.to_arrays()
    for name, array in actual.all_members.to_arrays().items():
        np.testing.assert_array_equal(array[0], expected_arrays[name][0], name)
        assert not np.array_equal(array[1], expected_arrays[name][1])
    assert actual.select_held_out_model(shots[0]).list_case_shots(None) == set(shots[3:])


def test_served_model_learns_from_every_development_shot(model, dataset):
    shots = dataset.list_shots("train", "validation")
    assert model.list_case_shots(None) == set(shots)
    for shot in shots:
        assert shot not in model.select_held_out_model(shot).list_case_shots(None)
    assert model.select_held_out_model(dataset.list_shots("test")[0]) is model


def test_single_fold_serves_a_member_fitted_on_all_shots(dataset, config):
    shots = tuple(dataset.list_shots("train", "validation"))
    model = train_model(
        "study", dataset, config, TrainingPlan(shots, (Fold(0, shots[2:], shots[:2]),))
    )
    assert [model.metadata.member_shots[index] for index in model.member_indices] == [shots]
    assert model.select_held_out_model(shots[-1]) is None


def test_training_rejects_a_single_class(dataset, config, tmp_path):
    shots = dataset.list_shots("train", "validation")
    altered = rewrite_rows(dataset, tmp_path / "dataset", shots, lambda rows: rows[:, -1].fill(1))
    with pytest.raises(DataError, match="one class only"):
        train_state_model(altered, config)
