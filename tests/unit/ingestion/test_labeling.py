import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion_core.errors import DataError
from fusion_core.ingestion.conversion import ingest_shots
from fusion_core.ingestion.label_tables import sort_intervals
from fusion_core.shots.label_history import LabelSet, Suggestion
from fusion_core.shots.shot import StateInterval
from tests.support.ingestion import QUENCH_TIME_S, create_table

CLASSES = {1: "l_mode", 2: "h_mode"}
INTERVAL_HEADER = "shot,start,end,state\n"


def ingest_with_outcomes(store, rows, header="shot,t_disrupt\n", **settings):
    path = store.write_text("labels.csv", header + rows)
    return store.run_ingestion(disruptions={"file": path, **settings})


def get_disruption_times(index):
    return {shot: outcome.t_disrupt for shot, outcome in index.outcomes.items()}


def test_empty_time_is_normal_and_no_row_is_unlabeled(store):
    index = ingest_with_outcomes(store, "1,0.35\n2,\n")
    assert get_disruption_times(index) == {1: 0.35, 2: None}
    assert list(index.usable_shots) == [1, 2, 3]


@pytest.mark.parametrize("has_current", [True, False])
@pytest.mark.parametrize("cell", ["0", "-1", "-0.01", "9999", "0.00035", "350"])
def test_sentinel_or_wrong_unit_is_no_disruption_time(store, cell, has_current):
    store.write_table("shot_2.csv", create_table(2).with_columns(pl.col("t") - 50))
    labels = {"file": store.write_text("labels.csv", f"shot,t_disrupt\n1,0.35\n2,{cell}\n")}
    changes = {} if has_current else {"signals": {"q95": {}}}
    index = store.run_ingestion(disruptions=labels, **changes)
    assert get_disruption_times(index) == {1: 0.35}
    assert "Check disruptions.unit" in index.quarantine["2"]


def test_disruption_time_must_agree_with_the_loss_of_the_current(store):
    store.write_table("shot_3.csv", create_table(3).with_columns(pl.col("t") - 350))
    index = ingest_with_outcomes(store, "1,0.33\n2,0.15\n3,0\n")
    assert get_disruption_times(index) == {1: 0.33, 3: 0}
    assert "far from the loss of the plasma current" in index.quarantine["2"]


@pytest.mark.parametrize("row", ["2,#N/A\n", "2\n", "2,", "2,inf\n", "2,0.35\n2,\n"])
def test_broken_row_is_not_normal_and_stops_no_other(store, row):
    index = ingest_with_outcomes(store, f"1,0.35\n3,\n{row}", detector={})
    assert get_disruption_times(index) == {1: 0.35, 3: None}
    assert index.quarantine["2"].startswith("labels.csv: ")


def test_unit_that_a_label_table_states_is_honored(store):
    index = ingest_with_outcomes(store, "1,350\n", header="Shot No,t_disrupt [ms]\n")
    assert get_disruption_times(index) == {1: pytest.approx(0.35)}


def test_spreadsheet_among_the_shots_is_a_label_table_and_no_shot(store):
    path = store.source_directory / "labels 2.xlsx"
    pl.DataFrame({"shot_id": [1, 3], "t_disrupt": [0.35, None]}).write_excel(path)
    index = store.run_ingestion(disruptions={"file": str(path)})
    assert get_disruption_times(index) == {1: 0.35, 3: None}
    assert index.quarantine == index.skipped_files == {}


def test_corrected_label_converts_nothing_again(store):
    ingest_with_outcomes(store, "1,0.35\n")
    identities = store.get_file_identities()
    assert get_disruption_times(ingest_with_outcomes(store, "1,\n")) == {1: None}
    assert store.get_file_identities() == identities


def test_rows_that_match_no_shot_are_reported(store):
    (warning,) = ingest_with_outcomes(store, "1,0.35\n77,\n78,\n").warnings
    assert "2 of 3 shots match no shot of the source (77, 78)" in warning


@pytest.mark.parametrize(
    "expression", [pl.lit(QUENCH_TIME_S), QUENCH_TIME_S - pl.col("t") / 1e3], ids=["time", "until"]
)
def test_column_holds_the_disruption_time_or_the_time_until_it(store, expression):
    store.write_table("shot_1.csv", create_table(1).with_columns(quench=expression))
    store.write_table("shot_2.csv", create_table(2).with_columns(quench=None))
    index = store.run_ingestion(disruptions={"column": "quench"})
    assert get_disruption_times(index) == {1: QUENCH_TIME_S, 2: None}


