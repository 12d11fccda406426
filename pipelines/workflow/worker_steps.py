"""Nightly steps that run in the session's worker, which imports their libraries concurrently."""

from pipelines.workspace.paths import Workspace


def import_dependencies() -> None:
    import pipelines.reporting.run_report  # noqa: F401


def audit_study(workspace: Workspace, study: str) -> None:
    from pipelines.auditing import validate_split_isolation

    validate_split_isolation(workspace, study)


def write_last_report(workspace: Workspace) -> tuple[str, ...]:
    """Write the report of the last run, and return the messages that need attention."""
    from pipelines.reporting.run_report import write_report
    from pipelines.reporting.status import WorkspaceStatus
    from pipelines.runs.records import load_run_records

    runs = load_run_records(workspace)
    status = WorkspaceStatus.from_workspace(workspace, workspace.load_params(), runs)
    write_report(workspace, runs, status, workspace.get_report_path(runs[-1].name))
    return status.attention
