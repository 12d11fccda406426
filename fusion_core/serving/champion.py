"""A study's champion: a copy of a run's model, and a file that points to it."""

import shutil
from datetime import datetime
from pathlib import Path

from fusion_core.metrics.estimates import HeadlineMetrics
from fusion_core.storage.atomic import write_atomically
from fusion_core.storage.documents import Document
from fusion_core.storage.hashing import hash_file, hash_text

_POINTER_FILE = "champion.json"


class Champion(Document):
    """`model` is a hash of the files, and `edition` the split's. No run replaces a `pinned` one."""

    run: str
    model: str
    edition: int
    metrics: HeadlineMetrics
    since: datetime
    pinned: bool = False

    @classmethod
    def load_current(cls, champion_directory: Path) -> Champion | None:
        return (
            cls.load(champion_directory / _POINTER_FILE)
            if (champion_directory / _POINTER_FILE).exists()
            else None
        )

    def install_model(self, model_directory: Path, champion_directory: Path) -> None:
        """Copy the model before writing the pointer, so that a kill leaves the old one serving."""
        for source in model_directory.iterdir():
            with write_atomically(champion_directory / self.run / source.name) as temporary_path:
                shutil.copyfile(source, temporary_path)
        self.write_pointer(champion_directory)

    def write_pointer(self, champion_directory: Path) -> None:
        self.save(champion_directory / _POINTER_FILE)


def retire_champion(champion_directory: Path) -> None:
    (champion_directory / _POINTER_FILE).unlink()


def hash_model_directory(model_directory: Path) -> str:
    return hash_text(*(hash_file(path) for path in sorted(model_directory.glob("[!.]*"))))
