"""Send messages through the Prefect notification block that `operation.notify` names."""

from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import Any

from prefect.blocks.core import Block
from prefect.client.schemas.objects import FlowRun
from prefect.states import State

from fusion_core.errors import UsageError
from fusion_core.progress import log
from pipelines.workspace.paths import Workspace
from pipelines.workspace.redaction import Redactor


def send_notification(workspace: Workspace, subject: str, lines: Sequence[str]) -> None:
    block_slug = workspace.load_params().operation.notify
    if block_slug is None:
        return
    redactor = Redactor.from_workspace(workspace)
    # Mail and chat services interpret markup, and the lines may contain file names.
    title = escape(f"{workspace.root.name}: {subject}", quote=False)
    body = escape(redactor.redact_text("\n".join(lines)), quote=False)
    try:
        block: Any = Block.load(block_slug)
        block.notify(body, subject=title)
    # A block may come from any library, and its failure must not mask the one being reported.
    except Exception as error:
        reason = redactor.redact_text(str(error))
        log.warning(f"the notification through {block_slug} was not sent: {reason}")


def notify_of_failure(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """A flow state hook. The failure of a subflow is reported by its parent."""
    if flow_run.parent_task_run_id is None:
        with suppress(UsageError):
            workspace = Workspace.find_enclosing(flow_run.parameters.get("workspace", "."))
            message = state.message or str(state.name)
            send_notification(workspace, f"the {flow.name} flow failed", [message])
