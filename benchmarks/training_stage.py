"""Time the state models' whole training stage on each accelerator, on 640 simulated shots.

`python -m benchmarks.training_stage [ACCELERATOR...]`; the default is `cpu gpu auto`.
"""

import json
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import Benchmark, measure_command


def main(accelerators: Sequence[str]) -> None:
    with TemporaryDirectory() as directory:
        root = Path(directory)
        benchmark = Benchmark(root, scale=1, seed=1)
        measure_command("fusion init .", root)
        benchmark.write_params()
        params = json.loads((root / "params.yaml").read_text())
        for model, accelerator in product(("ensemble", "kgf"), accelerators):
            params["elm"]["states"] |= {"model": model, "accelerator": accelerator}
            (root / "params.yaml").write_text(json.dumps(params))
            measure_command("dvc repro elm-knowledge@states", root)
            benchmark.report_command("dvc repro elm-train@states", f"{model} on {accelerator}")


if __name__ == "__main__":
    main(sys.argv[1:] or ("cpu", "gpu", "auto"))
