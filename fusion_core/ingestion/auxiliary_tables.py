"""Read all of a device's tables about shots into its manifest. One bad table stops no other."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from fusion_core.config.device import DeviceConfig
from fusion_core.config.secrets import redact_urls
from fusion_core.errors import DataError, format_truncated_list
from fusion_core.ingestion import label_tables
from fusion_core.ingestion.label_tables import TableContent
from fusion_core.readers.registry import list_suffixes
from fusion_core.shots.manifest import ShotManifest
from fusion_core.sources.file_client import FileClient


class _TableSet(NamedTuple):
    """The tables at `pattern`. `merge` combines what several of them say of one shot."""

    pattern: str | None
    read: Callable[[Path], TableContent[Any]]
    merge: Callable[[Sequence[Any]], Any]


@dataclass
class _Findings:
    """The content of a `_TableSet`, with errors by shot and by file."""

    values: dict[int, Any] = field(default_factory=dict)
    shot_errors: dict[int, str] = field(default_factory=dict)
    file_errors: dict[str, str] = field(default_factory=dict)
    shots_by_file: dict[str, set[int]] = field(default_factory=dict)


def read_auxiliary_tables(
    manifest: ShotManifest, device: DeviceConfig, client: FileClient
) -> ShotManifest:
    """Return `manifest` with the tables' content. An unreadable table's last content is kept."""
    previous_errors = manifest.label_errors
    manifest = manifest.model_copy(update={"label_errors": {}, "table_errors": {}, "warnings": ()})
    for field_name, table_set in _list_table_sets(device):
        findings = _read_table_set(table_set, client, may_be_empty=field_name == "excluded")
        previous_values = getattr(manifest, field_name)
        # Without its exclusions, a run would use shots that it must not.
        is_unusable = not findings.shots_by_file or field_name == "excluded"
        if findings.file_errors and is_unusable:
            message = "{}: {}.".format(*findings.file_errors.popitem())
            if not previous_values:
                raise DataError(message)
            manifest = manifest.add_error(f"{message} The table's last content stays in use.")
            findings = _Findings(previous_values, previous_errors.get(field_name, {}))
        elif findings.file_errors:
            findings.values = previous_values | findings.values
        manifest = _add_findings(manifest, field_name, findings)
    return manifest


def _list_table_sets(device: DeviceConfig) -> Iterator[tuple[str, _TableSet]]:
    """Yield each manifest field that comes from tables, with those tables."""

    def bind_reader(reader: Callable[..., TableContent[Any]], **arguments: Any) -> Any:
        return partial(reader, shot_column=device.table_schema.shot, **arguments)

    disruptions = device.disruptions
    read = bind_reader(label_tables.read_outcomes, config=disruptions)
    yield "outcomes", _TableSet(disruptions.file if disruptions else None, read, _merge_outcomes)
    pattern = disruptions.adopted if disruptions else None
    yield "adopted_outcomes", _TableSet(pattern, read, _merge_outcomes)
    states = device.states
    read = bind_reader(label_tables.read_intervals, config=states)
    yield "intervals", _TableSet(states.file if states else None, read, _merge_intervals)
    yield "adopted_intervals", _TableSet(states.adopted if states else None, read, _merge_intervals)
    read = bind_reader(label_tables.read_elm_times, config=device.elms)
    yield "elm_times", _TableSet(device.elms.file if device.elms else None, read, _merge_times)
    read = bind_reader(label_tables.read_exclusions)
    yield "excluded", _TableSet(device.exclude_file, read, "; ".join)
    read = bind_reader(label_tables.read_metadata)
    yield "metadata", _TableSet(device.metadata.file, read, _merge_metadata)


def _read_table_set(table_set: _TableSet, client: FileClient, *, may_be_empty: bool) -> _Findings:
    findings = _Findings()
    if table_set.pattern is None:
        return findings
    try:
        urls = client.list_matching_files(table_set.pattern, list_suffixes()) or [table_set.pattern]
    except DataError as error:
        return _Findings(file_errors={redact_urls(table_set.pattern): str(error)})
    values_by_shot = defaultdict(list)
    for url in urls:
        name = redact_urls(url)
        try:
            content = _read_table(table_set, client, url, may_be_empty=may_be_empty)
        except DataError as error:
            findings.file_errors[name] = str(error)
            continue
        findings.shots_by_file[name] = {*content.values, *content.errors}
        for shot, message in content.errors.items():
            findings.shot_errors[shot] = f"{PurePath(name).name}: {message}"
        for shot, value in content.values.items():
            values_by_shot[shot].append(value)
    for shot in values_by_shot.keys() - findings.shot_errors.keys():
        try:
            findings.values[shot] = table_set.merge(values_by_shot[shot])
        except DataError as error:
            names = [PurePath(n).name for n, s in findings.shots_by_file.items() if shot in s]
            findings.shot_errors[shot] = f"{format_truncated_list(names)}: {error}. Correct one"
    return findings


def _read_table(
    table_set: _TableSet, client: FileClient, url: str, *, may_be_empty: bool
) -> TableContent[Any]:
    try:
        content = table_set.read(client.get_local_path(url, force_download=True))
    except FileNotFoundError as error:
        raise DataError("the file does not exist. Check the path") from error
    if not (content.values or content.errors or may_be_empty):
        raise DataError("the table has no rows")
    return content


def _add_findings(manifest: ShotManifest, field_name: str, findings: _Findings) -> ShotManifest:
    warnings = list(manifest.warnings)
    unmatched_files = [n for n, s in findings.shots_by_file.items() if s - manifest.shots.keys()]
    if unmatched_files and field_name not in ("excluded", "metadata"):
        shots = set().union(*findings.shots_by_file.values())
        unmatched_shots = sorted(shots - manifest.shots.keys())
        warnings.append(
            f"{format_truncated_list(unmatched_files)}: the labels of {len(unmatched_shots)} of "
            f"{len(shots)} shots match no shot of the source "
            f"({format_truncated_list(unmatched_shots)}). Check the shot column or the file name."
        )
    label_errors = dict(manifest.label_errors)
    if findings.shot_errors:
        label_errors[field_name] = dict(sorted(findings.shot_errors.items()))
    values = {s: v for s, v in sorted(findings.values.items()) if s not in findings.shot_errors}
    return manifest.model_copy(
        update={
            field_name: values,
            "label_errors": label_errors,
            "table_errors": manifest.table_errors | findings.file_errors,
            "warnings": tuple(warnings),
        }
    )


def _merge_outcomes(outcomes: Sequence[Any]) -> Any:
    if len({outcome.t_disrupt for outcome in outcomes}) > 1:
        raise DataError("the tables give different disruption times")
    return outcomes[0]


def _merge_intervals(interval_lists: Sequence[Any]) -> Any:
    return label_tables.sort_intervals(chain.from_iterable(interval_lists))


def _merge_times(time_lists: Sequence[Sequence[float]]) -> tuple[float, ...]:
    return tuple(sorted(set(chain.from_iterable(time_lists))))


def _merge_metadata(rows: Sequence[dict[str, str]]) -> dict[str, str]:
    merged = {key: value for row in rows for key, value in row.items()}
    if any(merged[key] != value for row in rows for key, value in row.items()):
        raise DataError("the tables give different metadata")
    return merged
