"""Judge a study's new model against its champions. The workflow calls this, and DVC does not."""

from pathlib import Path

from fusion_core.errors import FusionError
from fusion_core.leakage.acquisition import load_acquisition_report
from fusion_core.leakage.split_audit import ACCESS_FILE, AccessLog
from fusion_core.lifecycle.model_comparison import OutOfFoldScorer
from fusion_core.lifecycle.promotion import Incumbent, decide_promotion
from fusion_core.progress import log
from fusion_core.serving.loading import load_model
from fusion_core.task_registry import get_task
from pipelines.workspace.paths import Workspace


def run_stage(workspace: Workspace, study: str, *incumbent_arguments: str) -> None:
    """Each argument is `role=run=directory`. The role is "champion", or a best run's criterion."""
    model = load_model(workspace.get_model_directory(study))
    task = get_task(model.metadata.task)
    dataset = workspace.open_dataset(study)
    remedy = load_acquisition_report(dataset.directory).remedy
    candidate_config = model.metadata.study
    candidate = OutOfFoldScorer(model, task, dataset, candidate_config)
    load_errors = {}
    by_run: dict[str, Incumbent] = {}
    by_role = {}
    for argument in incumbent_arguments:
        role, run, directory = argument.split("=", 2)
        path = workspace.root / directory
        try:
            if run not in by_run:
                scorer = OutOfFoldScorer(load_model(path), task, dataset, candidate_config, remedy)
                by_run[run] = Incumbent(run, scorer, _load_label_hashes(path))
            by_role[role] = by_run[run]
        except FusionError as error:
            load_errors[role] = f"the champion of run {run} cannot be loaded ({error})"
            log.warning(f"{study}: {load_errors[role]}.")
    champion = by_role.pop("champion", None)
    config = workspace.load_params().studies[study].promotion
    decision = decide_promotion(candidate, config, champion, by_role, load_errors.get("champion"))
    print(decision.model_dump_json())


def _load_label_hashes(model_directory: Path) -> dict[int, str]:
    path = model_directory / ACCESS_FILE
    return AccessLog.load(path).label_hashes if path.exists() else {}
