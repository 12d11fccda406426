"""Invalidation of numba's disk cache, which does not notice a changed callee in another file."""

import re
from contextlib import suppress
from pathlib import Path

_KERNEL_DECORATOR = re.compile(rb"numba|@\w*kernel")


def remove_stale_kernel_caches(package_directory: Path) -> None:
    """Remove each cache index in `package_directory` that is older than any file with a kernel."""
    # The directory may be read-only, or another process may remove a file first.
    with suppress(OSError):
        index_times = {path: path.stat().st_mtime for path in package_directory.rglob("*.nbi")}
        if not index_times:
            return
        oldest_time = min(index_times.values())
        source_times = {path: path.stat().st_mtime for path in package_directory.rglob("*.py")}
        edit_times = [
            edit_time
            for path, edit_time in source_times.items()
            if edit_time > oldest_time and _KERNEL_DECORATOR.search(path.read_bytes())
        ]
        for path, index_time in index_times.items():
            if index_time < max(edit_times, default=0):
                path.unlink(missing_ok=True)
