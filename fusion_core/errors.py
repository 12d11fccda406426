"""User-facing errors. Each message states the cause and the remedy."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches


class FusionError(Exception):
    """Base of the errors that input or the environment causes; printed without a traceback."""

    exit_code = 1


class UsageError(FusionError):
    """An invalid command or setting."""

    exit_code = 2


class DataError(FusionError):
    """An invalid file or shot."""


def format_error(error: FusionError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the closest of `choices`, or with all if none is close to `name`."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(name.lower(), choices_by_lowercase, n=1):
        return f"Did you mean {choices_by_lowercase[matches[0]]}?"
    choice_list = format_truncated_list(choices_by_lowercase.values(), 40)
    return f"Choose from: {choice_list or 'none are defined'}."


def format_truncated_list(items: Iterable[object], max_count: int = 5) -> str:
    """Join the first `max_count` items, and count the remainder."""
    texts = [str(item) for item in items]
    remainder = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + remainder


def validate_choices(kind: str, names: Sequence[str], valid_names: Collection[str]) -> list[str]:
    """Return the distinct `names`, or all `valid_names` if `names` is empty."""
    for name in names:
        if name not in valid_names:
            raise UsageError(f"there is no {kind} {name}. {format_suggestion(name, valid_names)}")
    return list(dict.fromkeys(names or valid_names))
