import runpy
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fusion_core.errors import DataError, UsageError
from pipelines.notebook import open_workspace

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "notebook.py"


@pytest.fixture(scope="module")
def workspace(format1):
    return open_workspace(format1 / "workspace")


@pytest.mark.slow
@pytest.mark.ci
def test_example_trains_predicts_and_plots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = runpy.run_path(str(EXAMPLE_PATH))
    assert variables["workspace"].list_runs()["status"].to_list() == ["promoted"]
    assert variables["predictions"]["from_radiation_rise"].abs().max() > 0
    assert "plotly" in (tmp_path / "shot.html").read_text()


def test_loaded_shot_equals_source_file(workspace, format1):
    expected = pl.read_parquet(format1 / "workspace" / "simulated-east" / "simulated_2.parquet")
    actual = workspace.load_shot("simulated-east", 2)
    assert_frame_equal(actual.drop("state"), expected.drop("mode"), check_column_order=False)
    assert ((actual["state"] == "l_mode").fill_null(False) == (expected["mode"] == 1)).all()


def test_state_labels_cover_labeled_samples(workspace):
    intervals = workspace.list_labels("simulated-east").filter(shot=2)
    samples = workspace.load_shot("simulated-east", 2).drop_nulls("state")
    joined = samples.join_asof(intervals, left_on="time", right_on="start")
    assert len(intervals) > 1
    assert (joined["state"] == joined["state_right"]).all()
    assert (joined["time"] < joined["end"]).all()


def test_disruption_labels_equal_label_file(workspace, format1):
    expected = pl.read_csv(format1 / "workspace" / "simulated-labels.csv")
    assert_frame_equal(workspace.list_labels("simulated-golem").drop("label_origin"), expected)


def test_tables_describe_recorded_runs(workspace):
    assert workspace.list_shots("simulated-golem")["status"].to_list() == ["usable"] * 40
    assert workspace.list_runs()["study"].to_list() == ["alarm", "states"] * 2
    test_shot_count = len(workspace.list_splits("alarm").filter(split="test"))
    auc = workspace.list_metrics("alarm").filter(split="test", metric="shot_auc")
    assert auc["shots"].item() == test_shot_count


def test_plot_has_trace_per_signal(workspace):
    names = {trace.name for trace in workspace.plot_shot("simulated-east", 2).data}
    assert names == {"d_alpha", "wmhd", "n_e", "h98"}


def test_unknown_names_are_refused(workspace):
    with pytest.raises(UsageError, match="Did you mean alarm"):
        workspace.list_metrics("alarms")
    with pytest.raises(DataError, match="no stored shot 999"):
        workspace.load_shot("simulated-east", 999)
