"""The settings of a disruption study."""

import math
from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from fusion_core.config.study import (
    OpenFraction,
    PositiveFloat,
    PromotionConfig,
    ResamplingConfig,
    SelectionConfig,
)
from fusion_core.disruption.classifiers.registry import CLASSIFIERS, create_classifier
from fusion_core.errors import UsageError
from fusion_core.features.base import FEATURES

_MAX_HISTORY_STEPS = 1_000_000


class DisruptionDatasetConfig(ResamplingConfig):
    min_current_a: float = Field(0.0, ge=0)


class DisruptionTrainingConfig(DisruptionDatasetConfig):
    """The properties give durations in seconds, with the defaults filled in."""

    model: str = "auto"
    model_params: dict[str, JsonValue] = {}
    features: tuple[str, ...] = ()
    target: Literal["horizon", "shot"] = "horizon"
    horizon_ms: PositiveFloat | None = None
    early_horizon_ms: PositiveFloat | None = None
    history_ms: tuple[PositiveFloat, ...] | None = Field(None, max_length=8)
    smooth_ms: float | None = Field(None, ge=0)
    minor_radius_m: PositiveFloat | None = None
    major_radius_m: PositiveFloat | None = None
    min_warning_ms: float | None = Field(None, ge=0)
    max_warning_ms: PositiveFloat | None = None
    false_alarm_budget: OpenFraction = 0.05
    max_rows: int = Field(60_000, ge=100, le=20_000_000)
    seed: int = Field(0, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _validate_durations(self) -> Self:
        if self.max_warning_s <= self.min_warning_s:
            raise ValueError(
                f"max_warning_ms={self.max_warning_ms:g} must exceed "
                f"min_warning_ms={1e3 * self.min_warning_s:g}."
            )
        if self.early_horizon_s < self.horizon_s:
            raise ValueError(
                f"early_horizon_ms={self.early_horizon_ms:g} must be at least "
                f"horizon_ms={1e3 * self.horizon_s:g}."
            )
        return self

    @property
    def horizon_s(self) -> float:
        if self.target == "shot":
            return math.inf
        return self._resolve_duration(self.horizon_ms, default_ms=300, min_steps=10)

    @property
    def early_horizon_s(self) -> float:
        if self.target == "shot" or self.early_horizon_ms is None:
            return 7 * self.horizon_s
        return self.early_horizon_ms / 1e3

    @property
    def min_warning_s(self) -> float:
        return self._resolve_duration(self.min_warning_ms, default_ms=30, min_steps=1)

    @property
    def max_warning_s(self) -> float:
        return (self.max_warning_ms or math.inf) / 1e3

    @property
    def history_s(self) -> tuple[float, ...]:
        if self.history_ms is None:
            defaults = ((10, 2), (50, 5), (300, 15))
            return tuple(self._resolve_duration(None, *default) for default in defaults)
        return tuple(duration_ms / 1e3 for duration_ms in self.history_ms)

    @property
    def smooth_s(self) -> float:
        return self._resolve_duration(self.smooth_ms, default_ms=10, min_steps=1)

    def _resolve_duration(self, value_ms: float | None, default_ms: float, min_steps: int) -> float:
        """A grid finer than 1 ms implies a small, fast device, so the defaults scale with it."""
        scaled_default_ms = max(default_ms * min(self.dt_ms, 1), min_steps * self.dt_ms)
        return (scaled_default_ms if value_ms is None else value_ms) / 1e3


class DisruptionPromotionConfig(PromotionConfig):
    metric: Literal["shot_auc", "tpr_at_5pc_fpr", "shot_f1", "shot_f2"] = "shot_auc"


class DisruptionStudyConfig(DisruptionTrainingConfig, SelectionConfig):
    """An entry under `disruption`."""

    promotion: DisruptionPromotionConfig = DisruptionPromotionConfig()

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        for name in self.features:
            FEATURES.validate_name(name)
        try:
            create_classifier(CLASSIFIERS.validate_name(self.model), self.model_params)
        except UsageError as error:
            raise ValueError(str(error)) from error
        if max((*self.history_s, self.smooth_s)) > _MAX_HISTORY_STEPS * self.dt_s:
            raise ValueError(
                f"history_ms and smooth_ms are limited to {_MAX_HISTORY_STEPS:,} steps of "
                f"dt_ms={self.dt_ms:g}."
            )
        return self
