"""What archives share: which shots to request, the mirror, late files and outages."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import ClassVar

from fusion_core.config.secrets import redact_urls
from fusion_core.config.source import ArchiveSourceConfig, parse_shot_ranges
from fusion_core.errors import DataError, format_truncated_list
from fusion_core.physics.units import resolve_unit
from fusion_core.progress import log, track_progress
from fusion_core.readers.base import NamedTable
from fusion_core.readers.shot_parser import read_shots
from fusion_core.readers.time_series import TimeSeries, TimeSeriesTable
from fusion_core.readers.zarr_store import StatedSeries
from fusion_core.shots.manifest import ManifestEntry, ShotManifest
from fusion_core.shots.shot import Shot
from fusion_core.sources.archives.cache import ShotCache
from fusion_core.sources.base import ShotReadResult, Source
from fusion_core.sources.retry import UnavailableError
from fusion_core.storage.hashing import hash_text

_MAX_CONSECUTIVE_OUTAGE_COUNT = 3
# An absent item is requested in this many discoveries, and then at doubling intervals.
_INITIAL_REQUEST_COUNT = 4


class ArchiveSource[ConfigT: ArchiveSourceConfig](Source[ConfigT]):
    """A server's items are the device's columns, unless `derive_signals` computes those."""

    config_type: ClassVar[type[ArchiveSourceConfig]] = ArchiveSourceConfig

    @abstractmethod
    def get_latest_shot_number(self) -> int:
        """Return the number that `latest` in `source.shots` stands for."""

    @abstractmethod
    def fetch_signal(self, shot: int, item: str) -> TimeSeries | StatedSeries | None:
        """Return None if the server lacks `item`.

        Raise `UnavailableError` for an outage, and `DataError` if the item is unreadable.
        """

    def list_item_groups(self) -> list[list[str]]:
        """Return the items to request. A later group is requested if an earlier item exists."""
        return [[*self.device.table_schema.columns.values(), *self.device.label_columns]]

    def describe_item(self, item: str) -> str:
        """Return a text with all the settings that determine what `fetch_signal` returns."""
        return item

    def derive_signals(self, series: dict[str, TimeSeries]) -> dict[str, TimeSeries]:
        return series

    def discover_shots(self, previous: ShotManifest) -> ShotManifest:
        try:
            numbers = parse_shot_ranges(
                self.config.shots, self.get_latest_shot_number, previous.shots
            )
        except DataError as error:
            return previous.add_error(f"{error}.")
        complete_shots = {
            shot for shot, e in previous.shots.items() if e.change_token == self._complete_token
        }
        results = self._request_shots([shot for shot in numbers if shot not in complete_shots])
        entries = {n: entry for n, entry in results.items() if isinstance(entry, ManifestEntry)}
        manifest = previous.model_copy(update={"shots": previous.shots | entries})
        if outages := {n: e for n, e in results.items() if isinstance(e, UnavailableError)}:
            shots = format_truncated_list(outages)
            return manifest.add_error(
                f"{outages[min(outages)]}. Shot {shots} will be requested again."
            )
        if not manifest.shots:
            return manifest.add_error(
                f"{redact_urls(self.config.url)} serves none of shots {self.config.shots}. Check "
                "the device's source and the signals' columns."
            )
        return manifest

    def read_shots(self, entries: Mapping[int, ManifestEntry]) -> Iterator[ShotReadResult]:
        for number, entry in entries.items():
            try:
                yield number, self._read_shot(number, entry)
            except DataError as error:
                yield number, error

    @cached_property
    def _item_keys(self) -> dict[str, str]:
        items = (item for group in self.list_item_groups() for item in group)
        return {i: hash_text(self.config.edition, self.describe_item(i))[:12] for i in items}

    @cached_property
    def _complete_token(self) -> str:
        return hash_text(*self._item_keys.values())

    def _get_cache(self, shot: int) -> ShotCache:
        return ShotCache(self.client.mirror_directory / str(shot), self._item_keys)

    def _request_shots(
        self, shots: Sequence[int]
    ) -> dict[int, ManifestEntry | UnavailableError | None]:
        """Request `shots` until several in a row fail. The result is sorted by number."""
        outages: list[UnavailableError] = []

        def request_shot(shot: int) -> ManifestEntry | UnavailableError | None:
            if len(recent_outages := outages.copy()) >= _MAX_CONSECUTIVE_OUTAGE_COUNT:
                return recent_outages[0]
            cache = self._get_cache(shot)
            try:
                entry = self._update_cache(shot, cache)
            except UnavailableError as error:
                outages.append(error)
                cache.directory.mkdir(parents=True, exist_ok=True)
                cache.outage_path.touch()
                return error
            outages.clear()
            cache.outage_path.unlink(missing_ok=True)
            return entry

        # Shots that failed before come last, so that a few that always fail block no others.
        shots = sorted(shots, key=lambda shot: self._get_cache(shot).outage_path.exists())
        with ThreadPoolExecutor(self.config.connections) as pool:
            results = pool.map(request_shot, shots)
            by_shot = {shot: next(results) for shot in track_progress(shots, "requesting shots")}
        return dict(sorted(by_shot.items()))

    def _update_cache(self, shot: int, cache: ShotCache) -> ManifestEntry | None:
        """Fetch the items that `cache` lacks. Return None if the archive has no such shot."""
        files = cache.list_files()
        for group in self.list_item_groups():
            for item in group:
                if item not in files:
                    self._request_item(shot, item, cache)
            if not (files := cache.list_files()):
                break
        if not files and not any(cache.load_absence(item)[1] for item in self._item_keys):
            return None
        token = self._complete_token if len(files) == len(self._item_keys) else ""
        return ManifestEntry(revision=cache.compute_revision(), change_token=token)

    def _request_item(self, shot: int, item: str, cache: ShotCache) -> None:
        count, reason = cache.load_absence(item)
        count += 1
        if count > _INITIAL_REQUEST_COUNT and count.bit_count() > 1:
            cache.save_absence(item, count, reason)
            return
        try:
            result = self.fetch_signal(shot, item)
        except UnavailableError:
            raise
        except DataError as error:
            log.warning(f"shot {shot} is read without {item}: {redact_urls(str(error))}.")
            cache.save_absence(item, count, redact_urls(str(error)))
            return
        stated = StatedSeries(result, "", "") if isinstance(result, TimeSeries) else result
        if stated is None or len(stated.series.time) == 0:
            cache.save_absence(item, count, "")
        else:
            cache.save_series(item, stated)

    def _read_shot(self, number: int, entry: ManifestEntry) -> Shot | DataError:
        cache = self._get_cache(number)
        if cache.compute_revision() != entry.revision:
            self._update_cache(number, cache)
        if cache.compute_revision() != entry.revision:
            raise UnavailableError(
                "the archive has changed the shot since it was listed. `fusion ingest` lists it "
                "again"
            )
        schema = self.device.table_schema
        for name, item in schema.columns.items():
            reason = cache.load_absence(item)[1] if item in self._item_keys else ""
            if reason and not schema.signals[name].optional:
                raise DataError(f"signal {name} ({item}): {reason}")
        stated = cache.load_series()
        series = self.derive_signals({item: self._convert_time(s) for item, s in stated.items()})
        units = {item: stated_series.unit for item, stated_series in stated.items()}
        table = TimeSeriesTable((schema.time.column, *series), series.__getitem__, units=units)
        ((_, result),) = read_shots(NamedTable(table, number), schema, self.device)
        return result

    def _convert_time(self, stated: StatedSeries) -> TimeSeries:
        """Return the series in seconds, unless `time.unit` is set and converts it later."""
        config = self.device.time
        unit = config.unit if "unit" in config.model_fields_set else ""
        factor = resolve_unit(stated.time_unit, unit, column=config.column, key="time.unit")
        time, values = stated.series
        return TimeSeries(time if unit else time * factor, values)
