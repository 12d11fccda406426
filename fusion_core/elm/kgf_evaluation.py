"""The parts of an evaluation that only the windowed KGF-ELM has."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fusion_core.elm.kgf.model import KgfModel
from fusion_core.elm.knowledge.plots import create_graph_chart, create_semantic_chart
from fusion_core.elm.metrics import StateCounts
from fusion_core.elm.plots import create_learning_chart
from fusion_core.elm.scoring import ShotScorer
from fusion_core.metrics.estimates import MetricEstimate
from fusion_core.metrics.multiclass import ClassificationCounts, estimate_metrics
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.progress import track_progress
from fusion_core.reporting.charts import Chart


def count_with_and_without_knowledge(
    model: KgfModel, scorer: ShotScorer
) -> tuple[dict[int, StateCounts], dict[int, StateCounts]]:
    """Return the counts after and before knowledge fusion, from one pass over each shot."""
    after = {}
    before = {}
    for shot in track_progress(list(scorer.models), f"{scorer.study_name}: offline scores"):
        probabilities = model.predict_with_and_without_knowledge(scorer.dataset[shot])
        after[shot] = scorer.count_shot(shot, probabilities[0])
        before[shot] = scorer.count_shot(shot, probabilities[1])
    return after, before


def estimate_every_window(
    model: KgfModel, scorer: ShotScorer, shots: Sequence[int]
) -> dict[str, MetricEstimate]:
    """Score as the paper does: every position of every complete stride-one window."""
    counts = ClassificationCounts.from_shot_counts(
        _count_every_window(model, scorer.dataset[shot])
        for shot in track_progress(shots, f"{scorer.study_name}: every window")
    )
    return estimate_metrics(counts, scorer.count_baseline(shots).samples)


def create_kgf_charts(model: KgfModel) -> list[Chart]:
    epochs = model.metadata.epochs
    losses = [epoch.loss for epoch in epochs]
    f1_scores = [epoch.macro_f1 for epoch in epochs]
    charts = [create_learning_chart(losses, f1_scores, model.metadata.kept_epoch)]
    if model.metadata.study.guided:
        charts += [create_graph_chart(model.knowledge), create_semantic_chart(model.knowledge)]
    return charts


def create_kgf_plots(model: KgfModel) -> dict[str, pl.DataFrame]:
    epochs = pl.DataFrame([epoch.model_dump() for epoch in model.metadata.epochs])
    epochs = epochs.with_row_index("epoch", 1)
    return {
        "loss": epochs.select("epoch", pl.col("loss").alias("training loss")),
        "learning": epochs.select("epoch", pl.col("macro_f1").alias("validation macro-F1")),
    }


def _count_every_window(model: KgfModel, shot: ResampledShot) -> ClassificationCounts:
    row_count = len(shot.values)
    end_indices = np.arange(min(model.metadata.study.window, row_count) - 1, row_count)
    return ClassificationCounts.from_shot_counts(
        ClassificationCounts.from_predictions(
            batch.labels.flatten().cpu().numpy(),
            # On a CPU, a softmax over a short last axis is several times slower.
            output.logits.mT.softmax(1).mT.flatten(0, 1).cpu().numpy(),
        )
        for batch, output in model.run_windows(shot, end_indices)
    ).sum_shots()
