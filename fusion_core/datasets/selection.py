"""A study's shots: the labeled shots of its devices that match its `where`."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from fusion_core.config.study import LabelKind, SelectionConfig
from fusion_core.datasets.conditions import matches_conditions
from fusion_core.errors import DataError, format_suggestion
from fusion_core.shots.categories import normalize_category
from fusion_core.shots.shot import Outcome, Shot, StateInterval, apply_labels
from fusion_core.shots.store import DataSchema, StoreIndex, get_shot_path
from fusion_core.storage.documents import Document, Record
from fusion_core.storage.hashing import hash_text

# Two devices may use the same shot number, so a study adds n times this for its n-th other device.
DEVICE_OFFSET = 10**12
_MIN_SHOTS_PER_OUTCOME = 4
_MIN_STATE_SHOT_COUNT = 3


class SelectedShot(Record):
    """What a study's stages know about a stored shot without opening it."""

    device: str
    number: int
    digest: str
    duration_s: float = Field(alias="duration")
    sampling_step_s: float = Field(alias="step")
    finest_step_s: float = Field(alias="finest_step")
    adopted: bool = False
    outcome: Outcome | None = None
    intervals: tuple[StateInterval, ...] = ()
    elm_times: tuple[float, ...] | None = None
    state_counts: tuple[int, ...] = ()

    @classmethod
    def from_store(cls, device: str, index: StoreIndex, shot: int, label_kind: LabelKind) -> Self:
        conversion = index.conversions[shot]
        has_states = label_kind == LabelKind.STATE
        return cls(
            device=device,
            number=shot,
            digest=conversion.digest,
            duration_s=conversion.end - conversion.start,
            sampling_step_s=conversion.step,
            finest_step_s=conversion.finest_step,
            adopted=shot in index.adopted.get(label_kind, ()),
            outcome=None if has_states else index.outcomes.get(shot),
            intervals=index.intervals.get(shot, ()) if has_states else (),
            elm_times=index.elm_times.get(shot) if has_states else None,
            state_counts=index.count_state_samples(shot) if has_states else (),
        )

    @property
    def classes(self) -> tuple[int, ...]:
        """The labels that occur in the shot: 0 for normal and 1 for disruptive, or its states."""
        if self.outcome:
            return (int(self.outcome.disruptive),)
        return tuple(state for state, count in enumerate(self.state_counts) if count)

    @property
    def label_hash(self) -> str:
        disruption_time_s = self.outcome.t_disrupt if self.outcome else None
        return hash_text(disruption_time_s, self.intervals, self.elm_times, self.state_counts)[:12]

    def read_shot(self, stores_directory: Path) -> Shot:
        """Open the stored shot, and add the labels that come from tables."""
        # `fusion status` imports this module, and does not need polars.
        from fusion_core.shots.parquet import read_shot

        shot = read_shot(get_shot_path(stores_directory / self.device, self.number))
        return apply_labels(
            shot, outcome=self.outcome, intervals=self.intervals, elm_times=self.elm_times
        )


