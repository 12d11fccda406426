from datetime import UTC, datetime

import pytest

from fusion_core.metrics.estimates import HeadlineMetrics, MetricEstimate
from pipelines.reporting.study_summary import create_study_summary
from pipelines.runs.records import RunRecord, StudyRecord
from pipelines.workspace.paths import Workspace


def summarize_study(tmp_path, failures=None, **record_fields):
    run = RunRecord(
        name="0001",
        started=datetime.now(UTC),
        seconds=1,
        release="0",
        devices={},
        studies={"alarm": StudyRecord(task="disruption", **record_fields)},
        failures=failures or {},
    )
    return create_study_summary(Workspace(tmp_path), run, "alarm")


def create_estimates(shot_count):
    return {
        "auc": MetricEstimate(
            value=0.9, low=0.8, high=0.95, shots=shot_count, baseline=0.4, reference=0.93
        )
    }


@pytest.mark.parametrize(
    ("shot_count", "expected_text", "expected_interval"),
    [
        (3, "too few shots to compare", "too few shots"),
        (30, "0.400, is below its 95% interval. LightGBM, at 0.930, is within", "0.800 to 0.950"),
    ],
)
def test_comparison_needs_enough_shots(tmp_path, shot_count, expected_text, expected_interval):
    metrics = HeadlineMetrics(data="real", test=create_estimates(shot_count))
    summary = summarize_study(tmp_path, metrics=metrics)
    assert expected_text in summary.sentences[0]
    expected_row = ("auc", "0.900", expected_interval, "0.400", "0.930", f"{shot_count} real")
    assert summary.tables[0].rows == (expected_row,)


def test_empty_test_split_is_stated(tmp_path):
    metrics = HeadlineMetrics(data="real", test={}, development=create_estimates(30))
    summary = summarize_study(tmp_path, metrics=metrics)
    assert summary.sentences[0].startswith("There is no test score")
    assert [table.columns[0] for table in summary.tables] == ["development score"]


def test_failed_study_shows_its_cause(tmp_path):
    summary = summarize_study(tmp_path, {"study alarm": "no shot is labeled."})
    assert summary.sentences[-1] == "Cause: no shot is labeled."
