from types import SimpleNamespace

import pytest

from fusion_core import load_model
from fusion_core.config.device import DeviceConfig
from fusion_core.shots.label_history import LabelSet
from fusion_core.sources.simulators import golem
from fusion_core.task_registry import get_task
from fusion_web.suggestions import ScoredSuggestion, measure_disagreement, suggest_label_set
from fusion_web.workspace_reader import ServedModel


def compare_labels(suggested, labeled):
    suggestion = ScoredSuggestion(study="s", run="r", labels=LabelSet(**suggested), uncertainty=0.2)
    return measure_disagreement(suggestion, LabelSet(**labeled), duration_s=10)


@pytest.mark.parametrize(
    ("suggested_time", "labeled_time", "expected"),
    [
        (None, None, None),
        (5.0, 5.1, None),
        (5.0, None, (0.8, "disruption at 5 s; labeled normal")),
        (None, 5.0, (0.8, "normal; labeled disruption at 5 s")),
        (9.0, 5.0, (0.8, "disruption at 9 s; labeled disruption at 5 s")),
    ],
)
def test_disruption_labels_disagree_in_class_or_time(suggested_time, labeled_time, expected):
    labels = [{"disruption": {"t_disrupt": time}} for time in (suggested_time, labeled_time)]
    assert compare_labels(*labels) == expected


def test_state_disagreement_counts_only_labeled_time():
    suggested = {"states": [(0, 3, "l"), (3, 10, "h")]}
    assert compare_labels(suggested, {"states": [(1, 3.1, "l"), (3.1, 5, "h")]}) is None
    actual = compare_labels(suggested, {"states": [(1, 4, "l"), (4, 5, "h")]})
    assert actual == (0.25, "h from 3 to 4 s; labeled l")


def test_simulated_device_gets_a_suggestion_in_seconds(format1):
    model = load_model(format1 / "models" / "alarm-lightgbm")
    served = ServedModel("alarm", SimpleNamespace(run="0001"), model, get_task("disruption"))
    device = DeviceConfig(source={"kind": "simulated", "model": "golem", "shots": 1})
    shot = golem.simulate_shot(2, 0)
    suggestion = suggest_label_set(served, model, shot, device)
    assert suggestion.labels.disruption.t_disrupt == pytest.approx(shot.outcome.t_disrupt, abs=1e-3)
