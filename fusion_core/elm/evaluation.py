"""The reported metrics, tables and charts of a state study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from fusion_core.arrays import safe_divide
from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.splits import TEST, TRAIN, VALIDATION
from fusion_core.elm import reference
from fusion_core.elm.ensemble.ablation import create_pathway_table
from fusion_core.elm.ensemble.model import EnsembleModel
from fusion_core.elm.events.metrics import estimate_event_metrics
from fusion_core.elm.metrics import StateCounts
from fusion_core.elm.plots import create_study_charts, plot_shot
from fusion_core.elm.scoring import ShotScorer, StateModel, join_counts
from fusion_core.errors import DataError
from fusion_core.metrics.estimates import MetricEstimate, MetricsBySplit, get_data_kind
from fusion_core.metrics.multiclass import ClassificationCounts, create_class_table
from fusion_core.reporting.charts import WORST_SHOT_COUNT, Chart, StudyCharts
from fusion_core.tasks.evaluation import DEVELOPMENT, EvaluationResult

if TYPE_CHECKING:
    from fusion_core.elm.kgf.model import KgfModel

HEADLINE_METRICS = (
    *("macro_f1", "accuracy", "kappa", "causal_kappa", "calibration_error"),
    *("transition_ratio", "transition_timing_error_ms", "elm_f1"),
)


@dataclass
class _Report:
    """The parts of an `EvaluationResult`. Tables and charts are of `reported_shots`."""

    scorer: ShotScorer
    shots_by_split: Mapping[str, Sequence[int]]
    splits: dict[str, dict[str, MetricEstimate]] = field(default_factory=dict)
    counts_by_stage: dict[str, Mapping[int, StateCounts]] = field(default_factory=dict)
    plots: dict[str, pl.DataFrame] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    charts: list[Chart] = field(default_factory=list)

    @property
    def reported_shots(self) -> Sequence[int]:
        return self.shots_by_split.get(TEST) or self.shots_by_split[DEVELOPMENT]

    def add_scores(self, counts: Mapping[int, StateCounts], causal: bool) -> None:
        """Add the metrics of every split. Those of real shots get the reference model's values."""
        scorer = self.scorer
        is_simulated = scorer.model.metadata.data_schema.simulated
        reference_counts = None if is_simulated else scorer.count_reference(causal)
        prefix = "causal_" if causal else ""
        for split_name, shots in self.shots_by_split.items():
            estimates = scorer.estimate_metrics(shots, counts, reference_counts)
            metrics = self.splits.setdefault(split_name, {})
            metrics |= {prefix + name: estimate for name, estimate in estimates.items()}

    def add_event_scores(self) -> bool:
        """Add the metrics of single ELMs, and return whether any shot has labeled ELM times."""
        counts = self.scorer.count_elm_events()
        for split_name, shots in self.shots_by_split.items():
            if pairs := [counts[shot] for shot in shots if shot in counts]:
                self.splits[split_name] |= estimate_event_metrics(*zip(*pairs, strict=True))
        return bool(counts)


def evaluate_model(
    study_name: str, model: StateModel, dataset: Dataset, every_window: bool = False
) -> EvaluationResult:
    report = _create_report(study_name, model, dataset)
    if isinstance(model, EnsembleModel):
        counts = _score_ensemble(report, model)
    else:
        counts = _score_kgf(report, model, every_window)
    sample_counts = join_counts(counts, report.reported_shots).samples
    _add_tables(report, counts)
    schema = model.metadata.data_schema
    data = get_data_kind(schema.simulated)
    baselines = "the baseline always predicts the most frequent class of the training shots"
    if report.add_event_scores():
        baselines += ", and for single ELMs it is the detector of `fusion elms`"
    if not schema.simulated:
        baselines += f"; {reference.DESCRIPTION}, fitted and scored on the same shots as the model"
    charts = StudyCharts(
        data=data,
        charts=(*create_study_charts(model, sample_counts), *report.charts),
        shots=_plot_worst_shots(report),
    )
    return EvaluationResult(
        MetricsBySplit(data=data, baselines=baselines, splits=report.splits),
        HEADLINE_METRICS,
        report.plots | {"calibration": _create_calibration_plot(sample_counts)},
        report.tables,
        charts,
    )


