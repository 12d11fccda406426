"""Audit a study's model for leaks, and compute its metrics."""

from fusion_core.leakage.findings import LeakageReport
from fusion_core.progress import log
from fusion_core.task_registry import get_task
from pipelines.auditing import detect_study_leakage, validate_split_isolation
from pipelines.stages.context import create_stage_context, load_task_config
from pipelines.workspace.paths import Workspace


def run_stage(workspace: Workspace, study: str, task_name: str) -> None:
    validate_split_isolation(workspace, study)
    findings = detect_study_leakage(workspace, study)
    for finding in findings:
        log.warning(f"{study}: {finding}")
    task = get_task(task_name)
    result = task.evaluate_model(
        task.load_model(workspace.get_model_directory(study)),
        workspace.open_dataset(study),
        load_task_config(workspace, task, "evaluate", study),
        create_stage_context(workspace, task, study),
    )
    report_directory = workspace.get_report_directory(study)
    result.save(report_directory)
    leakage_report = LeakageReport(data=result.metrics.data, findings=tuple(findings))
    leakage_report.save(report_directory / "giveaways.json")
    # DVC requires every declared output, and a model may have no table or lack one of the plots.
    for name in ("tables", "plots"):
        (report_directory / name).mkdir(exist_ok=True)
    for name in task.plot_axes.keys() - result.plots.keys():
        (report_directory / "plots" / f"{name}.csv").write_text(f"{task.plot_axes[name]},value\n")
