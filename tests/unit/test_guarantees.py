import re
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]


def test_each_guarantee_names_tests_that_exist():
    page = (TESTS_DIRECTORY.parent / "docs" / "guarantees.md").read_text(encoding="utf-8")
    sections = page.split("\n## ")[1:]
    assert len(sections) == 10
    missing_tests = []
    for section in sections:
        references = re.findall(r"`(\S+\.py)::(\w+)`", section)
        assert references
        for relative_path, name in references:
            path = TESTS_DIRECTORY / relative_path
            if not path.exists() or f"def {name}(" not in path.read_text(encoding="utf-8"):
                missing_tests.append(f"{relative_path}::{name}")
    assert missing_tests == []
