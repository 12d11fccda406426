"""The settings of a device's source and of its connection."""

import re
from collections.abc import Callable, Collection
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from fusion_core.config.base import Config
from fusion_core.config.secrets import Location
from fusion_core.errors import DataError, UsageError
from fusion_core.physics.units import get_si_conversion
from fusion_core.plugins import Registry

MAX_SHOTS = 100_000
_SHOT_RANGE = re.compile(r"(?P<first>\d{1,12})(?:-(?P<last>\d{1,12}|latest))?|latest")


def _validate_unit(unit: str) -> str:
    get_si_conversion(unit)
    return unit


Unit = Annotated[str, AfterValidator(_validate_unit)]
TimeUnit = Literal["s", "ms", "us", "ns"]


def parse_shot_ranges(
    text: str, get_latest_shot: Callable[[], int], known_shots: Collection[int] = ()
) -> list[int]:
    """Expand `7, 10-12, 20-latest`. `latest` alone starts at the first of `known_shots`."""
    get_latest_shot = cache(get_latest_shot)
    numbers: set[int] = set()
    normalized_text = re.sub(r"\s*(-|\.\.|\N{EN DASH})\s*", "-", text.strip(" ,;").lower())
    for token in re.split(r"[,;\s]+", normalized_text):
        match = _SHOT_RANGE.fullmatch(token)
        is_closed = match is not None and (match["last"] or "").isdecimal()
        if match is None or (is_closed and int(match["last"]) < int(match["first"])):
            raise DataError(
                f"{token or 'an empty value'} is not a shot, a range such as 10-12, or 10-latest"
            )
        last = get_latest_shot() if "latest" in token else int(match["last"] or match["first"])
        if match["first"]:
            first = int(match["first"])
        else:
            first = min((shot for shot in known_shots if shot not in numbers), default=last)
        if len(numbers) + last - first >= MAX_SHOTS:
            raise DataError(f"{text} is over the limit of {MAX_SHOTS:,} shots")
        numbers.update(range(first, last + 1))
    return sorted(numbers)


class ConnectionConfig(Config):
    """`options` go to fsspec. They may hold secrets, so no dump includes them."""

    timeout_s: float = Field(30, gt=0)
    retries: int = Field(4, ge=0, le=20)
    backoff_s: float = Field(0.5, ge=0)
    options: dict[str, Any] = Field({}, exclude=True, repr=False)


class SourceConfig(Config):
    """The base of a source's settings. `kind` is the name under which the source is registered."""

    kind: str


class FileSourceConfig(SourceConfig):
    kind: Literal["files", "folders"]
    path: Location = Field(min_length=1)
    shot: str | None = None
    settle_s: float = Field(2, ge=0, le=3600)

    @model_validator(mode="after")
    def _validate_path(self) -> Self:
        if self.kind == "folders" and "://" in self.path:
            raise ValueError("with kind: folders, path must be on a local or mounted disk.")
        return self


class SimulatedSourceConfig(SourceConfig):
    kind: Literal["simulated"]
    model: Literal["golem", "east"]
    shots: int = Field(ge=1, le=MAX_SHOTS)
    seed: int = Field(0, ge=0)


class ArchiveSourceConfig(SourceConfig):
    url: Location = Field(min_length=1)
    shots: str
    connections: int = Field(2, ge=1, le=16)
    edition: int = Field(1, ge=1)

    @field_validator("shots", mode="before")
    @classmethod
    def _normalize_shots(cls, shots: Any) -> str:
        text = ", ".join(map(str, shots)) if isinstance(shots, list) else str(shots)
        try:
            parse_shot_ranges(text, lambda: 0)
        except DataError as error:
            raise ValueError(f"{error}.") from error
        return text


class GolemFileConfig(Config):
    """A path at which the archive serves a signal for the shots `first_shot` to `last_shot`."""

    path: str
    time_unit: TimeUnit = "s"
    unit: Unit = ""
    first_shot: int = 0
    last_shot: int = 10**12


class GolemSourceConfig(ArchiveSourceConfig):
    kind: Literal["golem"]
    latest: str = "shots/0/shot_no"
    files: dict[str, tuple[GolemFileConfig, ...]]


class ZarrSourceConfig(ArchiveSourceConfig):
    kind: Literal["zarr"]


class NodeCorrection(Config):
    """Corrections to an MDSplus node, which are applied in the order of these fields."""

    rms_window_ms: float | None = Field(None, gt=0)
    quality_node: str | None = None
    max_quality_value: float = 0
    time_shift_ms: float = 0
    shift_before_shot: int = 10**12
    median_samples: int = Field(1, ge=1, le=101)
    baseline_before_s: float | None = None


class MdsplusSourceConfig(ArchiveSourceConfig):
    kind: Literal["mdsplus"]
    corrections: dict[str, NodeCorrection] = {}


# Built-in kinds map to their settings, and a plugin's kind to its `Source` class.
_SOURCE_KINDS = Registry[Any](
    "sources",
    {
        "files": FileSourceConfig,
        "folders": FileSourceConfig,
        "simulated": SimulatedSourceConfig,
        "golem": GolemSourceConfig,
        "zarr": ZarrSourceConfig,
        "mdsplus": MdsplusSourceConfig,
    },
)


def _resolve_source_config(block: Any) -> Any:
    """Validate `block` with the settings class of the source that its `kind` names."""
    if isinstance(block, SourceConfig):
        return block
    if not isinstance(block, dict) or "kind" not in block:
        raise ValueError("kind is required, as in {kind: files, path: shots}.")
    try:
        entry = _SOURCE_KINDS.get_entry(str(block["kind"]))
    except UsageError as error:
        raise ValueError(f"kind {error}") from error
    return getattr(entry, "config_type", entry).model_validate(block)


AnySource = Annotated[SerializeAsAny[SourceConfig], BeforeValidator(_resolve_source_config)]
