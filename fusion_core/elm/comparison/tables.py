"""The tables of `fusion compare`. Each builder takes the backbones of `--models`, if any."""

import time
from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.elm.comparison.baselines import BASELINES, MAJORITY_BASELINE
from fusion_core.elm.comparison.experiments import Experiments, SeedResults
from fusion_core.elm.config import Ablation
from fusion_core.elm.kgf.backbones import BACKBONES
from fusion_core.elm.kgf.network_factory import build_network, build_window_encoder
from fusion_core.elm.kgf.windowing import convert_shot
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from fusion_core.elm.nn.devices import INFERENCE_BATCH_SIZES
from fusion_core.elm.nn.inference import WindowPredictor
from fusion_core.metrics.bootstrap import compute_bootstrap_interval
from fusion_core.metrics.estimates import MetricEstimate, get_data_kind
from fusion_core.metrics.multiclass import ClassificationCounts, estimate_metric
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.progress import track_progress
from fusion_core.tasks.comparison import Cell, ComparisonTable

type Row = dict[str, Cell]
type MetricFunction = Callable[[ClassificationCounts], dict[str, FloatArray]]

_METRIC_NAMES = ("macro_f1", "accuracy", "macro_precision", "macro_recall", "macro_auc")
_CONSTRUCTION_SHOT_COUNTS = (2, 10, 25, 50, 100)
_SWEEPS = {"neighbours": (1, 3, 5, 10), "decision_scale": (0.0, 0.25, 0.5, 0.75)}
_TIMED_WINDOW_COUNT = 768
_LATENCY_REPEAT_COUNT = 9


def build_baseline_table(experiments: Experiments, backbones: Sequence[str]) -> ComparisonTable:
    alternatives = {name: experiments.score_baseline(name) for name in BASELINES}
    alternatives["lightgbm on rolling statistics"] = experiments.score_reference()
    study_results = experiments.score_network()
    study_name = f"the study ({experiments.config.backbone})"
    if experiments.study_config.model == "ensemble":
        alternatives = {f"KGF-ELM ({experiments.config.backbone})": study_results} | alternatives
        study_results = experiments.score_ensemble()
        study_name = "the study (ensemble)"
    rows = [{"model": study_name, **_estimate_metrics(experiments, study_results)}]
    for name, results in alternatives.items():
        difference = _estimate_f1_difference(study_results, results)
        metrics = _estimate_metrics(experiments, results)
        rows.append({"model": name, **metrics, "study_ahead_by": difference})
    subject = "The study against other classifiers"
    return _create_table(experiments, "baselines", subject, rows)


def build_backbone_table(experiments: Experiments, backbones: Sequence[str]) -> ComparisonTable:
    rows: list[Row] = []
    for name in track_progress(backbones or BACKBONES.list_names(), "backbones"):
        plain = experiments.score_network(**_get_overrides(experiments, name, guided=False))
        guided = experiments.score_network(**_get_overrides(experiments, name, guided=True))
        rows.append(
            {"backbone": name, "knowledge": "plain"} | _estimate_metrics(experiments, plain)
        )
        guided_metrics = _estimate_metrics(experiments, guided)
        gain = _estimate_f1_difference(guided, plain)
        rows.append({"backbone": name, "knowledge": "guided", **guided_metrics, "gain": gain})
    return _create_table(experiments, "backbones", "Plain against guided", rows)


def build_ablation_table(experiments: Experiments, backbones: Sequence[str]) -> ComparisonTable:
    variants = {f"without {part}": {"without": (part,)} for part in get_args(Ablation)}
    rows = _compare_variants(experiments, backbones, variants)
    return _create_table(experiments, "ablations", "Each part left out", rows)


def build_sensitivity_table(experiments: Experiments, backbones: Sequence[str]) -> ComparisonTable:
    max_shot_count = max(len(fold.training_shots) for fold in experiments.folds)
    shot_counts = sorted({min(count, max_shot_count) for count in _CONSTRUCTION_SHOT_COUNTS})
    sweeps: dict[str, Sequence[float]] = {"construction_shots": shot_counts, **_SWEEPS}
    variants = {f"{key} {value}": {key: value} for key in sweeps for value in sweeps[key]}
    rows = _compare_variants(experiments, backbones, variants)
    return _create_table(experiments, "sensitivity", "One setting varied", rows)


def build_class_table(experiments: Experiments, backbones: Sequence[str]) -> ComparisonTable:
    def resample_classes(results: SeedResults) -> dict[str, FloatArray]:
        return _resample_metrics(results, ClassificationCounts.compute_class_metrics)

    rows: list[Row] = []
    shot_count = experiments.shot_count
    baseline = resample_classes(experiments.score_baseline(MAJORITY_BASELINE))
    for name in backbones or [experiments.config.backbone]:
        overrides = _get_overrides(experiments, name, guided=True)
        before = resample_classes(experiments.score_network(before_knowledge=True, **overrides))
        after = resample_classes(experiments.score_network(**overrides))
        for index, state in enumerate(experiments.dataset.data_schema.classes):
            estimates = {
                f"{metric}_{stage}": estimate_metric(
                    resamples[metric][:, index], shot_count, baseline[metric][0, index]
                )
                for metric in ("precision", "recall", "f1")
                for stage, resamples in (("before", before), ("after", after))
            }
            gain = _estimate_difference((after["f1"] - before["f1"])[:, index], shot_count)
            rows.append({"backbone": name, "class": state, **estimates, "gain": gain})
    subject = "Each class before and after knowledge, in one model"
    return _create_table(experiments, "classes", subject, rows)


