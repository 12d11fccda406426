import numpy as np
import pytest

from fusion_core.metrics.bootstrap import compute_bootstrap_interval, create_shot_weights
from fusion_core.metrics.estimates import HeadlineMetrics, MetricEstimate


def estimate_mean(values, weights=None):
    if weights is None:
        weights = create_shot_weights(len(values))[1:]
    interval = compute_bootstrap_interval(weights @ values / len(values), len(values))
    return MetricEstimate.from_interval(np.mean(values), interval, len(values), 0.25)


@pytest.mark.parametrize("values", [[0.8], [0.8, 0.82], [0.8, 0.82, 0.85]])
def test_too_few_shots_give_no_interval(values):
    estimate = estimate_mean(values)
    assert estimate.low is None
    assert "too few shots for an interval" in estimate.format_with_interval("real")


@pytest.mark.parametrize("shot_count", [4, 6, 30])
def test_interval_covers_the_true_mean_at_about_its_nominal_rate(shot_count):
    weights = create_shot_weights(shot_count)[1:]
    samples = np.random.default_rng(0).normal(0.6, 0.05, (500, shot_count))
    estimates = [estimate_mean(values, weights) for values in samples]
    coverage = np.mean([estimate.low <= 0.6 <= estimate.high for estimate in estimates])
    assert 0.91 <= coverage <= 0.98


def test_summary_has_shot_count_interval_baselines_and_data_kind():
    estimate = MetricEstimate.from_interval(0.9, (0.8, 0.95), 12, 0.5).add_reference(0.85)
    expected = "auc 0.900 (0.800 to 0.950, baseline 0.500, LightGBM 0.850, 12 simulated shots)"
    assert HeadlineMetrics(data="simulated", test={"auc": estimate}).format_summary() == expected
    metrics = HeadlineMetrics(data="simulated", test={}, development={"auc": estimate})
    assert metrics.format_summary() == f"no test score; out of fold, {expected}"
