"""The columns that a device reads from one table, and their conversion to SI units."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray
from fusion_core.config.base import Config
from fusion_core.config.device import DeviceConfig, SignalConfig, TableSchema
from fusion_core.errors import DataError
from fusion_core.physics.signals import SIGNAL_SI_UNITS
from fusion_core.physics.units import find_unit, get_si_conversion, resolve_unit
from fusion_core.readers.base import NamedTable, Table
from fusion_core.readers.shot_numbers import find_shot_column

# NetCDF's fill value (9.97e36), SCPI's overflow (9.9e37) and IMAS's empty value (-9e40) are larger.
_MAX_MAGNITUDE = 9.9e36


@dataclass(frozen=True)
class ColumnPlan:
    """Factors convert to SI. `signal_factors` has the signals that the table holds."""

    schema: TableSchema
    shot_column: str | None
    time_factor: float
    signal_factors: dict[str, float]
    stated_units: dict[str, str]
    text_columns: list[str] = field(default_factory=list)
    label_factors: dict[str, float] = field(default_factory=dict)

    @property
    def numeric_columns(self) -> list[str]:
        columns = self.schema.columns
        return [self.schema.time.column, *(columns[name] for name in self.signal_factors)]

    def convert_signal(self, rows: pl.DataFrame, name: str) -> FloatArray:
        """Return signal `name` in SI units. A missing sample is the signal's `missing`, or NaN."""
        signal = self.schema.signals[name]
        if name not in self.signal_factors:
            return np.full(len(rows), get_missing_value(signal), np.float32)
        factor = self.signal_factors[name]
        values = rows[signal.column or name].to_numpy()
        max_magnitude = _MAX_MAGNITUDE / max(factor, 1)
        is_complete = values.min() > -max_magnitude and values.max() < max_magnitude
        converted = values if factor == 1 else np.multiply(values, factor, dtype=np.float64)
        if is_complete:
            return converted
        return np.where(np.abs(values) < max_magnitude, converted, get_missing_value(signal))


def create_column_plan(
    named_table: NamedTable, schema: TableSchema, device: DeviceConfig | None = None
) -> ColumnPlan:
    """Resolve columns and units. Raise `DataError` if a stated unit contradicts `schema`."""
    table = named_table.table
    columns = {
        name: column
        for name, column in schema.columns.items()
        if not schema.signals[name].optional or column in table
    }
    time_column = schema.time.column
    units = {column: table.get_unit(column) for column in columns.values()}
    units[time_column] = table.get_time_unit(time_column, list(columns.values()))
    time_factor = _resolve_time_unit(
        units[time_column], schema.time, column=time_column, key="time.unit"
    )
    signal_factors = {
        name: _resolve_signal_unit(units[column], column, name, schema.signals[name])
        for name, column in columns.items()
    }
    shot_column = get_shot_column(named_table, schema)
    stated_units = {column: unit for column, unit in units.items() if unit and find_unit(unit)}
    plan = ColumnPlan(schema, shot_column, time_factor, signal_factors, stated_units)
    return plan if device is None else _add_label_columns(plan, table, device)


def _add_label_columns(plan: ColumnPlan, table: Table, device: DeviceConfig) -> ColumnPlan:
    text_columns = [c for c in (*device.label_columns, *device.metadata.columns) if c in table]
    label_factors = {}
    if (labels := device.disruptions) and (column := labels.shot_column) and column in table:
        factor = _resolve_time_unit(
            table.get_unit(column), labels, column=column, key="disruptions.unit"
        )
        label_factors[column] = factor / labels.seconds_per_unit
    return replace(plan, text_columns=text_columns, label_factors=label_factors)


def get_shot_column(named_table: NamedTable, schema: TableSchema) -> str | None:
    """Return the configured shot column, or the column of the table that is named like one."""
    column = schema.shot or find_shot_column(named_table.table)
    # In a file that is named after its shot, a column `pulse` may be a laser's trigger.
    may_be_signal = not schema.shot and re.fullmatch("(?i)pulse|discharge", column or "")
    return None if may_be_signal and named_table.shot_number is not None else column


def get_missing_value(signal: SignalConfig) -> float:
    """Return the value, in SI units, that replaces a missing sample of `signal`."""
    factor = get_si_conversion(signal.unit).factor
    return np.nan if signal.missing is None else signal.missing * factor


def _resolve_time_unit(stated: str, config: Config, *, column: str, key: str) -> float:
    """The default of `config.unit`, seconds, yields to a stated unit."""
    configured: str = config.unit  # type: ignore[attr-defined]
    stated_unit = find_unit(stated)
    if stated_unit and stated_unit.si_name == "s" and "unit" not in config.model_fields_set:
        return stated_unit.factor
    return resolve_unit(stated, configured, column=column, key=key)


def _resolve_signal_unit(stated: str, column: str, name: str, signal: SignalConfig) -> float:
    stated_unit = find_unit(stated) if stated and not signal.unit else None
    expected = SIGNAL_SI_UNITS.get(name)
    if expected and stated_unit and stated_unit.si_name not in ("", expected):
        raise DataError(
            f"the file states unit {stated} for column {column}, but signal {name} is measured "
            f"in {expected}. Correct signals.{name}.column, or set signals.{name}.unit"
        )
    return resolve_unit(stated, signal.unit, column=column, key=f"signals.{name}.unit")
