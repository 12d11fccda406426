"""Bring a device's shot store up to date with its manifest."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fusion_core.config.device import DeviceConfig
from fusion_core.errors import DataError, format_truncated_list
from fusion_core.ingestion.indexing import build_index
from fusion_core.ingestion.lookup import group_by_location
from fusion_core.ingestion.retention import create_provenance
from fusion_core.ingestion.shot_converter import ConversionRequest, ShotConverter, get_withdrawn_key
from fusion_core.parallel import ParallelMap, map_threaded
from fusion_core.progress import log
from fusion_core.shots.duplicates import DuplicateCache
from fusion_core.shots.manifest import ShotManifest
from fusion_core.shots.store import INDEX_FILE, Conversion, DataSchema, StoreIndex, get_shot_path
from fusion_core.sources.registry import SOURCES, open_source
from fusion_core.storage.atomic import remove_temporary_files
from fusion_core.storage.hashing import hash_text

# Raise this when the same shot would get another header or index record.
_RECORD_VERSION = 2
_MAX_LOGGED_REASON_COUNT = 10


def ingest_shots(
    device_name: str,
    device: DeviceConfig,
    manifest: ShotManifest,
    store_directory: Path,
    mirror_directory: Path,
    parallel_map: ParallelMap = map_threaded,
) -> StoreIndex:
    """Convert the shots that are new, revised or read with other settings. None is deleted."""
    source = open_source(device, mirror_directory)
    schema = DataSchema(
        table_schema=device.table_schema, classes=device.classes, simulated=device.simulated
    )
    index_path = store_directory / INDEX_FILE
    previous = (
        StoreIndex.load(index_path) if index_path.exists() else StoreIndex(data_schema=schema)
    )
    for directory in (store_directory, *store_directory.glob("*/")):
        remove_temporary_files(directory)

    fingerprint = source.compute_fingerprint() + SOURCES.compute_fingerprint(device.source.kind)
    requests = _create_requests(device, manifest, previous, fingerprint)
    outdated_shots = {
        shot
        for shot, request in requests.items()
        if not _is_current(previous.conversions.get(shot), request, store_directory, shot)
    }
    conversions = {s: c for s, c in previous.conversions.items() if s not in outdated_shots}
    if len(conversions) < len(previous.conversions):
        # A kill from here on must not leave a record that describes a replaced file.
        previous.model_copy(update={"conversions": conversions}).save(index_path)

    converter = ShotConverter(source, store_directory, create_provenance(device), device.simulated)
    groups = group_by_location(manifest, sorted(outdated_shots))
    batches = [{shot: requests[shot] for shot in group} for group in groups]
    cache = DuplicateCache.load([store_directory])
    for batch in parallel_map(converter.convert_shots, batches, f"{device_name}: converting shots"):
        conversions |= {shot: result.record for shot, result in batch.items()}
        cache.signatures |= {r.digest: s for r, s in batch.values() if s is not None}
    index = StoreIndex(data_schema=schema, conversions={s: conversions[s] for s in requests})
    index = build_index(index, manifest, device, previous, store_directory, cache)
    cache.save(store_directory)
    index.save(index_path)
    _log_changes(device_name, index, previous)
    _validate_usable_shots(index)
    converted_count = sum(not conversions[shot].error_message for shot in outdated_shots)
    _log_summary(device_name, index, converted_count)
    return index


def _create_requests(
    device: DeviceConfig, manifest: ShotManifest, previous: StoreIndex, fingerprint: str
) -> dict[int, ConversionRequest]:
    """Return a request for each shot that is not excluded, in order of arrival."""
    provenance = create_provenance(device)
    previous_provenance = provenance.model_copy(
        update={
            "table_schema": previous.data_schema.table_schema,
            "classes": previous.data_schema.classes,
            "state_codes": {},
        }
    )
    stored_shots = {s for s, record in previous.conversions.items() if not record.error_message}
    return {
        shot: ConversionRequest(
            entry,
            hash_text(_RECORD_VERSION, fingerprint, entry.revision),
            previous_provenance if shot in stored_shots else provenance,
        )
        for shot, entry in manifest.shots.items()
        if shot not in device.exclude and shot not in manifest.excluded
    }


def _is_current(
    record: Conversion | None, request: ConversionRequest, store_directory: Path, shot: int
) -> bool:
    if record is None:
        return False
    is_withdrawn = request.entry.is_withdrawn and record.key == get_withdrawn_key(request.key)
    if record.key != request.key and not is_withdrawn:
        return False
    path = get_shot_path(store_directory, shot)
    return bool(record.error_message) or (path.exists() and path.stat().st_size == record.size)


def _validate_usable_shots(index: StoreIndex) -> None:
    if index.usable_shots:
        return
    if not index.quarantine:
        raise DataError("no usable shots. All are excluded.")
    ((reason, count),) = Counter(index.quarantine.values()).most_common(1)
    raise DataError(
        f"no usable shots. Of {len(index.quarantine)} quarantined, {count} because {reason}."
    )


def _log_changes(device_name: str, index: StoreIndex, previous: StoreIndex) -> None:
    names_by_reason: Mapping[str, list[str]] = defaultdict(list)
    for name, reason in index.quarantine.items():
        if previous.quarantine.get(name) != reason:
            names_by_reason[reason].append(name)
    for reason, names in list(names_by_reason.items())[:_MAX_LOGGED_REASON_COUNT]:
        noun = "shot" if names[0].isdigit() else "file"
        log.warning(f"{device_name} {noun} {format_truncated_list(names)} quarantined: {reason}.")
    for warning in index.warnings:
        if warning not in previous.warnings:
            log.warning(f"{device_name}: {warning}")


def _log_summary(device_name: str, index: StoreIndex, converted_count: int) -> None:
    records = index.usable_shots.values()
    duration, step = np.median([(record.end - record.start, record.step) for record in records], 0)
    log.info(
        f"{device_name}: {converted_count} converted, {len(records)} usable, "
        f"{len(index.quarantine)} in quarantine. A typical record lasts {duration:.3g} s, at "
        f"{1e-3 / step:.4g} kHz."
    )
