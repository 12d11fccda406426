import pytest

from fusion_core.config.study import SplitConfig
from fusion_core.datasets.splits import SplitAssignment
from fusion_core.leakage.split_audit import AuditResult, audit_split
from fusion_core.models.metadata import ModelProvenance
from tests.support.linear_task import DATA_SCHEMA

SPLITS = {1: "train", 2: "validation", 3: "test", 4: "train"}


def list_violations(fitted=(1, 2, 4), tuned=(1, 2), read=(1, 2), previous=None, config=None):
    provenance = ModelProvenance(
        task="elm", origin=DATA_SCHEMA, fitted_on={"trees": fitted}, tuned_on={"threshold": tuned}
    )
    assignment = SplitAssignment(SPLITS, {1: 0, 2: 1}, config=config)
    checks = audit_split(provenance, assignment, {"train": read}, [4], previous)
    return AuditResult(checks=checks).violations


def test_model_of_development_shots_passes():
    assert list_violations(previous=SplitAssignment({1: "train"}, {1: 0})) == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"fitted": (1, 3)}, 'trees: train and validation shots only" does not hold for shot 3'),
        ({"tuned": (3,)}, "threshold: train and validation shots only"),
        ({"tuned": (4,)}, "threshold: no adopted shot"),
        ({"read": (1, 3)}, "stage train read no test shot"),
        ({"previous": SplitAssignment({3: "train"})}, "no shot changed split"),
        ({"previous": SplitAssignment({1: "train"}, {1: 3})}, "no shot changed split or fold"),
        ({"config": SplitConfig(device="d", split={"validation_shots": [2]})}, "train shots only"),
    ],
)
def test_audit_names_each_kind_of_leak(changes, expected):
    (violation,) = list_violations(**changes)
    assert expected in violation
