"""Values that are recomputed when the files behind them change."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path


def get_file_version(path: Path) -> Hashable:
    """Return a value that changes when the file, or a directory's set of files, is replaced."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


@dataclass
class _Entry[Value]:
    lock: threading.Lock = field(default_factory=threading.Lock)
    versioned_value: tuple[Hashable, Value] | None = None


class VersionedCache[Value]:
    """Holds the latest version of `max_size` recent keys. Concurrent misses compute once."""

    def __init__(self, max_size: int = 64) -> None:
        self._max_size = max_size
        self._entries: OrderedDict[Hashable, _Entry[Value]] = OrderedDict()
        self._lock = threading.Lock()

    def get_value(self, key: Hashable, version: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            self._entries.move_to_end(key)
            if len(self._entries) > self._max_size:
                self._entries.popitem(last=False)
        with entry.lock:
            if entry.versioned_value is None or entry.versioned_value[0] != version:
                entry.versioned_value = (version, compute())
            return entry.versioned_value[1]
