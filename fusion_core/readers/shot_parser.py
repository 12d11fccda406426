"""The one path from a table of samples, in any format, to validated shots in SI units."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray
from fusion_core.config.device import DeviceConfig, DisruptionLabelConfig, TableSchema
from fusion_core.errors import DataError
from fusion_core.readers.base import NamedTable, Table, validate_rows
from fusion_core.readers.column_plan import (
    ColumnPlan,
    create_column_plan,
    get_shot_column,
)
from fusion_core.readers.grouping import concatenate_batches, group_rows_by_shot
from fusion_core.readers.registry import compute_plugin_fingerprint
from fusion_core.readers.time_order import find_time_order, restore_decimal_times
from fusion_core.shots.fill_values import mask_fill_values
from fusion_core.shots.label_columns import attach_column_labels
from fusion_core.shots.shot import Shot
from fusion_core.storage.hashing import hash_text

# Increment this when the same file would convert to different samples or labels.
CONVERTER_VERSION = 2
_TIME = "__time__"
_SHOT = "__shot__"
_PART = "__part__"
_SIGNAL_PREFIX = "__signal__"


def compute_conversion_fingerprint(device: DeviceConfig) -> str:
    """Return a hash of everything besides the file that determines the result of `read_shots`."""
    labels = device.disruptions
    configs = (
        device.table_schema,
        *(
            config.model_copy(update={"adopted": None}) if config and not config.file else None
            for config in (device.states, device.elms)
        ),
        DisruptionLabelConfig(**labels.model_dump(include={"column", "unit"}, exclude_unset=True))
        if labels and labels.shot_column
        else None,
    )
    # Defaults are omitted, so that a release that adds a setting converts nothing again.
    texts = [config.model_dump_json(exclude_defaults=True) if config else "" for config in configs]
    has_time_unit = "unit" in device.time.model_fields_set
    return hash_text(
        CONVERTER_VERSION,
        compute_plugin_fingerprint(),
        has_time_unit,
        *texts,
        *device.metadata.columns,
    )


def list_shot_numbers(named_table: NamedTable, schema: TableSchema) -> list[int]:
    """Return the shots in a table's shot column or name. Raise `DataError` if neither has any."""
    shot_column = get_shot_column(named_table, schema)
    if shot_column is None:
        if named_table.shot_number is None:
            raise DataError(named_table.name_error or "there is no shot column. Add one")
        return [named_table.shot_number]
    batches = named_table.table.read_batches([], shot_column=shot_column)
    numbers = pl.concat(rows[shot_column].unique() for rows in batches).drop_nulls().unique()
    if numbers.is_empty():
        raise DataError(f"column {shot_column} holds no shot number. Write the file again")
    return sorted(numbers)


def read_shots(
    named_table: NamedTable,
    schema: TableSchema,
    device: DeviceConfig | None = None,
    requested_shots: Collection[int] | None = None,
) -> Iterator[tuple[int | None, Shot | DataError]]:
    """Yield each shot's number, and the shot or its error. With `device`, labels are read too."""
    for shot_number, rows, plan in _read_shot_rows(named_table, schema, device, requested_shots):
        try:
            yield shot_number, _build_shot(shot_number, _convert_rows(rows, plan), plan, device)
        except DataError as error:
            yield shot_number, error


def read_joined_shots(
    named_tables: Iterable[NamedTable],
    schema: TableSchema,
    device: DeviceConfig | None,
    requested_shots: Collection[int],
) -> Iterator[tuple[int, Shot | DataError]]:
    """Yield each of `requested_shots` that has rows in the tables, joined, or its error."""
    errors: dict[int, DataError] = {}
    plans: dict[int, ColumnPlan] = {}

    def convert_parts() -> Iterator[pl.DataFrame]:
        for part_index, named_table in enumerate(named_tables):
            for number, rows, plan in _read_shot_rows(named_table, schema, device, requested_shots):
                assert number is not None
                plans[number] = plan
                try:
                    part_rows = _convert_rows(rows, plan)
                    yield part_rows.with_columns(**{_SHOT: number, _PART: part_index})
                except DataError as error:
                    errors[number] = error

    for shot_number, rows in group_rows_by_shot(convert_parts(), _SHOT, None):
        try:
            if shot_number not in errors:
                _validate_parts_agree(rows, shot_number)
                yield shot_number, _build_shot(shot_number, rows, plans[shot_number], device)
        except DataError as error:
            errors[shot_number] = error
    yield from errors.items()


