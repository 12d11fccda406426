"""The `files` and `folders` sources: tables of one shot or many, or a directory for each shot."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath

from fusion_core.config.device import DeviceConfig
from fusion_core.config.secrets import redact_urls
from fusion_core.config.source import FileSourceConfig
from fusion_core.errors import DataError, format_truncated_list
from fusion_core.parallel import map_threaded
from fusion_core.readers.registry import list_suffixes, read_tables
from fusion_core.readers.shot_parser import list_shot_numbers, read_shots
from fusion_core.shots.manifest import ManifestEntry, ManifestFile, ShotManifest
from fusion_core.sources.base import ShotReadResult, Source
from fusion_core.sources.file_client import FileClient
from fusion_core.sources.local_files import (
    compute_revision,
    find_unfinished_paths,
    list_contents,
    list_shot_directories,
)
from fusion_core.sources.multipart import combine_revisions, is_multipart, read_multipart_shots
from fusion_core.sources.retry import UnavailableError, is_remote
from fusion_core.storage.hashing import hash_text

_UNFINISHED_MESSAGE = "the file is still being written, and is read when that ends"
# Notes and spreadsheets with these suffixes are common beside shots.
_AMBIGUOUS_SUFFIXES = (".txt", ".dat", ".xlsx")


class FileSource(Source[FileSourceConfig]):
    config_type = FileSourceConfig

    def discover_shots(self, previous: ShotManifest) -> ShotManifest:
        try:
            paths, skipped_paths = _list_source_files(self.device, self.config.path, self.client)
            files = self._scan_files([redact_urls(path) for path in paths], previous)
        except DataError as error:
            return previous.add_error(f"{error}.")
        skipped_files = {redact_urls(path): "no reader has this suffix" for path in skipped_paths}
        if not files:
            names = format_truncated_list(PurePath(path).name for path in skipped_files)
            hint = f"No reader has the suffix of {names}." if names else "Check source.path."
            path = redact_urls(self.config.path)
            return previous.add_error(f"no shots are found at {path}. {hint}")
        if any(file.shots for file in files.values()):
            for path in [path for path, file in files.items() if _is_note(path, file)]:
                skipped_files[path] = files.pop(path).error_message
        shots = _update_entries(previous.shots, files)
        return previous.model_copy(
            update={"shots": shots, "files": files, "skipped_files": skipped_files}
        )

    def read_shots(self, entries: Mapping[int, ManifestEntry]) -> Iterator[ShotReadResult]:
        locations = next(iter(entries.values())).locations
        name = ", ".join(PurePath(location).name for location in locations)
        pending = dict(entries)
        error: DataError = UnavailableError(
            f"{name} has changed since it was listed. `fusion ingest` lists it again"
        )
        try:
            paths = {location: self.client.get_local_path(location) for location in locations}
            for path in paths.values():
                path.stat()
            for number, result in self._read_files(paths, entries):
                if pending.pop(number, None):
                    yield number, result
        except FileNotFoundError:
            error = UnavailableError(f"{name} no longer exists. Restore it, or exclude the shot")
        except PermissionError as read_error:
            error = UnavailableError(f"{name} cannot be read ({read_error.strerror})")
        except DataError as read_error:
            error = read_error
        for number in pending:
            yield number, error

    def _read_files(
        self, paths: Mapping[str, Path], entries: Mapping[int, ManifestEntry]
    ) -> Iterator[ShotReadResult]:
        revisions = {n: e.revision for n, e in entries.items() if not is_multipart(e.revision)}
        if revisions:
            yield from self._read_file(*next(iter(paths.items())), revisions)
        if multipart_shots := entries.keys() - revisions.keys():
            yield from read_multipart_shots(paths, multipart_shots, self.device)

    def _read_file(
        self, location: str, path: Path, revisions: Mapping[int, str]
    ) -> Iterator[ShotReadResult]:
        """Yield the shots whose table still has the revision that was listed."""
        schema = self.device.table_schema
        shots_by_revision = defaultdict(set)
        for number, revision in revisions.items():
            shots_by_revision[revision].add(number)
        file_revision = "" if path.suffix.lower() == ".zip" else compute_revision(path)
        if file_revision and file_revision not in shots_by_revision:
            return
        is_requested = shots_by_revision.__contains__
        for table in read_tables(
            path, schema.time.column, location=_get_url(location), is_requested=is_requested
        ):
            numbers = shots_by_revision.get(table.revision or file_revision, set())
            try:
                for shot_number, result in read_shots(table, schema, self.device, numbers):
                    if shot_number is not None:
                        yield shot_number, result
            except DataError as error:
                for number in numbers.intersection(list_shot_numbers(table, schema)):
                    yield number, error

    def _scan_files(self, locations: list[str], previous: ShotManifest) -> dict[str, ManifestFile]:
        local_paths = [location for location in locations if not is_remote(location)]
        unfinished_paths = find_unfinished_paths(local_paths, self.config.settle_s)
        fingerprint = self.compute_fingerprint()

        def scan_file(location: str) -> ManifestFile:
            if location in unfinished_paths:
                return ManifestFile(error_message=_UNFINISHED_MESSAGE)
            if Path(location).is_symlink() and not Path(location).exists():
                target = Path(location).readlink()
                message = f"the symbolic link is dangling: {target} does not exist"
                return ManifestFile(error_message=message)
            return self._scan_file(location, previous.files.get(location), fingerprint)

        files = map_threaded(scan_file, locations, "listing shots in files")
        return dict(zip(locations, files, strict=True))

    def _scan_file(
        self, location: str, previous: ManifestFile | None, fingerprint: str
    ) -> ManifestFile:
        try:
            token = self._get_change_token(location, fingerprint)
            if previous and previous.change_token == token and not previous.error_message:
                return previous
            shots, error_message = self._list_shots(location)
            if self._get_change_token(location, fingerprint) != token:
                return ManifestFile(error_message=_UNFINISHED_MESSAGE)
        except UnavailableError as error:
            if is_remote(location):
                raise
            return ManifestFile(error_message=str(error))
        except OSError as error:
            cause = error.strerror or "it no longer exists"
            return ManifestFile(error_message=f"the file cannot be read ({cause})")
        except DataError as error:
            return ManifestFile(error_message=str(error))
        return ManifestFile(change_token=token, shots=shots, error_message=error_message)

    def _list_shots(self, location: str) -> tuple[dict[int, str], str]:
        """Return the revision of each shot in a file, and the first error of any of its tables."""
        schema = self.device.table_schema
        path = self.client.get_local_path(location)
        file_revision = compute_revision(path)
        revisions = defaultdict(list)
        errors = []
        for table in read_tables(path, schema.time.column, location=_get_url(location)):
            try:
                for number in list_shot_numbers(table, schema):
                    revisions[number].append(table.revision or file_revision)
            except DataError as error:
                errors.append(str(error))
        if not revisions and not errors:
            errors.append("the file holds no table of samples")
        shots = {number: combine_revisions(parts) for number, parts in revisions.items()}
        return shots, errors[0] if errors else ""

    def _get_change_token(self, location: str, fingerprint: str) -> str:
        files = [location] if is_remote(location) else map(str, list_contents(Path(location)))
        return hash_text(fingerprint, *map(self.client.get_change_token, files))


def list_shot_paths(device: DeviceConfig, pattern: str, client: FileClient) -> list[str]:
    """Return the files or shot directories at `pattern`, without the device's auxiliary tables."""
    return _list_source_files(device, pattern, client)[0]


