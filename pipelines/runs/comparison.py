"""Compare the models of two recorded runs on the study's current development shots."""

from fusion_core.errors import DataError, UsageError
from fusion_core.leakage.acquisition import load_acquisition_report
from fusion_core.lifecycle.model_comparison import OutOfFoldScorer, compare_out_of_fold
from fusion_core.lifecycle.results import ModelComparison
from fusion_core.models.base import Model
from fusion_core.serving.loading import load_model
from fusion_core.task_registry import get_task
from pipelines.runs.records import find_run, load_run_records
from pipelines.runs.run_models import locate_run_model
from pipelines.workspace.paths import Workspace


def compare_runs(
    workspace: Workspace, study: str, first_run: str, second_run: str
) -> ModelComparison:
    """Return paired out-of-fold metrics, defined by the second run's settings."""
    first_model = _load_run_model(workspace, study, first_run)
    second_model = _load_run_model(workspace, study, second_run)
    task = get_task(second_model.metadata.task)
    dataset = workspace.open_dataset(study)
    remedy = load_acquisition_report(dataset.directory).remedy
    scorers = [
        OutOfFoldScorer(model, task, dataset, second_model.metadata.study, remedy)
        for model in (first_model, second_model)
    ]
    try:
        return compare_out_of_fold(scorers[0], scorers[1]).summary
    except DataError as error:
        raise UsageError(
            f"runs {first_run} and {second_run} cannot be compared: {error}."
        ) from error


def _load_run_model(workspace: Workspace, study: str, run_name: str) -> Model:
    run = find_run(load_run_records(workspace), run_name)
    return load_model(locate_run_model(workspace, study, run.name, run.studies.get(study)))
