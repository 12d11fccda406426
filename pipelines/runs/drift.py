"""Start a study's record, with its champion's results on the shots that are new since last run."""

from collections.abc import Mapping, Sequence

from fusion_core.errors import FusionError
from fusion_core.lifecycle.results import DriftReport
from fusion_core.progress import log
from fusion_core.shots.manifest import ShotManifest
from fusion_core.storage.hashing import hash_file
from pipelines.execution.stage_runner import StageRunner
from pipelines.logs.console import report_activity
from pipelines.runs.records import RunRecord, StudyRecord, get_study_records

_MAX_SHOT_COUNT = 200


def start_study_record(
    runner: StageRunner, study: str, earlier_runs: Sequence[RunRecord]
) -> StudyRecord:
    workspace = runner.workspace
    config = runner.params.studies[study]
    task_name = runner.params.get_task_name(study)
    earlier_records = get_study_records(earlier_runs, study).values()
    previous_counts = next((record.listed for record in earlier_records if record.listed), {})
    listed_shots = {
        device: list(ShotManifest.load(workspace.get_manifest_path(device)).shots)
        for device in config.device_names
    }
    new_shots = {
        device: shots[previous_counts.get(device, 0) :] for device, shots in listed_shots.items()
    }
    return StudyRecord(
        task=task_name,
        params=config.model_dump(mode="json", exclude_defaults=True),
        code=hash_file(workspace.get_fingerprint_path(task_name))[:8],
        listed={device: len(shots) for device, shots in listed_shots.items()},
        drift=_check_drift(runner, study, new_shots),
    )


def _check_drift(
    runner: StageRunner, study: str, new_shots: Mapping[str, list[int]]
) -> DriftReport | None:
    champion = runner.workspace.find_champion(study)
    if champion is None:
        return None
    indexes = runner.workspace.load_store_indexes(name for name in new_shots if new_shots[name])
    arrivals = []
    for device, index in indexes.items():
        usable_shots = index.usable_shots
        arrivals += [f"{device}/{shot}" for shot in new_shots[device] if shot in usable_shots]
    if not arrivals:
        return None
    try:
        with report_activity(f"{study}: checking for drift"):
            output = runner.session.run_stage(
                "watch", study, champion.run, *arrivals[-_MAX_SHOT_COUNT:]
            )
        report = DriftReport.parse_json(output, "the drift report")
    except FusionError as error:
        log.warning(f"{study}: drift is not measured: {error}")
        return None
    log.info(f"{study}: {report}")
    return report
