"""Ingestion against a plain pandas script: `python -m benchmarks.ingestion [--memory]`."""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.timing import measure_interleaved, print_rates
from fusion_core.config.device import DeviceConfig
from fusion_core.ingestion.conversion import ingest_shots
from fusion_core.ingestion.discovery import discover_shots

_SIGNALS = ("ip", "v_loop", "bt", "n_e", "z", "p_rad")


def create_shot_table(shot_number: int, sample_count: int) -> pl.DataFrame:
    """Return random walks at 1 MHz, with the digits of a digitizer's export."""
    steps = np.random.default_rng(shot_number).normal(size=(len(_SIGNALS), sample_count))
    signals = dict(zip(_SIGNALS, steps.cumsum(1).round(5), strict=True))
    return pl.DataFrame({"time": np.arange(sample_count) / 1e3, **signals})


def ingest_with_fusion(input_directory: Path) -> None:
    device = DeviceConfig(
        source={"kind": "files", "path": str(input_directory), "settle_s": 0},
        time={"unit": "ms"},
        signals={name: {"unit": "kA" if name == "ip" else ""} for name in _SIGNALS},
    )
    with TemporaryDirectory() as directory:
        store_directory = Path(directory)
        manifest = discover_shots(device, None, store_directory)
        index = ingest_shots("lab", device, manifest, store_directory, store_directory)
    assert not index.quarantine, index.quarantine


def ingest_with_pandas(input_directory: Path) -> None:
    """Read, sort, convert, check for stuck signals and exact duplicates, and write."""
    hashes = set()
    with TemporaryDirectory() as store_directory:
        for path in sorted(input_directory.iterdir()):
            rows = (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path)
            rows = rows.dropna(subset="time").drop_duplicates("time").sort_values("time")
            rows = rows.replace([np.inf, -np.inf], np.nan)
            rows = rows.assign(time=rows.time / 1e3, ip=rows.ip * 1e3)
            signals = rows[list(_SIGNALS)]
            assert (signals.notna().mean() > 0.8).all() and (signals.min() < signals.max()).all()
            hashes.add(pd.util.hash_pandas_object(signals, index=False).sum())
            rows.to_parquet(Path(store_directory) / f"{path.stem}.parquet", index=False)
    assert len(hashes) == len(list(input_directory.iterdir()))


def compare_throughput(shot_count: int, sample_count: int, suffix: str) -> None:
    write_table = pl.DataFrame.write_csv if suffix == "csv" else pl.DataFrame.write_parquet
    with TemporaryDirectory() as directory:
        for number in range(shot_count):
            write_table(create_shot_table(number, sample_count), f"{directory}/{number}.{suffix}")
        candidates = {
            "pandas": partial(ingest_with_pandas, Path(directory)),
            "fusion": partial(ingest_with_fusion, Path(directory)),
        }
        title = f"{shot_count} {suffix} shots of {sample_count:,} samples: samples stored"
        print_rates(title, shot_count * sample_count, measure_interleaved(candidates, 3))


def measure_peak_memory_gb(input_directory: Path) -> float:
    ingest_with_fusion(input_directory)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def report_long_table_memory(shot_count: int) -> None:
    with TemporaryDirectory() as directory:
        with (Path(directory) / "all.csv").open("w") as file:
            for number in range(shot_count):
                table = create_shot_table(number, 40_000).with_columns(shot=number)
                table.write_csv(file, include_header=number == 0)
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            peak_gb = pool.submit(measure_peak_memory_gb, Path(directory)).result()
    print(f"One long table of {shot_count} shots: peak memory {peak_gb:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="measure a long table's memory")
    if parser.parse_args().memory:
        for shot_count in (100, 400):
            report_long_table_memory(shot_count)
        return
    for shot_count, sample_count in ((100, 40_000), (8, 1_000_000)):
        for suffix in ("csv", "parquet"):
            compare_throughput(shot_count, sample_count, suffix)


if __name__ == "__main__":
    main()
