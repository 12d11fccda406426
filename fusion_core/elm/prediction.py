"""The output of a state model: one streamed prediction, or a shot's table."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from fusion_core.arrays import FloatArray
from fusion_core.preprocessing.resampling import compute_grid_times


class ElmPrediction(NamedTuple):
    """`probabilities` follow the model's classes. An invalid row has no state and NaN in them."""

    time: float
    state: str | None
    probabilities: list[float]
    status: str = "ok"


def create_state_table(
    first_step: int, dt_s: float, classes: Sequence[str], probabilities: FloatArray
) -> pl.DataFrame:
    """Return `time, state, p_<class>...` for (rows, classes) `probabilities`."""
    return pl.DataFrame(
        {
            "time": compute_grid_times(first_step, len(probabilities), dt_s),
            "state": pl.Series(classes).gather(probabilities.argmax(1)),
            **{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)},
        }
    )