@pytest.mark.parametrize(("column", "unit"), [("left", {"unit": "ms"}), ("left [ms]", {})])
def test_unit_of_a_label_column_is_applied_once(store, column, unit):
    store.write_table("shot_1.csv", create_table(1).with_columns((350 - pl.col("t")).alias(column)))
    index = store.run_ingestion(disruptions={"column": "left", **unit})
    assert get_disruption_times(index) == {1: QUENCH_TIME_S}


def test_constant_among_countdowns_is_no_disruption_time(store):
    store.write_table("shot_1.csv", create_table(1).with_columns(left=0.35 - pl.col("t") / 1e3))
    store.write_table("shot_2.csv", create_table(2).with_columns(left=0.3))
    index = store.run_ingestion(disruptions={"column": "left"})
    assert get_disruption_times(index) == {1: 0.35}
    assert "counts down in other shots" in index.quarantine["2"]


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("2,0,0.4,1\n2,0.05,0.1,1\n2,0.2,0.3,2\n", "two different states"),
        ("2,0.2,0.1,1\n", "lacks a start, a later end"),
        ("2,0.1,0.2,7\n", "not among states.classes"),
        ("2,100,200,1\n", "do not fit the record"),
        ("2,0.0001,0.0003,1\n", "do not fit the record"),
    ],
)
def test_bad_intervals_quarantine_only_their_shot(store, rows, reason):
    touching_rows = f"1,0.1,{0.1 + 0.2},1\n1,0.3,0.4,2\n"
    path = store.write_text("states.csv", INTERVAL_HEADER + touching_rows + rows)
    index = store.run_ingestion(states={"file": path, "classes": CLASSES})
    assert index.intervals == {1: ((0.1, 0.3, 0), (0.3, 0.4, 1))}
    assert reason in index.quarantine["2"]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 8), st.integers(0, 1)), max_size=5))
def test_intervals_are_accepted_exactly_if_no_time_has_two_states(specifications):
    intervals = [StateInterval(start, start + n, state) for start, n, state in specifications]

    def list_labeled_times(intervals):
        return [(time, state) for start, end, state in intervals for time in range(start, end)]

    expected = set(list_labeled_times(intervals))
    if len({time for time, _ in expected}) < len(expected):
        with pytest.raises(DataError, match="two different states"):
            sort_intervals(intervals)
    else:
        assert list_labeled_times(sort_intervals(intervals)) == sorted(expected)


def test_unreadable_label_file_keeps_its_labels_and_stops_no_other(store):
    states = {"file": str(store.directory / "labels"), "classes": CLASSES}
    store.write_text("labels/1.csv", "start,end,state\n0.1,0.2,1\n")
    store.run_ingestion(states=states)
    path = store.write_text("labels/1.csv", "")
    store.write_text("labels/2.csv", "start,end,state\n0.1,0.2,2\n")
    index = store.run_ingestion(states=states)
    assert index.intervals == {1: ((0.1, 0.2, 0),), 2: ((0.1, 0.2, 1),)}
    assert "empty" in index.quarantine[path]


def test_year_in_a_table_name_is_not_silently_a_shot(store):
    for column, expected_shots in (("shot_id", [1]), ("experiment", [])):
        path = store.write_text("states-2024.csv", f"{column},start,end,state\n1,0.1,0.2,1\n")
        index = store.run_ingestion(states={"file": path, "classes": CLASSES})
        assert list(index.intervals) == expected_shots
    assert "match no shot of the source (2024)" in index.warnings[0]


def test_exclusions_need_reasons(store):
    with pytest.raises(DataError, match="shot 2 has no reason"):
        store.run_ingestion(exclude_file=store.write_text("out.csv", "shot,reason\n2,\n"))
    path = store.write_text("out.csv", "Shot;Reason\n2;gas test, no plasma\n")
    assert store.run_ingestion(exclude_file=path).excluded == {2: "gas test, no plasma"}


@pytest.mark.parametrize("shot_column", ["shot", "Pulse", "shot_id"])
def test_metadata_comes_from_a_table(store, shot_column):
    path = store.write_text("metadata.csv", f"{shot_column},Gas,intentional\n2,D2,yes\n")
    index = store.run_ingestion(metadata={"file": path})
    assert index.metadata == {2: {"gas": "d2", "intentional": "1"}}


