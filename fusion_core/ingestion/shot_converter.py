"""Convert shots from a source into the store, without losing a shot that is already there."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from fusion_core.arrays import Array
from fusion_core.errors import DataError
from fusion_core.ingestion.retention import OriginalShot, count_values, is_sample_subset
from fusion_core.ingestion.summary import summarize_shot
from fusion_core.progress import log
from fusion_core.shots.duplicates import is_duplicate_pair
from fusion_core.shots.manifest import ManifestEntry
from fusion_core.shots.parquet import ShotProvenance, read_conversion_key, read_shot, write_shot
from fusion_core.shots.shot import Shot
from fusion_core.shots.signature import compute_signature
from fusion_core.shots.store import Conversion, get_shot_path
from fusion_core.sources.base import Source
from fusion_core.sources.multipart import is_multipart
from fusion_core.sources.retry import UnavailableError


class ConversionRequest(NamedTuple):
    """`stored_provenance` describes the stored shot if its file, of format 1, does not."""

    entry: ManifestEntry
    key: str
    stored_provenance: ShotProvenance

    @property
    def source_name(self) -> str:
        return PurePath(self.entry.location.partition("?")[0]).name


class ConversionResult(NamedTuple):
    """The signature is computed while the shot is in memory. A shot with an error has none."""

    record: Conversion
    signature: Array | None = None


def get_withdrawn_key(key: str) -> str:
    """Return the key of a shot that was kept in place of a source that no longer exists."""
    return f"{key}-withdrawn"


@dataclass(frozen=True)
class ShotConverter:
    source: Source[Any]
    store_directory: Path
    provenance: ShotProvenance
    is_simulated: bool

    def convert_shots(
        self, requests: Mapping[int, ConversionRequest]
    ) -> dict[int, ConversionResult]:
        """Convert shots that have the same source files."""
        conversions = {}
        for number, request in requests.items():
            # The file may be current although the index is not: after a kill or an undone change.
            path = get_shot_path(self.store_directory, number)
            # The header does not hold the `source_error` that a shot in several files may have.
            is_single_table = not is_multipart(request.entry.revision)
            if is_single_table and read_conversion_key(path) == request.key:
                conversions[number] = self._create_result(read_shot(path), path, request.key)
        entries = {n: request.entry for n, request in requests.items() if n not in conversions}
        for number, result in self.source.read_shots(entries) if entries else ():
            request = requests[number]
            path = get_shot_path(self.store_directory, number)
            original = None
            if not self.is_simulated:
                original = OriginalShot.load(path, request.stored_provenance)
            if isinstance(result, Shot):
                conversions[number] = self._store_shot(result, path, request, original)
            else:
                conversions[number] = self._handle_error(result, request, original)
        return conversions

    def _store_shot(
        self, shot: Shot, path: Path, request: ConversionRequest, original: OriginalShot | None
    ) -> ConversionResult:
        if original and original.provenance.revision != request.entry.revision:
            stored_shot = original.adapt_shot(self.provenance)
            if reason := _find_reason_to_keep(stored_shot, shot, original, request):
                return self._keep_original(original, request.key, reason)
            if _loses_values(stored_shot, shot):
                superseded_path = original.store_as_superseded()
                log.warning(
                    f"shot {path.stem} was revised at its source. The earlier version is kept "
                    f"as {superseded_path}."
                )
        provenance = self.provenance.model_copy(
            update={
                "source_name": request.source_name,
                "revision": request.entry.revision,
                "stated_units": shot.stated_units,
            }
        )
        write_shot(shot, path, request.key, provenance)
        if original:
            original.remove_moved_file()
        return self._create_result(shot, path, request.key)

    def _handle_error(
        self, error: DataError, request: ConversionRequest, original: OriginalShot | None
    ) -> ConversionResult:
        if isinstance(error, UnavailableError):
            # An empty key has the shot tried again, even if its revision stays the same.
            key = get_withdrawn_key(request.key) if request.entry.is_withdrawn else ""
            if original:
                return self._keep_original(original, key, "")
            return ConversionResult(Conversion(key="", error_message=str(error)))
        is_revised = original and original.provenance.revision not in ("", request.entry.revision)
        if original and is_revised and request.entry.location:
            return self._keep_original(original, request.key, str(error))
        return ConversionResult(Conversion(key=request.key, error_message=str(error)))

    def _keep_original(
        self, original: OriginalShot, key: str, source_error: str
    ) -> ConversionResult:
        shot = original.store_adapted_shot(self.provenance)
        if not any(count_values(shot).values()):
            message = "the source cannot be read, and the stored shot has none of these signals"
            return ConversionResult(Conversion(key=key, error_message=source_error or message))
        if source_error:
            source_error += (
                f". Stored shot {original.path.stem} stays in use. To replace it with this file, "
                f"delete {original.path.name} from the device's directory in data/shots"
            )
        return self._create_result(replace(shot, source_error=source_error), original.path, key)

    def _create_result(self, shot: Shot, path: Path, key: str) -> ConversionResult:
        record = summarize_shot(shot, path, key, len(self.provenance.classes))
        return ConversionResult(record, compute_signature(shot))


def _find_reason_to_keep(
    stored_shot: Shot, shot: Shot, original: OriginalShot, request: ConversionRequest
) -> str:
    """Return why `shot` is not a revision of `stored_shot`, or "" if it is."""
    is_subset = is_sample_subset(shot, stored_shot)
    if is_subset and len(shot.time) < len(stored_shot.time):
        return (
            f"the source is truncated: it has {len(shot.time):,} of the {len(stored_shot.time):,} "
            "stored samples"
        )
    stored_name = original.provenance.source_name
    is_other_file = stored_name and PurePath(stored_name).stem != PurePath(request.source_name).stem
    is_unrelated = is_other_file and not (is_subset or is_sample_subset(stored_shot, shot))
    if is_unrelated and not is_duplicate_pair(shot, stored_shot):
        return f"the file holds another discharge than {stored_name} did under the same number"
    return ""


def _loses_values(stored_shot: Shot, shot: Shot) -> bool:
    value_counts = count_values(shot)
    has_fewer_values = any(value_counts[n] < c for n, c in count_values(stored_shot).items())
    return has_fewer_values or not is_sample_subset(stored_shot, shot)
