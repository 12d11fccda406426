"""The nightly flow, which runs each step as a subflow."""

from flows.context import create_workspace_flow, get_workflow_context
from flows.steps import STEP_FLOWS
from pipelines.runs.records import RunRecord
from pipelines.workflow.nightly import run_nightly


@create_workspace_flow("nightly")
def nightly(workspace: str = ".", studies: list[str] | None = None) -> RunRecord | None:
    """Ingest, train, evaluate, record and promote. One study's failure stops no other."""

    def run_subflow(step: str, names: list[str]) -> None:
        STEP_FLOWS[step](workspace, names)

    return run_nightly(get_workflow_context(), studies, run_subflow)


FLOWS = {nightly.name: nightly, **STEP_FLOWS}
