"""The promotion gate: a new model against the trivial baseline, the champion and the best ones."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.config.study import PromotionConfig
from fusion_core.errors import DataError
from fusion_core.lifecycle.model_comparison import (
    OutOfFoldScorer,
    PairedMetrics,
    compare_out_of_fold,
)
from fusion_core.lifecycle.results import PromotionDecision
from fusion_core.metrics.bootstrap import BootstrapMetrics

_MIN_STRATUM_SIZE = 2
_CAUGHT = "caught"
_FALSE_ALARM = "false_alarm"
# The most of one alarm rate that may be traded for at least as much of the other.
_MAX_RATE_TRADE = 0.25
# Retraining moves a few shots across the threshold, so a loss in a rate needs strong evidence.
_RATE_CONFIDENCE = 0.975
# A model of noise gets a new chance every night, so the trivial baseline needs stronger evidence.
_MIN_BASELINE_CONFIDENCE = 0.9


@dataclass(frozen=True)
class Incumbent:
    """A current or former champion. `label_hashes` are those of the shots it was trained on."""

    run: str
    scorer: OutOfFoldScorer
    label_hashes: Mapping[int, str] = field(default_factory=dict)


def decide_promotion(
    candidate: OutOfFoldScorer,
    config: PromotionConfig,
    champion: Incumbent | None = None,
    best: Mapping[str, Incumbent] = {},
    load_error: str | None = None,
) -> PromotionDecision:
    """Promote `candidate` unless a rule objects.

    `best` has the `PromotionDecision.best_runs` of the decision that promoted `champion`.
    `load_error` says why there is no `champion`, if there should be one.
    """
    try:
        metrics = candidate.compute_metrics(candidate.scorable_shots)
    except DataError as error:
        return PromotionDecision(promote=False, reason=f"it cannot be scored ({error})")
    estimate = metrics.estimates[config.metric]
    decision = PromotionDecision(promote=True, reason="", metric=config.metric, new=estimate)
    objections: list[str] = []
    reason = load_error or "there is no champion to compare with"
    if champion:
        try:
            paired = _compare_with(champion, candidate, config.metric)
        except DataError as error:
            reason = f"the champion cannot be scored ({error})"
        else:
            decision, objections = _apply_champion_rules(decision, paired, config)
            reason = decision.reason
            pairs = {champion.run: paired} | _compare_with_each(best, candidate, config.metric)
            objections += _list_objections_of_best(pairs, champion.run, config)
            comparisons = {run: pair.summary for run, pair in pairs.items()}
            best_runs = _update_best_runs(pairs, best, champion.run, config.metric)
            decision = decision.model_copy(
                update={"comparisons": comparisons, "best_runs": best_runs}
            )
    objections += _list_baseline_objections(metrics, config)
    if not decision.comparisons and not objections:
        reason += f", and {config.metric} {estimate} beats the trivial {estimate.baseline or 0:.3f}"
    return decision.model_copy(
        update={"promote": not objections, "reason": "; ".join(objections) or reason}
    )


def _compare_with(incumbent: Incumbent, candidate: OutOfFoldScorer, metric: str) -> PairedMetrics:
    """Leave out relabeled shots if possible: corrupted labels favor the model that learned them."""
    shards = candidate.dataset.index.shards
    relabeled_shots = [
        shot
        for shot, label_hash in incumbent.label_hashes.items()
        if shot in shards and shards[shot].label_hash != label_hash
    ]
    with suppress(DataError):
        paired = compare_out_of_fold(incumbent.scorer, candidate, relabeled_shots)
        if paired.second.min_stratum_size >= _MIN_STRATUM_SIZE:
            return paired
    paired = compare_out_of_fold(incumbent.scorer, candidate)
    if np.isnan(paired.get_differences(metric)[0]):
        raise DataError(f"{metric} is undefined on the shots that both models hold out")
    return paired


def _compare_with_each(
    best: Mapping[str, Incumbent], candidate: OutOfFoldScorer, metric: str
) -> dict[str, PairedMetrics]:
    pairs = {}
    for incumbent in best.values():
        with suppress(DataError):
            pairs[incumbent.run] = _compare_with(incumbent, candidate, metric)
    return pairs


def _apply_champion_rules(
    decision: PromotionDecision, paired: PairedMetrics, config: PromotionConfig
) -> tuple[PromotionDecision, list[str]]:
    differences = paired.get_differences(config.metric)
    shot_count = paired.summary.shot_count
    reason = f"on {shot_count} held-out shots {config.metric} changes by {differences[0]:+.3f}"
    bound = None
    if _has_enough_shots(paired.second, shot_count, config):
        bound = round(_compute_lower_bound(differences, config.confidence), 4)
        is_acceptable = bound >= -config.margin
        reason += (
            f", and with {config.confidence:.0%} confidence by at least {bound:+.3f}, which is "
            f"{'within' if is_acceptable else 'beyond'} the margin of {config.margin:g}"
        )
    else:
        is_acceptable = differences[0] >= 0
        reason += ", and so few shots give no interval and no margin"
    update = {
        "reason": reason,
        "new": paired.second.estimates[config.metric],
        "champion": paired.first.estimates[config.metric],
        "metric_difference": round(float(differences[0]), 4),
        "lower_confidence_bound": bound,
    }
    objections = [*([] if is_acceptable else [reason]), *_list_guard_objections(paired, config)]
    return decision.model_copy(update=update), objections


def _list_objections_of_best(
    pairs: Mapping[str, PairedMetrics], champion_run: str, config: PromotionConfig
) -> Iterator[str]:
    """The margin applies to the best champions too, so that small losses cannot accumulate."""
    for run, paired in pairs.items():
        if run == champion_run:
            continue
        objections = list(_list_guard_objections(paired, config))
        if (difference := paired.get_differences(config.metric)[0]) < -config.margin:
            objections.append(
                f"{config.metric} changes by {difference:+.3f}, beyond the margin of "
                f"{config.margin:g}"
            )
        yield from (f"against the earlier champion of run {run}, {text}" for text in objections)


def _list_guard_objections(paired: PairedMetrics, config: PromotionConfig) -> Iterator[str]:
    """Object to lost coverage, and to alarm rates that are clearly worse."""
    summary = paired.summary
    if summary.first_coverage - summary.second_coverage > config.margin:
        yield (
            f"the share of development shots that are accepted falls from "
            f"{summary.first_coverage:.0%} to {summary.second_coverage:.0%}"
        )
    if not _has_alarm_rates(paired.second):
        return
    losses = {
        _CAUGHT: -paired.get_differences(_CAUGHT),
        _FALSE_ALARM: paired.get_differences(_FALSE_ALARM),
    }
    net_loss = losses[_CAUGHT][0] + losses[_FALSE_ALARM][0]
    for name, loss in losses.items():
        is_traded = net_loss <= 0 and loss[0] <= _MAX_RATE_TRADE
        if not is_traded and _compute_lower_bound(loss, _RATE_CONFIDENCE) > config.margin:
            before = paired.first.resamples[name][0]
            after = paired.second.resamples[name][0]
            yield f"at its own threshold, {name} goes from {before:.3f} to {after:.3f}"


def _list_baseline_objections(metrics: BootstrapMetrics, config: PromotionConfig) -> Iterator[str]:
    estimate = metrics.estimates[config.metric]
    values = metrics.resamples[config.metric]
    if estimate.value is None:
        yield f"{config.metric} is undefined on the held-out shots"
        return
    bound = values[0]
    confidence = max(config.confidence, _MIN_BASELINE_CONFIDENCE)
    if _has_enough_shots(metrics, estimate.shots, config):
        bound = _compute_lower_bound(values, confidence)
    if round(bound, 4) <= (baseline := estimate.baseline or 0):
        yield (
            f"{config.metric} is {estimate} on {estimate.shots} held-out shots, which does not "
            f"beat the trivial baseline of {baseline:.3f} with {confidence:.0%} confidence"
        )
    if _has_alarm_rates(metrics):
        false_alarm_rate = metrics.resamples[_FALSE_ALARM][0]
        if false_alarm_rate > 0.5 and false_alarm_rate >= metrics.resamples[_CAUGHT][0]:
            yield f"it alarms on {false_alarm_rate:.0%} of normal shots, and catches no more"


def _update_best_runs(
    pairs: Mapping[str, PairedMetrics],
    best: Mapping[str, Incumbent],
    champion_run: str,
    metric: str,
) -> dict[str, str]:
    """Return, by criterion, the best champion so far if the candidate does not match it."""
    updated = {}
    for criterion in ("metric", "alarm"):
        run = best[criterion].run if criterion in best else champion_run
        run = run if run in pairs else champion_run
        paired = pairs[run]
        gain = paired.get_differences(metric)[0]
        if criterion == "alarm" and _has_alarm_rates(paired.second):
            gain = paired.get_differences(_CAUGHT)[0] - paired.get_differences(_FALSE_ALARM)[0]
        if gain < 0:
            updated[criterion] = run
    return updated


def _has_alarm_rates(metrics: BootstrapMetrics) -> bool:
    return _CAUGHT in metrics.resamples and _FALSE_ALARM in metrics.resamples


def _has_enough_shots(metrics: BootstrapMetrics, shot_count: int, config: PromotionConfig) -> bool:
    return shot_count >= config.min_shots and metrics.min_stratum_size >= _MIN_STRATUM_SIZE


def _compute_lower_bound(values: FloatArray, confidence: float) -> float:
    """`values` are an observed value and its resamples. The bound never exceeds the former."""
    if np.isnan(values[0]):
        return np.nan
    return float(min(values[0], np.nanquantile(values[1:], 1 - confidence)))
