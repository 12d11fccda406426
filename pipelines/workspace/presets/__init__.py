"""Presets: params files with placeholders, such as `<data>` and `<shots>`."""

import json
import re
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from fusion_core.config.secrets import redact_urls
from fusion_core.config.source import ConnectionConfig, parse_shot_ranges
from fusion_core.errors import DataError, UsageError, format_suggestion

_OFFICIAL_SPLITS_PATH = "metadata/data_splits.json"
_MAX_SPLITS_BYTES = 10**7
# The public J-TEXT set uses the first tag, and JDDB's own example files the second.
_JDDB_CURRENT_TAGS = ("plasma current", "\\ip", "ip")


def render_preset(preset: str, data: str | None, shots: str | None) -> str:
    """Return the params.yaml of `preset`, for the shots `shots` at the path or URL `data`."""
    paths = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
    if preset not in paths:
        raise UsageError(f"there is no preset {preset}. {format_suggestion(preset, paths)}")
    template = paths[preset].read_text(encoding="utf-8")
    if data is None:
        raise UsageError(f"preset {preset} needs --data, the path or URL of its shots.")
    _validate_shots(preset, template, shots)
    if "://" not in data and "kind: mdsplus" not in template:
        if not Path(data).expanduser().exists():
            raise UsageError(f"--data {data} does not exist. Check the path.")
        data = str(Path(data).expanduser().resolve())
    location = data.rstrip("/")

    def get_replacement(placeholder: re.Match[str]) -> str:
        # JSON is valid YAML, so any path stays one string.
        match placeholder[1]:
            case "test shots":
                return json.dumps(_read_official_test_shots(location))
            case "connection":
                return json.dumps(_get_connection(location))
            case "current tag":
                return json.dumps(_find_current_tag(location))
        text = location if placeholder[1] == "data" else shots
        return json.dumps(text, ensure_ascii=False)[1:-1]

    return re.sub(r"<(data|shots|test shots|connection|current tag)>", get_replacement, template)


def _validate_shots(preset: str, template: str, shots: str | None) -> None:
    if shots and "<shots>" not in template:
        raise UsageError(f"preset {preset} reads all the shots at --data, and takes no --shots.")
    if not shots and "<shots>" in template:
        raise UsageError(f"preset {preset} needs --shots, such as 100-120,130-latest.")
    try:
        parse_shot_ranges(shots or "0", lambda: 0)
    except DataError as error:
        raise UsageError(f"--shots: {error}.") from error


def _get_connection(location: str) -> dict[str, object]:
    from fusion_core.sources.file_client import PUBLIC_S3_ENDPOINTS

    for prefix, endpoint in PUBLIC_S3_ENDPOINTS.items():
        if location.startswith(prefix):
            return {"options": {"endpoint_url": endpoint, "anon": True}}
    return {}


def _find_current_tag(location: str) -> str:
    """Return the tag of the plasma current in the first local JDDB file at `location`."""
    from fusion_core.readers.registry import read_tables

    path = Path(location)
    path = next(path.rglob("*.hdf5"), path) if path.is_dir() else path
    if path.is_file():
        for named_table in read_tables(path, "time"):
            for tag in _JDDB_CURRENT_TAGS:
                if tag in named_table.table:
                    return tag
    return _JDDB_CURRENT_TAGS[0]


def _read_official_test_shots(location: str) -> list[int]:
    """Read the list from beside the zip at `location`, or from inside it."""
    from fusion_core.sources.file_client import FileClient

    is_zip = location.lower().endswith(".zip")
    directory = location.rpartition("/")[0] if is_zip else location
    zip_url = location if is_zip else f"{location}/data.zip"
    splits_url = f"{directory}/{_OFFICIAL_SPLITS_PATH}"
    with TemporaryDirectory() as mirror_directory:
        client = FileClient(ConnectionConfig(), Path(mirror_directory))
        try:
            if client.list_matching_files(splits_url, (".json",)):
                content = client.get_local_path(splits_url).read_bytes()
            else:
                filesystem, path = client.resolve_filesystem(zip_url)
                with filesystem.open(path) as file, zipfile.ZipFile(file) as archive:
                    names = [n for n in archive.namelist() if n.endswith(_OFFICIAL_SPLITS_PATH)]
                    content = archive.open(names[0]).read(_MAX_SPLITS_BYTES)
            return sorted(int(shot) for shot in json.loads(content)["test_all"])
        except (OSError, LookupError, ValueError, TypeError, zipfile.BadZipFile) as error:
            raise UsageError(
                f"no {_OFFICIAL_SPLITS_PATH} with a list test_all is in or beside "
                f"{redact_urls(zip_url)}. Put it there: it holds the official test shots."
            ) from error
