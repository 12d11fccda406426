"""Interleaved timing, so that a change in machine load affects all candidates."""

import statistics
import time
from collections.abc import Callable, Mapping


def measure_interleaved(
    candidates: Mapping[str, Callable[[], object]], round_count: int = 5
) -> dict[str, float]:
    """Return each candidate's median duration in seconds, after one warm-up round."""
    rounds = [
        {name: measure_duration(function) for name, function in candidates.items()}
        for _ in range(round_count + 1)
    ]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in candidates}


def measure_duration(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def print_rates(title: str, item_count: int, durations_s: Mapping[str, float]) -> None:
    """Print items per second, and the ratio to the first candidate."""
    print(title)
    first_duration_s = next(iter(durations_s.values()))
    for name, duration_s in durations_s.items():
        speedup = first_duration_s / duration_s
        print(f"  {name:28} {item_count / duration_s:14,.0f} /s {speedup:8.2f} x")
