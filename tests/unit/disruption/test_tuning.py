from dataclasses import replace

import cloudpickle
import pytest
from ruamel.yaml import YAML

from fusion_cli.tuning import report_results
from fusion_core.lifecycle.tuning import TrialResult, TuningJob, merge_settings, tune_study
from fusion_core.parallel import map_sequential
from fusion_core.tasks.base import StageContext
from pipelines.workspace.paths import Workspace


@pytest.fixture
def job(dataset, config):
    read_shots = set()

    def read_shot(number):
        read_shots.add(number)
        return dataset.shot_reader(number)

    config = config.model_copy(update={"model": "reptree", "max_rows": 500})
    yield TuningJob(
        "disruption", replace(dataset, shot_reader=read_shot), config, StageContext("s")
    )
    assert read_shots.isdisjoint(dataset.list_shots("test"))


def test_interrupted_search_resumes_with_same_results(job, tmp_path):
    expected = tune_study(job, tmp_path / "complete.log", 2)
    labels = []

    def map_with_interruption(function, items, label):
        labels.append(label)
        if len(labels) == 2:
            raise KeyboardInterrupt
        return map_sequential(function, items, label)

    with pytest.raises(KeyboardInterrupt):
        tune_study(job, tmp_path / "resumed.log", 2, parallel_map=map_with_interruption)
    actual = tune_study(job, tmp_path / "resumed.log", 2, parallel_map=map_with_interruption)
    assert labels == ["trial 1 of 2", "trial 2 of 2", "trial 2 of 2"]
    assert actual == expected
    assert expected[0].settings == {}
    assert len({result.value for result in expected}) == 3
    low, high = expected[1].compute_gain_interval(expected[0])
    assert low <= expected[1].value - expected[0].value <= high


def test_invalid_trial_gives_error_result(job):
    result = job.run_trial({"model_params": {"min_leaf": -1}})
    assert result.value is None
    assert "min_leaf" in result.error_message


def test_trial_keeps_other_model_params(config):
    config = config.model_copy(update={"model_params": {"n_estimators": 5, "num_leaves": 9}})
    merged = merge_settings(config, {"model_params": {"num_leaves": 3}})
    assert merged.model_params == {"n_estimators": 5, "num_leaves": 3}
    assert merged.dt_ms == config.dt_ms


def test_job_can_be_sent_to_worker(dataset, config):
    job = TuningJob("disruption", dataset, config, StageContext("s"))
    restored = cloudpickle.loads(cloudpickle.dumps(job))
    assert restored.config == config
    number = dataset.list_shots("train")[0]
    assert restored.dataset.read_native_shot(number).number == number


def test_report_prints_best_settings_as_yaml(job, tmp_path, capsys):
    settings = {"smooth_ms": 1e-05, "model_params": {"min_leaf": 9}}
    results = [
        TrialResult(settings={}, resamples=[0.7] * 50, shots=range(20)),
        TrialResult(settings=settings, resamples=[0.8] * 50, shots=range(20)),
        TrialResult(settings={"smooth_ms": 2}, error_message="out of memory"),
    ]
    report_results(Workspace(tmp_path), job, results)
    output = capsys.readouterr().out
    assert "+0.1000 to +0.1000" in output
    assert "out of memory" in output
    lines = output.split("set under disruption.s:\n")[1].split("All trials")[0]
    assert YAML(typ="safe").load(lines) == settings
