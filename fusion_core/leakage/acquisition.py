"""Acquisition leaks: a signal whose update rate or missing values predict a shot's label."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fusion_core.arrays import BoolArray, FloatArray
from fusion_core.config.study import ResamplingConfig
from fusion_core.leakage.findings import LeakageFinding, compute_two_sided_auc
from fusion_core.shots.shot import Shot
from fusion_core.storage.documents import Document, Record

ACQUISITION_FILE = "acquisition.json"
_CERTAIN_AUC = 0.95
_MIN_AUC = 0.7
_MAX_P_VALUE = 0.002
_FINAL_INTERVAL_COUNT = 8
_MAX_INTERVAL_COUNT = 5000
_HOLD_MULTIPLIERS = (1, 2, 3, 5, 10)


class AcquisitionStatistics(Record):
    """How one signal of one shot was recorded before any disruption. Intervals are in steps.

    Values that repeat do not count as updates. The sampling interval and the missing fraction are
    those of the middle of the record, where neither ramps nor precursors affect them.
    """

    update_interval: float
    sampling_interval: float
    final_sampling_interval: float
    longest_interval: float
    missing_fraction: float
    record_length: float


class AcquisitionRemedy(Record):
    """The values of the study keys of these names that keep `findings` from a model."""

    findings: tuple[LeakageFinding, ...] = ()
    hold_ms: dict[str, float] = {}
    ignored_signals: tuple[str, ...] = ()

    def apply_to_config[ConfigT: ResamplingConfig](self, config: ConfigT) -> ConfigT:
        """Return `config` extended by this remedy. The longer of two holds applies."""
        holds = {name: max(ms, config.hold_ms.get(name, 0)) for name, ms in self.hold_ms.items()}
        ignored_signals = tuple(dict.fromkeys([*config.ignored_signals, *self.ignored_signals]))
        return config.model_copy(
            update={"hold_ms": config.hold_ms | holds, "ignored_signals": ignored_signals}
        )


class ShotAcquisition(Record):
    """`key` is the hash of everything that `signals` was computed from."""

    key: str
    signals: dict[str, AcquisitionStatistics]


class AcquisitionReport(Document):
    """The dataset stage's findings, and the development shots that it examined."""

    remedy: AcquisitionRemedy = AcquisitionRemedy()
    shots: dict[int, ShotAcquisition] = {}


def load_acquisition_report(dataset_directory: Path) -> AcquisitionReport:
    """Return the stored report, or an empty one for a dataset without it."""
    path = dataset_directory / ACQUISITION_FILE
    return AcquisitionReport.load(path) if path.exists() else AcquisitionReport()


def measure_acquisition(shot: Shot, name: str, config: ResamplingConfig) -> AcquisitionStatistics:
    max_gap_steps = config.max_gap_steps
    end_s = shot.outcome.t_disrupt if shot.outcome else None
    sample_count = max(2, int(np.searchsorted(shot.time, np.inf if end_s is None else end_s)))
    steps = (shot.time[:sample_count] - shot.time[0]) / config.dt_s
    values = shot.signals[name][:sample_count]
    finite_steps = steps[np.isfinite(values)]
    update_steps = finite_steps[1:][np.diff(values[np.isfinite(values)]) != 0]
    start = 0.25 * steps[-1]
    end = 0.65 * steps[-1]
    middle_intervals = np.diff(finite_steps[(finite_steps >= start) & (finite_steps <= end)])
    middle_intervals = middle_intervals[middle_intervals <= max_gap_steps + 1]
    probes = np.linspace(start, end, 100)
    ages = probes - np.r_[-np.inf, finite_steps][np.searchsorted(finite_steps, probes, "right")]
    update_interval = _compute_quantile(np.diff(update_steps), 0.5)
    if len(finite_steps) > 2 and len(update_steps) < 2:
        update_interval = steps[-1]
    return AcquisitionStatistics(
        update_interval=update_interval,
        sampling_interval=middle_intervals.mean() if len(middle_intervals) else 0,
        final_sampling_interval=_compute_quantile(
            np.diff(finite_steps)[-_FINAL_INTERVAL_COUNT:], 0.5
        ),
        longest_interval=max(update_interval, _compute_quantile(middle_intervals, 0.99)),
        missing_fraction=np.mean(ages > max_gap_steps + 1),
        record_length=steps[-1],
    )


