from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from fusion_core.lifecycle.drift import detect_signal_drift, measure_drift
from tests.support.linear_task import (
    LinearTask,
    create_memory_dataset,
    simulate_shot,
    train_linear_model,
)


@pytest.mark.parametrize(
    ("shot_count", "shift", "expected"), [(20, 0, []), (20, 3, ["li"]), (1, 3, []), (1, 50, ["li"])]
)
def test_shift_is_reported_if_it_is_large_and_significant(shot_count, shift, expected):
    generator = np.random.default_rng(0)
    training_statistics = generator.normal(size=(100, 2, 5))
    new_statistics = generator.normal(size=(shot_count, 2, 5))
    new_statistics[:, 1, 0] += shift
    drifts = detect_signal_drift(training_statistics, new_statistics, ["ip", "li"])
    assert [drift.signal for drift in drifts] == expected


def test_report_names_the_drifted_signal_and_counts_refused_shots(monkeypatch):
    task = SimpleNamespace(
        compute_metrics=LinearTask().compute_metrics,
        summarize_predictions=lambda model, table: {"scored": (table["status"] == "ok").mean()},
    )
    monkeypatch.setattr("fusion_core.lifecycle.drift.get_task", lambda name: task)
    model = train_linear_model(create_memory_dataset([simulate_shot(n) for n in range(1, 41)]))
    shots = [simulate_shot(number) for number in range(100, 112)]
    assert measure_drift(model, "1", shots, shots.__getitem__).drifted_signals == ()

    shots = [replace(s, signals=s.signals | {"t_e": 3 * s.signals["t_e"]}) for s in shots]
    shots[0] = replace(shots[0], signals=shots[0].signals | {"ip": shots[0].signals["ip"] / 1e3})
    report = measure_drift(model, "1", shots, shots.__getitem__)
    assert [drift.signal for drift in report.drifted_signals] == ["t_e"]
    assert (report.shots, report.refused_shot_count) == (12, 1)
    assert report.scores["shot_auc"].shots == 11
    assert report.outputs == {"scored": 0.9}
