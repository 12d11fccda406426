import shutil
from dataclasses import replace

import numpy as np
import pytest

from fusion_core.disruption import comparison
from fusion_core.disruption.blending import select_blend_weights
from fusion_core.disruption.evaluation import evaluate_model
from fusion_core.disruption.targets import LabeledShot, get_targets
from fusion_core.disruption.training import train_model
from fusion_core.shots.shot import Outcome
from fusion_core.tasks.comparison import ComparisonOptions


def update_shards(dataset, shots, **changes):
    shards = dataset.index.shards
    updated = shards | {shot: shards[shot].model_copy(update=changes) for shot in shots}
    return replace(
        dataset, index=dataset.index.model_copy(update={"shards": updated}), read_shots=set()
    )


def test_rows_after_disruption_and_before_horizon_are_excluded(dataset, config):
    shots = (
        LabeledShot.from_resampled(dataset[n], config.dt_s) for n in dataset.list_shots("train")
    )
    times_s = next(shot for shot in shots if shot.is_disruptive).time_to_disruption_s
    target = get_targets(config)[0]
    assert 0 <= times_s.min() < config.dt_s
    assert target.is_positive(times_s).sum() == 12
    assert times_s[target.is_negative(times_s)].min() > config.early_horizon_s
    assert get_targets(config.model_copy(update={"target": "shot"}))[0].is_positive(times_s).all()


def test_altering_test_shots_leaves_saved_model_identical(dataset, model, tmp_path):
    test_shots = dataset.list_shots("test")
    directory = shutil.copytree(dataset.directory, tmp_path / "dataset")
    for shot in test_shots:
        path = min(directory.glob(f"{shot}-*.npy"), key=lambda path: len(path.name))
        np.save(path, 3 * np.load(path))
    altered = update_shards(
        replace(dataset, directory=directory),
        test_shots,
        outcome=Outcome(t_disrupt=0.01, origin="file"),
    )
    assert not np.array_equal(
        altered[test_shots[0]].values, dataset[test_shots[0]].values, equal_nan=True
    )
    model.save(tmp_path / "expected")
    train_model("study", altered, model.metadata.study).save(tmp_path / "actual")
    for path in (tmp_path / "expected").iterdir():
        assert (tmp_path / "actual" / path.name).read_bytes() == path.read_bytes()


def test_held_out_model_differs_from_served_model(model, dataset):
    number = dataset.list_shots("train")[0]
    held_out_model = model.select_held_out_model(number)
    expected, actual = (
        m.predict_resampled(dataset[number])["score"] for m in (model, held_out_model)
    )
    assert not actual.equals(expected)
    assert model.select_held_out_model(dataset.list_shots("test")[0]) is model


def test_adopted_shots_are_fitted_on_but_never_scored(dataset, config):
    adopted_shots = dataset.list_shots("train")[:8]
    dataset = update_shards(dataset, adopted_shots, is_adopted=True)
    config = config.model_copy(update={"model": "reptree"})
    model = train_model("study", dataset, config)
    (fitted_shots,) = model.metadata.fitted_on.values()
    (tuning_shots,) = model.metadata.tuned_on.values()
    assert set(fitted_shots) - set(tuning_shots) == set(adopted_shots)
    development = evaluate_model("study", model, dataset).metrics.splits["development"]
    assert development["shot_auc"].shots == len(tuning_shots)
    by_shot, _ = comparison.compare_models(dataset, config, ComparisonOptions(("lda",), repeats=1))
    assert by_shot.rows[0]["shot_auc"].shots == len(tuning_shots)


def test_metrics_have_shot_counts_intervals_and_baselines(model, dataset, tmp_path):
    result = evaluate_model("study", model, dataset)
    result.save(tmp_path)
    assert list(result.metrics.splits) == ["development", "validation", "test"]
    for name, estimate in result.metrics.splits["development"].items():
        assert estimate.shots < 4 or estimate.low <= estimate.value <= estimate.high
        assert estimate.shots > 0
        assert estimate.baseline is not None, name
    assert all("simulated" in path.read_text() for path in tmp_path.rglob("*.*"))
    development = result.metrics.splits["development"]
    assert development["false_alarm"].value <= 0.05
    assert development["shot_auc"].value > development["shot_auc"].baseline
    assert development["time_interval_coverage"].value > 0.75


def test_comparison_reads_test_shots_only_on_request(dataset, config):
    dataset = replace(dataset, read_shots=set())
    options = ComparisonOptions(models=("cart", "stacking"), repeats=2)
    by_shot, by_row = comparison.compare_models(dataset, config, options)
    assert dataset.read_shots == set(dataset.list_shots("train", "validation"))
    assert [row["model"] for row in by_shot.rows] == ["cart", "stacking", "trivial"]
    assert "LEAKY" in by_row.title
    assert by_row.rows[0]["leaky_row_f1"].value > by_row.rows[0]["row_f1"].value
    comparison.compare_models(dataset, config, ComparisonOptions(("lda",), repeats=1, test=True))
    assert dataset.read_shots > set(dataset.list_shots("test"))


@pytest.mark.parametrize(
    ("separations", "expected_weights"),
    [((0, 0, 4), (0, 0, 1)), ((2, 1, 0.3), (0.6, 0.3, 0.1))],
)
def test_blend_leaves_default_only_for_significant_gain(config, separations, expected_weights):
    rng = np.random.default_rng(0)
    labels = np.arange(60) < 25
    shots = [LabeledShot(None, None, np.array([1.0 if y else np.inf]), y) for y in labels]
    logits = rng.normal(size=(60, 1, 3)) + (labels[:, None, None] - 0.5) * separations
    outputs = 1 / (1 + np.exp(-logits))
    weights = select_blend_weights(shots, outputs, np.array([0.6, 0.3, 0.1]), config)
    assert weights == pytest.approx(expected_weights)
