import pytest

from fusion_core.config.base import load_yaml
from fusion_core.errors import UsageError


def format_nested_aliases(template):
    levels = (f"a{i + 1}: &a{i + 1} {template % ', '.join([f'*a{i}'] * 9)}" for i in range(12))
    return "\n".join(["a0: &a0 {x: 1}", *levels])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_nested_aliases("[%s]"), "once its aliases"),
        (format_nested_aliases("{<<: [%s]}"), "once its aliases"),
        ("a: &a [*a]", "an alias contains itself"),
        ("a: 1\na: 2", "line 2 is not valid YAML"),
        ("a: 2024-13-45", "not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_invalid_yaml_is_refused(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_yaml(tmp_path / "params.yaml")


def test_ordinary_aliases_are_expanded(tmp_path):
    (tmp_path / "params.yaml").write_text("a: &a {x: 1}\nb: {<<: *a, y: 2}\n")
    assert load_yaml(tmp_path / "params.yaml")["b"] == {"x": 1, "y": 2}
