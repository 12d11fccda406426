from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fusion_core.config.device import DeviceConfig
from fusion_core.disruption.config import DisruptionStudyConfig
from fusion_core.elm.config import ElmStudyConfig
from fusion_core.leakage.acquisition import (
    find_acquisition_remedy,
    load_acquisition_report,
    measure_acquisition,
)
from fusion_core.leakage.label_leakage import detect_label_leakage
from tests.support import factories
from tests.support.linear_task import SIGNALS, LinearConfig, resample_shot, simulate_shot

SAMPLE_COUNT = 600
INDICES = np.arange(SAMPLE_COUNT)


def hold_values(values):
    return values[INDICES // 17 * 17]


def sample_sparsely(values):
    return np.where(INDICES % 17 == 0, values, np.nan)


def drop_samples(values):
    return np.where(np.random.default_rng(0).random(SAMPLE_COUNT) < 0.3, np.nan, values)


def remove_values(values):
    return np.full(SAMPLE_COUNT, np.nan)


def freeze_values(values):
    return np.full(SAMPLE_COUNT, values[0])


def simulate_shots(transform, name="z", is_affected=lambda shot: not shot.outcome.disruptive):
    shots = [simulate_shot(number, SAMPLE_COUNT) for number in range(1, 31)]
    return [
        replace(shot, signals=shot.signals | {name: transform(shot.signals[name])})
        if is_affected(shot)
        else shot
        for shot in shots
    ]


def find_remedy(shots):
    config = LinearConfig()
    statistics = {name: [measure_acquisition(s, name, config) for s in shots] for name in SIGNALS}
    labels = np.array([shot.outcome.disruptive for shot in shots])
    return find_acquisition_remedy(statistics, labels, config.dt_ms)


@pytest.mark.parametrize("transform", [hold_values, sample_sparsely, drop_samples])
def test_update_rate_that_predicts_the_label_is_equalized(transform):
    shots = simulate_shots(transform)
    remedy = find_remedy(shots)
    assert [finding.subject for finding in remedy.findings] == ["the sampling rate of z"]

    def count_updates(config):
        columns = [resample_shot(shot, config).values[20:, 3] for shot in shots]
        return {np.count_nonzero(np.diff(column)) for column in columns}

    assert len(count_updates(LinearConfig())) == 2
    assert len(count_updates(remedy.apply_to_config(LinearConfig()))) == 1


@pytest.mark.parametrize("transform", [remove_values, freeze_values])
def test_signal_whose_absence_predicts_the_label_is_ignored(transform):
    shots = simulate_shots(transform)
    config = find_remedy(shots).apply_to_config(LinearConfig())
    assert config.ignored_signals == ("z",)
    assert all(np.isnan(resample_shot(shot, config).values[:, 3]).all() for shot in shots)


def test_leak_in_the_current_that_cannot_be_removed_fails_the_audit():
    (finding,) = find_remedy(simulate_shots(remove_values, "ip")).findings
    assert finding.fails_audit


@pytest.mark.parametrize("transform", [hold_values, sample_sparsely, remove_values])
def test_acquisition_that_is_unrelated_to_the_label_changes_nothing(transform):
    remedy = find_remedy(simulate_shots(transform, is_affected=lambda shot: shot.number % 2))
    assert remedy.apply_to_config(LinearConfig()) == LinearConfig()
    assert remedy.findings == ()


def test_signal_that_fails_just_before_a_disruption_is_kept():
    def remove_end(values):
        return np.where(INDICES < 520, values, np.nan)

    shots = simulate_shots(remove_end, is_affected=lambda shot: shot.outcome.disruptive)
    assert find_remedy(shots).findings == ()


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pl.col("z"), []),
        (pl.col("left").fill_nan(1), ["the sampling rate of z"]),
        (pl.col("z") + pl.col("left").is_nan(), ["the mean of z"]),
        (pl.when(pl.col("left").is_nan()).then("z"), ["where z is missing"]),
    ],
)
def test_dataset_reports_leaks_from_development_shots_only(tmp_path, column, expected):
    factories.write_golem_files(tmp_path / "files", range(1, 21))
    for path in (tmp_path / "files").iterdir():
        pl.read_parquet(path).with_columns(z=column).write_parquet(path)
    device = DeviceConfig(**factories.create_golem_device(tmp_path / "files"))
    study = DisruptionStudyConfig(device="d", **factories.ALARM_CONFIG)
    dataset = factories.create_dataset(tmp_path, device, study)
    report = load_acquisition_report(dataset.directory)
    selection = factories.create_selection(tmp_path, device, study)
    value_findings = detect_label_leakage(dataset.exclude_test_shots(), selection, study.dt_s)
    findings = [*report.remedy.findings, *(f for f in value_findings if f.is_input)]
    assert [finding.subject for finding in findings] == expected
    assert list(report.shots) == dataset.list_shots("train", "validation")
    ignored_signals = dataset.apply_leak_remedy(study).ignored_signals
    assert ignored_signals == report.remedy.ignored_signals
    assert np.isnan(dataset[1].values[:, 2]).all() == bool(ignored_signals)


@pytest.mark.parametrize(
    ("other_value", "expected"),
    [
        (pl.col("n_e"), []),
        (None, ["where n_e is missing"]),
        (pl.col("n_e").gather(pl.int_range(pl.len()) // 20 * 20), ["the sampling rate of n_e"]),
    ],
)
def test_acquisition_that_identifies_a_state_fails_the_audit(tmp_path, other_value, expected):
    (tmp_path / "files").mkdir()
    for number in range(1, 6):
        noise = np.random.default_rng(number).normal(size=(2, 2000))
        indices = np.arange(2000)
        columns = {"time": indices / 1e3, "mode": 1 + indices // 1000, "d_alpha": noise[0]}
        density = pl.when(pl.col("mode") == 1).then("n_e").otherwise(other_value)
        table = pl.DataFrame(columns | {"n_e": noise[1]}).with_columns(n_e=density)
        table.write_parquet(tmp_path / "files" / f"{number}.parquet")
    block = factories.create_east_device(tmp_path / "files", signals={"d_alpha": {}, "n_e": {}})
    dataset = factories.create_dataset(tmp_path, DeviceConfig(**block), ElmStudyConfig(device="d"))
    findings = load_acquisition_report(dataset.directory).remedy.findings
    assert [finding.subject for finding in findings if finding.fails_audit] == expected
