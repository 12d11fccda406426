"""One flow per step. Each first brings the earlier steps up to date, as `dvc repro` does.

Only `ingest` queries the sources for new shots. `studies` and `devices` default to all.
"""

from flows.context import create_workspace_flow, get_workflow_context
from pipelines.workflow.steps import PREPARATION_STEP, run_step


@create_workspace_flow("ingest")
def ingest(workspace: str = ".", devices: list[str] | None = None) -> None:
    """Discover new shots and store them."""
    run_step(get_workflow_context(), "ingest", devices)


@create_workspace_flow("split")
def split(workspace: str = ".", studies: list[str] | None = None) -> None:
    """Assign newly labeled shots to splits, and resample them for each study."""
    run_step(get_workflow_context(), "split", studies)


@create_workspace_flow(PREPARATION_STEP)
def rebuild_knowledge_base(workspace: str = ".", studies: list[str] | None = None) -> None:
    """Run the preparation stages of each study's task, such as the ELM knowledge base."""
    run_step(get_workflow_context(), PREPARATION_STEP, studies)


@create_workspace_flow("train")
def train(workspace: str = ".", studies: list[str] | None = None) -> None:
    """Train the models whose shots, settings or code have changed."""
    run_step(get_workflow_context(), "train", studies)


@create_workspace_flow("evaluate")
def evaluate(workspace: str = ".", studies: list[str] | None = None) -> None:
    """Audit the models and compute their metrics."""
    run_step(get_workflow_context(), "evaluate", studies)


STEP_FLOWS = {flow.name: flow for flow in (ingest, split, rebuild_knowledge_base, train, evaluate)}
