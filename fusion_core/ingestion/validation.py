"""Find the shots whose signals or labels cannot be used, from their index records."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fusion_core.shots.shot import StateInterval
from fusion_core.shots.store import Conversion

# Time units are a factor of 1,000 apart. No change of program or digitizer scales both the
# duration and the step by as much.
_MIN_TIME_UNIT_RATIO = 100
# The fraction of the plasma's duration by which a disruption may precede the loss of the current,
# or precede the end of a record that does not show the loss.
_MAX_QUENCH_FRACTION = 1 / 3
_MAX_UNOBSERVED_FRACTION = 0.75
_MIN_QUENCH_TOLERANCE_S = 0.005
# Times below this fraction of a record's duration are what a wrong unit makes of a label.
_NEAR_ZERO_FRACTION = 0.002


def find_record_errors(
    records: Mapping[int, Conversion], min_peak_current_a: float
) -> dict[int, str]:
    """Return why each shot is unusable that failed conversion, has no plasma or a wrong clock."""
    errors = {}
    for shot, record in records.items():
        if message := record.error_message or record.validation_error:
            errors[shot] = message
        elif record.peak_current < min_peak_current_a:
            errors[shot] = (
                f"no plasma (peak current {record.peak_current:.3g} A is below "
                f"min_peak_current_a={min_peak_current_a:g})"
            )
    stored_records = {s: record for s, record in records.items() if not record.error_message}
    return dict(_find_time_unit_outliers(stored_records)) | errors


def find_disruption_time_error(record: Conversion, t_disrupt: float) -> str:
    """Return why `t_disrupt` cannot be when the plasma of `record` ends, or ""."""
    advice = "Check disruptions.unit and time.unit, and leave the time of a normal shot empty"
    if not record.start < t_disrupt <= record.latest_label_time:
        return (
            f"the disruption time {t_disrupt:g} s is outside the record ({record.start:g} to "
            f"{record.end:g} s). {advice}"
        )
    start, end = record.plasma_span or (record.start, record.end)
    is_loss_observed = end < record.end - record.step / 2
    fraction = _MAX_QUENCH_FRACTION if is_loss_observed else _MAX_UNOBSERVED_FRACTION
    tolerance = max(fraction * (end - start), _MIN_QUENCH_TOLERANCE_S)
    if t_disrupt < _NEAR_ZERO_FRACTION * (record.end - record.start):
        # 0 and -1 often stand for "no disruption", but a clock may also be zeroed at the quench.
        tolerance = 0.1 * (end - start)
    if abs(end - t_disrupt) <= tolerance:
        return ""
    event = "the loss of the plasma current" if is_loss_observed else "the end of the record"
    return f"the disruption time {t_disrupt:g} s is far from {event} at {end:g} s. {advice}"


def find_interval_error(record: Conversion, intervals: Sequence[StateInterval]) -> str:
    """Return why the sorted `intervals` cannot be states of `record`, or ""."""
    last_end = max(interval.end for interval in intervals)
    is_outside = intervals[-1].start > record.latest_label_time or last_end < record.start
    is_near_zero = abs(last_end) < _NEAR_ZERO_FRACTION * (record.end - record.start)
    if not is_outside and not (is_near_zero and intervals[0].start >= 0):
        return ""
    return (
        f"the state intervals ({intervals[0].start:g} to {last_end:g} s) do not fit the record "
        f"({record.start:g} to {record.end:g} s). Check states.unit and time.unit"
    )


def find_elm_time_error(record: Conversion, times: Sequence[float]) -> str:
    """Return why the sorted ELM `times` cannot belong to `record`, or ""."""
    is_near_zero = abs(times[-1]) < _NEAR_ZERO_FRACTION * (record.end - record.start)
    if any(record.start <= time <= record.end for time in times) and not is_near_zero:
        return ""
    return (
        f"the ELM times ({times[0]:g} to {times[-1]:g} s) do not fit the record "
        f"({record.start:g} to {record.end:g} s). Check elms.unit and time.unit"
    )


def _find_time_unit_outliers(records: Mapping[int, Conversion]) -> Iterator[tuple[int, str]]:
    if not records:
        return
    scales = np.array([(record.end - record.start, record.step) for record in records.values()])
    ratios = scales / np.quantile(scales, 0.5, axis=0, method="lower")
    for shot, ratio in zip(records, ratios.tolist(), strict=True):
        if min(ratio) > _MIN_TIME_UNIT_RATIO or max(ratio) < 1 / _MIN_TIME_UNIT_RATIO:
            message = (
                f"the duration and the time step are about {ratio[1]:.0e} times the device's "
                "usual ones. Save the times in the same unit as the others"
            )
            yield shot, message
