"""A model-labelled disruption time for an unlabeled shot."""

import polars as pl

from fusion_core.config.device import DetectorConfig, DeviceConfig, DisruptionLabelConfig
from fusion_core.disruption.model import DisruptionModel
from fusion_core.preprocessing.current_quench import detect_current_quench
from fusion_core.shots.shot import Shot
from fusion_core.tasks.base import LabelSuggestion


def suggest_labels(model: DisruptionModel, shot: Shot, device: DeviceConfig) -> LabelSuggestion:
    """The uncertainty is 1 for a peak score at the threshold, and falls to 0 at scores 0 and 1.

    An alarm precedes the disruption, so the time is that of the current quench if there is one.
    """
    # A simulated device has no label settings.
    label_config = device.disruptions or DisruptionLabelConfig(detector=DetectorConfig())
    predictions = model.predict(shot)
    scores = predictions["score"].fill_null(0).clip(0, 1).to_numpy()
    label = None
    if predictions["alarm"][-1]:
        time_s = None
        if "ip" in shot.signals:
            time_s = detect_current_quench(shot, label_config.detector or DetectorConfig()).time
        if time_s is None:
            time_s = predictions["time"][int(scores.argmax())]
        label = time_s / label_config.seconds_per_unit
    peak = float(scores.max())
    threshold = model.metadata.alarm.high
    uncertainty = peak / threshold if peak <= threshold else (1 - peak) / (1 - threshold)
    labels = pl.DataFrame({label_config.file_column: pl.Series([label], dtype=pl.Float64)})
    return LabelSuggestion(uncertainty, labels)
