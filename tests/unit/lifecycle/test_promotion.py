from dataclasses import replace

import numpy as np
import pytest

from fusion_core.config.study import PromotionConfig
from fusion_core.leakage.acquisition import AcquisitionRemedy
from fusion_core.lifecycle.model_comparison import OutOfFoldScorer, compare_out_of_fold
from fusion_core.lifecycle.promotion import Incumbent, decide_promotion
from fusion_core.shots.shot import Outcome
from tests.support.linear_task import (
    LinearTask,
    create_memory_dataset,
    simulate_shot,
    train_linear_model,
)

CONFIG = PromotionConfig(metric="shot_auc")


def simulate_shots(count, **options):
    return [simulate_shot(number, 40, **options) for number in range(1, count + 1)]


def create_scorer(model, dataset):
    return OutOfFoldScorer(model, LinearTask(), dataset, model.metadata.study)


def run_gate(model, dataset, champion=None, label_hashes=()):
    incumbent = champion and Incumbent("1", create_scorer(champion, dataset), dict(label_hashes))
    return decide_promotion(create_scorer(model, dataset), CONFIG, incumbent)


class NightlyGate:
    """Keeps the champion and the best runs between runs, as the run records do."""

    def __init__(self):
        self.scorers = {}
        self.champion_run = None
        self.best_runs = {}
        self.promoted_runs = []

    def submit_model(self, model, dataset):
        run = str(len(self.scorers))
        self.scorers[run] = create_scorer(model, dataset)
        champion = self.champion_run and self.create_incumbent(self.champion_run, dataset)
        best = {name: self.create_incumbent(r, dataset) for name, r in self.best_runs.items()}
        decision = decide_promotion(self.scorers[run], CONFIG, champion, best)
        if decision.promote:
            self.champion_run = run
            self.best_runs = decision.best_runs
            self.promoted_runs.append(run)

    def create_incumbent(self, run, dataset):
        if self.scorers[run].dataset.split_assignment is not dataset.split_assignment:
            self.scorers[run] = create_scorer(self.scorers[run].model, dataset)
        return Incumbent(run, self.scorers[run])

    def get_metric(self, run, name):
        scorer = self.scorers[run]
        return scorer.compute_metrics(scorer.scorable_shots).estimates[name].value


@pytest.fixture(scope="module")
def dataset():
    return create_memory_dataset(simulate_shots(120))


@pytest.fixture(scope="module")
def champion(dataset):
    return train_linear_model(dataset)


def test_first_model_that_beats_the_baseline_is_promoted(dataset, champion):
    decision = run_gate(champion, dataset)
    assert decision.promote
    assert decision.new.shots == len(dataset.list_shots("train", "validation"))


def test_first_model_without_skill_is_rejected():
    dataset = create_memory_dataset(simulate_shots(120, separation=0))
    decision = run_gate(train_linear_model(dataset), dataset)
    assert not decision.promote
    assert "trivial baseline" in decision.reason


def test_first_model_with_inverted_scores_is_rejected(dataset, champion):
    fold_models = {shot: replace(m, weight=-m.weight) for shot, m in champion.fold_models.items()}
    decision = run_gate(replace(champion, fold_models=fold_models), dataset)
    assert decision.new.value < 0.3
    assert not decision.promote


@pytest.mark.parametrize(("budget", "rate"), [(0.9, "false_alarm"), (0.0, "caught")])
def test_equal_auc_with_a_worse_threshold_is_rejected(dataset, champion, budget, rate):
    model = train_linear_model(dataset, champion.input_profile, false_alarm_budget=budget)
    decision = run_gate(model, dataset, champion)
    assert decision.metric_difference == 0
    assert not decision.promote
    assert f"threshold, {rate} goes from" in decision.reason


def test_lost_coverage_is_rejected(dataset, champion):
    model = train_linear_model(dataset, champion.input_profile, min_current_a=1.2e6)
    decision = run_gate(model, dataset, champion)
    assert decision.comparisons["1"].second_coverage < 0.9
    assert not decision.promote
    assert "accepted falls from 100%" in decision.reason