def find_acquisition_remedy(
    statistics: Mapping[str, Sequence[AcquisitionStatistics]], is_positive: BoolArray, dt_ms: float
) -> AcquisitionRemedy:
    """Test each signal's statistics, one per shot, against the labels `is_positive`."""
    findings = []
    hold_ms = {}
    ignored_signals = []
    for name, shots in statistics.items():
        aucs = dict(_find_predictive_aspects(name, shots, is_positive))
        if not aucs:
            continue
        hold_steps = _round_hold_steps(np.quantile([s.longest_interval for s in shots], 0.98))
        can_hold = hold_steps <= np.median([s.record_length for s in shots]) / 5
        if can_hold and f"where {name} is missing" not in aucs:
            hold_ms[name] = round(hold_steps * dt_ms, 9)
            remedy = f"Models see {name} updated every {hold_ms[name]:g} ms in all shots"
        elif name != "ip":
            ignored_signals.append(name)
            remedy = f"Models do not see {name}"
        else:
            remedy = ""
        findings += [
            LeakageFinding(
                subject=aspect,
                strength=round(auc, 4),
                shot_count=len(shots),
                is_input=not remedy,
                remedy=remedy,
                fails_audit=not remedy,
            )
            for aspect, auc in aucs.items()
        ]
    return AcquisitionRemedy(
        findings=tuple(findings), hold_ms=hold_ms, ignored_signals=tuple(ignored_signals)
    )


def _find_predictive_aspects(
    name: str, shots: Sequence[AcquisitionStatistics], is_positive: BoolArray
) -> Iterator[tuple[str, float]]:
    intervals = np.array(
        [(s.update_interval, s.sampling_interval, s.final_sampling_interval) for s in shots]
    )
    # A grid row takes the last sample, so a model cannot resolve a rate above the grid's.
    # Rounding to about 10% keeps timing jitter from being ranked.
    rates = np.round(np.log(np.maximum(intervals, 1)), 1)
    rates[intervals == 0] = np.nan
    if auc := max(_compute_significant_auc(column, is_positive) for column in rates.T):
        yield f"the sampling rate of {name}", auc
    missing_fractions = np.round([s.missing_fraction for s in shots], 1)
    if auc := _compute_significant_auc(missing_fractions, is_positive):
        yield f"where {name} is missing", auc


def _compute_significant_auc(values: FloatArray, is_positive: BoolArray) -> float:
    """Return the AUC of `values` if it is both large and unlikely by chance, and otherwise 0."""
    auc = compute_two_sided_auc(values, is_positive)
    if auc < _MIN_AUC:
        return 0.0
    if auc >= _CERTAIN_AUC:
        return auc
    from scipy.stats import mannwhitneyu

    test = mannwhitneyu(values[is_positive], values[~is_positive], nan_policy="omit")
    return auc if test.pvalue < _MAX_P_VALUE else 0.0


def _compute_quantile(intervals: FloatArray, quantile: float) -> float:
    sample = intervals[:: len(intervals) // _MAX_INTERVAL_COUNT + 1]
    return float(np.quantile(sample, quantile)) if len(sample) else 0.0


def _round_hold_steps(interval_steps: float) -> int:
    """Round up to a coarse series, so that new shots seldom change the result."""
    interval_steps = max(0.99 * interval_steps, 1)
    decade = 10 ** math.floor(math.log10(interval_steps))
    return next(k * decade for k in _HOLD_MULTIPLIERS if k * decade >= interval_steps)
