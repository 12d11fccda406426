"""A study's labeled shots on its grid: one memory-mapped array per shot, and an index."""

import resource
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field

from fusion_core.config.study import ResamplingConfig
from fusion_core.datasets.selection import SelectedShot, ShotSelection
from fusion_core.datasets.splits import SPLIT_NAMES, TEST, SplitAssignment
from fusion_core.errors import DataError
from fusion_core.parallel import map_threaded
from fusion_core.progress import log
from fusion_core.shots.shot import Outcome, Shot
from fusion_core.shots.store import INDEX_FILE, DataSchema
from fusion_core.storage.atomic import remove_temporary_files, write_atomically
from fusion_core.storage.documents import Document, Record
from fusion_core.storage.hashing import hash_text

if TYPE_CHECKING:
    from fusion_core.preprocessing.resampling import ResampledShot

_MAX_WARNING_COUNT = 10


class Shard(Record):
    """A shot's array, or the reason why it has none. `key` is the hash of its inputs.

    `classes` are the labels that occur in the shot: 0 for normal and 1 for disruptive, or states.
    """

    key: str
    first_step: int = Field(0, alias="first")
    sampling_step_s: float = Field(0.0, alias="step")
    outcome: Outcome | None = None
    error_message: str = Field("", alias="problem")
    classes: tuple[int, ...] = ()
    label_hash: str = ""
    is_adopted: bool = False


class DatasetIndex(Document):
    """`hold_ms` and `ignored_signals` are the values that the shots were resampled with."""

    data_schema: DataSchema = Field(alias="origin")
    shards: dict[int, Shard]
    hold_ms: dict[str, float] = {}
    ignored_signals: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """`read_shots` collects every shot whose array has been opened, for the audit."""

    directory: Path
    index: DatasetIndex
    split_assignment: SplitAssignment
    shot_reader: Callable[[int], Shot] | None = None
    read_shots: set[int] = field(default_factory=set, compare=False)

    @classmethod
    def from_directory(
        cls, directory: Path, split_path: Path, shot_reader: Callable[[int], Shot] | None = None
    ) -> Self:
        # Each memory-mapped shot keeps a file open, and the usual soft limit is 1,024.
        with suppress(ValueError, OSError):
            hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        index = DatasetIndex.load(directory / INDEX_FILE)
        return cls(directory, index, SplitAssignment.load(split_path), shot_reader)

    @property
    def data_schema(self) -> DataSchema:
        return self.index.data_schema

    def exclude_test_shots(self) -> Self:
        """Return a view that has neither the arrays nor the labels of the test shots."""
        test_shots = set(self.split_assignment.list_shots(TEST))
        shards = {n: shard for n, shard in self.index.shards.items() if n not in test_shots}
        index = self.index.model_copy(update={"shards": shards})
        return replace(self, index=index, read_shots=set())

    def apply_leak_remedy[ConfigT](self, config: ConfigT) -> ConfigT:
        """Return `config` with the `hold_ms` and `ignored_signals` of this dataset."""
        if not isinstance(config, ResamplingConfig):
            return config
        return config.model_copy(
            update={"hold_ms": self.index.hold_ms, "ignored_signals": self.index.ignored_signals}
        )

    def list_shots(self, *split_names: str) -> list[int]:
        """Return the usable shots of the given splits. Only the test split may be empty."""
        shots = list(filter(self._is_usable, self.split_assignment.list_shots(*split_names)))
        if not shots and split_names != (TEST,):
            raise DataError(f"no {split_names[0]} shot can be used. `fusion status` shows why.")
        return shots

    def exclude_adopted(self, shots: Iterable[int]) -> list[int]:
        """Keep the shots that may be scored or tuned on: those without a model's labels."""
        return [shot for shot in shots if not self.index.shards[shot].is_adopted]

    def count_shots_by_split(self) -> dict[str, int]:
        split_by_shot = self.split_assignment.split_by_shot
        counts = Counter(name for shot, name in split_by_shot.items() if self._is_usable(shot))
        return {name: counts[name] for name in SPLIT_NAMES}

    def sort_by_arrival(self, shots: Iterable[int]) -> list[int]:
        """Order shots as they were first listed."""
        requested_shots = set(shots)
        return [shot for shot in self.index.shards if shot in requested_shots]

    def read_native_shot(self, shot: int) -> Shot:
        """Return the stored shot at its native rate, with its labels."""
        if self.shot_reader is None:
            raise ValueError(f"the dataset in {self.directory} was opened without a shot_reader")
        self._record_access(shot)
        return self.shot_reader(shot)

    def __getitem__(self, shot: int) -> ResampledShot:
        # That module imports numba, which counting shots does not need.
        from fusion_core.preprocessing.resampling import ResampledShot

        self._record_access(shot)
        shard = self.index.shards[shot]
        values_path, counts_path = _get_shard_paths(self.directory, shot, shard.key)
        values = np.asarray(np.load(values_path, mmap_mode="r"))
        sample_counts = np.load(counts_path) if counts_path.exists() else None
        return ResampledShot(shot, shard.first_step, values, shard.outcome, sample_counts)

    def _record_access(self, shot: int) -> None:
        if shot not in self.index.shards and self.split_assignment.split_by_shot.get(shot) == TEST:
            raise DataError(f"shot {shot} is a test shot, which this stage must not read.")
        self.read_shots.add(shot)

    def _is_usable(self, shot: int) -> bool:
        shard = self.index.shards.get(shot)
        is_active = shot not in self.split_assignment.inactive_shots
        return shard is not None and not shard.error_message and is_active


