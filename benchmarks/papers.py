"""Both papers' protocols at their sizes, on simulated shots: `python -m benchmarks.papers`."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import Benchmark
from fusion_core.metrics.estimates import MetricsBySplit

# For each task: its study, the paper's scoring settings, and the split and metric that it reports.
_PROTOCOLS = {
    "disruption": ("alarm", {"target": "shot"}, "test", "row_f1"),
    "elm": ("states", {"every_window": True}, "test_every_window", "macro_f1"),
}
_MODELS = (
    ("disruption", {"model": "stacking"}),
    ("elm", {"backbone": "compact"}),
    ("elm", {"backbone": "crosslinear", "model_params": {"linear_head": True}}),
    ("elm", {"backbone": "crosslinear"}),
)


def main() -> None:
    with TemporaryDirectory() as directory:
        root = Path(directory)
        benchmark = Benchmark(root, scale=1, seed=1)
        benchmark.report_command("fusion init .")
        for task, model_settings in _MODELS:
            study, settings, split_name, metric = _PROTOCOLS[task]
            benchmark.write_params()
            params = json.loads((root / "params.yaml").read_text())
            params[task][study] |= settings | model_settings
            (root / "params.yaml").write_text(json.dumps(params))
            benchmark.report_command(f"dvc repro {task}-train@{study}")
            benchmark.report_command(f"dvc repro {task}-evaluate@{study}")
            metrics = MetricsBySplit.load(root / "reports" / study / "scores.json")
            estimate = metrics.splits[split_name][metric].format_with_interval(metrics.data)
            print(model_settings, split_name, metric, estimate, flush=True)


if __name__ == "__main__":
    main()
