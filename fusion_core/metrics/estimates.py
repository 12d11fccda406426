"""Metrics as they are reported: with a shot count, a 95% interval and baselines."""

import math
from typing import Self

from pydantic import Field

from fusion_core.storage.documents import Document, Record

# With fewer shots, a bootstrap interval is little more than the range of the shots' own values.
MIN_INTERVAL_SHOT_COUNT = 4


class MetricEstimate(Record):
    """`value` is None where the shots do not define it, as for an AUC with one class.

    `low` and `high` are None with too few shots. `baseline` is the value of a trivial predictor,
    and `reference` that of a plain LightGBM model on the same shots.
    """

    value: float | None
    low: float | None
    high: float | None
    shots: int
    baseline: float | None
    reference: float | None = None

    @classmethod
    def from_interval(
        cls, value: float, interval: tuple[float, float], shots: int, baseline: float
    ) -> Self:
        if math.isnan(value):
            return cls(value=None, low=None, high=None, shots=shots, baseline=None)
        has_interval = shots >= MIN_INTERVAL_SHOT_COUNT
        return cls(
            value=_round_metric(value),
            low=_round_metric(min(interval[0], value)) if has_interval else None,
            high=_round_metric(max(interval[1], value)) if has_interval else None,
            shots=shots,
            baseline=_round_metric(baseline),
        )

    def add_reference(self, reference: float | None) -> Self:
        return self.model_copy(update={"reference": _round_metric(reference)})

    def __str__(self) -> str:
        return "undefined" if self.value is None else f"{self.value:.3f}"

    def format_interval(self) -> str:
        if self.low is None or self.high is None:
            return "too few shots for an interval"
        return f"{self.low:.3f} to {self.high:.3f}"

    def format_with_interval(self, data: str) -> str:
        parts = [] if self.value is None else [self.format_interval()]
        if self.baseline is not None:
            parts.append(f"baseline {self.baseline:.3f}")
        if self.reference is not None:
            parts.append(f"LightGBM {self.reference:.3f}")
        return f"{self} ({', '.join([*parts, f'{self.shots} {data} shots'])})"


class HeadlineMetrics(Document):
    """A study's main metrics: on its test shots, if it has any, and out of fold."""

    format: int = 2
    data: str
    test: dict[str, MetricEstimate]
    development: dict[str, MetricEstimate] = {}

    def format_summary(self) -> str:
        """Describe the first metric, and say so if there is no test score."""
        name, estimate = next(iter((self.test or self.development).items()))
        text = f"{name} {estimate.format_with_interval(self.data)}"
        return text if self.test else f"no test score; out of fold, {text}"


class MetricsBySplit(Document):
    """All of a study's metrics, under "development" (out of fold), "validation" and "test".

    `baselines` explains the trivial baselines and the reference model.
    """

    format: int = 2
    data: str
    baselines: str
    splits: dict[str, dict[str, MetricEstimate]] = Field(alias="sides")


def get_data_kind(simulated: bool) -> str:
    return "simulated" if simulated else "real"


def _round_metric(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else round(float(value), 4)
