"""A study's evaluation as charts and tables, for the report and the web app."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fusion_core.datasets.splits import SPLIT_NAMES, TEST, SplitAssignment
from fusion_core.leakage.findings import LeakageReport
from fusion_core.metrics.estimates import MetricEstimate, MetricsBySplit
from fusion_core.reporting.charts import (
    GUIDE_LINE,
    Chart,
    PlotlyTrace,
    StudyCharts,
    create_curve_chart,
    get_color,
)
from fusion_core.reporting.html import Section
from fusion_core.reporting.tables import TextTable, create_estimate_table
from pipelines.auditing import audit_model
from pipelines.reporting.study_summary import has_current_evaluation, select_reported_metrics
from pipelines.runs.records import RunRecord, get_study_records
from pipelines.workspace.paths import Workspace


def create_study_section(workspace: Workspace, runs: Sequence[RunRecord], study: str) -> Section:
    """Describe the model of the latest of `runs` that scored `study`."""
    record = next(record for record in get_study_records(runs, study).values() if record.metrics)
    assert record.metrics is not None
    title = f"{study}, on {record.metrics.data} shots"
    history_charts = tuple(filter(None, [create_history_chart(runs, study)]))
    if not has_current_evaluation(workspace, study, record):
        notice = "The workspace no longer holds this run's model. `fusion run` evaluates a new one."
        return Section(title=title, notices=(notice,), charts=history_charts)
    report_directory = workspace.get_report_directory(study)
    charts_path = report_directory / "views.json"
    study_charts = StudyCharts.load(charts_path) if charts_path.exists() else StudyCharts(data="")
    shot_rows = read_shot_results(report_directory)
    tables = [
        *_create_audit_tables(workspace, study),
        *_create_shot_tables(shot_rows, study),
        *_create_score_tables(MetricsBySplit.load(report_directory / "scores.json")),
        _create_split_table(SplitAssignment.load(workspace.get_split_path(study))),
    ]
    charts = sorted((*study_charts.charts, *history_charts), key=lambda chart: chart.wide)
    return Section(
        title=title,
        charts=tuple(charts),
        shots_note=_describe_shot_selection(len(study_charts.shots), shot_rows),
        shots=study_charts.shots,
        tables=tuple(tables),
    )


def read_shot_results(report_directory: Path) -> list[dict[str, str]]:
    """Return the evaluation's row for each scored shot, if the task writes that table."""
    path = report_directory / "tables" / "shots.csv"
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _describe_shot_selection(plot_count: int, shot_rows: Sequence[dict[str, str]]) -> str:
    if not shot_rows or not plot_count:
        return ""
    test_rows = [row for row in shot_rows if row.get("split") == TEST]
    shot_rows = test_rows or shot_rows
    noun = "test shots" if test_rows else "scored shots"
    sentence = f"{plot_count} of the {len(shot_rows)} {noun} are plotted, the worst first."
    if "verdict" not in shot_rows[0]:
        return sentence
    verdict_counts = Counter(row["verdict"].replace("_", " ") for row in shot_rows)
    counts_text = ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.most_common())
    return f"{sentence} In all: {counts_text}."


def _create_shot_tables(shot_rows: Sequence[dict[str, str]], study: str) -> list[TextTable]:
    if not shot_rows:
        return []
    columns = [column for column in shot_rows[0] if column != "data"]
    rows = [[row[column] for column in columns] for row in shot_rows]
    table = TextTable.from_rows("Every scored shot", columns, rows, collapsed=True)
    return [table.truncate_rows(1000, f"reports/{study}/tables/shots.csv")]


def _create_score_tables(metrics: MetricsBySplit) -> list[TextTable]:
    return [
        create_estimate_table(split_name, estimates, metrics.data).model_copy(
            update={"collapsed": True}
        )
        for split_name, estimates in metrics.splits.items()
        if estimates
    ]


def _create_split_table(assignment: SplitAssignment) -> TextTable:
    rows = [
        (split_name, len(shots), ", ".join(map(str, shots)))
        for split_name in SPLIT_NAMES
        if (shots := assignment.list_shots(split_name))
    ]
    return TextTable.from_rows("Split members", ("split", "count", "shots"), rows, collapsed=True)


def _create_audit_tables(workspace: Workspace, study: str) -> list[TextTable]:
    checks = audit_model(workspace, study, workspace.get_model_directory(study)).checks
    leakage = LeakageReport.load(workspace.get_report_directory(study) / "giveaways.json")
    return [
        TextTable.from_rows(
            "Leak audit",
            ("claim", "shots", "result"),
            [(check.claim, check.shot_count, check.result) for check in checks],
        ),
        TextTable.from_rows(
            "Possible label leakage",
            ("",),
            [(finding,) for finding in leakage.findings],
            "No single input predicts the label.",
        ),
    ]


def create_history_chart(runs: Sequence[RunRecord], study: str) -> Chart | None:
    """Plot the latest headline metric in each run that has it, or return None below two runs."""
    reported = {
        run_name: (record.status, *select_reported_metrics(record.metrics))
        for run_name, record in get_study_records(runs, study).items()
        if record.metrics
    }
    if not reported:
        return None
    _, latest_split_name, latest_estimates = next(iter(reported.values()))
    metric_name = next(iter(latest_estimates), "")
    points = [
        (run_name, status, estimates[metric_name])
        for run_name, (status, split_name, estimates) in reversed(reported.items())
        if split_name == latest_split_name and metric_name in estimates
    ]
    if len(points) < 2:
        return None
    return create_curve_chart(
        "History",
        "run",
        f"{latest_split_name} {metric_name}",
        _create_history_traces(points),
        "Filled points were promoted. The scored shots can differ between runs.",
        xaxis={"dtick": 1 + len(points) // 8},
        height_px=240,
    )


def _create_history_traces(points: Sequence[tuple[str, str, MetricEstimate]]) -> list[PlotlyTrace]:
    run_numbers = [int(run_name.partition("-")[0]) for run_name, _, _ in points]
    estimates = [estimate for _, _, estimate in points]

    def compute_error(value: float | None, limit: float | None) -> float:
        return 0 if value is None or limit is None else abs(limit - value)

    symbols = ["circle" if status == "promoted" else "circle-open" for _, status, _ in points]
    model_trace = {
        "name": "the run's model",
        "x": run_numbers,
        "y": [estimate.value for estimate in estimates],
        "text": [f"{run_name} {status}" for run_name, status, _ in points],
        "mode": "markers",
        "marker": {"symbol": symbols, "size": 8, "color": get_color(0)},
        "error_y": {
            "array": [compute_error(estimate.value, estimate.high) for estimate in estimates],
            "arrayminus": [compute_error(estimate.value, estimate.low) for estimate in estimates],
            "thickness": 1,
        },
    }
    baseline_trace = {
        "name": "trivial baseline",
        "x": run_numbers,
        "y": [estimate.baseline for estimate in estimates],
        "mode": "lines+markers",
        "line": GUIDE_LINE,
    }
    reference_trace = baseline_trace | {
        "name": "LightGBM",
        "y": [estimate.reference for estimate in estimates],
        "line": GUIDE_LINE | {"color": get_color(1)},
    }
    has_reference = any(estimate.reference is not None for estimate in estimates)
    return [model_trace, baseline_trace, *([reference_trace] if has_reference else [])]
