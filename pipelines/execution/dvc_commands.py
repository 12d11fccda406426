"""DVC's pipeline operations. A session calls them in its worker, the only importer of DVC."""

import re
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from typing import Any

from fusion_core.errors import FusionError
from pipelines.logs.exceptions import describe_exit_code
from pipelines.workspace.paths import Workspace


@contextmanager
def open_repository(workspace: Workspace) -> Iterator[Any]:
    """Yield the `dvc.repo.Repo` of `workspace`, and convert DVC's errors to `FusionError`."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with chdir(workspace.root), Repo() as repository:
            yield repository
    except DvcException as error:
        raise FusionError(_describe_dvc_error(error)) from error


def reproduce_stages(
    workspace: Workspace, stages: Sequence[str], *, force: bool = False, commit: bool = True
) -> None:
    """Like `dvc repro --single-item`."""
    with open_repository(workspace) as repository:
        repository.reproduce(list(stages), single_item=True, force=force, no_commit=not commit)


def find_stale_stages(workspace: Workspace) -> set[str]:
    """Like `dvc status`, without the stages whose only change is `always_changed`."""
    with open_repository(workspace) as repository:
        status = repository.status()
        return {stage for stage, changes in status.items() if changes != ["always changed"]}


def commit_stages(workspace: Workspace, stages: Sequence[str]) -> None:
    """Like `dvc commit`: record the outputs of stages that were executed outside DVC."""
    with open_repository(workspace) as repository:
        for stage in stages:
            repository.commit(stage, force=True)


def _describe_dvc_error(error: BaseException) -> str:
    messages = []
    cause: BaseException | None = error
    while cause:
        messages.append(" ".join(str(cause).split()))
        cause = cause.__cause__
    text = ": ".join(filter(None, messages))
    if match := re.search(r"failed to reproduce '(.+?)'.* exited with (-?\d+)$", text):
        return f"stage {match[1]} {describe_exit_code(int(match[2]))}"
    return f"DVC: {text.rstrip('.')}."
