from types import SimpleNamespace

import polars as pl

from fusion_core.disruption.plots import describe_alarm, sort_worst_first
from fusion_core.reporting.charts import ALERT_COLOR

MODEL = SimpleNamespace(metadata=SimpleNamespace(study=SimpleNamespace(min_warning_s=0.03)))


def create_predictions(t_alarm):
    return pl.DataFrame({"time": [1.0, t_alarm], "alarm": [0, 1], "causes": [None, "li rising"]})


def test_many_misses_do_not_hide_the_false_alarms():
    verdicts = ["missed"] * 20 + ["false_alarm"] * 3 + ["late", "caught", "quiet"]
    shots = pl.DataFrame(
        {
            "shot": range(len(verdicts)),
            "verdict": verdicts,
            "peak_score": [index / 100 for index in range(len(verdicts))],
            "t_disrupt": [None if v in ("false_alarm", "quiet") else 1.0 for v in verdicts],
        }
    )
    assert sort_worst_first(shots)["shot"].to_list() == [0, 1, 2, 3, 22, 21, 20, 23]


def test_alarm_is_described_with_its_warning_time_and_deadline():
    marks, text = describe_alarm(MODEL, create_predictions(1.9), t_disrupt=2.0)
    assert [(mark.name, mark.time) for mark in marks] == [
        ("alarm", 1.9),
        ("deadline", 1.97),
        ("disruption", 2.0),
    ]
    assert text.startswith("Alarm at 1.9 s, 100 ms before the disruption. Causes: li rising.")


def test_threshold_crossing_after_the_disruption_is_not_shown_as_an_alarm():
    marks, text = describe_alarm(MODEL, create_predictions(2.01), t_disrupt=2.0)
    assert text.startswith("No alarm before the disruption")
    assert all(mark.name != "alarm" and mark.color != ALERT_COLOR for mark in marks)
