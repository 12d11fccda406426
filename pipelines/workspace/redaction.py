"""Remove credentials from the files that enter git, and from log and error messages."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from io import StringIO
from typing import Any

from ruamel.yaml import YAML

from fusion_core.config.base import load_yaml
from fusion_core.config.secrets import redact_urls
from fusion_core.errors import UsageError
from pipelines.workspace.paths import Workspace

_MASK = "REDACTED"
# Shorter values would also match ordinary words and numbers in messages.
_MIN_MASKED_LENGTH = 6
_SECRET_KEY_PATTERN = r"secret|passw|passphrase|token|connection_string|key(_id)?\b"
# File system options are open-ended, so every string option not listed here counts as a secret.
_PUBLIC_OPTIONS = frozenset(
    {
        "account_name",
        "addressing_style",
        "cache_type",
        "default_cache_type",
        "endpoint_url",
        "host",
        "profile",
        "project",
        "region",
        "region_name",
        "signature_version",
        "target_protocol",
        "user",
        "username",
        "verify",
    }
)


@dataclass(frozen=True)
class Redactor:
    """`params_text` is params.yaml without the secret options, whose values are `secrets`."""

    params_text: str = ""
    secrets: tuple[str, ...] = ()

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> Redactor:
        """Read params.yaml. A missing or invalid file gives a redactor of URLs only."""
        try:
            params = load_yaml(workspace.params_path)
        except UsageError:
            return cls()
        values = [
            value
            for options in _list_connection_options(params)
            for value in _remove_secret_options(options)
        ]
        text = workspace.params_path.read_text(encoding="utf-8-sig")
        if values or redact_urls(text) != text:
            yaml = YAML(typ="safe")
            yaml.representer.sort_base_mapping_type_on_output = False
            stream = StringIO()
            yaml.dump(_redact_nested_urls(params), stream)
            text = stream.getvalue()
        secrets = {value for value in values if len(value) >= _MIN_MASKED_LENGTH}
        return cls(text, tuple(sorted(secrets, key=len, reverse=True)))

    def redact_text(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, _MASK)
        return redact_urls(text)


def redact_dvc_config(text: str) -> str:
    """Drop the credentials that `dvc remote modify` stores in .dvc/config without `--local`."""
    lines = [
        line
        for line in text.splitlines(keepends=True)
        if "=" not in line or not re.search(_SECRET_KEY_PATTERN, line.partition("=")[0])
    ]
    return redact_urls("".join(lines))


def _redact_nested_urls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redact_nested_urls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_nested_urls(item) for item in value]
    return redact_urls(value) if isinstance(value, str) else value


def _list_connection_options(params: Any) -> list[Any]:
    devices = _get_mapping(params, "devices").values()
    return [_get_mapping(_get_mapping(device, "connection"), "options") for device in devices]


def _get_mapping(parent: Any, key: str) -> Mapping[Any, Any]:
    child = parent.get(key) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}


def _remove_secret_options(options: Any) -> Iterator[str]:
    """Delete the secret entries of `options` recursively, and yield their values."""
    for key, value in list(options.items()):
        if isinstance(value, dict):
            yield from _remove_secret_options(value)
        elif _is_secret_option(str(key), value):
            del options[key]
            yield from map(str, value if isinstance(value, list) else [value])


def _is_secret_option(key: str, value: Any) -> bool:
    if isinstance(value, str | list):
        return key not in _PUBLIC_OPTIONS
    return not isinstance(value, bool | None) and bool(re.search(_SECRET_KEY_PATTERN, key.lower()))