class ShotSelection(Document):
    """`shots` are in order of arrival, device by device. `data_schema` has the shared signals."""

    format: int = 2
    data_schema: DataSchema = Field(alias="origin")
    shots: dict[int, SelectedShot] = Field(alias="members")

    @classmethod
    def from_stores(
        cls, stores: Mapping[str, StoreIndex], config: SelectionConfig, label_kind: LabelKind
    ) -> Self:
        _validate_metadata_keys(stores, config)
        shots = {}
        for device_index, device in enumerate(config.device_names):
            index = stores[device]
            for shot in filter(index.usable_shots.__contains__, index.conversions):
                if not index.is_labeled(shot, label_kind):
                    continue
                if not matches_conditions(config.where, index.metadata.get(shot, {})):
                    continue
                if len(stores) > 1 and not 0 <= shot < DEVICE_OFFSET:
                    raise DataError(
                        f"shot {shot} of {device}: a study of several devices needs shot numbers "
                        f"from 0 to {DEVICE_OFFSET:,}."
                    )
                selected = SelectedShot.from_store(device, index, shot, label_kind)
                # Adopted shots only train, and the test device must not.
                if not (selected.adopted and device == config.test_on):
                    shots[device_index * DEVICE_OFFSET + shot] = selected
        schemas = [stores[device].data_schema for device in config.device_names]
        return cls(data_schema=_intersect_schemas(schemas), shots=shots)

    @property
    def adopted(self) -> tuple[int, ...]:
        return tuple(shot for shot, selected in self.shots.items() if selected.adopted)

    def exclude_shots(self, shots: Collection[int]) -> Self:
        remaining = {shot: selected for shot, selected in self.shots.items() if shot not in shots}
        return self.model_copy(update={"shots": remaining})

    def list_device_shots(self, device: str | None) -> tuple[int, ...]:
        return tuple(shot for shot, selected in self.shots.items() if selected.device == device)

    def read_shot(self, stores_directory: Path, shot: int) -> Shot:
        """Open a shot under its number in the study, which includes any device offset."""
        return replace(self.shots[shot].read_shot(stores_directory), number=shot)

    def find_copies(
        self, stores_directory: Path, preferred_shots: Collection[int] = ()
    ) -> dict[int, int]:
        """Map each copy to its original, which is one of `preferred_shots` where possible."""
        from fusion_core.shots.duplicates import StoredShot, find_stored_duplicates

        ordered = sorted(self.shots.items(), key=lambda item: item[0] not in preferred_shots)
        return find_stored_duplicates(
            {n: StoredShot(stores_directory / s.device, s.number, s.digest) for n, s in ordered}
        )

    def compute_strata(self, label_kind: LabelKind) -> dict[int, str]:
        """Return the stratum of each shot that is not adopted. Raise if there are too few."""
        labeled = self.exclude_shots(set(self.adopted))
        if label_kind == LabelKind.EVENT:
            return labeled._stratify_by_outcome()
        return labeled._stratify_by_rarest_state()

    def _stratify_by_outcome(self) -> dict[int, str]:
        strata = {
            shot: "disruptive" if selected.classes == (1,) else "normal"
            for shot, selected in self.shots.items()
        }
        counts = Counter(strata.values())
        if min(counts["disruptive"], counts["normal"]) < _MIN_SHOTS_PER_OUTCOME:
            cause = "one class only" if len(counts) == 1 else "too few shots to split"
            raise DataError(
                f"{cause}: {counts['disruptive']} shots are labeled disruptive and "
                f"{counts['normal']} normal, and {_MIN_SHOTS_PER_OUTCOME} of each are required. "
                "Add shots, or check the device's disruption labels."
            )
        return strata

    def _stratify_by_rarest_state(self) -> dict[int, str]:
        if len(self.shots) < _MIN_STATE_SHOT_COUNT:
            raise DataError(
                f"too few shots to split: {len(self.shots)} shots have state labels, and "
                f"{_MIN_STATE_SHOT_COUNT} are required. Add shots, or check the device's states."
            )
        class_names = self.data_schema.classes
        sample_counts = np.array([selected.state_counts for selected in self.shots.values()])
        class_totals = sample_counts.sum(0)
        if np.count_nonzero(class_totals) < 2:
            raise DataError(
                f"one class only: every labeled sample is {class_names[class_totals.argmax()]}. "
                "Add shots with other states, or check the device's states."
            )
        states_by_rarity = np.lexsort((class_totals, (sample_counts > 0).sum(0)))
        return {
            shot: class_names[next(state for state in states_by_rarity if counts[state])]
            for shot, counts in zip(self.shots, sample_counts, strict=True)
        }


@dataclass
class SelectionReader:
    """Reads a study's shots by number. The selection is loaded on first use."""

    selection_path: Path
    stores_directory: Path

    @cached_property
    def selection(self) -> ShotSelection:
        return ShotSelection.load(self.selection_path)

    def __call__(self, shot: int) -> Shot:
        return self.selection.read_shot(self.stores_directory, shot)


def _validate_metadata_keys(stores: Mapping[str, StoreIndex], config: SelectionConfig) -> None:
    for device, index in stores.items():
        valid_keys = {key for metadata in index.metadata.values() for key in metadata}
        for key in config.where:
            if normalize_category(key) not in valid_keys:
                raise DataError(
                    f"where: no shot of {device} has the metadata {key}. "
                    f"{format_suggestion(key, sorted(valid_keys))}"
                )


def _intersect_schemas(schemas: Sequence[DataSchema]) -> DataSchema:
    table_schema = schemas[0].table_schema
    shared_signals = {
        name: signal
        for name, signal in table_schema.signals.items()
        if all(name in schema.table_schema.signals for schema in schemas)
    }
    return schemas[0].model_copy(
        update={
            "table_schema": table_schema.model_copy(update={"signals": shared_signals}),
            "simulated": any(schema.simulated for schema in schemas),
        }
    )
