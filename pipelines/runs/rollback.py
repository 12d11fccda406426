"""Pin the model of an earlier run as a study's champion."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from fusion_core.errors import UsageError
from fusion_core.serving.champion import Champion
from pipelines.execution.session import WorkspaceSession, open_session
from pipelines.runs.records import RunRecord, StudyRecord, find_run, get_study_records
from pipelines.runs.run_models import locate_run_model
from pipelines.workspace.champions import has_model, lock_champions, read_split_edition
from pipelines.workspace.paths import Workspace


def roll_back_champion(
    workspace: Workspace, study: str, runs: Sequence[RunRecord], run_name: str | None
) -> Champion:
    """Pin the model of `run_name`, by default that of the champion before the current one."""
    records = get_study_records(runs, study)
    if run_name is None:
        run_name = _find_previous_champion_run(records, workspace.find_champion(study))
    run_name = find_run(runs, run_name).name
    record = records.get(run_name)
    if record is None or not record.model:
        raise UsageError(f"run {run_name} trained no model for {study}. See `fusion runs`.")
    if record.edition != read_split_edition(workspace, study):
        raise UsageError(
            f"run {run_name} used split.edition {record.edition}, so its model may have been "
            "trained on the current test shots."
        )
    champion_directory = workspace.get_champion_directory(study)
    # An idle run repeats the model of an earlier run, which may already have a champion copy.
    equivalent_runs = (name for name, other in records.items() if other.model == record.model)
    copied_run = next(
        (name for name in equivalent_runs if has_model(champion_directory / name, record.model)),
        None,
    )
    now = datetime.now(UTC).replace(microsecond=0)
    champion = record.to_champion(copied_run or run_name, now, pinned=True)
    if copied_run:
        with lock_champions(workspace):
            champion.write_pointer(champion_directory)
    else:
        with open_session(workspace) as session:
            reinstate_champion(session, study, champion, record)
    return champion


def reinstate_champion(
    session: WorkspaceSession, study: str, champion: Champion, record: StudyRecord | None
) -> None:
    """Install the model of `champion.run`, whose `record` this is, from wherever it is stored."""
    workspace = session.workspace
    model_directory = locate_run_model(workspace, study, champion.run, record, session)
    with lock_champions(workspace):
        champion.install_model(model_directory, workspace.get_champion_directory(study))


def release_champion(workspace: Workspace, study: str) -> None:
    with lock_champions(workspace):
        champion = workspace.find_champion(study)
        if champion is None or not champion.pinned:
            raise UsageError(f"{study} has no pinned champion.")
        released_champion = champion.model_copy(update={"pinned": False})
        released_champion.write_pointer(workspace.get_champion_directory(study))


def _find_previous_champion_run(
    records: Mapping[str, StudyRecord], current: Champion | None
) -> str:
    """`records` are ordered newest first. Each repeated rollback goes one champion further back."""
    champion_runs = {record.champion.run for record in records.values() if record.champion}
    if current:
        champion_runs.add(current.run)
    run_names = [name for name in records if name in champion_runs]
    if current and current.run in run_names:
        run_names = run_names[run_names.index(current.run) + 1 :]
    if not run_names:
        raise UsageError("there is no earlier champion. Name a run from `fusion runs`.")
    return run_names[0]
