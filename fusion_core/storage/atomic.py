"""Atomic file replacement."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_texts_atomically(texts: Mapping[Path, str]) -> None:
    """Replace several files. After a kill, `complete_pending_writes` leaves all or none new."""
    for path, text in texts.items():
        with write_atomically(_get_pending_path(path)) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
    complete_pending_writes(list(texts))


def complete_pending_writes(paths: Sequence[Path]) -> None:
    """Finish a `write_texts_atomically` of `paths`. Its last pending file marks it as committed."""
    is_committed = _get_pending_path(paths[-1]).exists()
    for path in paths:
        pending_path = _get_pending_path(path)
        if is_committed and pending_path.exists():
            pending_path.replace(path)
        pending_path.unlink(missing_ok=True)


def _get_pending_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.pending")


def remove_temporary_files(directory: Path) -> None:
    """Remove the temporary files that a killed `write_atomically` left in `directory`."""
    for temporary_path in directory.glob(".*.partial"):
        temporary_path.unlink()
