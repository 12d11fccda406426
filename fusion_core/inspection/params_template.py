"""Rendering of a dataset sample as a complete params.yaml, with its statistics in comments."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from fusion_core.errors import DataError, format_truncated_list
from fusion_core.inspection.columns import ColumnSummary, summarize_columns
from fusion_core.inspection.labels import propose_labels
from fusion_core.inspection.sampling import DatasetSample
from fusion_core.inspection.signal_names import assign_signal_names
from fusion_core.inspection.time_unit import (
    compute_typical_span,
    find_stated_time_unit,
    infer_time_unit,
)
from fusion_core.physics.units import Unit, find_unit, get_si_conversion, resolve_unit
from fusion_core.sources.file_client import FileClient

_GRID_STEPS_MS = (0.001, 0.01, 0.1, 1, 2, 5, 10, 20, 50, 100, 1000)
_STUDIES = {"disruptions": ("disruption", "alarm"), "states": ("elm", "states")}


def propose_params(
    sample: DatasetSample, device_name: str, client: FileClient, time_unit: str | None = None
) -> str:
    """Return a params.yaml for `sample`. `time_unit` is needed only if the times are ambiguous."""
    columns = summarize_columns(sample)
    inputs = {column.name: column for column in columns if not column.exclusion_reason}
    if not inputs:
        raise DataError(f"no column at {sample.layout.path} looks like a signal.")
    signal_columns = assign_signal_names(list(inputs))
    stated = sample.get_unit(sample.time_column)
    resolve_unit(stated, time_unit or "", column=sample.time_column, key="--time-unit")
    stated_units = sorted(
        filter(None, map(find_stated_time_unit, sample.units[sample.time_column]))
    )
    time_unit = time_unit or next(iter(stated_units), None)
    time_unit = time_unit or infer_time_unit(sample, signal_columns.get("ip"))
    seconds_per_unit = get_si_conversion(time_unit).factor
    labels = propose_labels(sample, time_unit, client)
    device = {
        "source": {"kind": sample.layout.kind, "path": sample.layout.path},
        # Without a unit in params.yaml, each file's own applies.
        "time": {"column": sample.time_column} | ({} if stated_units[1:] else {"unit": time_unit}),
        "signals": {name: _propose_signal(sample, inputs[c]) for name, c in signal_columns.items()},
    }
    params: dict[str, Any] = {"devices": {device_name: device | labels}}
    dt_ms = _select_grid_step(sample, list(inputs.values()), seconds_per_unit)
    for task, study in (_STUDIES[key] for key in labels if key in _STUDIES):
        params[task] = {f"{device_name}-{study}": {"device": device_name, "dt_ms": dt_ms}}
    comments = [
        *_describe_dataset(sample, time_unit),
        *_tabulate_columns(sample, columns, seconds_per_unit),
        *_list_remarks(sample, labels),
    ]
    return "".join(map(_format_comment, comments)) + _dump_yaml(params)


def _propose_signal(sample: DatasetSample, column: ColumnSummary) -> dict[str, Any]:
    signal: dict[str, Any] = {"column": column.name}
    unit = sample.get_unit(column.name)
    if find_unit(unit) not in (None, Unit(1.0, "")):
        signal["unit"] = unit
    if not column.is_in_every_shot:
        signal["optional"] = True
    return signal


def _select_grid_step(
    sample: DatasetSample, inputs: Sequence[ColumnSummary], seconds_per_unit: float
) -> float:
    # The median step, never the finest: if that differs by class, it leaks the label.
    step_s = float(np.nanmedian([column.step for column in inputs])) * seconds_per_unit
    duration_s = compute_typical_span(sample) * seconds_per_unit
    min_step_ms = 0.99e3 * max(step_s, min(duration_s / 5000, 1e-3))
    return next((step for step in _GRID_STEPS_MS if step >= min_step_ms), _GRID_STEPS_MS[-1])


def _describe_dataset(sample: DatasetSample, time_unit: str) -> Iterator[str]:
    shot_numbers = sorted(set().union(*sample.shot_numbers.values()))
    duration_s = compute_typical_span(sample) * get_si_conversion(time_unit).factor
    yield (
        f"Opened {len(sample.shot_numbers)} of {len(sample.layout.locations)} {sample.layout.kind}."
        f" Numbered shots in them: {len(shot_numbers)} ({format_truncated_list(shot_numbers)})."
    )
    yield (
        f"Time is column {sample.time_column}, in {time_unit}. A typical record lasts "
        f"{duration_s:.3g} s."
    )


def _tabulate_columns(
    sample: DatasetSample, columns: Sequence[ColumnSummary], seconds_per_unit: float
) -> Iterator[str]:
    width = max(len("column"), *(len(column.name) for column in columns))
    yield ""
    yield f"{'column':{width}}  missing  rate, kHz  longest gap, ms  (in {len(sample.shots)} shots)"
    for column in columns:
        rate_khz = 1e-3 / (column.step * seconds_per_unit) if column.step else np.nan
        gap_ms = 1e3 * seconds_per_unit * column.longest_gap
        reason = column.exclusion_reason
        yield (
            f"{column.name:{width}}  {column.missing_fraction:7.0%}  {rate_khz:9.4g}  "
            f"{gap_ms:15.4g}  {f'EXCLUDED: {reason}' if reason else column.quality_flag}"
        )
    yield ""


def _list_remarks(sample: DatasetSample, labels: dict[str, Any]) -> Iterator[str]:
    yield from (f"Not read: {name}: {error}." for name, error in sample.errors.items())
    if skipped_files := sample.layout.skipped_files:
        names = format_truncated_list(Path(file).name for file in skipped_files)
        yield f"Skipped {len(skipped_files)} files in no supported format: {names}."
    if "states" in labels:
        yield "Name the classes (built in: l_mode, small_elm, type_iii, large_elm), and move any"
        yield "code that means unlabeled to states.unlabelled."
    if not labels:
        yield "No labels were found, so there is no study. Add disruptions or states to the device."


def _format_comment(line: str) -> str:
    """A line break in a column name must not end the comment."""
    text = "".join(character if character.isprintable() else " " for character in line)
    return f"# {text}".rstrip() + "\n"


def _dump_yaml(params: dict[str, Any]) -> str:
    yaml = YAML(typ="safe")
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 1000
    output = io.StringIO()
    yaml.dump(params, output)
    return output.getvalue()
