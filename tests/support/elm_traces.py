"""The real D-alpha traces that have labeled ELM times."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

_COMPASS_ELM_CODE = 2


class Trace(NamedTuple):
    data_set: str
    number: int
    time: np.ndarray
    dalpha: np.ndarray
    elm_times: np.ndarray


def read_labeled_traces(data_directory):
    for data_set, pattern in (("tcv-lhd", "*.csv"), ("tcv-dalpha", "dither/TCV_00000*")):
        for path in sorted((data_directory / data_set).glob(pattern)):
            columns = dict.fromkeys(["time", "PD", "ELM_label"], pl.Float64)
            table = pl.read_csv(path, columns=list(columns), schema_overrides=columns)
            time, dalpha, is_elm = table.select(list(columns)).to_numpy().T
            number = int(re.search(r"\d+", path.name)[0])
            yield Trace(data_set, number, time, dalpha, time[is_elm == 1])
    labels = pl.read_csv(data_directory / "mast/elm_times.csv").filter("valid")
    for (number,), rows in labels.sort("shot", "elm_time").group_by("shot", maintain_order=True):
        table = pl.read_parquet(data_directory / f"mast/{number}.parquet")
        time, dalpha = table.select("time", "dalpha").to_numpy().T
        yield Trace("mast", number, time, dalpha, rows["elm_time"].to_numpy())
    for path in sorted(data_directory.glob("compass/*.csv")):
        time_ms, dalpha, states = pl.read_csv(path).to_numpy().T
        # COMPASS's labels are intervals. An ELM's time is that of its interval's maximum.
        edges = np.flatnonzero(np.diff(states == _COMPASS_ELM_CODE, prepend=False, append=False))
        peaks = [start + dalpha[start:stop].argmax() for start, stop in edges.reshape(-1, 2)]
        yield Trace("compass", int(path.stem), time_ms / 1e3, dalpha, time_ms[peaks] / 1e3)
