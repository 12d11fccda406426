import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from fusion_core.disruption.alarms import AlarmRule, ScoreSeries, WarningTimeWindow
from fusion_core.disruption.evaluation import compute_warning_curve
from fusion_core.disruption.output_kernels import predict_survival_block
from fusion_core.disruption.sample_metrics import compute_histogram, estimate_row_metrics
from fusion_core.disruption.shot_metrics import (
    compute_ranking_metrics,
    estimate_alarm_metrics,
    estimate_ranking_metrics,
)
from fusion_core.disruption.survival import SurvivalModel
from fusion_core.disruption.targets import Target
from fusion_core.disruption.thresholds import calibrate_alarm_rule

MIDPOINT_RULE = AlarmRule(high=0.5, low=0.5, hold=0)


def create_series(scores, is_disruptive=True):
    """One row per millisecond, the last of them at the disruption."""
    times_s = np.arange(len(scores))[::-1] / 1e3 if is_disruptive else np.full(len(scores), np.inf)
    return ScoreSeries(np.array(scores, float), times_s, is_disruptive)


SERIES_BY_OUTCOME = {
    "premature": create_series([1, 0, 0, 0, 0]),
    "caught": create_series([0, 0, 1, 0, 0]),
    "late": create_series([0, 0, 0, 1, 0]),
    "missed": create_series([0, 0, 0, 0, 0]),
    "false_alarm": create_series([0, 0, 0, 0, 1], False),
    "quiet": create_series([0, 0], False),
}


@pytest.mark.parametrize(
    ("scores", "expected_index"),
    [
        ([0.8, 0.8, 0.8], 2),
        ([0.9, 0.5, 0.9, 0.2, 0.9], 4),
        ([0.9, 0.9, 0.1, 0.9, 0.9], None),
        ([0.5] * 9, None),
    ],
)
def test_counter_rises_holds_and_clears(scores, expected_index):
    rule = AlarmRule(high=0.8, low=0.2, hold=2)
    assert rule.find_first_alarm(np.array(scores)) == expected_index


def test_each_outcome_is_counted_separately():
    window = WarningTimeWindow(0.002, 0.003)
    outcomes = [MIDPOINT_RULE.classify_outcome(s, window) for s in SERIES_BY_OUTCOME.values()]
    assert outcomes == list(SERIES_BY_OUTCOME)
    values = {name: e.value for name, e in estimate_alarm_metrics(outcomes, outcomes).items()}
    expected = dict.fromkeys(["caught", "late", "missed", "premature"], 0.25)
    expected |= {"false_alarm": 0.5, "shot_f1": 1 / 3, "shot_f2": 5 / 18}
    assert values == pytest.approx(expected, abs=1e-4)


def test_warning_curve_is_cumulative():
    times_ms, fractions = compute_warning_curve([0.004, 0.002, 0.001, None])
    assert times_ms.tolist() == [0, 1, 2, 4]
    assert fractions.tolist() == [0.75, 0.75, 0.5, 0.25]


def test_false_alarm_budget_holds_on_new_shots():
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(100):
        all_series = [create_series(rng.random(20), False) for _ in range(59)]
        rates.append(1 - calibrate_alarm_rule(all_series, WarningTimeWindow(0), 0.1).high ** 20)
    assert np.mean(rates) == pytest.approx(0.1, abs=0.012)


def test_hold_time_is_chosen_where_normal_shots_only_spike():
    normal = create_series([0] * 20 + [0.9] + [0] * 20, False)
    disruptive = create_series([0] * 20 + [0.6] * 21)
    window = WarningTimeWindow(0.005)
    rule = calibrate_alarm_rule([normal] * 30 + [disruptive] * 5, window, 0.05)
    assert [rule.classify_outcome(s, window) for s in (normal, disruptive)] == ["quiet", "caught"]


@pytest.mark.parametrize("plateau", [1.0, 0.7])
def test_threshold_is_reachable_when_normal_shots_saturate(plateau):
    normal = create_series([0] * 20 + [plateau] * 50 + [0] * 20, False)
    disruptive = create_series([0] * 20 + [plateau] * 70)
    window = WarningTimeWindow(0.005)
    rule = calibrate_alarm_rule([normal] * 30 + [disruptive], window, 0.05)
    assert rule.high <= plateau
    assert [rule.classify_outcome(s, window) for s in (normal, disruptive)] == ["quiet", "caught"]


def simulate_series(rng, shot_count):
    """Scores that overstate the risk, with precursors of random duration and decoys."""
    all_series = []
    for index in range(shot_count):
        remaining_s = np.arange(1000)[::-1] / 1e3 + (index % 2) * rng.uniform(0.05, 1)
        scores = np.exp(-remaining_s / rng.uniform(0.1, 0.5)) * rng.uniform(0.9, 1, 1000)
        all_series.append(create_series(scores, is_disruptive=index % 2 == 0))
    return all_series


