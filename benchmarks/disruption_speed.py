"""Prediction speed on JET, on one thread: `python -m benchmarks.disruption_speed DATA`.

The peers are the LightGBM script's trees alone, on features computed in advance. This project's
figures include the features, the calibration and the alarm; its C step also the input check.
"""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import m2cgen
import numpy as np
from lightgbm import LGBMClassifier

from benchmarks import jet_baseline
from benchmarks.studies import open_preset_dataset
from benchmarks.timing import measure_interleaved, print_rates
from fusion_core.arrays import FloatArray
from fusion_core.datasets.cross_fitting import Fold, TrainingPlan
from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.splits import TEST, TRAIN, VALIDATION
from fusion_core.disruption.config import DisruptionStudyConfig
from fusion_core.disruption.model import DisruptionModel
from fusion_core.disruption.training import train_model
from fusion_core.serving.c_export import write_c_predictor

_MODEL_NAMES = ("auto", "stacking")
_TIMED_SHOT_STRIDE = 4
_ROUND_COUNT = 3
_TIMER_PATH = Path(__file__).with_suffix(".c")
_COMPILER = ("cc", "-O3", "-ffp-contract=off", "-fno-math-errno", "-o", "timer", str(_TIMER_PATH))


def train_with_one_fold(
    dataset: Dataset, config: DisruptionStudyConfig, name: str
) -> DisruptionModel:
    fold = Fold(0, tuple(dataset.list_shots(TRAIN)), tuple(dataset.list_shots(VALIDATION)))
    plan = TrainingPlan(tuple(dataset.list_shots(TRAIN, VALIDATION)), (fold,))
    config = dataset.apply_leak_remedy(config.model_copy(update={"model": name}))
    return train_model(name, dataset, config, plan)


def build_baseline_timer(baseline: LGBMClassifier, directory: Path) -> Path:
    directory.mkdir()
    (directory / "trees.c").write_text(m2cgen.export_to_c(baseline))
    definition = f"-DFEATURE_COUNT={baseline.n_features_}"
    subprocess.run([*_COMPILER, definition, "trees.c", "-lm"], cwd=directory, check=True)
    return directory / "timer"


def build_predictor_timer(model: DisruptionModel, directory: Path) -> Path:
    directory.mkdir()
    schema = model.metadata.data_schema.table_schema
    write_c_predictor("jet", model.create_stream_program(), schema, np.empty((0, 0)), directory)
    subprocess.run([*_COMPILER, "-I.", "predictor.c", "-lm"], cwd=directory, check=True)
    return directory / "timer"


def time_steps(timer_path: Path, shots: Sequence[FloatArray]) -> FloatArray:
    """Return the microseconds of each row's call."""
    outputs = [
        subprocess.check_output([timer_path, str(len(rows))], input=rows.astype(float).tobytes())
        for rows in shots
    ]
    return np.frombuffer(b"".join(outputs)) / 1e3


def print_step_times(timers: Mapping[str, partial[FloatArray]]) -> None:
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(_ROUND_COUNT)]
    print("One step in C, in microseconds")
    reference = None
    for name in timers:
        durations_us = np.median([times[name] for times in rounds], axis=0)
        quantiles = np.quantile(durations_us, [0.5, 0.999, 1])
        reference = quantiles if reference is None else reference
        ratios = quantiles / reference
        print(
            f"  {name:28} median {quantiles[0]:.2f} ({ratios[0]:.2f} x), "
            f"99.9% {quantiles[1]:.2f} ({ratios[1]:.2f} x), maximum {quantiles[2]:.1f}"
        )


def main(data_directory: Path) -> None:
    directory = data_directory / "jet"
    labels = jet_baseline.read_labels(directory)
    with (
        open_preset_dataset("jet-alarm", "jet", directory) as (dataset, params),
        TemporaryDirectory() as build,
    ):
        config = params.studies["jet-alarm"]
        models = {name: train_with_one_fold(dataset, config, name) for name in _MODEL_NAMES}
        load_shot = partial(jet_baseline.load_baseline_shot, directory)
        training_shots = (load_shot(n, labels[n]) for n in dataset.list_shots(TRAIN, VALIDATION))
        baseline = jet_baseline.fit_baseline(training_shots, seed=0)
        numbers = dataset.list_shots(TEST)[::-_TIMED_SHOT_STRIDE]
        features = [load_shot(number, labels[number]).features for number in numbers]

        shots = [dataset[number] for number in numbers]
        jobs = {"LightGBM": lambda: [baseline.booster_.predict(x, num_threads=1) for x in features]}
        for name, model in models.items():
            jobs[name] = lambda model=model: list(map(model.predict_resampled, shots))
        print_rates(
            "Rows predicted in batch",
            sum(map(len, features)),
            measure_interleaved(jobs, _ROUND_COUNT),
        )

        native_shots = map(dataset.read_native_shot, numbers)
        samples = [np.c_[s.time, s.stack_signals(models["auto"].signals)] for s in native_shots]
        timer_path = build_baseline_timer(baseline, Path(build, "m2cgen"))
        timers = {"m2cgen": partial(time_steps, timer_path, features)}
        for name, model in models.items():
            timer_path = build_predictor_timer(model, Path(build, name))
            timers[name] = partial(time_steps, timer_path, samples)
        print_step_times(timers)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
