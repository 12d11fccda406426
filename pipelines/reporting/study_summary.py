"""The sentences and scores that summarize one study in one run."""

from collections.abc import Mapping

from fusion_core.metrics.estimates import HeadlineMetrics, MetricEstimate, MetricsBySplit
from fusion_core.reporting.html import StudySummary
from fusion_core.reporting.tables import create_estimate_table, drop_unsupported_interval
from fusion_core.serving.champion import hash_model_directory
from pipelines.runs.records import RunRecord, StudyRecord
from pipelines.workspace.paths import Workspace

# With fewer shots, a bootstrap interval is too narrow to support a comparison.
_MIN_COMPARISON_SHOT_COUNT = 8


def create_study_summary(workspace: Workspace, run: RunRecord, study: str) -> StudySummary:
    record = run.studies[study]
    if (metrics := record.metrics) is None:
        cause = run.failures.get(f"study {study}")
        sentences = (record.outcome, f"Cause: {cause}") if cause else (record.outcome,)
        return StudySummary(study=study, data="", status=record.status, sentences=sentences)
    estimates_by_split = {"test": metrics.test, "development": metrics.development}
    notes = []
    if metrics.development:
        notes.append(
            "Development scores are out of fold, on the non-test shots. Those shots also chose "
            "the model and its thresholds."
        )
    if has_current_evaluation(workspace, study, record):
        all_metrics = MetricsBySplit.load(workspace.get_report_directory(study) / "scores.json")
        notes.append(f"Baselines: {all_metrics.baselines.rstrip('.')}.")
    if metrics.data == "simulated":
        notes.append("Scores on simulated shots say nothing about a real machine.")
    return StudySummary(
        study=study,
        data=metrics.data,
        status=record.status,
        sentences=(_describe_headline(metrics), record.outcome, *_describe_decision(record)),
        tables=tuple(
            create_estimate_table(split_name, estimates, metrics.data)
            for split_name, estimates in estimates_by_split.items()
            if estimates
        ),
        notes=tuple(notes),
    )


def has_current_evaluation(workspace: Workspace, study: str, record: StudyRecord) -> bool:
    """Return whether the workspace still holds the model of `record`, and its evaluation files."""
    has_scores = (workspace.get_report_directory(study) / "scores.json").exists()
    return has_scores and hash_model_directory(workspace.get_model_directory(study)) == record.model


def select_reported_metrics(metrics: HeadlineMetrics) -> tuple[str, Mapping[str, MetricEstimate]]:
    """Return the name of the split that the headline scores are from, and those scores."""
    split_name = "test" if metrics.test else "development"
    estimates = metrics.test or metrics.development
    return split_name, {name: drop_unsupported_interval(value) for name, value in estimates.items()}


def describe_scored_shots(metrics: HeadlineMetrics) -> str:
    if metrics.test:
        return f"on {metrics.data} test shots"
    return f"out of fold on {metrics.data} development shots; there is no test score"


def _describe_headline(metrics: HeadlineMetrics) -> str:
    _, estimates = select_reported_metrics(metrics)
    name, estimate = next(iter(estimates.items()))
    sentence = f"On {estimate.shots} test shots, {name} is {estimate}."
    if not metrics.test:
        sentence = (
            "There is no test score, since the test split is empty. Out of fold, on "
            f"{estimate.shots} development shots, {name} is {estimate}."
        )
    baselines = {"The trivial baseline": estimate.baseline, "LightGBM": estimate.reference}
    low = estimate.low
    high = estimate.high
    if estimate.value is None:
        return sentence
    if low is None or high is None or estimate.shots < _MIN_COMPARISON_SHOT_COUNT:
        return f"{sentence} These are too few shots to compare it with a baseline."
    for baseline_name, value in baselines.items():
        if value is not None:
            position = "below" if value < low else "above" if value > high else "within"
            sentence += f" {baseline_name}, at {value:.3f}, is {position} its 95% interval."
    return sentence


def _describe_decision(record: StudyRecord) -> list[str]:
    decision = record.decision
    if not (record.metrics and decision and decision.new and decision.champion):
        return []
    new_text = decision.new.format_with_interval(record.metrics.data)
    champion_text = decision.champion.format_with_interval(record.metrics.data)
    return [
        f"At the gate, {decision.metric} is {new_text} for the new model and {champion_text} for "
        "the previous champion."
    ]
