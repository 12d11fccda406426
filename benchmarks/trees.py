"""Speed against Weka, scikit-learn and LightGBM: `python -m benchmarks.trees DATA`."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks import weka
from benchmarks.studies import open_preset_dataset
from benchmarks.timing import measure_duration, measure_interleaved, print_rates
from fusion_core.arrays import FloatArray, IntArray
from fusion_core.datasets.splits import TRAIN, VALIDATION
from fusion_core.disruption import REPTreeClassifier, StackedREPTrees
from fusion_core.disruption.features import FeatureExtractor, FeatureStream
from fusion_core.disruption.targets import LabeledShot

_ROW_COUNT = 200_000
_TEST_ROW_COUNT = 50_000


def create_noisy_rows(row_count: int, seed: int) -> tuple[FloatArray, IntArray]:
    """Return nine normal features, and noisy labels from a curved boundary in five of them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 9))
    margin = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + 0.5 * x[:, 4]
    return x, (margin + rng.normal(size=row_count) > 0).astype(int)


def load_jet_rows(data_directory: Path) -> weka.DataSplit:
    """Return the nine channels, each row labeled with its shot's class as in the paper."""
    with open_preset_dataset("jet-alarm", "jet", data_directory / "jet") as (dataset, params):
        config = params.studies["jet-alarm"].model_copy(update={"history_ms": ()})
        signal_names = tuple(dataset.data_schema.table_schema.signals)
        extractor = FeatureExtractor.from_config(config, signal_names, "exponential")
        numbers = dataset.list_shots(TRAIN, VALIDATION)
        shots = [LabeledShot.from_resampled(dataset[number], config.dt_s) for number in numbers]
        rows = np.concatenate([FeatureStream(extractor).push(shot.rows) for shot in shots])
    labels = np.concatenate([np.full(len(s.row_indices), int(s.is_disruptive)) for s in shots])
    indices = np.random.default_rng(0).permutation(len(rows))[: _ROW_COUNT + _TEST_ROW_COUNT]
    train, test = np.split(indices, [_ROW_COUNT])
    return weka.DataSplit(rows[train], labels[train], rows[test], labels[test])


def compare_with_peers(title: str, split: weka.DataSplit) -> None:
    x = split.rows
    y = split.labels
    trees = {
        "scikit-learn entropy tree": DecisionTreeClassifier(criterion="entropy"),
        "REPTree": REPTreeClassifier(),
    }
    fit_times_s = measure_interleaved(
        {name: partial(tree.fit, x, y) for name, tree in trees.items()}, 3
    )
    print_rates(f"{title}: rows fitted", len(x), fit_times_s)
    stack = StackedREPTrees()
    stack_s = measure_interleaved({"stack": partial(stack.fit, x, y)}, 3)["stack"]
    accuracy = stack.score(split.test_rows, split.test_labels)
    weka_s, weka_accuracy = weka.measure_fit(weka.create_stacking_arguments(), split)
    print(
        f"  stack {stack_s:.2f} s, Weka's StackingC {weka_s:.0f} s: {weka_s / stack_s:.0f} x. "
        f"Accuracy {accuracy:.4f} against {weka_accuracy:.4f}"
    )
    models = {"LightGBM, defaults": LGBMClassifier(verbose=-1).fit(x, y), "stack": stack}
    times_s = measure_interleaved(
        {name: partial(model.predict_proba, x) for name, model in models.items()}
    )
    print_rates(f"{title}: rows predicted", len(x), times_s)


def measure_large_fit() -> tuple[float, float, float]:
    """Return the fit times for one and ten times the rows, and the peak memory in GB."""
    fit_small = partial(StackedREPTrees().fit, *create_noisy_rows(_ROW_COUNT, 0))
    small_s = measure_interleaved({"fit": fit_small}, 3)["fit"]
    large_s = measure_duration(
        partial(StackedREPTrees().fit, *create_noisy_rows(10 * _ROW_COUNT, 0))
    )
    return small_s, large_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(data_directory: Path) -> None:
    # In a new process, so that the peak memory is this fit's.
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        small_s, large_s, peak_gb = executor.submit(measure_large_fit).result()
    print(
        f"2,000,000 rows: {large_s:.1f} s, {large_s / small_s:.1f} times 200,000 rows; "
        f"peak {peak_gb:.2f} GB"
    )
    noisy_split = weka.DataSplit(
        *create_noisy_rows(_ROW_COUNT, 0), *create_noisy_rows(_TEST_ROW_COUNT, 1)
    )
    compare_with_peers("noisy rows", noisy_split)
    compare_with_peers("JET rows", load_jet_rows(data_directory))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
