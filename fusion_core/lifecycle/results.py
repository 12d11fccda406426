"""The results of the gate, run comparison and drift check. They load without any model's code."""

from pydantic import Field

from fusion_core.metrics.estimates import MetricEstimate
from fusion_core.storage.documents import Document, Record


class PairedDifference(Record):
    """A metric of two models on the same shots. `difference` is `second` minus `first`.

    `low` and `high` bound it at 95%, and are None with too few shots.
    """

    first: MetricEstimate
    second: MetricEstimate
    difference: float | None
    low: float | None
    high: float | None


class ModelComparison(Record):
    """Out-of-fold results. A coverage is the fraction of development shots that a model accepts."""

    data: str
    shot_count: int
    first_coverage: float
    second_coverage: float
    metrics: dict[str, PairedDifference]


class PromotionDecision(Document):
    """Estimates are out of fold. `metric_difference` is the new model's minus the champion's.

    `comparisons` has an entry for each run that the new model, as the second, was compared with.
    `best_runs` names, by criterion, an earlier champion that is still better than the new model.
    """

    format: int = 2
    promote: bool
    reason: str
    metric: str = ""
    new: MetricEstimate | None = None
    champion: MetricEstimate | None = None
    metric_difference: float | None = Field(None, alias="lead")
    lower_confidence_bound: float | None = Field(None, alias="bound")
    comparisons: dict[str, ModelComparison] = {}
    best_runs: dict[str, str] = {}


class SignalDrift(Record):
    """The median over shots of one statistic of a signal, in training and in the new shots."""

    signal: str
    aspect: str
    trained: float
    now: float

    def __str__(self) -> str:
        return f"{self.signal} ({self.aspect} {self.trained:.3g} in training, now {self.now:.3g})"


class DriftReport(Document):
    """The champion's results on new shots. `scores` are on the labeled ones that it accepts."""

    format: int = 2
    champion: str
    data: str
    shots: int
    outputs: dict[str, float] = {}
    scores: dict[str, MetricEstimate] = {}
    drifted_signals: tuple[SignalDrift, ...] = Field((), alias="moved")
    refused_shot_count: int = 0

    def __str__(self) -> str:
        parts = [f"{name} {fraction:.0%}" for name, fraction in self.outputs.items()]
        parts += [f"{name} {s.format_with_interval(self.data)}" for name, s in self.scores.items()]
        if self.refused_shot_count:
            parts.append(f"{self.refused_shot_count} refused as invalid input")
        signals = ", ".join(map(str, self.drifted_signals))
        parts.append(f"drift in {signals}" if signals else "no signal drifted")
        return f"champion {self.champion} on {self.shots} new {self.data} shots: {'; '.join(parts)}"
