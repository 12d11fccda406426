"""The implementation of `fusion predict`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from fusion_cli.commands.predict_stream import predict_pipe
from fusion_cli.output import TABLE_SUFFIXES, validate_suffix, write_table
from fusion_cli.prediction_inputs import open_prediction_source
from fusion_core.config.source import parse_shot_ranges
from fusion_core.config.study import LabelKind
from fusion_core.errors import DataError, UsageError
from fusion_core.metrics.estimates import get_data_kind
from fusion_core.models.base import Model
from fusion_core.progress import log, track_progress
from fusion_core.readers.shot_loading import ShotReadResult, add_shot_column, predict_each_shot
from fusion_core.shots.shot import Shot
from fusion_core.task_registry import get_task

_MAX_PLOT_COUNT = 30
_EVENT_TABLES = ("intervals", "elms")


def predict_inputs(
    study: str,
    paths: list[str],
    shots: list[str] | None,
    device: str | None,
    explain: bool,
    causal: bool,
    **output_paths: Path | None,
) -> int:
    """`output_paths` are `out`, `plot`, `intervals` and `elms`. Return 1 if a shot is refused."""
    shot_ranges = ",".join(shots or ())
    is_pipe = "-" in paths
    if is_pipe and (len(paths) > 1 or shot_ranges or explain or any(output_paths.values())):
        raise UsageError("- reads a pipe and writes to stdout. It takes no other input or output.")
    _validate_inputs(paths, shot_ranges)
    with TemporaryDirectory() as mirror_directory:
        source = open_prediction_source(study, device, Path(mirror_directory))
        if source.model.metadata.data_schema.simulated:
            log.warning(f"{study} was trained on simulated shots.")
        if is_pipe:
            return predict_pipe(source.model, source.inputs.schema)
        locations = source.inputs.expand_paths(paths)
        _validate_outputs(source.model, locations, output_paths)
        results = _PredictionResults(source.model, causal, explain, output_paths)
        for location in track_progress(locations, "predicting"):
            results.add_shots(location, source.inputs.read_shots(location))
        if shot_ranges:
            results.add_shots(source.inputs.device_name, source.inputs.look_up_shots(shot_ranges))
    results.write_tables()
    results.write_plots(study, source.model_name)
    return int(results.has_refusal)


@dataclass
class _PredictionResults:
    """`tables` are keyed like `output_paths`. `notices` are the errors and input warnings."""

    model: Model
    causal: bool
    explain: bool
    output_paths: Mapping[str, Path | None]
    tables: dict[str, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    charts: list[Any] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    has_refusal: bool = False

    def add_shots(self, location: str, shots: Iterable[ShotReadResult]) -> None:
        for result in predict_each_shot(location, shots, lambda s: self._add_shot(location, s)):
            if isinstance(result, DataError):
                self.has_refusal = True
                self.notices.append(str(result))
                log.error(str(result))

    def write_tables(self) -> None:
        for name, tables in self.tables.items():
            # The rows go to stdout only if no file at all is requested.
            if self.output_paths[name] or not any(self.output_paths.values()):
                write_table(pl.concat(tables), self.output_paths[name])

    def write_plots(self, study: str, model_name: str) -> None:
        if not (path := self.output_paths["plot"]) or not self.charts:
            return
        from fusion_core.reporting.html import Section, write_page

        data_kind = get_data_kind(self.model.metadata.data_schema.simulated)
        counts = f"{len(self.charts)} of {len(self.tables['out'])} shots"
        section = Section(
            title=f"{model_name}, trained on {data_kind} shots",
            notices=tuple(self.notices),
            shots=self.charts,
            shots_note=f"{counts} are plotted.",
        )
        write_page(path, f"Predictions of {study}", [section])
        log.info(f"plotted {counts} in {path}")

    def _add_shot(self, location: str, shot: Shot) -> None:
        prediction = self.model.predict_shot(shot, self.causal, self.explain)
        for warning in prediction.warnings:
            subject = location if shot.number is None else f"shot {shot.number}"
            self.notices.append(f"{subject}: {warning}.")
            log.warning(self.notices[-1])
        tables = {"out": prediction.table}
        for name in filter(self.output_paths.get, _EVENT_TABLES):
            tables[name] = self.model.predict_event_table(name, shot, prediction.table)
        if self.output_paths["plot"] and len(self.charts) < _MAX_PLOT_COUNT:
            task = get_task(self.model.metadata.task)
            self.charts.append(task.plot_shot(self.model, prediction.resampled, causal=self.causal))
        for name, table in tables.items():
            self.tables[name].append(add_shot_column(shot.number, table))


def _validate_inputs(paths: Sequence[str], shot_ranges: str) -> None:
    if not paths and not shot_ranges:
        raise UsageError("give the files to predict on, - for a pipe, or --shots.")
    try:
        parse_shot_ranges(shot_ranges or "0", lambda: 0)
    except DataError as error:
        raise UsageError(f"--shots: {error}.") from error


def _validate_outputs(
    model: Model, locations: Sequence[str], output_paths: Mapping[str, Path | None]
) -> None:
    has_states = get_task(model.metadata.task).label_kind == LabelKind.STATE
    if not has_states and any(map(output_paths.get, _EVENT_TABLES)):
        raise UsageError("--intervals and --elms are for ELM studies.")
    uses = {Path(location).resolve(): "one of the input files" for location in locations}
    for name, path in output_paths.items():
        option = f"--{name}"
        validate_suffix(option, path, (".html",) if name == "plot" else TABLE_SUFFIXES)
        if path and (use := uses.setdefault(path.resolve(), option)) != option:
            raise UsageError(f"{option} {path} is {use}. Choose another name.")
