"""The cumulative list of the shots and labels that a device's source has offered."""

from pathlib import Path

from pydantic import Field

from fusion_core.shots.label_history import LabelHistory
from fusion_core.shots.shot import Outcome, StateInterval
from fusion_core.storage.documents import Document, Record


class ManifestFile(Record):
    """A source file with the revision of each shot. It is read again if `change_token` changes."""

    change_token: str = Field("", alias="stamp")
    shots: dict[int, str] = {}
    error_message: str = Field("", alias="problem")


class ManifestEntry(Record):
    """A shot of the source. It is converted again if `revision` changes.

    `extra_locations` are further files with rows of the shot. `is_withdrawn` says that the source
    no longer offers it. An archive's shot has a `change_token` once all its items are fetched.
    """

    revision: str
    location: str = ""
    extra_locations: tuple[str, ...] = ()
    change_token: str = Field("", alias="stamp")
    is_withdrawn: bool = False

    @property
    def locations(self) -> tuple[str, ...]:
        return (self.location, *self.extra_locations) if self.location else ()


class ShotManifest(Document):
    """`shots` is in order of arrival, which decides which of two copies is the later.

    `label_errors` holds, by field and shot, why the rows of a label table cannot be used.
    `table_errors` holds the same by file, for tables that cannot be read at all.
    """

    format: int = 2
    kind: str
    shots: dict[int, ManifestEntry] = {}
    files: dict[str, ManifestFile] = {}
    skipped_files: dict[str, str] = {}
    outcomes: dict[int, Outcome] = {}
    intervals: dict[int, tuple[StateInterval, ...]] = {}
    elm_times: dict[int, tuple[float, ...]] = {}
    adopted_outcomes: dict[int, Outcome] = {}
    adopted_intervals: dict[int, tuple[StateInterval, ...]] = {}
    label_edits: dict[int, LabelHistory] = {}
    excluded: dict[int, str] = {}
    metadata: dict[int, dict[str, str]] = {}
    label_errors: dict[str, dict[int, str]] = {}
    table_errors: dict[str, str] = {}
    warnings: tuple[str, ...] = ()
    errors: tuple[str, ...] = Field((), alias="troubles")

    def resolve_locations(self, root: Path) -> ShotManifest:
        """Make the shots' relative paths absolute, for workers in another working directory."""

        def resolve_location(location: str) -> str:
            return location if "://" in location else str(root / location)

        shots = {
            shot: entry.model_copy(
                update={
                    "location": resolve_location(entry.location),
                    "extra_locations": tuple(map(resolve_location, entry.extra_locations)),
                }
            )
            for shot, entry in self.shots.items()
            if entry.location
        }
        return self.model_copy(update={"shots": self.shots | shots})

    def add_error(self, message: str) -> ShotManifest:
        return self.model_copy(update={"errors": (*self.errors, message)})