def _create_report(study_name: str, model: StateModel, dataset: Dataset) -> _Report:
    split_by_shot = dataset.split_assignment.split_by_shot
    shots = dataset.list_shots(TRAIN, VALIDATION, TEST)
    scorer = ShotScorer.from_shots(study_name, model, dataset, shots)
    if not scorer.models:
        raise DataError("no held-out shot can be scored. The warnings above give the reasons.")
    split_members = {DEVELOPMENT: (TRAIN, VALIDATION), VALIDATION: (VALIDATION,), TEST: (TEST,)}
    shots_by_split = {
        name: split_shots
        for name, members in split_members.items()
        if (split_shots := [shot for shot in scorer.models if split_by_shot[shot] in members])
    }
    return _Report(scorer, shots_by_split)


def _score_ensemble(report: _Report, model: EnsembleModel) -> dict[int, StateCounts]:
    """Add the model's parts to `report`, and return its offline counts."""
    scorer = report.scorer
    counts = scorer.count_model(causal=False)
    report.add_scores(counts, causal=False)
    report.add_scores(scorer.count_model(causal=True), causal=True)
    report.counts_by_stage["after"] = counts
    report.tables["pathways"] = create_pathway_table(scorer.study_name, model, scorer.dataset)
    losses = pl.DataFrame(
        {"training loss": pl.Series(model.metadata.epoch_losses, dtype=pl.Float64)}
    )
    report.plots["loss"] = losses.with_row_index("epoch", 1)
    return counts


def _score_kgf(report: _Report, model: KgfModel, every_window: bool) -> dict[int, StateCounts]:
    """Add the model's parts to `report`, and return its offline counts."""
    from fusion_core.elm import kgf_evaluation

    scorer = report.scorer
    test_shots = report.shots_by_split.get(TEST)
    counts, before = kgf_evaluation.count_with_and_without_knowledge(model, scorer)
    report.add_scores(counts, causal=False)
    report.counts_by_stage["after" if model.metadata.study.guided else "none"] = counts
    if model.metadata.study.guided:
        report.counts_by_stage["before"] = before
        if test_shots:
            report.splits["test_before_knowledge"] = scorer.estimate_metrics(test_shots, before)
    if every_window and test_shots:
        estimates = kgf_evaluation.estimate_every_window(model, scorer, test_shots)
        report.splits["test_every_window"] = estimates
    report.tables["graph"] = model.knowledge.create_edge_table()
    report.plots |= kgf_evaluation.create_kgf_plots(model)
    report.charts += kgf_evaluation.create_kgf_charts(model)
    return counts


def _add_tables(report: _Report, counts: Mapping[int, StateCounts]) -> None:
    shots = report.reported_shots
    classes = report.scorer.model.metadata.data_schema.classes
    baseline = report.scorer.count_baseline(shots).samples
    report.tables["classes"] = pl.concat(
        create_class_table(
            join_counts(stage_counts, shots).samples, baseline, classes
        ).with_columns(knowledge=pl.lit(stage))
        for stage, stage_counts in report.counts_by_stage.items()
    )
    confusion = join_counts(counts, shots).samples.confusion.sum(0).astype(int)
    predicted = {f"predicted_{name}": confusion[:, index] for index, name in enumerate(classes)}
    report.tables["confusion"] = pl.DataFrame({"state": classes, **predicted})
    report.tables["shots"] = pl.concat(
        pl.DataFrame(
            {"shot": split_shots, **join_counts(counts, split_shots).compute_metrics()}
        ).with_columns(split=pl.lit(split_name))
        for split_name in (TEST, DEVELOPMENT)
        if (split_shots := report.shots_by_split.get(split_name))
    )


def _plot_worst_shots(report: _Report) -> tuple[Chart, ...]:
    scorer = report.scorer
    table = report.tables["shots"].filter(pl.col("shot").is_in(report.reported_shots))
    worst = table.sort("accuracy", "shot").head(WORST_SHOT_COUNT)
    return tuple(
        plot_shot(scorer.models[shot], scorer.dataset[shot], f"{accuracy:.1%} correct")
        for shot, accuracy in worst["shot", "accuracy"].rows()
    )


def _create_calibration_plot(counts: ClassificationCounts) -> pl.DataFrame:
    sample_counts, confidence_sums, correct_counts = counts.calibration.sum(0)
    columns = {
        "confidence": safe_divide(confidence_sums, sample_counts),
        "accuracy": safe_divide(correct_counts, sample_counts),
    }
    return pl.DataFrame(columns).drop_nans()
