"""The base of all settings: frozen, with no unknown keys, and with errors that name the key."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from fusion_core.errors import UsageError, format_suggestion
from fusion_core.storage.documents import Record

MAX_YAML_BYTES = 1_000_000


def _validate_name(name: str) -> str:
    # Names become file names, DVC stage names and arguments of shell commands.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        raise ValueError("a name starts with a letter and has up to 64 letters, digits, - and _")
    return name


Name = Annotated[str, AfterValidator(_validate_name)]


class Config(Record):
    """A mapping in a YAML file that users edit."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, mapping: Any) -> Any:
        if mapping is None:
            return {}
        valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in mapping if isinstance(mapping, dict) else ():
            if key not in cls.model_fields and key not in valid_keys:
                hint = format_suggestion(str(key), valid_keys)
                raise PydanticCustomError("unknown", "{hint}", {"key": key, "hint": hint})
        return mapping

    @classmethod
    def from_yaml(cls, path: Path) -> Self:
        """Read and validate a YAML file. Raise `UsageError` that names the invalid key or line."""
        content = load_yaml(path)
        try:
            return cls.model_validate(content, context=path.parent)
        except ValidationError as error:
            raise UsageError(
                f"{path.name}: {format_validation_error(error.errors()[0])}"
            ) from error

    @classmethod
    def from_subclass(cls, config: Config) -> Self:
        """Return the fields of this class that `config`, an instance of a subclass, holds."""
        return cls(**{name: getattr(config, name) for name in cls.model_fields})


def load_yaml(path: Path) -> Any:
    """Parse a YAML file. Raise `UsageError` if it is invalid or expands past the size limit."""
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise UsageError(f"{path.name} exceeds the limit of {MAX_YAML_BYTES:,} bytes.")
        yaml = YAML(typ="safe")
        root = yaml.compose(path.read_text(encoding="utf-8-sig"))
        if root is None:
            return None
        if _compute_expanded_size(root, {}) > MAX_YAML_BYTES:
            raise UsageError(
                f"{path.name} exceeds the limit of {MAX_YAML_BYTES:,} bytes once its aliases "
                "(*name) are expanded."
            )
        return yaml.constructor.construct_document(root)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise UsageError(
            f"{path.name} is nested too deeply, or an alias contains itself."
        ) from error
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        raise UsageError(f"{path.name}{location} is not valid YAML: {cause}.") from error
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def format_validation_error(error: ErrorDetails) -> str:
    """Return a sentence that names the key path and the invalid value."""
    key_path = ".".join(str(key) for key in error["loc"] if key != "[key]")
    if error["type"] == "unknown":
        return f"{key_path}.{error['ctx']['key']} is not a setting. {error['msg']}".lstrip(".")
    if error["type"] == "missing":
        return f"{key_path} is required. Add it."
    if error["type"] == "value_error":
        return f"{key_path}: {error['ctx']['error']}".lstrip(": ")
    message = re.sub(r" or instance of \w+", "", error["msg"])
    is_scalar = isinstance(error["input"], str | int | float)
    actual = f", not {error['input']}" if is_scalar else ""
    return f"{key_path}: {message}{actual}.".lstrip(": ")


def _compute_expanded_size(node: Node, sizes: dict[int, int]) -> int:
    """Return the characters in `node`, counting every alias in full. `sizes` is the memo."""
    if isinstance(node, ScalarNode):
        return len(node.value) + 1
    if id(node) not in sizes:
        is_mapping = isinstance(node, MappingNode)
        children = [child for pair in node.value for child in pair] if is_mapping else node.value
        sizes[id(node)] = 1 + sum(_compute_expanded_size(child, sizes) for child in children)
    return sizes[id(node)]
