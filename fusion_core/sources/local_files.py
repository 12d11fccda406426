"""Source files on a local disk. Paths stay relative if given so, so that a workspace can move."""

import glob
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from fusion_core.readers.registry import is_dataset_directory
from fusion_core.readers.signal_directory import list_files
from fusion_core.storage.hashing import hash_file, hash_text

# A file that has not changed for this long is not checked for a writer.
_MAX_WRITE_PAUSE_S = 86_400


def list_local_files(pattern: str, suffixes: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the files to read, including dangling links, and those without any of `suffixes`.

    A file that `pattern` names or matches is read whatever its suffix.
    """
    path = Path(pattern).expanduser()
    if path.is_dir() and not is_dataset_directory(path):
        paths = list(_walk_directory(path, frozenset()))
        readable = {
            p for p in paths if p.name.lower().endswith(suffixes) or p.is_dir() or not p.exists()
        }
        return [str(p) for p in readable], [str(p) for p in paths if p not in readable]
    if path.exists(follow_symlinks=False):
        return [str(path)], []
    matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return [os.path.normpath(p) for p in matches if not p.is_dir() or is_dataset_directory(p)], []


def list_shot_directories(pattern: str) -> list[str]:
    """Return the directories that hold one shot each, including dangling links."""
    path = Path(pattern).expanduser()
    if path.is_dir() and not (path.name.isdecimal() and list_files(path)):
        matches = glob.glob(f"{glob.escape(str(path))}/*")  # noqa: PTH207
    else:
        matches = glob.glob(str(path))  # noqa: PTH207
    return sorted(match for match in matches if not Path(match).is_file())


def list_contents(path: Path) -> list[Path]:
    return list_files(path) if path.is_dir() else [path]


def compute_revision(path: Path) -> str:
    """Return a hash of the content of a file or directory."""
    if not path.is_dir():
        return hash_file(path)
    return hash_text(*(f"{file.relative_to(path)} {hash_file(file)}" for file in list_files(path)))


def find_unfinished_paths(paths: Sequence[str], settle_s: float) -> set[str]:
    """Return the `paths` that change within `settle_s`, or that a local process is writing."""
    now = time.time()
    change_times = {path: _get_change_time(path) for path in paths}
    change_times = {p: t for p, t in change_times.items() if now - t < _MAX_WRITE_PAUSE_S}
    if not change_times:
        return set()
    time.sleep(min(settle_s, max(0, max(change_times.values()) + settle_s - now)))
    open_paths: set[Path] = set()
    for process in psutil.process_iter(["open_files"], ad_value=()):
        for file in process.info["open_files"]:
            if getattr(file, "mode", "r") != "r":
                open_paths.update((Path(file.path), *Path(file.path).parents))
    return {
        path
        for path, change_time in change_times.items()
        if _get_change_time(path) != change_time or Path(path).resolve() in open_paths
    }


def _walk_directory(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Yield files, dangling links and dataset directories. Links are followed, but not in loops."""
    if (real_directory := directory.resolve()) in ancestors:
        return
    for entry in os.scandir(directory):
        path = directory / entry.name
        if entry.name.startswith("."):
            continue
        if entry.is_dir() and os.access(path, os.R_OK) and not is_dataset_directory(path):
            yield from _walk_directory(path, ancestors | {real_directory})
        else:
            yield path


def _get_change_time(path: str) -> float:
    with suppress(OSError):
        return max((file.stat().st_mtime for file in list_contents(Path(path))), default=0)
    return 0