def test_survival_model_is_calibrated_on_new_shots():
    rng = np.random.default_rng(0)
    target = Target(horizon_s=0.05, margin_s=0.35)
    table = SurvivalModel.fit(simulate_series(rng, 200), target, 1e-3).create_table()
    new_series = simulate_series(rng, 400)
    scores = np.concatenate([series.scores for series in new_series])
    times_s = np.concatenate([series.time_to_disruption_s for series in new_series])
    probabilities, _, low_s, high_s = predict_survival_block(table, scores, len(scores)).T
    is_likely = probabilities >= 0.2
    observed_rate = target.is_positive(times_s[is_likely]).mean()
    assert abs(scores[is_likely].mean() - observed_rate) > 0.1
    assert probabilities[is_likely].mean() == pytest.approx(observed_rate, abs=0.04)
    is_timed = np.isfinite(times_s) & ~np.isnan(low_s)
    assert 0.8 <= ((low_s <= times_s) & (times_s <= high_s))[is_timed].mean() <= 0.92
    assert (np.diff(table[:, 1]) > 0).all()


@given(
    scores=st.lists(st.sampled_from([0, 1e-9, 0.3, 1]), min_size=12, max_size=12),
    horizon_s=st.sampled_from([0.001, np.inf]),
)
def test_survival_model_is_valid_for_degenerate_scores(scores, horizon_s):
    all_series = [create_series(scores[:6]), create_series(scores[6:], False)]
    table = SurvivalModel.fit(all_series, Target(horizon_s, horizon_s), 1e-3).create_table()
    probabilities, median_s, low_s, high_s = predict_survival_block(
        table, np.linspace(0, 1, 9), 0
    ).T
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    assert (np.diff(probabilities) >= 0).all()
    assert ((low_s <= median_s + 1e-12) & (median_s <= high_s + 1e-12)).all()


@given(st.lists(st.integers(0, 9), min_size=45, max_size=45))
def test_ranking_metrics_match_scikit_learn(peaks):
    is_disruptive = np.arange(45) < 5
    fpr, tpr, _ = metrics.roc_curve(is_disruptive, peaks, drop_intermediate=False)
    expected = metrics.roc_auc_score(is_disruptive, peaks), tpr[fpr <= 0.05].max()
    assert compute_ranking_metrics(np.array(peaks), is_disruptive, np.ones(45)) == pytest.approx(
        expected
    )


def test_row_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.random((4, 500)) < 0.2
    scores = 0.3 * labels + 0.7 * rng.random(labels.shape)
    estimates = estimate_row_metrics(
        np.array([list(map(compute_histogram, scores, labels, strict=True))])
    )
    for name in ("accuracy", "precision", "recall", "f1"):
        expected = getattr(metrics, f"{name}_score")(labels.ravel(), scores.ravel() >= 0.5)
        assert estimates[f"row_{name}"].value == pytest.approx(expected, abs=1e-4)
    expected_auc = metrics.roc_auc_score(labels.ravel(), scores.ravel())
    assert estimates["row_auc"].value == pytest.approx(expected_auc, abs=1e-3)
    expected_precision = metrics.average_precision_score(labels.ravel(), scores.ravel())
    assert estimates["row_average_precision"].value == pytest.approx(expected_precision, abs=2e-3)


def test_perfect_result_on_few_shots_has_wide_interval():
    all_series = [create_series([1, 1])] * 4 + [create_series([0, 0], False)] * 4
    outcomes = ["caught"] * 4 + ["quiet"] * 4
    auc = estimate_ranking_metrics([all_series], 0)["shot_auc"]
    caught = estimate_alarm_metrics(outcomes, outcomes)["caught"]
    assert (auc.value, caught.value) == (1, 1)
    assert auc.low < 0.65
    assert caught.low == pytest.approx(0.5101, abs=1e-3)


@pytest.mark.parametrize(
    ("high", "low", "min_warning_s", "expected_count"),
    [(0.5, 0.5, 0.005, 2), (0.8, 0.05, 0.05, 0), (0.3, 0.3, 0.04, 3)],
)
def test_disruptionbench_values(real_data, high, low, min_warning_s, expected_count):
    path = real_data / "formats" / "disruptionbench" / "example_test_shots_res.json"
    all_series = [
        ScoreSeries(
            np.array(shot["proba_shot"]),
            np.nan_to_num(shot["time_until_disrupt"], nan=np.inf),
            bool(shot["label_shot"]),
        )
        for shot in json.loads(path.read_text()).values()
    ]
    rule = AlarmRule(high=high, low=low, hold=0)
    outcomes = [rule.classify_outcome(s, WarningTimeWindow(min_warning_s)) for s in all_series]
    assert outcomes.count("caught") == expected_count
    auc = estimate_ranking_metrics([all_series], min_warning_s)["shot_auc"]
    assert auc.value == pytest.approx(2 / 3, abs=1e-4)
