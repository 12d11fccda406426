"""Git commands in a workspace."""

import os
import subprocess
from collections.abc import Mapping

from fusion_core.config.secrets import redact_urls
from fusion_core.errors import FusionError
from pipelines.workspace.paths import Workspace

AUTHOR_EMAIL = "fusion@localhost"
_IDENTITY_VARIABLES = {
    "GIT_AUTHOR_NAME": "fusion",
    "GIT_AUTHOR_EMAIL": AUTHOR_EMAIL,
    "GIT_COMMITTER_NAME": "fusion",
    "GIT_COMMITTER_EMAIL": AUTHOR_EMAIL,
}


def run_git(
    workspace: Workspace, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None
) -> str:
    """Run git and return its stdout. Raise `FusionError` if it fails."""
    result = subprocess.run(
        ["git", "-c", "core.autocrlf=false", *arguments],
        cwd=workspace.root,
        env={**os.environ, **_IDENTITY_VARIABLES, **(env or {})},
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        check=False,
    )
    if result.returncode:
        message = redact_urls(" ".join(result.stderr.split()))
        raise FusionError(f"git {arguments[0]} failed: {message}")
    return result.stdout


def stage_contents(
    workspace: Workspace, contents: Mapping[str, str], env: Mapping[str, str] | None = None
) -> None:
    """Add `contents`, text by relative path, to the index without reading the working tree."""
    entries = []
    for path, text in contents.items():
        blob_id = run_git(workspace, "hash-object", "-w", "--stdin", stdin=text).strip()
        entries.append(f"100644 {blob_id}\t{path}\0")
    run_git(workspace, "update-index", "-z", "--index-info", stdin="".join(entries), env=env)


def commit_index(
    workspace: Workspace,
    reference: str,
    message: str,
    parent: str | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    """Commit the index to `reference`, which must not exist yet. No hook is run."""
    tree_id = run_git(workspace, "write-tree", env=env).strip()
    options = ["--no-gpg-sign", *(["-p", parent] if parent else [])]
    commit_id = run_git(workspace, "commit-tree", *options, tree_id, stdin=message).strip()
    run_git(workspace, "update-ref", reference, commit_id, "")
