"""The reference model: rolling statistics and LightGBM, as a short script would fit them.

It reads native samples, and is scored on the same grid rows as the study's model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.config import ElmDatasetConfig
from fusion_core.elm.roles import map_roles_to_signals
from fusion_core.preprocessing.resampling import Resampler
from fusion_core.shots.shot import Shot
from fusion_core.storage.hashing import hash_text

DESCRIPTION = "LightGBM is 150 rounds on rolling statistics of the native samples"

_LAGS = (1, 2, 4, 8)
_LONG_RECORD_SAMPLE_COUNT = 8000
_MAX_TRAINING_VALUE_COUNT = 40_000_000
_LIGHTGBM_PARAMS = {
    "n_estimators": 150,
    "extra_trees": True,
    "colsample_bytree": 0.2,
    "max_bin": 63,
    "n_jobs": 1,
    "verbose": -1,
    "deterministic": True,
    "force_col_wise": True,
}


@dataclass(frozen=True)
class ReferenceModel:
    """`windows` are in samples. Every `stride`-th labeled sample is a training row."""

    dataset: Dataset
    config: ElmDatasetConfig
    windows: tuple[int, ...]
    stride: int
    causal: bool

    @classmethod
    def from_shots(
        cls, dataset: Dataset, config: ElmDatasetConfig, shots: Sequence[int], causal: bool
    ) -> Self:
        """Choose the windows and the stride by the length of the training `shots`."""
        lengths = [len(dataset.read_native_shot(shot).time) for shot in shots[:5]]
        is_long = np.median(lengths) >= _LONG_RECORD_SAMPLE_COUNT
        windows = tuple((10 if is_long else 5) * 4**power for power in range(5))
        return cls(dataset, config, windows, 10 if is_long else 1, causal)

    def load_training_rows(self, shots: Sequence[int]) -> dict[int, tuple[FloatArray, IntArray]]:
        """Return features and labels for as many of `shots` as fit in the memory limit."""
        rows_by_shot = {}
        value_count = 0
        for number in sorted(shots, key=hash_text):
            shot = self.dataset.read_native_shot(number)
            assert shot.states is not None
            samples = np.flatnonzero(shot.states >= 0)[:: self.stride]
            rows_by_shot[number] = self._compute_features(shot, samples), shot.states[samples]
            value_count += rows_by_shot[number][0].size
            if value_count > _MAX_TRAINING_VALUE_COUNT:
                break
        return dict(sorted(rows_by_shot.items()))

    def fit_and_predict(
        self,
        rows_by_shot: Mapping[int, tuple[FloatArray, IntArray]],
        training_shots: Sequence[int],
        scored_shots: Sequence[int],
        seed: int | None = None,
    ) -> dict[int, FloatArray]:
        """Return the class probabilities of each grid row of each of `scored_shots`."""
        from lightgbm import LGBMClassifier

        rows = [rows_by_shot[shot] for shot in training_shots if shot in rows_by_shot]
        features, labels = map(np.concatenate, zip(*rows, strict=True))
        classifier = LGBMClassifier(random_state=seed, **_LIGHTGBM_PARAMS).fit(features, labels)  # type: ignore[arg-type]
        classes = classifier.classes_
        probabilities_by_shot: dict[int, FloatArray] = {}
        for number in scored_shots:
            features = self._compute_grid_features(self.dataset.read_native_shot(number))
            probabilities = np.zeros((len(features), len(self.dataset.data_schema.classes)))
            probabilities[:, classes] = np.asarray(classifier.predict_proba(features))[
                :, : len(classes)
            ]
            probabilities_by_shot[number] = probabilities
        return probabilities_by_shot

    def _compute_grid_features(self, shot: Shot) -> FloatArray:
        """Return the features of the last sample of each grid row."""
        no_signals = np.empty((len(shot.time), 0))
        _, sample_counts = Resampler(self.config, ()).push_and_count(shot.time, no_signals)
        return self._compute_features(shot, np.maximum(np.cumsum(sample_counts) - 1, 0))

    def _compute_features(self, shot: Shot, samples: IntArray) -> FloatArray:
        all_names = self.dataset.data_schema.table_schema.signals
        names = [name for name in all_names if name not in self.config.ignored_signals]
        burst_signal = map_roles_to_signals(self.config, names).get(
            self.config.definitions.burst_role
        )
        signals = pl.DataFrame(np.abs(shot.stack_signals(names)).astype(float), names, orient="row")
        signals = signals.fill_nan(None).with_columns(
            pl.col(name).clip(1e-3).log() for name in names if name == burst_signal
        )
        statistics = [item for name in names for item in _list_statistics(name, self.windows)]
        expressions = [item.alias(str(index)) for index, item in enumerate(statistics)]
        parts = [signals.select(expressions)[samples]]
        if not self.causal:
            parts.append(signals.reverse().select(expressions)[len(signals) - 1 - samples])
        return np.hstack([part.to_numpy() for part in parts], dtype=np.float32)


def _list_statistics(name: str, windows: Sequence[int]) -> list[pl.Expr]:
    signal = pl.col(name)
    statistics = [signal, *(signal.diff(lag) for lag in _LAGS)]
    for window in windows:
        statistics += [
            signal - signal.rolling_mean(window, min_samples=1),
            signal - signal.rolling_min(window, min_samples=1),
            signal - signal.rolling_max(window, min_samples=1),
            signal.rolling_std(window, min_samples=1),
            signal.diff().abs().rolling_mean(window, min_samples=1),
        ]
    return statistics
