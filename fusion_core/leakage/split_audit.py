"""The leak audit: check the shots that stages read and models list against the split."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from pydantic import Field

from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.splits import TRAIN, VALIDATION, SplitAssignment, find_reassigned_shots
from fusion_core.errors import format_truncated_list
from fusion_core.leakage.findings import LeakageFinding
from fusion_core.models.metadata import ModelProvenance
from fusion_core.storage.documents import Document, Record

ACCESS_FILE = "access.json"


class AccessLog(Document):
    """The shots that a stage opened, each with the hash that its labels had then."""

    label_hashes: dict[int, str]


class AuditCheck(Record):
    claim: str
    shot_count: int = Field(alias="shots")
    offenders: tuple[int, ...]

    @property
    def result(self) -> str:
        if self.offenders:
            return f"FAILS for shot {format_truncated_list(self.offenders)}"
        return "holds"


class AuditResult(Document):
    """`leaks` are acquisition leaks that could not be kept from the model."""

    checks: tuple[AuditCheck, ...]
    leaks: tuple[LeakageFinding, ...] = ()

    @property
    def violations(self) -> list[str]:
        failed_checks = [
            f'"{check.claim}" does not hold for shot {format_truncated_list(check.offenders)}'
            for check in self.checks
            if check.offenders
        ]
        return [*failed_checks, *(str(leak).removesuffix(".") for leak in self.leaks)]


def save_access_log(dataset: Dataset, output_directory: Path) -> None:
    """Record which shots a stage has read from `dataset`."""
    shards = dataset.index.shards
    label_hashes = {shot: shards[shot].label_hash for shot in sorted(dataset.read_shots)}
    AccessLog(label_hashes=label_hashes).save(output_directory / ACCESS_FILE)


def audit_split(
    provenance: ModelProvenance,
    assignment: SplitAssignment,
    read_shots_by_stage: Mapping[str, Collection[int]],
    adopted_shots: Collection[int] = (),
    previous_assignment: SplitAssignment | None = None,
) -> list[AuditCheck]:
    """Check isolation, and stability against a `previous_assignment` of the same edition."""
    development_shots = set(assignment.list_shots(TRAIN, VALIDATION))
    fitting_splits = (TRAIN,) if assignment.has_explicit_validation else (TRAIN, VALIDATION)
    fitting_shots = set(assignment.list_shots(*fitting_splits))
    checks = [
        _check_subset(f"stage {stage} read no test shot", shots, development_shots)
        for stage, shots in read_shots_by_stage.items()
    ]
    for component, shots in provenance.fitted_on.items():
        claim = f"{component}: {' and '.join(fitting_splits)} shots only"
        checks.append(_check_subset(claim, shots, fitting_shots))
    for component, shots in provenance.tuned_on.items():
        claim = f"{component}: train and validation shots only"
        checks.append(_check_subset(claim, shots, development_shots))
        if adopted_shots:
            allowed_shots = set(shots).difference(adopted_shots)
            checks.append(_check_subset(f"{component}: no adopted shot", shots, allowed_shots))
    if previous_assignment is not None:
        checks.append(
            create_check(
                "no shot changed split or fold since the last run",
                previous_assignment.split_by_shot,
                find_reassigned_shots(previous_assignment, assignment),
            )
        )
    return checks


def create_check(claim: str, shots: Collection[int], offenders: Iterable[int]) -> AuditCheck:
    return AuditCheck(claim=claim, shot_count=len(shots), offenders=tuple(sorted(offenders)))


def _check_subset(claim: str, shots: Collection[int], allowed_shots: set[int]) -> AuditCheck:
    return create_check(claim, shots, set(shots) - allowed_shots)