def build_cost_table(experiments: Experiments, backbones: Sequence[str]) -> ComparisonTable:
    dataset = experiments.dataset
    fold = experiments.folds[0]
    knowledge = KnowledgeBase.from_shots("cost", dataset, fold.training_shots, experiments.config)
    shot = dataset[fold.held_out_shots[0]]
    rows: list[Row] = []
    for name in track_progress(backbones or BACKBONES.list_names(), "timing"):
        for guided in (False, True):
            config = experiments.config.model_copy(update=_get_overrides(experiments, name, guided))
            network = build_network(config, knowledge, (), config.model_params)
            encoder = build_window_encoder(config, knowledge)
            costs = _measure_costs(WindowPredictor(network.eval(), encoder, "cpu"), shot)
            rows.append({"backbone": name, "knowledge": "guided" if guided else "plain", **costs})
    batch_size = INFERENCE_BATCH_SIZES["cpu"]
    title = f"Inference on this machine's CPU at batch {batch_size}, retrieval included"
    return ComparisonTable("cost", title, get_data_kind(dataset.data_schema.simulated), rows)


TABLE_BUILDERS: dict[str, Callable[[Experiments, Sequence[str]], ComparisonTable]] = {
    "baselines": build_baseline_table,
    "classes": build_class_table,
    "cost": build_cost_table,
    "ablations": build_ablation_table,
    "sensitivity": build_sensitivity_table,
    "backbones": build_backbone_table,
}


def _measure_costs(predictor: WindowPredictor, shot: ResampledShot) -> Row:
    def measure_seconds(window_count: int, row_count: int) -> float:
        end_indices = np.linspace(row_count - 1, 0, window_count).astype(int)
        values, *arguments = convert_shot(shot, end_indices)
        start_time = time.perf_counter()
        for _ in predictor.run_windows(values[:row_count], *arguments):  # type: ignore[arg-type]
            pass
        return time.perf_counter() - start_time

    row_count = len(shot.values)
    measure_seconds(INFERENCE_BATCH_SIZES["cpu"], row_count)  # warm-up
    single_row_count = min(row_count, predictor.encoder.window_length)
    latencies = [measure_seconds(1, single_row_count) for _ in range(_LATENCY_REPEAT_COUNT)]
    return {
        "weights_mb": sum(parameter.nbytes for parameter in predictor.network.parameters()) / 1e6,
        "windows_per_s": round(
            _TIMED_WINDOW_COUNT / measure_seconds(_TIMED_WINDOW_COUNT, row_count)
        ),
        "one_window_ms": 1e3 * float(np.median(latencies)),
    }


def _get_overrides(experiments: Experiments, backbone: str, guided: bool) -> dict[str, Any]:
    """A backbone other than the study's uses its own default `width` and `model_params`."""
    overrides = {"backbone": backbone, "guided": guided, "without": ()}
    if backbone == experiments.config.backbone:
        return overrides
    return overrides | {"width": None, "model_params": {}}


def _compare_variants(
    experiments: Experiments, backbones: Sequence[str], variants: dict[str, dict[str, Any]]
) -> list[Row]:
    rows: list[Row] = []
    for name in backbones or [experiments.config.backbone]:
        overrides = _get_overrides(experiments, name, guided=True)
        reference = experiments.score_network(**overrides)
        reference_metrics = _estimate_metrics(experiments, reference)
        rows.append({"backbone": name, "variant": "as set", **reference_metrics})
        for label, variant in track_progress(variants.items(), name):
            results = experiments.score_network(**overrides | variant)
            metrics = _estimate_metrics(experiments, results)
            change = _estimate_f1_difference(results, reference)
            rows.append({"backbone": name, "variant": label, **metrics, "change": change})
    return rows


def _resample_metrics(
    results: SeedResults, compute_metrics: MetricFunction = ClassificationCounts.compute_metrics
) -> dict[str, FloatArray]:
    """Average over seeds. All results share their bootstrap weights, so differences are paired."""
    by_seed = [compute_metrics(counts.with_resamples()) for counts in results]
    return {name: np.mean([metrics[name] for metrics in by_seed], axis=0) for name in by_seed[0]}


def _estimate_metrics(experiments: Experiments, results: SeedResults) -> Row:
    resamples = _resample_metrics(results)
    baseline = _resample_metrics(experiments.score_baseline(MAJORITY_BASELINE))
    estimates: Row = {
        name: estimate_metric(resamples[name], experiments.shot_count, baseline[name][0])
        for name in _METRIC_NAMES
    }
    f1_by_seed = [counts.sum_shots().compute_metrics()["macro_f1"][0] for counts in results]
    return estimates | {"f1_range_over_seeds": float(np.ptp(f1_by_seed))}


def _estimate_f1_difference(results: SeedResults, reference: SeedResults) -> MetricEstimate:
    differences = _resample_metrics(results)["macro_f1"] - _resample_metrics(reference)["macro_f1"]
    return _estimate_difference(differences, len(results[0]))


def _estimate_difference(resamples: FloatArray, shot_count: int) -> MetricEstimate:
    interval = compute_bootstrap_interval(resamples[1:], shot_count, is_difference=True)
    return MetricEstimate.from_interval(resamples[0], interval, shot_count, 0)


def _create_table(
    experiments: Experiments, name: str, subject: str, rows: Sequence[Row]
) -> ComparisonTable:
    data_kind = get_data_kind(experiments.dataset.data_schema.simulated)
    options = experiments.options
    title = (
        f"{subject}: {experiments.shot_count} held-out {data_kind} shots, the test shots "
        f"{'included' if options.test else 'left out'}; mean of {options.repeats} seed(s); 95% "
        "intervals over shots, paired for differences in F1."
    )
    interval_columns = ("macro_f1", "study_ahead_by", "gain", "change")
    return ComparisonTable(name, title, data_kind, rows, interval_columns)
