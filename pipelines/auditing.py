"""Audit a workspace's models and splits."""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from fusion_core.datasets.selection import ShotSelection
from fusion_core.datasets.splits import SplitAssignment
from fusion_core.errors import DataError, FusionError
from fusion_core.leakage.acquisition import AcquisitionReport, load_acquisition_report
from fusion_core.leakage.findings import LeakageFinding
from fusion_core.leakage.label_leakage import detect_label_leakage
from fusion_core.leakage.split_audit import (
    ACCESS_FILE,
    AccessLog,
    AuditResult,
    audit_split,
    create_check,
)
from fusion_core.models.metadata import METADATA_FILE, ModelProvenance
from fusion_core.shots.store import INDEX_FILE
from fusion_core.storage.documents import Document, Record
from fusion_core.storage.hashing import hash_file, hash_text
from pipelines.workspace.paths import Workspace
from pipelines.workspace.split_history import load_recorded_assignment


class WorkspaceAudit(Record):
    """The audit of each model, and what predicts the label by itself in each study."""

    models: dict[str, AuditResult]
    findings: dict[str, list[LeakageFinding]] = Field(alias="giveaways")

    @property
    def has_violations(self) -> bool:
        has_leak = any(f.fails_audit for findings in self.findings.values() for f in findings)
        return has_leak or any(audit.violations for audit in self.models.values())


def audit_workspace(workspace: Workspace) -> WorkspaceAudit:
    models = {}
    findings = {}
    for study in workspace.load_params().studies:
        model_directory = workspace.get_model_directory(study)
        if (model_directory / METADATA_FILE).exists():
            models[f"{study}, latest model"] = audit_model(workspace, study, model_directory)
        if champion := workspace.find_champion(study):
            champion_directory = workspace.get_champion_directory(study) / champion.run
            models[f"{study}, champion"] = audit_model(workspace, study, champion_directory)
        has_dataset = (workspace.get_dataset_directory(study) / INDEX_FILE).exists()
        if has_dataset and workspace.get_selection_path(study).exists():
            findings[study] = detect_study_leakage(workspace, study)
    if not models and not findings:
        raise FusionError("there is no model to audit yet. `fusion run` trains them.")
    return WorkspaceAudit(models=models, findings=findings)


def audit_model(workspace: Workspace, study: str, model_directory: Path) -> AuditResult:
    """Audit a champion, or the latest model together with the stages before it."""
    selection = ShotSelection.load(workspace.get_selection_path(study))
    log_paths = {"train": model_directory / ACCESS_FILE}
    acquisition = AcquisitionReport()
    is_latest = model_directory == workspace.get_model_directory(study)
    if is_latest:
        acquisition = load_acquisition_report(workspace.get_dataset_directory(study))
        for path in sorted(workspace.root.glob(f"data/*/{study}/{ACCESS_FILE}")):
            log_paths[path.parents[1].name] = path
    read_shots = {"dataset": list(acquisition.shots)} if acquisition.shots else {}
    for stage, path in log_paths.items():
        if path.exists():
            read_shots[stage] = list(AccessLog.load(path).label_hashes)
    split_checks = audit_split(
        ModelProvenance.load(model_directory / METADATA_FILE),
        SplitAssignment.load(workspace.get_split_path(study)),
        read_shots,
        selection.adopted if is_latest else (),
        load_recorded_assignment(workspace, study),
    )
    copies = _find_copies(workspace, study, selection)
    return AuditResult(
        checks=(
            create_check("no shot is a copy of another", selection.shots, copies),
            *split_checks,
        ),
        leaks=tuple(finding for finding in acquisition.remedy.findings if finding.fails_audit),
    )


def detect_study_leakage(workspace: Workspace, study: str) -> list[LeakageFinding]:
    dt_ms = json.loads(workspace.get_stage_config_path("dataset", study).read_bytes())["dt_ms"]
    dataset = workspace.open_dataset(study).exclude_test_shots()
    selection = ShotSelection.load(workspace.get_selection_path(study))
    return [
        *load_acquisition_report(workspace.get_dataset_directory(study)).remedy.findings,
        *detect_label_leakage(dataset, selection, dt_ms / 1e3),
    ]


def validate_split_isolation(workspace: Workspace, study: str) -> None:
    if violations := audit_model(workspace, study, workspace.get_model_directory(study)).violations:
        raise DataError(
            f"the leak audit failed: {violations[0]}. `fusion audit` shows every check."
        )


class _CopyCache(Document):
    """`key` is the hash of the selection and of the code that found `copies`."""

    key: str
    copies: tuple[int, ...]


def _find_copies(workspace: Workspace, study: str, selection: ShotSelection) -> tuple[int, ...]:
    """The result is cached, since every run audits several times, and this grows with the shots."""
    paths = (workspace.get_selection_path(study), workspace.get_fingerprint_path("shots"))
    key = hash_text(*(hash_file(path) for path in paths if path.exists()))
    with suppress(DataError, OSError):
        cache = _CopyCache.load(workspace.get_scratch_directory("copies") / f"{study}.json")
        if cache.key == key:
            return cache.copies
    cache = _CopyCache(key=key, copies=tuple(selection.find_copies(workspace.stores_directory)))
    # A reader of the workspace may lack write permission.
    with suppress(OSError):
        cache.save(workspace.get_scratch_directory("copies") / f"{study}.json")
    return cache.copies