def test_elm_times_come_from_a_marker_column(store):
    markers = pl.col("t").is_in([100.0, 200.0, 201.0, 202.0]).cast(int)
    store.write_table("shot_1.csv", create_table(1).with_columns(elm=markers))
    store.write_table("shot_2.csv", create_table(2).with_columns(elm=0))
    store.run_ingestion(elms={"column": "elm"})
    np.testing.assert_allclose(store.load_shot(1).elm_times, [0.1, 0.2])
    assert len(store.load_shot(2).elm_times) == 0
    assert store.load_shot(3).elm_times is None


def test_elm_times_come_from_a_table(store):
    path = store.write_text("elms.csv", "shot,time\n1,200\n1,100\n2,\n3,0.1\n")
    index = store.run_ingestion(elms={"file": path, "unit": "ms"})
    np.testing.assert_allclose(store.load_shot(1).elm_times, [0.1, 0.2])
    assert index.elm_times[2] == ()
    assert "Check elms.unit" in index.quarantine["3"]


def test_edit_overrides_the_source_and_an_old_manifest_reproduces(store):
    unedited = ingest_with_outcomes(store, "1,0.35\n2,#N/A\n")
    old_manifest = store.manifest
    for shot in (1, 2):
        labels = LabelSet(disruption={"t_disrupt": 0.34})
        store.edits.save_edit(shot, labels, author="a", expected_revision=0)
    index = ingest_with_outcomes(store, "1,0.35\n2,#N/A\n")
    assert get_disruption_times(index) == {1: 0.34, 2: 0.34}
    assert index.edited_shots[1].source_outcome.t_disrupt == 0.35
    assert index.quarantine == index.adopted == {}
    device = store.create_device(disruptions={"file": str(store.directory / "labels.csv")})
    reproduced = ingest_shots("lab", device, old_manifest, store.store_directory, store.directory)
    assert reproduced == unedited


def test_edited_states_and_elms_override_columns(store):
    for number in (1, 2):
        table = create_table(number).with_columns(mode=1, elm=(pl.col("t") == 50).cast(int))
        store.write_table(f"shot_{number}.csv", table)
    labels = LabelSet(states=[(0.1, 0.2, "h_mode")], elm_times=[0.15])
    store.edits.save_edit(1, labels, author="a", expected_revision=0)
    store.edits.save_edit(2, LabelSet(states=[]), author="a", expected_revision=0)
    store.run_ingestion(states={"column": "mode", "classes": CLASSES}, elms={"column": "elm"})
    shot = store.load_shot(1)
    assert np.bincount(shot.states + 1).tolist() == [300, 0, 100]
    assert shot.elm_times.tolist() == [0.15]
    assert (store.load_shot(2).states == -1).all()


def test_unchanged_suggestion_is_adopted_and_a_corrected_one_is_assisted(store):
    suggestion = Suggestion(study="s", run="r", labels=LabelSet(disruption={"t_disrupt": 0.35}))
    for shot, t_disrupt in ((1, 0.35), (2, 0.34)):
        labels = LabelSet(disruption={"t_disrupt": t_disrupt})
        store.edits.save_edit(shot, labels, author="a", expected_revision=0, suggestion=suggestion)
    index = ingest_with_outcomes(store, "3,\n")
    assert index.adopted == {"disruption": (1,)}
    assert index.assisted == {"disruption": (2,)}
    assert index.outcomes[1].origin == "model-labelled"


def test_edits_are_restored_from_the_manifest(store):
    labels = LabelSet(disruption={"t_disrupt": None})
    expected = store.edits.save_edit(1, labels, author="a", expected_revision=0)
    store.run_ingestion()
    shutil.rmtree(store.edits.directory)
    assert get_disruption_times(store.run_ingestion()) == {1: None}
    assert store.edits.load_history(1) == expected


def test_corrupt_edit_file_keeps_the_recorded_edits(store):
    store.edits.save_edit(1, LabelSet(elm_times=[0.1]), author="a", expected_revision=0)
    store.run_ingestion()
    (store.edits.directory / "1.json").write_text("{")
    assert store.run_ingestion().elm_times == {1: (0.1,)}
    assert "label edits of shot 1" in store.manifest.errors[0]
