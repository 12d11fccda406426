"""The tables of `fusion elms`, `fusion predict --elms` and `fusion predict --intervals`."""

from collections.abc import Collection

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray
from fusion_core.elm.config import ElmDatasetConfig
from fusion_core.elm.events.parameters import ElmDetector
from fusion_core.elm.roles import map_roles_to_signals
from fusion_core.errors import DataError, UsageError
from fusion_core.shots.shot import Shot

ENERGY_SIGNAL = "wmhd"
_L_MODE = "l_mode"
_PRE_ONSET_WINDOW_S = 1e-3
_POST_ONSET_WINDOW_S = 3e-3


def compute_state_intervals(predictions: pl.DataFrame, dt_s: float) -> pl.DataFrame:
    """Return `start, end, state` for each run of one state, in seconds."""
    run_index = pl.col("state").rle_id().alias("run")
    runs = predictions.group_by(run_index, maintain_order=True).agg(
        start=pl.col("time").first(),
        end=(pl.col("time").last() + dt_s).round(12),
        state=pl.col("state").first(),
    )
    return runs.drop("run").drop_nulls("state")


def get_dalpha_signal(config: ElmDatasetConfig, signal_names: Collection[str]) -> str:
    """Return the signal that has the burst role, or raise `UsageError`."""
    role = config.definitions.burst_role
    if signal_name := map_roles_to_signals(config, signal_names).get(role):
        return signal_name
    raise UsageError(
        "single ELMs are detected in D-alpha light, and the device has no signal named "
        f"{' or '.join(config.definitions.roles[role])}."
    )


def create_elm_table(
    shot: Shot,
    signal_name: str,
    predictions: pl.DataFrame | None = None,
    detector: ElmDetector | None = None,
) -> pl.DataFrame:
    """Return `time, size, frequency_hz, energy_lost_j`, and with `predictions` also `state`.

    `frequency_hz` is the inverse of the time since the previous ELM. With `predictions`, it is null
    after an L-mode phase, and L-mode peaks are omitted unless `detector` weighs the states itself.
    """
    from fusion_core.elm.events.detector import detect_elms

    dalpha = shot.signals.get(signal_name)
    if dalpha is None or not np.isfinite(dalpha).any():
        raise DataError(f"signal {signal_name} has no samples")
    events = detect_elms(shot.time, dalpha, detector, predictions)
    table = pl.DataFrame(
        {
            "time": events.peak_times,
            "size": events.sizes,
            "energy_lost_j": _compute_energy_losses(shot, events.onset_times),
        }
    ).fill_nan(None)
    frequency = (1 / pl.col("time").diff()).alias("frequency_hz")
    if predictions is None:
        return table.select("time", "size", frequency, "energy_lost_j")
    rows = np.searchsorted(predictions["time"].to_numpy(), events.peak_times)
    rows = np.minimum(rows, len(predictions) - 1)
    is_l_mode = (predictions["state"] == _L_MODE).fill_null(True)
    table = table.with_columns(
        state=predictions["state"].gather(rows), phase=is_l_mode.rle_id().gather(rows)
    ).drop_nulls("state")
    if detector is None or not detector.uses_states:
        table = table.filter(pl.col("state") != _L_MODE)
    return table.select("time", "state", "size", frequency.over("phase"), "energy_lost_j")


def _compute_energy_losses(shot: Shot, onset_times: FloatArray) -> FloatArray:
    """Return the mean energy before each onset minus the minimum after it, or NaN."""
    energy = shot.signals.get(ENERGY_SIGNAL, np.full(len(shot.time), np.nan))
    time = shot.time[~np.isnan(energy)]
    energy = energy[~np.isnan(energy)]
    next_onset_times = np.append(onset_times, np.inf)[1:]
    end_times = np.minimum(onset_times + _POST_ONSET_WINDOW_S, next_onset_times)
    boundaries = np.column_stack([onset_times - _PRE_ONSET_WINDOW_S, onset_times, end_times])
    losses = [
        energy[start:onset].mean() - energy[onset:stop].min() if start < onset < stop else np.nan
        for start, onset, stop in np.searchsorted(time, boundaries - 1e-9)
    ]
    return np.array(losses, float)
