"""Latency of one live sample, on one thread: `python -m benchmarks.live EXPORT_DIRECTORY...`.

The inputs are each export's simulated test samples. The peer is one plain CrossLinear window in
eager PyTorch. `benchmarks.disruption_speed` compares the disruption step with m2cgen.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.gpu import CONFIG, create_network
from fusion_core.serving.c_export import measure_c_predictor
from fusion_core.serving.loading import load_model
from fusion_core.serving.simulated_samples import simulate_test_samples

# The later test samples are invalid on purpose.
_CALL_COUNT = 3000


def print_latency(title: str, function: Callable[[int], object]) -> None:
    durations_us = []
    for index in range(_CALL_COUNT):
        start = time.perf_counter()
        function(index)
        durations_us.append(1e6 * (time.perf_counter() - start))
    median, percentile = np.quantile(durations_us, [0.5, 0.999])
    print(f"{title}: median {median:.1f} us, 99.9th percentile {percentile:.1f} us.")


def measure_export(directory: Path) -> None:
    model = load_model(directory)
    stream = model.stream()
    samples = simulate_test_samples(model.input_profile)
    print_latency(f"{directory.name}, push", lambda i: stream.push(samples[i, 0], samples[i, 1:]))
    for line in measure_c_predictor(directory):
        print(f"{directory.name}, C: {line}")


def main() -> None:
    torch.set_num_threads(1)
    network = create_network("crosslinear", guided=False).eval()
    window = torch.randn(1, CONFIG.window_length, CONFIG.channel_count)
    with torch.no_grad():
        print_latency("Plain CrossLinear, one window", lambda _: network(window))
    for directory in sys.argv[1:]:
        measure_export(Path(directory))


if __name__ == "__main__":
    main()