def test_model_of_corrupted_labels_is_judged_on_the_unchanged_shots(dataset, champion):
    corrupted_numbers = dataset.list_shots("train")
    shots = [
        replace(shot, outcome=Outcome(t_disrupt=None if shot.number % 3 == 0 else 0.03, origin=""))
        if shot.number in corrupted_numbers
        else shot
        for shot in simulate_shots(120)
    ]
    corrupted = create_memory_dataset(shots, dataset)
    model = train_linear_model(corrupted, champion.input_profile)
    label_hashes = {shot: shard.label_hash for shot, shard in dataset.index.shards.items()}
    assert run_gate(model, corrupted, champion).metric_difference > 0
    decision = run_gate(model, corrupted, champion, label_hashes)
    assert decision.metric_difference < -CONFIG.margin
    assert not decision.promote


def test_fifty_nights_of_slightly_worse_settings_stay_within_the_margin(dataset, champion):
    gate = NightlyGate()
    for run_index in range(50):
        model = train_linear_model(dataset, champion.input_profile, score_noise=0.004 * run_index)
        gate.submit_model(model, dataset)
    best_auc = max(gate.get_metric(run, "shot_auc") for run in gate.promoted_runs)
    assert len(gate.promoted_runs) > 3
    assert gate.get_metric("49", "shot_auc") < best_auc - 3 * CONFIG.margin
    assert gate.get_metric(gate.champion_run, "shot_auc") >= best_auc - CONFIG.margin


def test_slowly_rising_false_alarm_rate_does_not_accumulate(dataset, champion):
    gate = NightlyGate()
    for budget in np.arange(0.1, 0.7, 0.012):
        model = train_linear_model(dataset, champion.input_profile, false_alarm_budget=budget)
        gate.submit_model(model, dataset)
    assert len(gate.promoted_runs) > 1
    assert gate.get_metric(gate.champion_run, "false_alarm") < 0.45


def test_fifty_nights_of_new_shots_keep_promoting(champion):
    gate = NightlyGate()
    dataset = None
    for run_index in range(50):
        dataset = create_memory_dataset(simulate_shots(40 + run_index), dataset)
        gate.submit_model(train_linear_model(dataset, champion.input_profile), dataset)
    assert len(gate.promoted_runs) >= 40
    assert int(gate.champion_run) >= 45


def test_altered_test_shots_change_no_decision(dataset, champion):
    test_numbers = dataset.list_shots("test")
    shots = [
        replace(simulate_shot(shot.number + 1000, 40), number=shot.number)
        if shot.number in test_numbers
        else shot
        for shot in simulate_shots(120)
    ]
    decisions = [
        run_gate(train_linear_model(data, score_noise=0.02), data, champion)
        for data in (dataset, create_memory_dataset(shots, dataset))
    ]
    assert decisions[0].metric_difference != 0
    assert decisions[0] == decisions[1]


def test_comparison_skips_shots_that_either_model_was_fitted_on(dataset, champion):
    fold_models = dict(list(champion.fold_models.items())[:30])
    scorer = create_scorer(replace(champion, fold_models=fold_models), dataset)
    assert compare_out_of_fold(scorer, create_scorer(champion, dataset)).summary.shot_count == 30


def test_paired_interval_resolves_a_difference_that_separate_intervals_hide(dataset, champion):
    model = train_linear_model(dataset, champion.input_profile, score_noise=0.03)
    paired = compare_out_of_fold(create_scorer(champion, dataset), create_scorer(model, dataset))
    metric = paired.summary.metrics["shot_auc"]
    assert metric.low < metric.difference < metric.high
    assert metric.difference == pytest.approx(metric.second.value - metric.first.value, abs=2e-4)
    unpaired_width = np.ptp(np.quantile(paired.first.resamples["shot_auc"], [0.025, 0.975]))
    assert metric.high - metric.low < 0.6 * unpaired_width


def test_incumbent_is_scored_with_the_current_leak_remedy(dataset, champion):
    class RecordingTask(LinearTask):
        def compute_metrics(self, assignments, config):
            return [model.metadata.study.hold_ms for model, _ in assignments]

    remedy = AcquisitionRemedy(hold_ms={"li": 20})
    scorer = OutOfFoldScorer(champion, RecordingTask(), dataset, None, remedy)
    assert scorer.compute_metrics(scorer.scorable_shots[:2]) == [{"li": 20}] * 2
