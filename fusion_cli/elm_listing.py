"""The implementation of `fusion elms`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from fusion_cli.output import TABLE_SUFFIXES, validate_suffix, write_table
from fusion_cli.prediction_inputs import ShotInputs
from fusion_core.config.device import TableSchema
from fusion_core.elm.definitions import load_builtin_definitions
from fusion_core.elm.events.tables import ENERGY_SIGNAL, create_elm_table
from fusion_core.errors import DataError, UsageError, format_suggestion, format_truncated_list
from fusion_core.progress import log, track_progress
from fusion_core.readers.shot_loading import (
    add_shot_column,
    predict_each_shot,
)
from fusion_core.shots.shot import Shot
from pipelines.workspace.paths import Workspace


def list_elms(
    device_name: str,
    patterns: Sequence[str],
    shot_ranges: str,
    signal_name: str | None,
    output_path: Path | None,
) -> int:
    """Write the ELMs of every readable shot. Return 1 if a shot is refused."""
    if not patterns and not shot_ranges:
        raise UsageError("give the files to search for ELMs, or --shots.")
    validate_suffix("--out", output_path, TABLE_SUFFIXES)
    source = ShotInputs.from_device(Workspace.find_enclosing(), device_name)
    dalpha_name = _select_dalpha_signal(source.schema, signal_name)
    source = replace(source, schema=_restrict_schema(source.schema, dalpha_name))
    locations = source.expand_paths(patterns)
    if output_path and output_path.resolve() in {Path(path).resolve() for path in locations}:
        raise UsageError(f"--out {output_path} is one of the input files. Choose another name.")
    inputs = {location: source.read_shots(location) for location in locations}
    if shot_ranges:
        inputs[device_name] = source.look_up_shots(shot_ranges)

    def create_table(shot: Shot) -> pl.DataFrame:
        return add_shot_column(shot.number, create_elm_table(shot, dalpha_name))

    tables = []
    has_refusal = False
    for location, shots in track_progress(inputs.items(), "detecting ELMs"):
        for result in predict_each_shot(location, shots, create_table):
            if isinstance(result, DataError):
                log.error(str(result))
                has_refusal = True
            else:
                tables.append(result)
    if tables:
        log.info(f"{sum(map(len, tables)):,} ELMs in {len(tables):,} shot(s)")
        write_table(pl.concat(tables), output_path)
    return int(has_refusal)


def _select_dalpha_signal(schema: TableSchema, requested_name: str | None) -> str:
    if requested_name is not None:
        if requested_name not in schema.signals:
            suggestion = format_suggestion(requested_name, schema.signals)
            raise UsageError(f"--signal: the device has no signal {requested_name}. {suggestion}")
        return requested_name
    definitions = load_builtin_definitions()
    signals_by_spelling = {name.lower().replace("_", ""): name for name in schema.signals}
    for name in definitions.roles[definitions.burst_role]:
        if signal_name := signals_by_spelling.get(name.replace("_", "")):
            return signal_name
    raise UsageError(
        "the device has no signal named d_alpha. Select the D-alpha signal with --signal, from: "
        f"{format_truncated_list(schema.signals, 20)}."
    )


def _restrict_schema(schema: TableSchema, dalpha_name: str) -> TableSchema:
    """Require only D-alpha, so that a file without the device's other signals is still read."""
    signals = {dalpha_name: schema.signals[dalpha_name]}
    if energy := schema.signals.get(ENERGY_SIGNAL):
        signals.setdefault(ENERGY_SIGNAL, energy.model_copy(update={"optional": True}))
    return schema.model_copy(update={"signals": signals})
