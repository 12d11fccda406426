"""Recorded runs as git tags `run/<name>`, which hold the settings, manifests and splits."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from fusion_core.progress import log
from fusion_core.storage.atomic import write_atomically
from pipelines.workspace.git import commit_index, run_git, stage_contents
from pipelines.workspace.paths import Workspace

TAG_PREFIX = "refs/tags/run/"


def list_run_names(workspace: Workspace) -> list[str]:
    """Return the names of the recorded runs, oldest first."""
    return _read_tag_field(workspace, "%(refname:lstrip=3)")


def read_run_messages(workspace: Workspace) -> list[str]:
    return _read_tag_field(workspace, "%(contents:body)")


def read_last_recorded_file(workspace: Workspace, path: Path) -> str | None:
    """Return the text of `path` in the last recorded run, or None if that has no such file."""
    run_names = list_run_names(workspace)
    if not run_names:
        return None
    tag = TAG_PREFIX + run_names[-1]
    relative_path = workspace.get_relative_path(path)
    if not run_git(workspace, "ls-tree", tag, relative_path):
        return None
    return run_git(workspace, "cat-file", "blob", f"{tag}:{relative_path}")


def restore_missing_file(workspace: Workspace, path: Path) -> None:
    if not path.exists() and (text := read_last_recorded_file(workspace, path)) is not None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
        relative_path = workspace.get_relative_path(path)
        log.warning(f"{relative_path} was missing, and is restored from the last run.")


def get_lock_file_ids(workspace: Workspace) -> dict[str, str]:
    """Return the blob id of each run's dvc.lock, oldest first. Idle runs repeat an id."""
    run_names = list_run_names(workspace)
    queries = "".join(f"{TAG_PREFIX}{name}:dvc.lock\n" for name in run_names)
    output = run_git(workspace, "cat-file", "--batch-check=%(objectname)", stdin=queries)
    return {
        name: blob_id
        for name, blob_id in zip(run_names, output.splitlines(), strict=True)
        if not blob_id.endswith(" missing")
    }


def check_out_run(
    workspace: Workspace, run: str, output_directory: Path, replaceable_paths: Collection[str] = ()
) -> None:
    """Write the files of `run`. Existing files are kept unless in `replaceable_paths`."""
    with TemporaryDirectory() as index_directory:
        env = {"GIT_INDEX_FILE": f"{index_directory}/index"}
        run_git(workspace, "read-tree", TAG_PREFIX + run, env=env)
        paths = [
            path
            for path in run_git(workspace, "ls-files", "-z", env=env).split("\0")[:-1]
            if path in replaceable_paths or not (output_directory / path).exists()
        ]
        options = ("--force", f"--prefix={output_directory}/", "-z", "--stdin")
        run_git(workspace, "checkout-index", *options, stdin=_join_paths(paths), env=env)


def push_tags(workspace: Workspace, remote: str) -> None:
    refspec = f"{TAG_PREFIX}*:{TAG_PREFIX}*"
    run_git(workspace, "push", "--quiet", remote, refspec, env={"GIT_TERMINAL_PROMPT": "0"})


def tag_run(
    workspace: Workspace,
    name: str,
    message: str,
    paths: Iterable[Path],
    contents: Mapping[str, str] | None = None,
) -> None:
    """Tag the previous run's tree, updated by the files `paths` and by the texts `contents`.

    The branch and the index are not modified.
    """
    index_path = workspace.get_scratch_directory() / "index"
    tag_lock = run_git(workspace, "rev-parse", "--git-path", f"{TAG_PREFIX}{name}.lock").strip()
    # A killed run leaves these behind.
    for stale_path in (index_path, index_path.with_suffix(".lock"), workspace.root / tag_lock):
        stale_path.unlink(missing_ok=True)
    env = {"GIT_INDEX_FILE": str(index_path)}
    run_names = list_run_names(workspace)
    parent = TAG_PREFIX + run_names[-1] if run_names else None
    run_git(workspace, "read-tree", parent or "--empty", env=env)
    fingerprints = workspace.get_relative_path(workspace.fingerprints_directory)
    run_git(workspace, "rm", "-rfq", "--cached", "--ignore-unmatch", fingerprints, env=env)
    all_paths = (*paths, *workspace.fingerprints_directory.glob("*/[!.]*"))
    relative_paths = (workspace.get_relative_path(path) for path in all_paths if path.is_file())
    options = ("--add", "-z", "--stdin")
    run_git(workspace, "update-index", *options, stdin=_join_paths(relative_paths), env=env)
    stage_contents(workspace, contents or {}, env)
    commit_index(workspace, TAG_PREFIX + name, f"Run {name}\n\n{message}\n", parent, env)


def _join_paths(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)


def _read_tag_field(workspace: Workspace, field: str) -> list[str]:
    if not (workspace.root / ".git").exists():
        return []
    options = ("--sort=version:refname", f"--format={field}%00")
    return run_git(workspace, "for-each-ref", *options, TAG_PREFIX).split("\0\n")[:-1]
