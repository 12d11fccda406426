"""Keep stored shots usable and intact when their source or the device's settings change.

`originals/<shot>.parquet` is the last conversion from the source, while `<shot>.parquet` is that
shot adapted to other settings. `superseded/` holds the shots that a revised source replaced.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.config.device import DeviceConfig
from fusion_core.errors import DataError
from fusion_core.physics.units import get_si_conversion
from fusion_core.shots.fill_values import mask_fill_values
from fusion_core.shots.label_columns import map_state_codes
from fusion_core.shots.parquet import ShotProvenance, read_shot, read_shot_header, write_shot
from fusion_core.shots.shot import UNLABELED, Shot
from fusion_core.storage.hashing import hash_text

# The key of a shot file that was adapted from `originals/`, and not converted from the source.
_ADAPTED_KEY = "adapted"


def create_provenance(device: DeviceConfig) -> ShotProvenance:
    """Return the part of a shot's provenance that depends on `device` alone."""
    columns = {key: config.shot_column for key, config in device.label_configs.items()}
    return ShotProvenance(
        table_schema=device.table_schema,
        classes=device.classes,
        state_codes=map_state_codes(device.states) if device.states else {},
        label_columns={key: column for key, column in columns.items() if column},
    )


@dataclass(frozen=True)
class OriginalShot:
    """The last conversion from the source of the shot that is stored at `path`."""

    path: Path
    shot: Shot
    key: str
    provenance: ShotProvenance
    is_moved: bool

    @classmethod
    def load(cls, path: Path, default_provenance: ShotProvenance) -> OriginalShot | None:
        """Return None if no readable shot is stored. Format 1 files have no provenance."""
        header = read_shot_header(path)
        if is_moved := header is not None and header.key == _ADAPTED_KEY:
            header = read_shot_header(_get_original_path(path))
        if header is None:
            return None
        try:
            shot = read_shot(_get_original_path(path) if is_moved else path)
        except DataError:
            return None
        return cls(path, shot, header.key, header.provenance or default_provenance, is_moved)

    def adapt_shot(self, target: ShotProvenance) -> Shot:
        """Return the shot as the settings `target` would read it. A new column is missing."""
        shot = self.shot
        stored_columns = self.provenance.label_columns
        kept_labels = {k for k, c in target.label_columns.items() if stored_columns.get(k, c) == c}
        stored_time = self.provenance.table_schema.time
        time_factor = self._get_factor(
            stored_time.column, stored_time.unit, target.table_schema.time.unit
        )
        has_elms = shot.elm_times is not None and "elms" in kept_labels
        adapted_shot = replace(
            shot,
            time=shot.time * time_factor,
            signals={
                name: self._adapt_signal(name, target) for name in target.table_schema.signals
            },
            states=self._adapt_states(target) if "states" in kept_labels else None,
            outcome=shot.outcome if "disruptions" in kept_labels else None,
            elm_times=np.asarray(shot.elm_times) * time_factor if has_elms else None,
        )
        return mask_fill_values(adapted_shot)

    def store_adapted_shot(self, target: ShotProvenance) -> Shot:
        """Store the result of `adapt_shot` at `path`, keeping the original."""
        shot = self.adapt_shot(target)
        if _are_shots_equal(shot, self.shot):
            if self.is_moved:
                _get_original_path(self.path).replace(self.path)
            return shot
        if not self.is_moved:
            write_shot(self.shot, _get_original_path(self.path), self.key, self.provenance)
        write_shot(shot, self.path, _ADAPTED_KEY)
        return shot

    def store_as_superseded(self) -> Path:
        name = f"{self.path.stem}-{hash_text(self.key)[:12]}.parquet"
        path = self.path.parent / "superseded" / name
        write_shot(self.shot, path, self.key, self.provenance)
        return path

    def remove_moved_file(self) -> None:
        _get_original_path(self.path).unlink(missing_ok=True)

    def _adapt_signal(self, name: str, target: ShotProvenance) -> FloatArray:
        config = target.table_schema.signals[name]
        stored_schema = self.provenance.table_schema
        for stored_name, column in stored_schema.columns.items():
            is_same_column = column.casefold() == target.table_schema.columns[name].casefold()
            if is_same_column and stored_name in self.shot.signals:
                stored_unit = stored_schema.signals[stored_name].unit
                factor = self._get_factor(column, stored_unit, config.unit)
                return self.shot.signals[stored_name] * factor
        return np.full(len(self.shot.time), np.nan, np.float32)

    def _get_factor(self, column: str, stored_unit: str, unit: str) -> float:
        """A unit that the source file stated was applied, whatever the settings said."""
        if column in self.provenance.stated_units:
            return 1.0
        return get_si_conversion(unit)[0] / get_si_conversion(stored_unit)[0]

    def _adapt_states(self, target: ShotProvenance) -> IntArray | None:
        if self.shot.states is None:
            return None
        # The extra last entry is the one that UNLABELED (-1) selects.
        new_indices = np.full(len(self.provenance.classes) + 1, UNLABELED, np.int8)
        for index, name in enumerate(self.provenance.classes):
            codes = [code for code, i in self.provenance.state_codes.items() if i == index]
            targets = {target.state_codes.get(code, UNLABELED) for code in codes}
            if len(targets) == 1:
                new_indices[index] = targets.pop()
            elif not codes and name in target.classes:
                new_indices[index] = target.classes.index(name)
        return new_indices[np.minimum(self.shot.states, len(new_indices) - 1)]


def is_sample_subset(shot: Shot, other_shot: Shot) -> bool:
    """Return whether `other_shot` has each time of `shot`, with no different value."""
    rows = np.searchsorted(other_shot.time, shot.time).clip(max=len(other_shot.time) - 1)
    if not np.array_equal(other_shot.time[rows], shot.time):
        return False
    for name, values in shot.signals.items():
        other_values = other_shot.signals[name][rows]
        is_shared = np.isfinite(values) & np.isfinite(other_values)
        if not np.allclose(values[is_shared], other_values[is_shared], rtol=1e-6, atol=0):
            return False
    return True


def count_values(shot: Shot) -> dict[str, int]:
    return {name: int(np.isfinite(values).sum()) for name, values in shot.signals.items()}


def _get_original_path(path: Path) -> Path:
    return path.parent / "originals" / path.name


def _are_shots_equal(first: Shot, second: Shot) -> bool:
    def list_arrays(shot: Shot) -> list[FloatArray]:
        labels = [np.nan if array is None else array for array in (shot.states, shot.elm_times)]
        return [shot.time, *shot.signals.values(), *map(np.asarray, labels)]

    if list(first.signals) != list(second.signals) or first.outcome != second.outcome:
        return False
    pairs = zip(list_arrays(first), list_arrays(second), strict=True)
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
