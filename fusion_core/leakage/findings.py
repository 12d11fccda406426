"""Records of what predicts a label by itself, and the statistic that they are based on."""

import numpy as np
from pydantic import Field

from fusion_core.arrays import BoolArray, FloatArray
from fusion_core.storage.documents import Document, Record

_MIN_CLASS_SIZE = 3


class LeakageFinding(Record):
    """`strength` is an AUC or a balanced accuracy, over `shot_count` development shots."""

    subject: str = Field(alias="what")
    strength: float
    shot_count: int = Field(alias="shots")
    is_input: bool = True
    remedy: str = ""
    fails_audit: bool = False

    def __str__(self) -> str:
        if self.fails_audit:
            advice = "Record it alike for all labels, or add the signal to ignored_signals"
        elif self.is_input:
            advice = "Check that it is available in real time, and recorded alike for all shots"
        else:
            advice = self.remedy or "No model sees it"
        return (
            f"{self.subject} predicts the label by itself ({self.strength:.3f} on "
            f"{self.shot_count} shots). {advice}."
        )


class LeakageReport(Document):
    data: str
    findings: tuple[LeakageFinding, ...] = Field(alias="found")


def compute_two_sided_auc(values: FloatArray, is_positive: BoolArray) -> float:
    """Return the higher of the AUC and its complement, or 0.5 if a class has under 3 values."""
    is_finite = ~np.isnan(values)
    positives = values[is_finite & is_positive]
    negatives = np.sort(values[is_finite & ~is_positive])
    if min(len(positives), len(negatives)) < _MIN_CLASS_SIZE:
        return 0.5
    ranks = np.searchsorted(negatives, positives, "left")
    ranks += np.searchsorted(negatives, positives, "right")
    return 0.5 + abs(float(ranks.mean()) / (2 * len(negatives)) - 0.5)
