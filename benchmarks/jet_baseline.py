"""The alternative to this project on JET: rolling statistics and LightGBM, in a short script."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier

from fusion_core.arrays import FloatArray
from fusion_core.disruption.alarms import ScoreSeries

_SIGNALS = ("ip", "ECEcore", "SSXcore", "LI", "Q95", "ZMAG", "Vloop", "ip_error")
_EQUILIBRIUM_COLUMNS = ("LI", "Q95", "ZMAG")
_EQUILIBRIUM_HOLD_ROWS = 50
_WINDOW_ROWS = (10, 50, 300)
_MIN_CURRENT_A = 3e5
_HORIZON_S = 0.3
_MARGIN_S = 1.5
_NEGATIVE_SAMPLING_RATE = 0.03
_SCORING_STRIDE = 2
_SMOOTHED_SCORE_COUNT = 5


@dataclass(frozen=True)
class BaselineShot:
    features: FloatArray
    time_to_disruption_s: FloatArray


def read_labels(directory: Path) -> dict[int, float | None]:
    labels = pl.read_csv(directory / "labels.csv", schema_overrides={"t_disrupt": pl.Float64})
    return dict(labels.select("shot", "t_disrupt").rows())


def equalize_update_rates(source: Path, destination: Path) -> None:
    """Hold the equilibrium signals for 50 ms. In the originals, their rate reveals the label."""
    destination.mkdir(parents=True, exist_ok=True)
    row_index = pl.int_range(pl.len())
    held = pl.col(_EQUILIBRIUM_COLUMNS).gather(row_index - row_index % _EQUILIBRIUM_HOLD_ROWS)
    for path in source.glob("*.parquet"):
        pl.read_parquet(path).with_columns(held).write_parquet(destination / path.name)
    (destination / "labels.csv").write_bytes((source / "labels.csv").read_bytes())


def load_baseline_shot(directory: Path, number: int, t_disrupt: float | None) -> BaselineShot:
    table = pl.read_parquet(directory / f"JET_DATAno{number}.parquet").fill_nan(None)
    current = pl.col("IPLA").abs()
    table = table.with_columns(ip=current, ip_error=current - pl.col("IPref").abs())
    columns = [table[name] for name in _SIGNALS]
    for values in columns[: len(_SIGNALS)]:
        for window in _WINDOW_ROWS:
            columns.append(values - values.rolling_mean(window, min_samples=1))
            columns.append(values.rolling_std(window, min_samples=2))
    remaining_s = (t_disrupt or np.inf) - table["time"].to_numpy()
    is_used = (table["ip"].to_numpy() > _MIN_CURRENT_A) & (remaining_s > 0)
    features = np.column_stack([column.to_numpy() for column in columns])[is_used]
    return BaselineShot(np.nan_to_num(features.astype(np.float32)), remaining_s[is_used])


def fit_baseline(shots: Iterable[BaselineShot], seed: int) -> LGBMClassifier:
    rng = np.random.default_rng(seed)
    blocks = []
    labels = []
    for shot in shots:
        remaining_s = shot.time_to_disruption_s
        is_drawn = rng.random(len(remaining_s)) < _NEGATIVE_SAMPLING_RATE
        is_used = (remaining_s < _HORIZON_S) | (is_drawn & (remaining_s > _MARGIN_S))
        blocks.append(shot.features[is_used])
        labels.append(remaining_s[is_used] < _HORIZON_S)
    model = LGBMClassifier(n_estimators=150, colsample_bytree=0.3, verbose=-1)
    return model.fit(np.concatenate(blocks), np.concatenate(labels))


def score_baseline_shot(model: LGBMClassifier, shot: BaselineShot) -> ScoreSeries:
    scores = model.booster_.predict(shot.features[::_SCORING_STRIDE])
    kernel = np.full(_SMOOTHED_SCORE_COUNT, 1 / _SMOOTHED_SCORE_COUNT)
    remaining_s = shot.time_to_disruption_s[::_SCORING_STRIDE]
    smoothed = np.convolve(scores, kernel)[: len(scores)]
    return ScoreSeries(smoothed, remaining_s, bool(np.isfinite(remaining_s[0])))
