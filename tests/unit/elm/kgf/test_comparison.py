from dataclasses import replace

import numpy as np
import pytest

from fusion_core.elm.comparison import compare_models, experiments
from fusion_core.elm.comparison.experiments import create_comparison_folds, create_kgf_view
from fusion_core.elm.config import ElmStudyConfig
from fusion_core.elm.kgf.training import train_kgf_model
from fusion_core.errors import UsageError
from fusion_core.tasks.comparison import ComparisonOptions
from tests.support.factories import create_dataset, create_simulated_device


def mark_adopted(dataset, shots):
    shards = dataset.index.shards
    adopted = {shot: shards[shot].model_copy(update={"is_adopted": True}) for shot in shots}
    return replace(dataset, index=dataset.index.model_copy(update={"shards": shards | adopted}))


@pytest.mark.parametrize("options", [{}, {"folds": 3}, {"test": True}, {"folds": 3, "test": True}])
def test_adopted_shots_are_never_scored(dataset, options):
    adopted = {dataset.list_shots(split)[0] for split in ("train", "validation", "test")}
    folds = create_comparison_folds(mark_adopted(dataset, adopted), ComparisonOptions(**options))
    for fold in folds:
        assert fold.held_out_shots
        assert not set(fold.held_out_shots) & (adopted | set(fold.training_shots))
        assert dataset.list_shots("train")[0] in fold.training_shots


def test_more_folds_than_shots_are_refused(dataset):
    with pytest.raises(UsageError, match="--folds 50"):
        create_comparison_folds(dataset, ComparisonOptions(folds=50))


@pytest.mark.slow
def test_interrupted_comparison_resumes_and_reads_no_test_shot(
    dataset, config, tmp_path, monkeypatch
):
    dataset = dataset.exclude_test_shots()
    config = config.model_copy(update={"epochs": 2, "windows_per_epoch": 64})
    fitted_configs = []

    def train_and_interrupt_once(*arguments):
        if len(fitted_configs) == 3 and not (tmp_path / "interrupted").exists():
            (tmp_path / "interrupted").touch()
            raise KeyboardInterrupt
        fitted_configs.append(arguments[3].model_dump_json())
        return train_kgf_model(*arguments)

    monkeypatch.setattr(experiments, "train_kgf_model", train_and_interrupt_once)
    parts = ("backbones", "ablations", "sensitivity", "classes", "cost", "baselines")
    options = ComparisonOptions(models=("compact",), parts=parts, repeats=1)
    with pytest.raises(KeyboardInterrupt):
        list(compare_models(dataset, config, options, tmp_path))
    tables = {table.name: table for table in compare_models(dataset, config, options, tmp_path)}
    assert len(fitted_configs) == len(set(fitted_configs))
    assert [len(tables[name].rows) for name in parts] == [2, 8, 11, 4, 2, 8]
    plain, guided = tables["backbones"].rows
    expected_gain = guided["macro_f1"].value - plain["macro_f1"].value
    assert guided["gain"].value == pytest.approx(expected_gain, abs=2e-4)
    assert all(set(table.to_dataframe()["data"]) == {"simulated"} for table in tables.values())


@pytest.mark.slow
def test_ensemble_study_is_compared_with_kgf_on_the_same_rows(dataset, tmp_path):
    model_params = {"network_steps": 8, "tree_rounds": 5}
    config = ElmStudyConfig(device="d", model_params=model_params)
    ensemble_dataset = create_dataset(tmp_path, create_simulated_device("east", 8), config)
    kgf_dataset, _ = create_kgf_view(ensemble_dataset, config)
    np.testing.assert_array_equal(kgf_dataset[1].values, dataset[1].values)
    options = ComparisonOptions(parts=("baselines",), repeats=1)
    (table,) = compare_models(ensemble_dataset, config, options, tmp_path / "cache")
    study, kgf, majority, *_ = table.rows
    assert (study["model"], kgf["model"]) == ("the study (ensemble)", "KGF-ELM (compact)")
    assert min(study["macro_f1"].value, kgf["macro_f1"].value) > majority["macro_f1"].value
