"""An exported C predictor builds cleanly, and equals the Python stream."""

import shutil
import subprocess
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fusion_cli.commands.predict_stream import predict_pipe
from fusion_core.errors import UsageError
from fusion_core.metrics.estimates import HeadlineMetrics
from fusion_core.serving.champion import Champion
from fusion_core.serving.export import export_model
from fusion_core.serving.loading import load_model
from pipelines.notebook import open_workspace
from pipelines.workspace.creation import create_workspace
from tests.support.c_builds import build_targets, replay_table

CHAMPION = Champion(
    run="0001-20270101",
    model="",
    edition=1,
    metrics=HeadlineMetrics(data="simulated", test={}),
    since=datetime.now(UTC),
)


def corrupt_table(table, signal_columns, seed):
    """Remove runs of rows, and make runs of each signal NaN."""
    generator = np.random.default_rng(seed)
    row_index = pl.int_range(pl.len())

    def select_run(max_length):
        start = generator.integers(len(table))
        return row_index.is_between(start, start + generator.integers(max_length))

    return table.with_columns(
        pl.when(select_run(200)).then(np.nan).otherwise(name).alias(name) for name in signal_columns
    ).filter(~select_run(5), ~select_run(40))


def assert_replay_equals_stream(model, export_directory, table, capsys, monkeypatch):
    """Return the output of `replay`, which must equal that of `fusion predict STUDY -`."""
    input_path = export_directory / "input.csv"
    table.write_csv(input_path)
    capsys.readouterr()
    with input_path.open() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        predict_pipe(model, model.metadata.data_schema.table_schema)
    expected = pl.read_csv(capsys.readouterr().out.encode(), infer_schema_length=None)
    expected = expected.drop("causes", strict=False)
    actual = replay_table(export_directory, table).select(expected.columns)
    assert_frame_equal(actual, expected, check_dtypes=False, rel_tol=0, abs_tol=1e-3)
    assert (actual["time"] - expected["time"]).abs().max() < 1e-9
    return actual


def test_stack_replays_like_python_stream(format1, tmp_path, capsys, monkeypatch):
    directory = tmp_path / "export é"
    export_model("my-alarm", CHAMPION, format1 / "models" / "alarm-stacking", directory)
    build_targets(directory, "check", "replay")
    model = load_model(directory)
    for seed, path in enumerate(sorted((format1 / "workspace" / "simulated-golem").iterdir())[:8]):
        table = corrupt_table(pl.read_parquet(path), ["z", "n_e"], seed)
        assert_replay_equals_stream(model, directory, table, capsys, monkeypatch)
    model_card = (directory / "README.md").read_text()
    assert all(text in model_card for text in ("Step time: median", "Operations per step", "bytes"))

    build_targets(directory, "clean", "predictor.o", flags="-O2")
    symbols = subprocess.check_output(["nm", "--undefined-only", directory / "predictor.o"])
    assert not any(name in symbols for name in (b"alloc", b"Py", b"printf"))


def test_model_without_c_form_says_so_and_still_loads(format1, tmp_path):
    export_model("alarm", CHAMPION, format1 / "models" / "alarm-knn", tmp_path / "export")
    assert "has no C predictor" in (tmp_path / "export" / "README.md").read_text()
    assert not (tmp_path / "export" / "predictor.c").exists()
    assert load_model(tmp_path / "export").metadata.study.model == "knn"


def test_non_empty_directory_is_refused(format1, tmp_path):
    (tmp_path / "notes.txt").write_text("keep")
    with pytest.raises(UsageError, match="not an empty directory"):
        export_model("alarm", CHAMPION, format1 / "models" / "alarm-knn", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "study", "pattern"),
    [
        ("jet", "jet-alarm", "*.parquet"),
        ("tcv-lhd", "tcv-lhd-states", "*.csv"),
        ("compass", "compass-states", "*.csv"),
    ],
)
def test_default_model_replays_all_real_shots(
    real_data, tmp_path, capsys, monkeypatch, preset, study, pattern
):
    workspace = create_workspace(tmp_path / "lab", preset, real_data / preset)
    open_workspace(workspace.root).train_study(study)
    directory = tmp_path / "export"
    export_model(study, CHAMPION, workspace.get_model_directory(study), directory)
    shutil.rmtree(workspace.root)
    build_targets(directory, "check")
    build_targets(directory, "clean")
    build_targets(directory, "replay", flags="-O3 -Werror")
    model = load_model(directory)
    schema = model.metadata.data_schema.table_schema
    signal_columns = list(schema.columns.values())
    for seed, path in enumerate(sorted((real_data / preset).glob(pattern))):
        table = (
            pl.read_csv(path, infer_schema_length=None)
            if pattern == "*.csv"
            else pl.read_parquet(path)
        )
        table = table.select(schema.time.column, *signal_columns)
        for variant in (table, corrupt_table(table, signal_columns, seed)):
            assert_replay_equals_stream(model, directory, variant, capsys, monkeypatch)
