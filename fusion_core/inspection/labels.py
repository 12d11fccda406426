"""Inference of a device's label settings."""

import re
from typing import Any

import numpy as np

from fusion_core.inspection.columns import find_state_column, list_codes
from fusion_core.inspection.sampling import DatasetSample
from fusion_core.inspection.source_layout import find_disruption_time_column, find_elm_time_column
from fusion_core.inspection.time_unit import TIME_UNITS, find_stated_time_unit
from fusion_core.physics.units import get_si_conversion
from fusion_core.readers.base import Table
from fusion_core.readers.column_names import normalize_quantity_name
from fusion_core.readers.registry import list_suffixes, open_table
from fusion_core.readers.shot_numbers import find_shot_column
from fusion_core.shots.categories import normalize_category
from fusion_core.sources.file_client import FileClient

_COUNTDOWN_NAME = re.compile(r"(time|t)_?(until|to)_?disrupt.*|ttd")
_ELM_MARKER_NAME = re.compile(r"(is_)?elms?(_?(label|marker|marked|flag))?")
_STATE_NAME = re.compile(r"state|class|label|type|mode|regime")


def propose_labels(sample: DatasetSample, time_unit: str, client: FileClient) -> dict[str, Any]:
    """Return the `disruptions`, `states` and `elms` settings that the files support."""
    labels = {
        "disruptions": _propose_disruptions(sample, time_unit, client),
        "states": _propose_states(sample, time_unit, client),
        "elms": _propose_elms(sample, time_unit, client),
    }
    return {key: settings for key, settings in labels.items() if settings}


def _propose_disruptions(
    sample: DatasetSample, time_unit: str, client: FileClient
) -> dict[str, Any] | None:
    if location := sample.layout.label_files.get("disruptions"):
        table = _open_label_tables(location, None, client)[0]
        column = find_disruption_time_column(table.column_names) or "t_disrupt"
        settings = {"file": location, "unit": _infer_label_unit(table, column, sample, time_unit)}
        return settings | ({} if column == "t_disrupt" else {"column": column})
    names = sample.list_columns()
    countdowns = (n for n in names if _COUNTDOWN_NAME.fullmatch(normalize_quantity_name(n)))
    if name := next(countdowns, None) or find_disruption_time_column(names):
        return {"column": name, "unit": find_stated_time_unit(sample.get_unit(name)) or time_unit}
    return None


def _propose_states(
    sample: DatasetSample, time_unit: str, client: FileClient
) -> dict[str, Any] | None:
    settings: dict[str, Any]
    if location := sample.layout.label_files.get("states"):
        tables = _open_label_tables(location, "start", client)
        reserved = ("start", "end", normalize_quantity_name(find_shot_column(tables[0]) or ""), "")
        names = [n for n in tables[0].column_names if normalize_quantity_name(n) not in reserved]
        if not names:
            return None
        column = next((name for name in names if _STATE_NAME.search(name.casefold())), names[-1])
        cells = (c for t in tables for c in t.read_columns([], [column])[column].drop_nulls())
        codes = sorted(set(map(normalize_category, cells)))
        unit = _infer_label_unit(tables[0], "end", sample, time_unit)
        settings = {"file": location, "unit": unit, "column": column}
    elif state_column := find_state_column(sample):
        codes = list_codes(sample, state_column)
        settings = {"column": state_column}
    else:
        return None
    classes = {code: _create_class_name(code) for code in codes}
    return settings | {"classes": classes} if 2 <= len(classes) <= 32 else None


def _propose_elms(
    sample: DatasetSample, time_unit: str, client: FileClient
) -> dict[str, Any] | None:
    if location := sample.layout.label_files.get("elms"):
        table = _open_label_tables(location, None, client)[0]
        column = str(find_elm_time_column(table.column_names))
        unit = _infer_label_unit(table, column, sample, time_unit)
        return {"file": location, "column": column, "unit": unit}
    for name in sample.list_columns():
        is_named_marker = _ELM_MARKER_NAME.fullmatch(normalize_quantity_name(name))
        if is_named_marker and list_codes(sample, name) == ["0", "1"]:
            return {"column": name}
    return None


def _open_label_tables(location: str, key_column: str | None, client: FileClient) -> list[Table]:
    files = client.list_matching_files(location, list_suffixes())
    return [open_table(client.get_local_path(file), key_column) for file in files]


def _infer_label_unit(table: Table, column: str, sample: DatasetSample, time_unit: str) -> str:
    """Return the stated unit, or the one that puts the label times nearest the records' ends."""
    if stated := find_stated_time_unit(table.get_unit(column)):
        return stated
    times = table.read_rows([column])[column].to_numpy()
    end_time = np.median([shot[sample.time_column][-1] for shot in sample.shots])
    if not (times > 0).any() or end_time <= 0:
        return time_unit
    ratio = np.median(times[times > 0]) / (end_time * get_si_conversion(time_unit).factor)
    return min(TIME_UNITS, key=lambda unit: abs(np.log(2 * ratio * get_si_conversion(unit).factor)))


def _create_class_name(code: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", code.replace("-", "minus_") if code[:1] == "-" else code)[:56]
    return name if name[:1].isalpha() else f"state_{name}"
