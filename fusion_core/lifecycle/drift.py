"""Score new shots with the champion, and compare their signals with its training shots'."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
import polars as pl
from scipy.stats import mannwhitneyu

from fusion_core.arrays import FloatArray
from fusion_core.errors import DataError
from fusion_core.lifecycle.results import DriftReport, SignalDrift
from fusion_core.metrics.estimates import MetricEstimate, get_data_kind
from fusion_core.models.base import Model
from fusion_core.models.input_profile import STATISTIC_NAMES, compute_signal_statistics
from fusion_core.shots.shot import Shot
from fusion_core.task_registry import get_task

_FAMILY_WISE_ERROR_RATE = 0.01
_MIN_MISSING_FRACTION_CHANGE = 0.1


def measure_drift(
    model: Model, run: str, shots: Iterable[Shot], read_labeled_shot: Callable[[int], Shot | None]
) -> DriftReport:
    """`read_labeled_shot(i)` returns the `i`-th of `shots` with its labels, if it has any."""
    task = get_task(model.metadata.task)
    statistics = []
    summaries = {}
    for index, shot in enumerate(shots):
        # A shot that the model refuses is the strongest sign of drift, so it is still profiled.
        with suppress(DataError):
            resampled = model.resample_shot(shot)
            statistics.append(compute_signal_statistics(resampled, len(model.signals)))
            summaries[index] = task.summarize_predictions(model, model.predict(shot))
    if not statistics:
        raise DataError("the champion can read none of the new shots")
    means = pl.DataFrame(list(summaries.values())).mean().select(pl.all().round(4))
    drifts = detect_signal_drift(
        model.input_profile.statistics, np.array(statistics), model.signals
    )
    return DriftReport(
        champion=run,
        data=get_data_kind(model.metadata.data_schema.simulated),
        shots=len(statistics),
        outputs={column.name: column.item() for column in means},
        scores=_score_shots(model, filter(None, map(read_labeled_shot, summaries))),
        drifted_signals=tuple(drifts),
        refused_shot_count=len(statistics) - len(summaries),
    )


def detect_signal_drift(
    training_statistics: FloatArray, new_statistics: FloatArray, signal_names: Sequence[str]
) -> Iterator[SignalDrift]:
    """Yield each drifted signal with the first statistic that shows it. Each shot is a sample."""
    test_count = len(signal_names) * len(STATISTIC_NAMES)
    for column, name in enumerate(signal_names):
        for index, aspect in enumerate(STATISTIC_NAMES):
            trained = _drop_nan(training_statistics[:, column, index])
            new = _drop_nan(new_statistics[:, column, index])
            min_change = _MIN_MISSING_FRACTION_CHANGE if aspect == "missing share" else 0
            if len(trained) and len(new) and _has_shifted(trained, new, min_change, test_count):
                yield SignalDrift(
                    signal=name, aspect=aspect, trained=np.median(trained), now=np.median(new)
                )
                break


def _score_shots(model: Model, shots: Iterator[Shot]) -> dict[str, MetricEstimate]:
    if (first_shot := next(shots, None)) is None:
        return {}
    assignments = ((model, shot) for shot in chain([first_shot], shots))
    metrics = get_task(model.metadata.task).compute_metrics(assignments, model.metadata.study)
    estimates = {name: metrics.estimates[name] for name in metrics.headline_metrics}
    return {name: estimate for name, estimate in estimates.items() if estimate.value is not None}


def _drop_nan(values: FloatArray) -> FloatArray:
    return values[~np.isnan(values)]


def _has_shifted(trained: FloatArray, new: FloatArray, min_change: float, test_count: int) -> bool:
    """A shift must be large and significant or, even for one shot, far out of range."""
    first_quartile, median, third_quartile = np.quantile(trained, [0.25, 0.5, 0.75])
    new_median = np.median(new)
    threshold = max(third_quartile - first_quartile, min_change, 0.01 * abs(median))
    if abs(new_median - median) <= threshold:
        return False
    excess = max(trained.min() - new_median, new_median - trained.max())
    if excess > np.ptp(trained) * max(1, 20 / len(trained)):
        return True
    return bool(mannwhitneyu(trained, new).pvalue < _FAMILY_WISE_ERROR_RATE / test_count)