def build_dataset(
    study_name: str,
    directory: Path,
    stores_directory: Path,
    selection: ShotSelection,
    preprocess_shot: Callable[[Shot], ResampledShot],
    fingerprint: str,
    config: ResamplingConfig | None = None,
) -> None:
    """Resample the new and changed shots. `fingerprint` identifies `preprocess_shot`."""
    index_path = directory / INDEX_FILE
    previous_shards = DatasetIndex.load(index_path).shards if index_path.exists() else {}
    remove_temporary_files(directory)

    def build_shard(shot: int) -> Shard:
        selected = selection.shots[shot]
        shard = _describe_shard(selected, fingerprint)
        paths = _get_shard_paths(directory, shot, shard.key)
        previous = previous_shards.get(shot)
        if previous and previous.key == shard.key and paths[0].exists():
            return shard.model_copy(update={"first_step": previous.first_step})
        try:
            resampled = preprocess_shot(selected.read_shot(stores_directory))
        except DataError as error:
            return shard.model_copy(update={"error_message": str(error)})
        _save_shard(resampled, *paths)
        return shard.model_copy(update={"first_step": resampled.first_step})

    shots = list(selection.shots)
    results = map_threaded(build_shard, shots, f"{study_name}: resampling")
    shards = dict(zip(shots, results, strict=True))
    remedy = config.model_dump(include={"hold_ms", "ignored_signals"}) if config else {}
    DatasetIndex(data_schema=selection.data_schema, shards=shards, **remedy).save(index_path)
    current_paths = {p for n in shards for p in _get_shard_paths(directory, n, shards[n].key)}
    for outdated_path in set(directory.glob("*.npy")) - current_paths:
        outdated_path.unlink()
    _report_omitted_shots(study_name, shards, previous_shards)


def _describe_shard(selected: SelectedShot, fingerprint: str) -> Shard:
    return Shard(
        key=hash_text(fingerprint, selected.digest, selected.label_hash),
        sampling_step_s=selected.sampling_step_s,
        outcome=selected.outcome,
        classes=selected.classes,
        label_hash=selected.label_hash,
        is_adopted=selected.adopted,
    )


def _save_shard(shot: ResampledShot, values_path: Path, counts_path: Path) -> None:
    """The values are written last, since their file marks the shard as complete."""
    if (counts := shot.sample_counts) is not None:
        with write_atomically(counts_path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, counts.astype(np.min_scalar_type(counts.max())))
    with write_atomically(values_path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, shot.values)


def _report_omitted_shots(
    study_name: str, shards: Mapping[int, Shard], previous_shards: Mapping[int, Shard]
) -> None:
    errors = {shot: shard.error_message for shot, shard in shards.items() if shard.error_message}
    if len(errors) == len(shards):
        message = Counter(errors.values()).most_common(1)[0][0]
        raise DataError(f"none of the {len(shards)} shots can be used. For example: {message}.")
    new_errors = [shot for shot in errors if previous_shards.get(shot) != shards[shot]]
    for shot in new_errors[:_MAX_WARNING_COUNT]:
        log.warning(f"{study_name} omits shot {shot}: {errors[shot]}.")


def _get_shard_paths(directory: Path, shot: int, key: str) -> tuple[Path, Path]:
    return directory / f"{shot}-{key[:12]}.npy", directory / f"{shot}-{key[:12]}.counts.npy"
