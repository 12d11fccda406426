"""In the C-Mod table, sampling and record length reveal the label. Neither may reach a model."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.cmod import truncate_normal_shots
from fusion_core.datasets.splits import SPLIT_NAMES
from fusion_core.disruption.comparison import predict_out_of_fold
from fusion_core.disruption.shot_metrics import estimate_ranking_metrics, simulate_random_rankings
from fusion_core.disruption.training import TrainingData
from pipelines.workspace.creation import create_workspace
from tests.support.factories import create_dataset

SIGNAL_COLUMNS = ("n_e", "ip", "li", "Wmhd", "kappa")


@pytest.fixture(scope="module")
def table(real_data):
    path = real_data / "cmod" / "cmod_100_shots.csv"
    return pl.read_csv(path, infer_schema_length=None).sort("shot", "time")


def replace_signals(table, create_signal):
    rng = np.random.default_rng(0)
    signals = {
        name: 10 + create_signal(pl.Series(rng.normal(size=len(table)))) for name in SIGNAL_COLUMNS
    }
    return table.with_columns(**signals)


def cross_validate(table, directory, model):
    """Return the out-of-fold shot AUC, and the 99.5% quantile of that of random scores."""
    table.write_csv(directory / "table.csv")
    params = create_workspace(
        directory / "workspace", "cmod", directory / "table.csv"
    ).load_params()
    config = params.studies["cmod-alarm"].model_copy(update={"model": model})
    dataset = create_dataset(directory, params.devices["cmod"], config)
    numbers = dataset.list_shots(*SPLIT_NAMES)
    assert len(numbers) > 0.9 * table["shot"].n_unique()
    data = TrainingData.from_dataset("cmod", dataset, config, numbers)
    shots = list(data.shots.values())
    all_series = predict_out_of_fold(
        "cmod", shots, lambda held_out: data.fit_shots({*numbers} - {*held_out}), 3, 0
    )
    random_aucs = simulate_random_rankings(all_series, config.min_warning_s)[:, 0]
    assert random_aucs.mean() == pytest.approx(0.36, abs=0.06)
    auc = estimate_ranking_metrics([all_series], config.min_warning_s)["shot_auc"].value
    return auc, np.quantile(random_aucs, 0.995)


def test_record_length_reveals_label(table):
    shots = table.group_by("shot").agg(
        pl.col("time").max(), is_disruptive=pl.col("time_until_disrupt").count() > 0
    )
    assert roc_auc_score(shots["is_disruptive"], -shots["time"]) > 0.95


@pytest.mark.parametrize("model", ["auto", "stacking"])
def test_noise_scores_no_better_than_random(table, tmp_path, model):
    auc, max_random_auc = cross_validate(
        replace_signals(table, lambda noise: noise), tmp_path, model
    )
    assert auc <= max_random_auc


def test_planted_precursor_is_detected(table, tmp_path):
    is_imminent = (table["time_until_disrupt"] < 0.2).fill_null(False)
    planted = replace_signals(table, lambda noise: noise + 1.5 * is_imminent)
    auc, max_random_auc = cross_validate(planted, tmp_path, "two_horizons")
    assert auc > max_random_auc + 0.2


def test_record_length_gives_no_skill_on_real_signals(table, tmp_path):
    auc, _ = cross_validate(truncate_normal_shots(table), tmp_path, "lightgbm")
    assert auc < 0.55