def _list_source_files(
    device: DeviceConfig, pattern: str, client: FileClient
) -> tuple[list[str], list[str]]:
    if device.source.kind == "folders":
        return list_shot_directories(pattern), []

    def resolve_path(path: str) -> str:
        return redact_urls(path) if is_remote(path) else str(Path(path).resolve())

    suffixes = list_suffixes()
    auxiliary_paths = {
        resolve_path(path)
        for table_pattern in device.auxiliary_files
        for path in client.list_matching_files(table_pattern, suffixes)
    }
    paths, skipped_paths = client.list_files(pattern, suffixes)
    return (
        [path for path in paths if resolve_path(path) not in auxiliary_paths],
        [path for path in skipped_paths if resolve_path(path) not in auxiliary_paths],
    )


def _get_url(location: str) -> str | None:
    return location if is_remote(location) else None


def _is_note(path: str, file: ManifestFile) -> bool:
    name = PurePath(path).name.lower()
    has_number = any(character.isdigit() for character in name)
    return not file.shots and not has_number and name.endswith(_AMBIGUOUS_SUFFIXES)


def _update_entries(
    previous: Mapping[int, ManifestEntry], files: Mapping[str, ManifestFile]
) -> dict[int, ManifestEntry]:
    """Point each shot at the files that hold it, with those that it was already read from first."""
    shot_locations = defaultdict(list)
    for location, file in files.items():
        for shot in file.shots:
            shot_locations[shot].append(location)
    entries = dict(previous)
    for shot in dict.fromkeys((*previous, *shot_locations)):
        known_locations = previous[shot].locations if shot in previous else ()
        if any(location in files and not files[location].shots for location in known_locations):
            # One of the shot's files is unreadable for now, which withdraws nothing.
            continue
        if shot not in shot_locations:
            entries[shot] = previous[shot].model_copy(update={"is_withdrawn": True})
            continue
        locations = [location for location in known_locations if location in shot_locations[shot]]
        by_revision: dict[str, str] = {}
        for location in (*locations, *shot_locations[shot]):
            by_revision.setdefault(files[location].shots[shot], location)
        location, *extra_locations = by_revision.values()
        entries[shot] = ManifestEntry(
            revision=combine_revisions(list(by_revision)),
            location=location,
            extra_locations=tuple(extra_locations),
        )
    return entries
