"""Model-labelled state intervals for `fusion review`."""

import polars as pl

from fusion_core.config.device import DeviceConfig
from fusion_core.elm.events.tables import compute_state_intervals
from fusion_core.models.base import Model
from fusion_core.shots.shot import Shot
from fusion_core.tasks.base import LabelSuggestion


def suggest_labels(model: Model, shot: Shot, device: DeviceConfig) -> LabelSuggestion:
    """The uncertainty is the mean probability of the states other than the predicted one."""
    # A simulated device has no label settings.
    seconds_per_unit = device.states.seconds_per_unit if device.states else 1
    state_column = device.states.file_column if device.states else "state"
    predictions = model.predict(shot)
    uncertainty = predictions.select(1 - pl.max_horizontal("^p_.*$").mean()).item()
    intervals = compute_state_intervals(predictions, model.metadata.study.dt_s).select(
        (pl.col("start", "end") / seconds_per_unit).round(9),
        pl.col("state").alias(state_column),
    )
    return LabelSuggestion(float(uncertainty or 0), intervals)
