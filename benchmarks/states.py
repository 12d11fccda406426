"""The default state model against the LightGBM reference on real shots, on the same folds.

    python -m benchmarks.states DATA_DIRECTORY [--data-sets NAME ...] [--seeds N] [--shots N ...]

Shots are ordered by file name, and shot `i` is in fold `i % 5`; each `tcv-regimes` shot is its own
fold. Both models are fitted on the other folds only, and scored on the same grid rows. With
`--shots`, models are instead trained on that many shots, to measure each knowledge pathway's gain.
"""

import argparse
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.studies import open_preset_dataset
from fusion_core.arrays import FloatArray
from fusion_core.datasets.cross_fitting import Fold, TrainingPlan
from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.split_rules import SPLIT_NAMES
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.ensemble.ablation import KNOWLEDGE_PATHWAYS
from fusion_core.elm.ensemble.decoder_fitting import fit_decoder
from fusion_core.elm.ensemble.decoding import PATHWAYS, decode_probabilities
from fusion_core.elm.ensemble.out_of_fold import get_graph_costs, predict_out_of_fold_logits
from fusion_core.elm.ensemble.training import fit_on_shots, train_model
from fusion_core.elm.events.metrics import estimate_event_metrics
from fusion_core.elm.metrics import StateCounts
from fusion_core.elm.scoring import ShotScorer, join_counts

# Directory: (preset, study, fold count). None leaves each shot out in turn.
DATA_SETS = {
    "tcv-lhd": ("tcv-lhd", "tcv-lhd-states", 5),
    "compass": ("compass", "compass-states", 5),
    "tcv-regimes": ("tcv", "tcv-states", None),
}
METRICS = (
    *("kappa", "macro_f1", "calibration_error"),
    *("transition_ratio", "transition_timing_error_ms"),
)


def create_plan(dataset: Dataset, fold_count: int | None) -> TrainingPlan:
    shots = tuple(sorted(dataset.list_shots(*SPLIT_NAMES), key=str))
    groups = [shots[index :: fold_count or len(shots)] for index in range(fold_count or len(shots))]
    folds = (
        Fold(index, tuple(shot for shot in shots if shot not in group), group)
        for index, group in enumerate(groups)
    )
    return TrainingPlan(shots, tuple(folds))


def average_resamples(runs: Iterable[StateCounts]) -> dict[str, FloatArray]:
    """Return each metric and its bootstrap resamples over shots, averaged over `runs`."""
    metrics = [counts.compute_resampled_metrics() for counts in runs]
    return {name: np.mean([run[name] for run in metrics], axis=0) for name in METRICS}


def format_difference(resamples: FloatArray) -> str:
    low, high = np.nanquantile(resamples[1:], [0.025, 0.975])
    return f"{resamples[0]:+.3f} ({low:+.3f} to {high:+.3f})"


def print_comparison(
    title: str, model_runs: Sequence[StateCounts], reference_runs: Sequence[StateCounts]
) -> None:
    model = average_resamples(model_runs)
    reference = average_resamples(reference_runs)
    for name in METRICS:
        difference = format_difference(model[name] - reference[name])
        values = f"{model[name][0]:.3f}, LightGBM {reference[name][0]:.3f}"
        print(f"{title}, {name}: {values}, difference {difference}")
    for label, runs in (("model", model_runs), ("LightGBM", reference_runs)):
        values = " ".join(f"{counts.compute_total_metrics()['kappa']:.3f}" for counts in runs)
        print(f"{title}, kappa by seed, {label}: {values}", flush=True)


def compare_with_reference(
    name: str, dataset: Dataset, config: ElmTrainingConfig, plan: TrainingPlan, seed_count: int
) -> None:
    scorers = []
    for seed in range(seed_count):
        start_time_s = time.process_time()
        model = train_model(name, dataset, config.model_copy(update={"seed": seed}), plan)
        assert model is not None
        print(f"{name}: trained in {time.process_time() - start_time_s:.0f} CPU s", flush=True)
        scorers.append(ShotScorer.from_shots(name, model, dataset, plan.training_shots))
    shots = list(scorers[0].models)
    for causal in (True, False):
        print_comparison(
            f"{name}, {len(shots)} shots, {'causal' if causal else 'offline'}",
            [join_counts(scorer.count_model(causal), shots) for scorer in scorers],
            # LightGBM's default seeds, which a script would use, come first.
            [
                join_counts(scorer.count_reference(causal, seed or None), shots)
                for seed, scorer in enumerate(scorers)
            ],
        )
    for scorer in scorers:
        if pairs := scorer.count_elm_events().values():
            estimate = estimate_event_metrics(*zip(*pairs, strict=True))["elm_f1"]
            print(f"{name}, elm_f1: {estimate.format_with_interval('real')}")


def measure_knowledge_gains(
    name: str, dataset: Dataset, config: ElmTrainingConfig, shot_count: int, seed_count: int
) -> None:
    """Train on `shot_count` random shots for each seed, and score the served model on the rest."""
    all_shots = dataset.list_shots(*SPLIT_NAMES)
    variants = {"none": (), **{p: (p,) for p in KNOWLEDGE_PATHWAYS}, "all": KNOWLEDGE_PATHWAYS}
    runs: dict[str, list[StateCounts]] = {variant: [] for variant in variants}
    for seed in range(seed_count):
        shots = np.random.default_rng(seed).permutation(all_shots).tolist()
        training_shots = shots[:shot_count]
        model = fit_on_shots(
            name, dataset, config.model_copy(update={"seed": seed}), training_shots
        )
        tuning = predict_out_of_fold_logits(model, dataset, training_shots, False, PATHWAYS, name)
        scorer = ShotScorer.from_shots(name, model, dataset, shots[shot_count:])
        logits = {
            shot: model.predict_logits(dataset[shot], False, PATHWAYS) for shot in scorer.models
        }
        for variant, additions in variants.items():
            pathways = ("trees", "network", *additions)
            decoder = fit_decoder(list(tuning.values()), pathways, get_graph_costs(model), False)
            runs[variant].append(
                StateCounts.from_shot_counts(
                    scorer.count_shot(shot, decode_probabilities(decoder, values, False))
                    for shot, values in logits.items()
                )
            )
    without = average_resamples(runs.pop("none"))["macro_f1"]
    print(
        f"{name}, {shot_count} labeled shots: offline macro-F1 {without[0]:.3f} without knowledge"
    )
    for variant, variant_runs in runs.items():
        gain = format_difference(average_resamples(variant_runs)["macro_f1"] - without)
        print(f"{name}, {shot_count} labeled shots, gain of {variant}: {gain}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--data-sets", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--shots", type=int, nargs="+", default=[])
    arguments = parser.parse_args()
    for name in arguments.data_sets:
        preset, study, fold_count = DATA_SETS[name]
        with open_preset_dataset(study, preset, arguments.data_directory / name) as (
            dataset,
            params,
        ):
            config = ElmTrainingConfig.from_subclass(params.studies[study])
            config = dataset.apply_leak_remedy(config)
            plan = create_plan(dataset, fold_count)
            if not arguments.shots:
                compare_with_reference(name, dataset, config, plan, arguments.seeds)
            for shot_count in arguments.shots:
                if shot_count < len(plan.training_shots):
                    measure_knowledge_gains(name, dataset, config, shot_count, arguments.seeds)


if __name__ == "__main__":
    main()
