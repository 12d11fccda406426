"""Create a workspace, and restore the git and DVC files that a copy of one may lack."""

import sysconfig
from pathlib import Path

from fusion_core.errors import UsageError
from pipelines.workspace.git import AUTHOR_EMAIL, commit_index, run_git, stage_contents
from pipelines.workspace.paths import Workspace
from pipelines.workspace.redaction import Redactor, redact_dvc_config

_TEMPLATE_DIRECTORY = Path(__file__).parent / "template"
_TEMPLATE_BY_PATH = {
    ".gitignore": "gitignore",
    ".dvcignore": "dvcignore",
    ".dvc/config": "dvc-config",
}
# DVC rejects these files if git ignores them, which a user's global ignore file may cause.
_GITIGNORE_EXCEPTIONS = ("!/dvc.lock", "!/dvc.yaml", "!/params.yaml")


def create_workspace(
    directory: Path,
    preset: str | None = None,
    data: str | Path | None = None,
    shots: str | None = None,
) -> Workspace:
    from pipelines.workspace.dvc_graph import update_dvc_graph
    from pipelines.workspace.presets import render_preset

    if preset is not None:
        params_text = render_preset(preset, None if data is None else str(data), shots)
    elif data is None and shots is None:
        params_text = (_TEMPLATE_DIRECTORY / "params.yaml").read_text(encoding="utf-8")
    else:
        raise UsageError("--data and --shots need --preset. For other files, see `fusion inspect`.")
    for name in ("params.yaml", "dvc.yaml"):
        if (directory / name).exists():
            raise UsageError(f"{directory} already has a {name}. Choose another directory.")
    directory.mkdir(parents=True, exist_ok=True)
    workspace = Workspace(directory.resolve())
    workspace.params_path.write_text(params_text, encoding="utf-8")
    update_dvc_graph(workspace)
    ensure_repository_files(workspace)
    return workspace


def ensure_repository_files(workspace: Workspace) -> None:
    """Create whatever git and DVC need that `workspace` lacks."""
    (workspace.root / ".dvc").mkdir(exist_ok=True)
    for relative_path, template_name in _TEMPLATE_BY_PATH.items():
        path = workspace.root / relative_path
        if not path.exists():
            path.write_bytes((_TEMPLATE_DIRECTORY / template_name).read_bytes())
    _add_gitignore_exceptions(workspace.root / ".gitignore")
    if not (workspace.root / ".git").exists():
        run_git(workspace, "init", "--quiet", "--initial-branch=main")
    _ensure_initial_commit(workspace)
    script_link = workspace.get_scratch_directory("bin") / "fusion-stage"
    script_link.unlink(missing_ok=True)
    script_link.symlink_to(Path(sysconfig.get_path("scripts")) / "fusion-stage")


def read_shareable_settings(workspace: Workspace, redactor: Redactor) -> dict[str, str]:
    """Return the text of each settings file by relative path, without credentials."""
    texts = {
        path: (workspace.root / path).read_text(encoding="utf-8", errors="surrogateescape")
        for path in (*_TEMPLATE_BY_PATH, "dvc.yaml")
        if (workspace.root / path).exists()
    }
    texts[".dvc/config"] = redact_dvc_config(texts[".dvc/config"])
    return texts | {"params.yaml": redactor.params_text}


def list_unmodified_initial_files(workspace: Workspace) -> set[str]:
    """Return the files that a clone has only from the commit of `fusion init`, unedited."""
    authors = run_git(workspace, "log", "--ignore-missing", "-2", "--format=%ae", "HEAD", "--")
    if authors.split() != [AUTHOR_EMAIL]:
        return set()
    tracked_paths = run_git(workspace, "ls-tree", "-r", "--name-only", "HEAD").splitlines()
    modified_paths = run_git(workspace, "diff", "--name-only", "HEAD", "--").splitlines()
    return set(tracked_paths) - set(modified_paths)


def _add_gitignore_exceptions(path: Path) -> None:
    text = path.read_text(encoding="utf-8", errors="replace")
    missing_lines = [line for line in _GITIGNORE_EXCEPTIONS if line not in text.splitlines()]
    if missing_lines:
        separator = "" if text.endswith("\n") else "\n"
        with path.open("a", encoding="utf-8") as file:
            file.write(separator + "".join(f"{line}\n" for line in missing_lines))


def _ensure_initial_commit(workspace: Workspace) -> None:
    """`dvc exp` and `dvc metrics diff` need a HEAD. A user's own staged files are left alone."""
    has_head = run_git(workspace, "rev-list", "--ignore-missing", "-1", "HEAD", "--")
    if has_head or run_git(workspace, "ls-files"):
        return
    contents = read_shareable_settings(workspace, Redactor.from_workspace(workspace))
    # With dvc.yaml, the commit would declare metrics that it does not contain.
    contents.pop("dvc.yaml", None)
    stage_contents(workspace, contents)
    commit_index(workspace, "HEAD", "Create the workspace\n")
