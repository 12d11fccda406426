"""Rank a device's unlabeled shots by a model's uncertainty, with the labels that it suggests."""

from pathlib import Path

import polars as pl

from fusion_core.config.device import DeviceConfig
from fusion_core.errors import DataError
from fusion_core.models.base import Model
from fusion_core.progress import log, track_progress
from fusion_core.readers.shot_loading import add_shot_column
from fusion_core.shots.parquet import read_shot
from fusion_core.shots.store import StoreIndex, get_shot_path
from fusion_core.task_registry import get_task


def suggest_store_labels(
    model: Model, device: DeviceConfig, index: StoreIndex, store_directory: Path
) -> pl.DataFrame | None:
    """Return a label table in the device's own format, with the least certain shot first."""
    task = get_task(model.metadata.task)
    numbers = [shot for shot in index.usable_shots if not index.is_labeled(shot, task.label_kind)]
    tables = []
    for number in track_progress(numbers, "reviewing"):
        try:
            shot = read_shot(get_shot_path(store_directory, number))
            suggestion = task.suggest_labels(model, shot, device)
        except DataError as error:
            log.warning(f"shot {number} is omitted: {error}.")
            continue
        labels = suggestion.labels.with_columns(
            label_origin=pl.lit("model-labelled"),
            uncertainty=pl.lit(round(suggestion.uncertainty, 3), pl.Float64),
        )
        tables.append(add_shot_column(number, labels))
    if not tables:
        return None
    return pl.concat(tables).sort("uncertainty", descending=True, maintain_order=True)
