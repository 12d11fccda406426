"""Code fingerprints cover what a stage can execute, and nothing else."""

from pathlib import Path

import pytest

from fusion_core.task_registry import TASKS, get_task
from pipelines.stages.fingerprint import list_stage_sources
from pipelines.stages.import_closure import find_import_closure
from pipelines.workspace.dvc_graph import list_study_stages

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def sources_by_stage():
    return {
        f"{task.name}-{stage}": list_stage_sources(stage, task)
        for task in map(get_task, TASKS.builtins)
        for stage in list_study_stages(task)
    }


@pytest.mark.parametrize(
    ("path", "expected_stages"),
    [
        ("fusion_core/disruption/training.py", {"disruption-train"}),
        ("fusion_core/elm/plots.py", {"elm-evaluate"}),
        ("fusion_core/elm/kgf/training.py", {"elm-train"}),
        ("pipelines/stages/evaluate.py", {"disruption-evaluate", "elm-evaluate"}),
        ("fusion_core/config/operation.py", set()),
        ("fusion_core/inspection/columns.py", set()),
        ("fusion_core/serving/export.py", set()),
        ("pipelines/runs/sync.py", set()),
    ],
)
def test_file_belongs_only_to_the_stages_that_import_it(sources_by_stage, path, expected_stages):
    assert (ROOT / path).is_file()
    stages = {stage for stage, sources in sources_by_stage.items() if ROOT / path in sources}
    assert stages == expected_stages


@pytest.mark.parametrize(("task", "other_task"), [("disruption", "elm"), ("elm", "disruption")])
def test_evaluation_covers_its_helpers_and_not_the_other_task(task, other_task):
    paths = list_stage_sources("evaluate", get_task(task))
    assert {ROOT / "pipelines/auditing.py", ROOT / "fusion_core/reporting/charts.py"} < paths
    assert not any(path.is_relative_to(ROOT / "fusion_core" / other_task) for path in paths)


def test_closure_follows_nested_and_relative_imports_but_not_type_imports(tmp_path):
    sources = {
        "__init__": "def export():\n    from package import lazy_export",
        "main": "from .relative import A\nif TYPE_CHECKING:\n    import package.types",
        "relative": "class A:\n    def f(self):\n        try:\n            import package.nested\n"
        "        except ImportError:\n            from package.fallback import name",
        "nested": "import numpy\nimport package.main",
        "fallback": "",
        "types": "",
        "lazy_export": "",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    closure = find_import_closure("package.main", {"package": tmp_path})
    assert {path.stem for path in closure} == {"__init__", "main", "relative", "nested", "fallback"}
