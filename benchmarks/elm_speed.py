"""The state models on the CPU, with their preprocessing: `python -m benchmarks.elm_speed`."""

from functools import partial

import numpy as np

from benchmarks.gpu import create_ensemble_module
from benchmarks.studies import open_preset_dataset
from benchmarks.timing import measure_duration, measure_interleaved, print_rates
from fusion_core.datasets.splits import TRAIN
from fusion_core.elm.comparison.experiments import create_kgf_view
from fusion_core.elm.ensemble.training import fit_on_shots
from fusion_core.elm.kgf.model import KgfModel
from fusion_core.elm.kgf.training import train_kgf_model
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from fusion_core.elm.nn.trainer import TrainerConfig, fit_module
from fusion_core.shots.shot import Shot
from fusion_core.sources.simulators.east import simulate_shot

STUDY = "sim-east-states"
VARIANTS = {
    "plain crosslinear": {"backbone": "crosslinear", "guided": False},
    "guided compact": {"backbone": "compact"},
}
BATCH_SIZE = 192
TRAINING_WINDOW_COUNT = 64 * BATCH_SIZE


def run_every_window(model: KgfModel, shot: Shot) -> None:
    """Run all stride-one windows of a shot, starting from its native samples."""
    resampled = model.resample_shot(shot)
    for _ in model.run_windows(resampled, np.arange(len(resampled.values))):
        pass


def main() -> None:
    with open_preset_dataset(STUDY) as (dataset, params):
        shots = dataset.list_shots(TRAIN)[:12]
        default_model = fit_on_shots(STUDY, dataset, params.studies[STUDY], shots)
        dataset, config = create_kgf_view(dataset, params.studies[STUDY])
        knowledge = KnowledgeBase.from_shots(STUDY, dataset, shots, config)
        settings = {"epochs": 1, "patience": None, "batch_size": BATCH_SIZE, "accelerator": "cpu"}

        def train_variant(name: str, window_count: int) -> KgfModel | None:
            overrides = settings | VARIANTS[name] | {"windows_per_epoch": window_count}
            variant = config.model_copy(update=overrides)
            return train_kgf_model(STUDY, dataset, knowledge, variant, shots)

        # These fits also warm up the timed ones, which include sampling and Lightning's start-up.
        models = {name: train_variant(name, 1) for name in VARIANTS}
        times = {
            n: measure_duration(partial(train_variant, n, TRAINING_WINDOW_COUNT)) for n in VARIANTS
        }
    module = create_ensemble_module(TrainerConfig(1, TRAINING_WINDOW_COUNT // BATCH_SIZE))
    times["default network, one member"] = measure_duration(partial(fit_module, module))
    print_rates(f"training, windows at batch {BATCH_SIZE}", TRAINING_WINDOW_COUNT, times)
    shot = simulate_shot(10_001, 0)
    functions = {name: partial(run_every_window, model, shot) for name, model in models.items()}
    # A causal row of the default model does the work of one stride-one window.
    functions["default model, five members"] = partial(default_model.predict, shot, causal=True)
    print_rates("inference, windows", len(shot.time), measure_interleaved(functions, 2))


if __name__ == "__main__":
    main()
