"""The configuration that the studies of all tasks share.

A study's keys are divided among a chain of classes, one for each stage. A stage receives only its
own class, so it cannot read a key that DVC does not track for it.
"""

from datetime import date, datetime
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fusion_core.config.base import Config, Name

PositiveFloat = Annotated[float, Field(gt=0)]
OpenFraction = Annotated[float, Field(gt=0, lt=1)]

_MAX_DEFAULT_GAP_STEPS = 50
_DEFAULT_GAP_MS = 50


class LabelKind(StrEnum):
    """An event time per shot, or a class per sample. The values are keys in stored indexes."""

    EVENT = "disruption"
    STATE = "elm"


class SplitRule(Config):
    method: Literal["stratified", "chronological"] = "stratified"
    validation: OpenFraction = 0.2
    test: float = Field(0.2, ge=0, lt=1)
    validation_shots: tuple[int, ...] = ()
    test_shots: tuple[int, ...] = ()
    seed: int = Field(0, ge=0)
    edition: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _validate_splits(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError(
                f"validation={self.validation} and test={self.test} leave no shots for training. "
                "Lower them."
            )
        if shared_shots := set(self.validation_shots) & set(self.test_shots):
            raise ValueError(
                f"shot {min(shared_shots)} is in both validation_shots and test_shots."
            )
        return self


class SplitConfig(Config):
    device: Name
    also_train_on: tuple[Name, ...] = ()
    test_on: Name | None = None
    split: SplitRule = SplitRule()

    @property
    def device_names(self) -> tuple[str, ...]:
        return self.device, *self.also_train_on, *filter(None, [self.test_on])

    @model_validator(mode="after")
    def _validate_devices(self) -> Self:
        if len(set(self.device_names)) < len(self.device_names):
            raise ValueError("device, also_train_on and test_on name one device twice.")
        if self.test_on and self.split.test_shots:
            raise ValueError(
                f"test_on makes all of {self.test_on} the test split. Remove split.test_shots."
            )
        return self


# YAML parses an unquoted date. As ISO text, it is the same in params.yaml and in stored JSON.
_AS_ISO_TEXT = BeforeValidator(
    lambda value: value.isoformat() if isinstance(value, date) else value
)


def _validate_date(text: str) -> str:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text} is neither a number nor a date such as 2026-03-04") from None
    return text


RangeBound = Annotated[
    float | Annotated[str, AfterValidator(_validate_date)],
    Field(union_mode="left_to_right"),
    _AS_ISO_TEXT,
]
MetadataValue = Annotated[bool | float | str, _AS_ISO_TEXT]


class Range(Config):
    """Inclusive bounds: numbers, or ISO dates."""

    min: RangeBound | None = None
    max: RangeBound | None = None


Condition = Range | tuple[MetadataValue, ...] | MetadataValue


class SelectionConfig(SplitConfig):
    where: dict[str, Condition] = {}


class PromotionConfig(Config):
    metric: str
    margin: float = Field(0.03, ge=0, le=1)
    confidence: float = Field(0.8, ge=0.5, lt=1)
    min_shots: int = Field(5, ge=2)


class FlatTopConfig(Config):
    span_ms: PositiveFloat = 100
    tolerance: OpenFraction = 0.01


class ResamplingConfig(Config):
    """The dataset stage extends `hold_ms` and `ignored_signals` to remove acquisition leaks."""

    device: Name
    dt_ms: PositiveFloat = 1.0
    max_gap_ms: PositiveFloat | None = None
    flat_top: FlatTopConfig | None = None
    hold_ms: dict[Name, PositiveFloat] = {}
    ignored_signals: tuple[Name, ...] = ()
    derived_signals: dict[Name, str] = {}

    @property
    def dt_s(self) -> float:
        return self.dt_ms / 1e3

    @property
    def min_gap_steps(self) -> int:
        """For how many steps any signal's last value replaces missing samples."""
        if self.max_gap_ms is None:
            return min(self.max_gap_steps, max(2, self.count_steps(_DEFAULT_GAP_MS)))
        return self.max_gap_steps

    @property
    def max_gap_steps(self) -> int:
        """For how many steps a slowly sampled signal's last value replaces missing samples."""
        if self.max_gap_ms is None:
            return _MAX_DEFAULT_GAP_STEPS
        return self.count_steps(self.max_gap_ms)

    @property
    def plasma_threshold_a(self) -> float | None:
        """`min_current_a` of a task that predicts only the rows that its plasma mask selects."""
        return getattr(self, "min_current_a", None)

    def count_steps(self, duration_ms: float) -> int:
        return round(duration_ms / self.dt_ms)
