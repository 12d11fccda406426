import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from fusion_core.config.study import SelectionConfig
from fusion_core.datasets.conditions import matches_conditions

DATES = [
    "2026-03-03",
    "2026-03-04",
    "2026-03-04t18:30:00",
    "2026/03/05",
    "2026-03-06 00:00:00",
    "x",
]


def load_conditions(text):
    """Pass the config through JSON, as it reaches a stage."""
    config = SelectionConfig(device="d", where={"key": YAML(typ="safe").load(text)})
    return SelectionConfig.model_validate_json(config.model_dump_json()).where


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-04", [1, 2]),
        ("'2026-03-04'", [1, 2]),
        ("[2026-03-03, 2026-03-06]", [0, 4]),
        ("{min: 2026-03-05}", [3, 4]),
        ("{min: '2026-03-04', max: 2026-03-04}", [1, 2]),
        ("{max: 2026-03-04 12:00:00}", [0, 1]),
        ("x", [5]),
    ],
)
def test_dates_select_whole_days(text, expected):
    conditions = load_conditions(text)
    matches = [matches_conditions(conditions, {"key": date}) for date in DATES]
    assert [index for index, is_match in enumerate(matches) if is_match] == expected


def test_range_compares_numbers_and_excludes_shots_without_the_key():
    conditions = load_conditions("{min: 2, max: 10}")
    metadata = [{"key": "9"}, {"key": "11"}, {"key": "x"}, {}]
    assert [matches_conditions(conditions, m) for m in metadata] == [True, False, False, False]


def test_bound_that_is_no_number_or_date_is_refused():
    with pytest.raises(ValidationError, match="March is neither a number nor a date"):
        load_conditions("{min: March}")
