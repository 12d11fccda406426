"""The ways in which a shot is saved again under another number."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np
import polars as pl

from fusion_core.shots.duplicates import DuplicateCache, find_original_positions


def find_copies(shots):
    """Map the position in `shots` of each copy to that of its original."""
    digests = [str(position) for position in range(len(shots))]
    return find_original_positions(digests, shots.__getitem__, DuplicateCache())


def map_signals(shot, function, time=None):
    signals = {name: function(values.astype(float)) for name, values in shot.signals.items()}
    return replace(shot, time=shot.time if time is None else time, signals=signals)


def round_shot(shot, digit_count):
    return map_signals(shot, lambda v: pl.Series(v).round_sig_figs(digit_count).to_numpy())


def slice_shot(shot, start=0.0, end=1.0, stride=1):
    rows = slice(int(start * len(shot.time)), int(end * len(shot.time)), stride)
    return map_signals(shot, lambda values: values[rows], shot.time[rows])


def resample_shot(shot, step_ratio):
    time = np.arange(shot.time[0], shot.time[-1], step_ratio * shot.sampling_step_s)
    return map_signals(shot, lambda values: np.interp(time, shot.time, values), time)


def average_blocks(shot, width):
    length = len(shot.time) // width * width
    time = shot.time[:length:width]
    return map_signals(shot, lambda values: values[:length].reshape(-1, width).mean(1), time)


def smooth_shot(shot, width, center=True):
    return map_signals(
        shot, lambda v: pl.Series(v).rolling_mean(width, center=center, min_samples=1).to_numpy()
    )


def rescale_shot(shot):
    return map_signals(shot, lambda values: 1.001 * values)


def shift_shot(shot):
    return replace(shot, time=shot.time + 0.1234)


def drop_signal(shot):
    names = list(shot.signals)[1:] or list(shot.signals)
    return replace(shot, signals={name: shot.signals[name] for name in names})


def apply_all_changes(shot):
    changes = (
        partial(slice_shot, start=0.1, end=0.8),
        partial(smooth_shot, width=5),
        partial(resample_shot, step_ratio=2),
        rescale_shot,
        shift_shot,
        drop_signal,
        partial(round_shot, digit_count=4),
    )
    return reduce(lambda changed_shot, change: change(changed_shot), changes, shot)


CHANGES = {
    "7 digits": partial(round_shot, digit_count=7),
    "3 digits": partial(round_shot, digit_count=3),
    "first half": partial(slice_shot, end=0.5),
    "middle third": partial(slice_shot, start=1 / 3, end=2 / 3),
    "every 2nd sample": partial(slice_shot, stride=2),
    "every 5th sample": partial(slice_shot, stride=5),
    "step x 0.7": partial(resample_shot, step_ratio=0.7),
    "step x 1.5": partial(resample_shot, step_ratio=1.5),
    "means of 4": partial(average_blocks, width=4),
    "centered mean of 5": partial(smooth_shot, width=5),
    "trailing mean of 10": partial(smooth_shot, width=10, center=False),
    "rescaled": rescale_shot,
    "shifted": shift_shot,
    "without a signal": drop_signal,
    "all at once": apply_all_changes,
}
