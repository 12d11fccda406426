"""Complete a store's index with labels, metadata and the quarantine."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path, PurePath

from fusion_core.config.device import DeviceConfig
from fusion_core.errors import format_truncated_list
from fusion_core.ingestion.labeling import collect_labels
from fusion_core.ingestion.magnitudes import find_magnitude_outliers
from fusion_core.ingestion.validation import find_record_errors
from fusion_core.shots.duplicates import DuplicateCache, StoredShot, find_stored_duplicates
from fusion_core.shots.manifest import ShotManifest
from fusion_core.shots.store import Conversion, StoreIndex


def build_index(
    index: StoreIndex,
    manifest: ShotManifest,
    device: DeviceConfig,
    previous: StoreIndex,
    store_directory: Path,
    cache: DuplicateCache,
) -> StoreIndex:
    """Return `index`, which has only conversions, with all that follows from them."""
    errors = find_record_errors(index.conversions, device.min_peak_current_a)
    records = _remove_shots(index.conversions, errors)
    magnitude_errors, magnitude_warnings = find_magnitude_outliers(records, device.table_schema)
    errors |= magnitude_errors
    records = _remove_shots(records, errors)
    labels = collect_labels(records, manifest, device, previous.detections, store_directory)
    errors |= labels.errors
    originals = _find_copies(_remove_shots(records, errors), manifest, store_directory, cache)
    for copy, original in originals.items():
        errors[copy] = f"the samples are a copy of shot {original}. Remove or exclude one of them"
    duplicate_pairs = {(min(pair), max(pair)) for pair in originals.items()}
    metadata = {s: record.metadata | manifest.metadata.get(s, {}) for s, record in records.items()}
    skipped_files = _shorten_paths(manifest.skipped_files, manifest)
    exclusions = manifest.excluded | device.exclude
    return StoreIndex(
        data_schema=index.data_schema,
        conversions=index.conversions,
        outcomes=labels.outcomes,
        detections=labels.detections,
        intervals=labels.intervals,
        elm_times=labels.elm_times,
        adopted={kind: tuple(sorted(shots)) for kind, shots in labels.adopted.items()},
        assisted={kind: tuple(sorted(shots)) for kind, shots in labels.assisted.items()},
        edited_shots=labels.edited_shots,
        metadata={shot: values for shot, values in metadata.items() if values},
        quarantine={str(s): errors[s] for s in sorted(errors)} | _list_file_errors(index, manifest),
        excluded={shot: reason for shot, reason in exclusions.items() if shot in manifest.shots},
        duplicate_pairs=tuple(sorted(duplicate_pairs.union(previous.duplicate_pairs))),
        skipped_files=skipped_files,
        warnings=(*_describe_skipped_files(skipped_files), *manifest.warnings, *magnitude_warnings),
    )


def _remove_shots(
    records: Mapping[int, Conversion], shots: Collection[int]
) -> dict[int, Conversion]:
    return {shot: record for shot, record in records.items() if shot not in shots}


def _find_copies(
    records: Mapping[int, Conversion],
    manifest: ShotManifest,
    store_directory: Path,
    cache: DuplicateCache,
) -> dict[int, int]:
    """Map each copy to the earliest shot of the same discharge that the source still offers."""
    shots = {n: StoredShot(store_directory, n, record.digest) for n, record in records.items()}
    groups = defaultdict(list)
    for copy, original in find_stored_duplicates(shots, cache).items():
        groups[original].append(copy)
    originals: dict[int, int] = {}
    for first_shot, later_shots in groups.items():
        group = [first_shot, *later_shots]
        kept_shot = min(group, key=lambda shot: manifest.shots[shot].is_withdrawn)
        originals |= {shot: kept_shot for shot in group if shot != kept_shot}
    return originals


def _list_file_errors(index: StoreIndex, manifest: ShotManifest) -> dict[str, str]:
    errors = {path: file.error_message for path, file in manifest.files.items()}
    named_errors = _shorten_paths({path: text for path, text in errors.items() if text}, manifest)
    for shot, record in index.conversions.items():
        if record.source_error and not manifest.shots[shot].is_withdrawn:
            locations = manifest.shots[shot].locations
            name = PurePath(locations[-1]).name if locations else "source"
            is_ambiguous = name in named_errors or name.isdigit()
            named_errors[f"{name} (shot {shot})" if is_ambiguous else name] = record.source_error
    return named_errors | manifest.table_errors


def _shorten_paths(values: Mapping[str, str], manifest: ShotManifest) -> dict[str, str]:
    """Key `values` by file name or, where files share a name, by the path below the source."""
    paths = [*manifest.files, *manifest.skipped_files]
    name_counts = Counter(PurePath(path).name for path in paths)
    root = os.path.commonpath([PurePath(path).parent for path in paths]) if values else ""
    shortened = {}
    for path, value in values.items():
        name = PurePath(path).name
        if name_counts[name] > 1:
            name = str(PurePath(path).relative_to(root))
        # A bare number is the key of a shot, and a shot's directory may be named so.
        shortened[f"{name}/" if name.isdigit() else name] = value
    return shortened


def _describe_skipped_files(skipped_files: Collection[str]) -> list[str]:
    if not skipped_files:
        return []
    noun = "file" if len(skipped_files) == 1 else "files"
    return [f"skipped {len(skipped_files)} {noun}: {format_truncated_list(skipped_files, 10)}."]
