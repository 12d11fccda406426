"""Multiclass metrics. Each shot is reduced to counts, so a bootstrap is a matrix product."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray, IntArray, safe_divide
from fusion_core.metrics.bootstrap import compute_bootstrap_interval, create_shot_weights
from fusion_core.metrics.curves import compute_histogram_auc
from fusion_core.metrics.estimates import MIN_INTERVAL_SHOT_COUNT, MetricEstimate

_AUC_BINS = 400
_CALIBRATION_BINS = 10
_LOGIT_LIMIT = 16.0


@dataclass(frozen=True)
class ClassificationCounts:
    """Counts for each shot, or for each resample of shots, along the first axis."""

    confusion: FloatArray  # (n, true class, predicted class)
    histograms: FloatArray  # (n, class, [positive, negative], probability bin)
    calibration: FloatArray  # (n, [count, summed confidence, correct count], confidence bin)

    @classmethod
    def from_predictions(cls, labels: IntArray, probabilities: FloatArray) -> ClassificationCounts:
        """Count one shot's labeled samples."""
        probabilities = probabilities.compress(labels >= 0, axis=0)
        labels = labels[labels >= 0].astype(int)
        class_count = probabilities.shape[1]
        predicted = probabilities.argmax(1)
        confidence = np.take_along_axis(probabilities, predicted[:, None], 1)[:, 0]
        confusion = np.bincount(labels * class_count + predicted, minlength=class_count**2)
        # Bins of equal width in log-odds resolve confident predictions.
        logits = np.log(probabilities + 1e-12) - np.log(np.maximum(1 - probabilities, 0) + 1e-12)
        bins = ((logits / _LOGIT_LIMIT + 1) / 2 * _AUC_BINS).clip(0, _AUC_BINS - 1).astype(int)
        cells_by_label = 2 * np.arange(class_count) + 1 - np.eye(class_count, dtype=int)
        cells = cells_by_label.take(labels, axis=0)
        histograms = np.bincount(
            (cells * _AUC_BINS + bins).ravel(), minlength=2 * class_count * _AUC_BINS
        )
        confidence_bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(
            int
        )
        sums = [
            np.bincount(confidence_bins, weights, _CALIBRATION_BINS)
            for weights in (None, confidence, predicted == labels)
        ]
        return cls(
            confusion.reshape(1, class_count, class_count).astype(float),
            histograms.reshape(1, class_count, 2, -1).astype(float),
            np.array([sums], float),
        )

    @classmethod
    def from_shot_counts(cls, all_counts: Iterable[ClassificationCounts]) -> ClassificationCounts:
        arrays_by_shot = [vars(counts).values() for counts in all_counts]
        return cls(*map(np.concatenate, zip(*arrays_by_shot, strict=True)))

    def __len__(self) -> int:
        return len(self.confusion)

    def sum_weighted(self, weights: FloatArray | IntArray) -> ClassificationCounts:
        """Return one sum over the shots for each row of `weights`."""
        return ClassificationCounts(
            *(np.tensordot(weights, counts, 1) for counts in vars(self).values())
        )

    def sum_shots(self) -> ClassificationCounts:
        return self.sum_weighted(np.ones((1, len(self))))

    def with_resamples(self) -> ClassificationCounts:
        """Return the total, followed by the totals of bootstrap resamples of the shots."""
        return self.sum_weighted(create_shot_weights(len(self)))

    def compute_class_metrics(self) -> dict[str, FloatArray]:
        """A class that neither occurs nor is predicted is NaN, and so is left out of the means."""
        true_positives = np.diagonal(self.confusion, axis1=1, axis2=2)
        actual_counts = self.confusion.sum(2)
        predicted_counts = self.confusion.sum(1)
        undefined = np.where(actual_counts + predicted_counts > 0, 0, np.nan)
        return {
            "precision": true_positives / np.maximum(predicted_counts, 1) + undefined,
            "recall": true_positives / np.maximum(actual_counts, 1) + undefined,
            "f1": safe_divide(2 * true_positives, actual_counts + predicted_counts),
            "auc": compute_histogram_auc(self.histograms[:, :, 0], self.histograms[:, :, 1]),
        }

    def compute_metrics(self) -> dict[str, FloatArray]:
        confusion = self.confusion
        samples = confusion.sum((1, 2))
        accuracy = safe_divide(np.trace(confusion, axis1=1, axis2=2), samples)
        chance = safe_divide((confusion.sum(1) * confusion.sum(2)).sum(1), samples**2)
        macro = {
            f"macro_{name}": safe_divide(np.nansum(values, 1), (~np.isnan(values)).sum(1))
            for name, values in self.compute_class_metrics().items()
        }
        miscalibration = np.abs(self.calibration[:, 1] - self.calibration[:, 2]).sum(1)
        return macro | {
            "accuracy": accuracy,
            "kappa": safe_divide(accuracy - chance, 1 - chance),
            "calibration_error": safe_divide(miscalibration, samples),
        }


def estimate_metric(resamples: FloatArray, shot_count: int, baseline: float) -> MetricEstimate:
    """`resamples` are one metric of `with_resamples`: the total's value comes first."""
    return MetricEstimate.from_interval(
        resamples[0], compute_bootstrap_interval(resamples[1:], shot_count), shot_count, baseline
    )


def estimate_metrics(
    counts: ClassificationCounts, baseline_counts: ClassificationCounts
) -> dict[str, MetricEstimate]:
    baselines = baseline_counts.sum_shots().compute_metrics()
    metrics = counts.with_resamples().compute_metrics()
    return {
        name: estimate_metric(resamples, len(counts), baselines[name][0])
        for name, resamples in metrics.items()
    }


def create_class_table(
    counts: ClassificationCounts, baseline_counts: ClassificationCounts, classes: Sequence[str]
) -> pl.DataFrame:
    metrics = counts.with_resamples().compute_class_metrics()
    samples = counts.confusion.sum(2)
    low, high = np.transpose(
        [compute_bootstrap_interval(resamples[1:], len(counts)) for resamples in metrics["f1"].T]
    )
    table = pl.DataFrame(
        {
            "class": classes,
            "shots": (samples > 0).sum(0),
            "samples": samples.sum(0).astype(int),
            **{name: values[0] for name, values in metrics.items()},
            "f1_low": low,
            "f1_high": high,
            "f1_baseline": baseline_counts.sum_shots().compute_class_metrics()["f1"][0],
        }
    )
    if len(counts) < MIN_INTERVAL_SHOT_COUNT:
        return table.with_columns(f1_low=float("nan"), f1_high=float("nan"))
    return table


def count_majority_baseline(
    labels: IntArray, training_counts: Sequence[int]
) -> ClassificationCounts:
    """Count the trivial baseline, which gives every sample the training shots' class fractions."""
    fractions = np.array(training_counts) / sum(training_counts)
    return ClassificationCounts.from_predictions(
        labels, np.broadcast_to(fractions, (len(labels), len(fractions)))
    )