def parse_samples(
    table: Table, schema: TableSchema, signal_names: Sequence[str]
) -> Iterator[tuple[list[int | None], FloatArray, FloatArray]]:
    """Yield each batch on arrival: shot numbers, times in seconds, and the signals in SI units."""
    if unknown_names := [name for name in signal_names if name not in schema.signals]:
        raise DataError(f"the device has no signal {unknown_names[0]}")
    plan = create_column_plan(NamedTable(table), schema)
    for batch in table.read_batches(plan.numeric_columns, shot_column=plan.shot_column):
        if len(rows := validate_rows(batch)):
            yield (
                rows[plan.shot_column].to_list() if plan.shot_column else [None] * len(rows),
                rows[schema.time.column].to_numpy() * plan.time_factor,
                np.transpose([plan.convert_signal(rows, name) for name in signal_names]),
            )


def _read_shot_rows(
    named_table: NamedTable,
    schema: TableSchema,
    device: DeviceConfig | None,
    requested_shots: Collection[int] | None,
) -> Iterator[tuple[int | None, pl.DataFrame, ColumnPlan]]:
    is_requested = requested_shots is None or named_table.shot_number in requested_shots
    if not is_requested and get_shot_column(named_table, schema) is None:
        return
    plan = create_column_plan(named_table, schema, device)
    batches = named_table.table.read_batches(
        plan.numeric_columns,
        plan.text_columns,
        label_columns=list(plan.label_factors),
        shot_column=plan.shot_column,
    )
    if plan.shot_column is None:
        yield named_table.shot_number, concatenate_batches(batches), plan
        return
    for shot_number, rows in group_rows_by_shot(batches, plan.shot_column, requested_shots):
        yield shot_number, rows, plan


def _convert_rows(rows: pl.DataFrame, plan: ColumnPlan) -> pl.DataFrame:
    """Return the time and signals in SI units, with the label and metadata columns."""
    rows = validate_rows(rows)
    if rows.is_empty():
        raise DataError("the table has no data rows. Write the file again")
    signal_columns = (rows[column] for column in plan.numeric_columns[1:])
    if all(column.null_count() == len(rows) for column in signal_columns):
        raise DataError("no signal has a value. Check the file and the signals' columns")
    time = restore_decimal_times(rows[plan.schema.time.column].to_numpy())
    return pl.DataFrame(
        {_TIME: time if plan.time_factor == 1 else time * plan.time_factor}
        | {_SIGNAL_PREFIX + name: plan.convert_signal(rows, name) for name in plan.schema.signals}
        | {column: rows[column] for column in plan.text_columns}
        | {c: rows[c].cast(pl.Float64) * factor for c, factor in plan.label_factors.items()}
    )


def _build_shot(
    shot_number: int | None, rows: pl.DataFrame, plan: ColumnPlan, device: DeviceConfig | None
) -> Shot:
    schema = plan.schema
    columns = (rows[_SIGNAL_PREFIX + name].to_numpy() for name in schema.signals)
    if (order := find_time_order(rows[_TIME].to_numpy(), columns)) is not None:
        rows = rows[order]
    time = rows[_TIME].to_numpy()
    _validate_duration(time, schema)
    signals = {name: rows[_SIGNAL_PREFIX + name].to_numpy() for name in schema.signals}
    shot = mask_fill_values(Shot(shot_number, time, signals, stated_units=plan.stated_units))
    return shot if device is None else attach_column_labels(shot, rows, device)


def _validate_parts_agree(rows: pl.DataFrame, shot_number: int) -> None:
    # Repeated times within one part are resolved as in any file.
    first_rows = rows.unique([_PART, _TIME], keep="first").drop(_PART)
    if conflict_count := first_rows.n_unique() - first_rows[_TIME].n_unique():
        raise DataError(
            f"the files of shot {shot_number} hold different values at {conflict_count:,} of the "
            "same times. Remove the outdated file"
        )


def _validate_duration(time: FloatArray, schema: TableSchema) -> None:
    if len(time) < 2:
        raise DataError(
            f"the shot has {len(time)} sample times, fewer than 2. Write the file again"
        )
    config = schema.time
    duration_s = time[-1] - time[0]
    if not config.shortest_s <= duration_s <= config.longest_s:
        raise DataError(
            f"the record lasts {duration_s:g} s, outside time.shortest_s to time.longest_s "
            f"({config.shortest_s:g} to {config.longest_s:g}). Check time.unit, which is "
            f"{config.unit}"
        )
