import numpy as np
import polars as pl
import pytest

from fusion_cli.elm_listing import list_elms
from fusion_core.elm.events.detector import detect_elms
from fusion_core.elm.events.metrics import count_event_matches
from fusion_core.errors import UsageError
from tests.support.elm_traces import read_labeled_traces

PARAMS = """
devices:
  lab:
    source: {kind: files, path: shots}
    time: {column: t, unit: ms}
    signals: {D_alpha: {column: PD}, n_e: {}}
"""


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    (tmp_path / "params.yaml").write_text(PARAMS)
    (tmp_path / "dvc.yaml").touch()
    (tmp_path / ".dvc").mkdir()
    (tmp_path / "shots").mkdir()
    dalpha = 1 + np.random.default_rng(0).normal(size=2000) / 100
    dalpha[500::400] += 3
    dalpha[501::400] += 1
    table = pl.DataFrame({"t": np.arange(2000) / 10, "PD": dalpha})
    table.write_csv(tmp_path / "shots/101.csv")
    table.head(400).write_csv(tmp_path / "shots/102.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_default_detector_matches_the_labels_of_each_machine(real_data):
    totals = {}
    for trace in read_labeled_traces(real_data):
        times = detect_elms(trace.time, trace.dalpha).peak_times
        counts = np.array(count_event_matches(times, trace.elm_times))
        totals[trace.data_set] = totals.get(trace.data_set, 0) + counts
    minimums = {"tcv-lhd": 0.9, "tcv-dalpha": 0.9, "compass": 0.8, "mast": 0.75}
    for name, minimum in minimums.items():
        matched_count, predicted_count, labeled_count = totals[name]
        assert 2 * matched_count / (predicted_count + labeled_count) > minimum, name


def test_command_lists_elms_without_the_other_signals(workspace):
    assert list_elms("lab", ["shots"], "", None, workspace / "elms.csv") == 0
    table = pl.read_csv(workspace / "elms.csv")
    assert table.columns == ["shot", "time", "size", "frequency_hz", "energy_lost_j"]
    assert table["shot"].to_list() == [101] * 4
    assert table["time"].to_list() == pytest.approx([0.05, 0.09, 0.13, 0.17])
    assert table["frequency_hz"].to_list() == pytest.approx([None, 25, 25, 25])


def test_unreadable_file_stops_no_other_shot(workspace, caplog):
    (workspace / "shots/100.csv").write_text("t,n_e\n0,1\n1,2\n")
    assert list_elms("lab", ["shots"], "", None, workspace / "elms.parquet") == 1
    assert "100.csv" in caplog.text
    assert len(pl.read_parquet(workspace / "elms.parquet")) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("lap", ["shots"], "", None, "elms.csv"), "Did you mean lab"),
        (("lab", ["absent"], "", None, "elms.csv"), "absent"),
        (("lab", [], "", None, "elms.csv"), "give the files"),
        (("lab", ["shots"], "", "ne", "elms.csv"), "Did you mean n_e"),
        (("lab", ["shots"], "", None, "elms.txt"), "must end in"),
        (("lab", ["shots"], "", None, "shots/101.csv"), "one of the input files"),
    ],
)
def test_invalid_arguments_are_refused(workspace, arguments, message):
    with pytest.raises(UsageError, match=message):
        list_elms(*arguments[:-1], workspace / arguments[-1])
