"""Shot numbers in file, directory, group and column names."""

import posixpath
import re
from contextlib import suppress
from pathlib import PurePath

from fusion_core.errors import DataError, format_truncated_list
from fusion_core.readers.base import Table
from fusion_core.readers.column_names import normalize_column_name

_KEYWORD = r"(?:shot|pulse|discharge)[ _-]?(?:no|nr|num|number|id)?"
_KEYWORD_NUMBER = re.compile(rf"(?:{_KEYWORD}|#)[ _=.#-]*(\d{{1,15}})(?!\d)")
_SHOT_NAME = re.compile(rf"(?:{_KEYWORD}[ _=.#-]*|#)?(\d{{1,15}})")
_SUFFIXES = re.compile(r"(\.[a-z][a-z0-9]{0,6})+$")
_YEAR = r"(?:19|20)\d\d"
_TIME_OF_DAY = r"(?:[t _-]\d\d[-_:.h]\d\d(?:[-_:.m]\d\d)?(?!\d))?"
# Numbers that are never the shot: copy counters, versions, parts, rates, UUIDs and dates.
_OTHER_NUMBER = re.compile(
    rf"""
    \(\d{{1,3}}\) | copy[ _]\d{{1,2}}(?!\d)
    | (?<![a-z])(?:v|ver|version|rev|ch|channel)[ _.-]?\d{{1,2}}(?:\.\d+)*(?!\d)
    | (?<![a-z])(?:part|chunk|shard|batch)[ _.-]?\d+(?:-of-\d+|\.\d+)?
    | \d+(?:\.\d+)?[ ]?(?:[km]?hz|[mun]s)(?![a-z])
    | [0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}(?:-c?\d+)? | [0-9a-f]{{32}}(?:-\d+)?
    | (?<!\d)(?:{_YEAR}([-_.])[01]\d\1[0-3]\d | [0-3]\d([-_.])[0-3]\d\2{_YEAR})(?!\d){_TIME_OF_DAY}
    """,
    re.VERBOSE,
)
_COMPACT_DATE = re.compile(rf"(?<!\d){_YEAR}(?:0[1-9]|1[0-2])[0-3]\d(?!\d)")
# Smaller numbers in a group name usually count channels, runs or occurrences.
_MIN_UNMARKED_GROUP_NUMBER = 100


def parse_shot_number(name: str) -> int:
    """Return the shot number in a file name. Raise `DataError` if it has none or is ambiguous."""
    numbers = _list_candidates(name)
    if len(numbers) > 1:
        raise DataError(
            f"the name {name} has several numbers that may be the shot: "
            f"{format_truncated_list(numbers)}. Mark the shot, as in shot_{numbers[0]}, or add a "
            "shot column"
        )
    if not numbers:
        raise DataError(
            f"the name {name} has no shot number, and there is no shot column. Add either"
        )
    return numbers[0]


def parse_path_shot_number(path: PurePath) -> int:
    """Return the shot number of a file, which a directory such as `shot=101` may give instead."""
    for key, value in parse_partitions(path).items():
        if re.fullmatch(_KEYWORD, key.casefold()) and _SHOT_NAME.fullmatch(value):
            return int(value)
    directory = _SHOT_NAME.fullmatch(path.parent.name.casefold())
    is_shot_directory = directory and not re.fullmatch(_YEAR, directory[0])
    if directory and is_shot_directory and not _list_candidates(path.name):
        return int(directory[1])
    return parse_shot_number(path.name)


def parse_partitions(path: PurePath) -> dict[str, str]:
    """Return the keys and values of the Hive partition directories that directly hold `path`."""
    partitions = {}
    for directory in path.parents:
        match = re.fullmatch(r"(\w+)=(.*)", directory.name)
        if match is None:
            break
        partitions[match[1]] = match[2]
    return partitions


def find_group_shot_number(group_name: str, file_name: str) -> int | None:
    """Return the shot that a group or worksheet holds, or None if it is a part of one shot."""
    name = group_name.casefold()
    if match := _KEYWORD_NUMBER.search(name):
        return int(match[1])
    file_shot = _SHOT_NAME.fullmatch(_SUFFIXES.sub("", file_name.casefold()))
    with suppress(DataError):
        number = parse_shot_number(name)
        is_large = number >= _MIN_UNMARKED_GROUP_NUMBER
        if name.isdecimal():
            # In `TCV_61056.h5`, the groups 1 and 2 are channels.
            file_numbers = _list_candidates(file_name)
            has_file_shot = file_shot or max(file_numbers, default=0) >= 10_000
            return number if is_large or not has_file_shot else None
        if is_large and (not file_shot or int(file_shot[1]) == number):
            return number
    return None


def find_shot_column(table: Table) -> str | None:
    """Return the column named like `shot`, `shot_id` or `Pulse No`, if the table has one."""
    directory = posixpath.dirname(posixpath.commonprefix(table.column_names) or "")
    keys = {
        normalize_column_name(name.removeprefix(f"{directory}/")).rstrip(".#_"): name
        for name in table.column_names
    }
    matches = (keys[key] for key in keys if re.fullmatch(_KEYWORD, key))
    return keys.get("shot") or next(matches, None)


def _list_candidates(name: str) -> list[int]:
    text = name.casefold()
    # In `JET.no81206`, the last suffix is the shot.
    text = _SUFFIXES.sub(lambda match: match[0] * bool(re.search(r"\d{3}", match[0])), text)
    text = _OTHER_NUMBER.sub(" ", text)
    if marked := _KEYWORD_NUMBER.findall(text):
        # `shots_1-50` and `shot_1_to_50` are ranges.
        ranged = re.findall(rf"{_KEYWORD}[ _-]*\d+[ _]to[ _](\d+)", text)
        return list(dict.fromkeys(map(int, marked + ranged)))
    without_dates = _COMPACT_DATE.sub(" ", text)
    if re.search(r"\d", without_dates) and not re.search(r"\d{8}[._]\d{3}(?!\d)", text):
        text = without_dates
    matches = list(re.finditer(r"(?<!\d)\d{1,15}(?!\d)", text))
    longest = max((len(match[0]) for match in matches), default=0)
    candidates = [match for match in matches if not _is_minor_number(match, longest)]
    return list(dict.fromkeys(int(match[0]) for match in candidates))


def _is_minor_number(match: re.Match[str], longest_length: int) -> bool:
    """Return whether a number is part of a word (`D3D`, `efit01`) or a counter (`61056_2`)."""
    if len(match[0]) > 2 or len(match[0]) == longest_length:
        return False
    return longest_length > 4 or match.string[: match.start()][-1:].isalpha()
