"""Whether the C-Mod score comes from a leak: `python -m benchmarks.cmod DATA [MODEL]`.

Only disruptive shots have rows between the 20 ms steps, and their records are shorter. One control
removes those rows. The other keeps the record lengths, but has no real disruption.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.studies import open_preset_dataset
from fusion_core.datasets.splits import SPLIT_NAMES
from fusion_core.disruption.comparison import predict_out_of_fold
from fusion_core.disruption.predictor import Predictor
from fusion_core.disruption.shot_metrics import estimate_ranking_metrics
from fusion_core.disruption.training import TrainingData

_STEP_S = 0.02
_FOLD_COUNT = 5
_REPEAT_COUNT = 2


def remove_extra_rows(table: pl.DataFrame) -> pl.DataFrame:
    steps = pl.col("time") / _STEP_S
    return table.filter((steps - steps.round()).abs() < 1e-3)


def truncate_normal_shots(table: pl.DataFrame) -> pl.DataFrame:
    """Keep the normal shots. End half of them at real disruption times, and label those."""
    remaining_s = pl.col("time_until_disrupt")
    shots = table.group_by("shot").agg(end_s=pl.max("time"), is_normal=remaining_s.count() == 0)
    normal_shots = shots.filter("is_normal").sort("shot")
    disruption_times_s = shots.filter(~pl.col("is_normal"))["end_s"].sort()
    rng = np.random.default_rng(0)
    ends_s = np.minimum(rng.choice(disruption_times_s, len(normal_shots)), normal_shots["end_s"])
    is_truncated = rng.permutation(len(normal_shots)) % 2 == 0
    ends = normal_shots.select("shot", end_s=pl.Series(np.where(is_truncated, ends_s, np.nan)))
    labeled = table.join(ends.fill_nan(None), "shot")
    labeled = labeled.with_columns(time_until_disrupt=pl.col("end_s") - pl.col("time"))
    return labeled.filter(remaining_s.fill_null(0) >= 0).drop("end_s")


def cross_validate(table: pl.DataFrame, model_name: str) -> str:
    with TemporaryDirectory() as directory:
        table.write_csv(path := Path(directory, "table.csv"))
        with open_preset_dataset("cmod-alarm", "cmod", path) as (dataset, params):
            config = params.studies["cmod-alarm"].model_copy(update={"model": model_name})
            numbers = dataset.list_shots(*SPLIT_NAMES)
            data = TrainingData.from_dataset("cmod", dataset, config, numbers)
            shots = list(data.shots.values())
            repeats = [
                predict_out_of_fold("cmod", shots, partial(_fit_without, data), _FOLD_COUNT, seed)
                for seed in range(_REPEAT_COUNT)
            ]
    estimate = estimate_ranking_metrics(repeats, config.min_warning_s)["shot_auc"]
    return estimate.format_with_interval("real")


def _fit_without(data: TrainingData, held_out_shots: list[int]) -> Predictor:
    return data.fit_shots(data.shots.keys() - held_out_shots)


def main(data_directory: Path, model_name: str = "auto") -> None:
    path = data_directory / "cmod" / "cmod_100_shots.csv"
    table = pl.read_csv(path, infer_schema_length=None).sort("shot", "time")
    tables = {
        "The table as it is": table,
        "Without the extra rows": remove_extra_rows(table),
        "Normal shots, half truncated": truncate_normal_shots(table),
    }
    for title, rows in tables.items():
        print(f"{title}: shot AUC {cross_validate(rows, model_name)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
