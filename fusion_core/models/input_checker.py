"""One shot's run of the input check: row statuses, warnings, and the decision to refuse it."""

from collections.abc import Sequence

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.config.study import ResamplingConfig
from fusion_core.errors import DataError
from fusion_core.models import input_check
from fusion_core.models.input_pipeline import InputPipeline, InputState
from fusion_core.models.input_profile import InputProfile
from fusion_core.preprocessing.plasma_mask import create_plasma_masks

_UNIT_ADVICE = "Check its unit, and that the shot is from the model's device"
_CLOCK_ADVICE = "Check the time unit, or train a study at this rate"


class InputChecker:
    def __init__(
        self, profile: InputProfile, config: ResamplingConfig, signal_names: Sequence[str]
    ) -> None:
        self._profile = profile
        self._config = config
        self._signal_names = signal_names
        self._plasma_mask, self._selection_mask = create_plasma_masks(config, signal_names)
        self.state = profile.create_check_state(config, signal_names)

    def push(self, rows: FloatArray, sample_counts: IntArray | None) -> IntArray:
        """Return the status of each of the next `rows`, which start with the signal columns."""
        if sample_counts is None:
            sample_counts = np.ones(len(rows), np.int32)
        rows = np.ascontiguousarray(rows, np.float32).view()
        # One compiled signature then serves memory-mapped and computed rows.
        rows.flags.writeable = False
        has_plasma = self._plasma_mask.push(rows)
        is_selected = self._selection_mask.push(rows) if self._config.flat_top else has_plasma
        counts = sample_counts.astype(np.int32)
        return input_check.check_block(self.state, rows, counts, has_plasma, is_selected)

    def create_input_state(self, pipeline: InputPipeline) -> InputState:
        """Return the state of the single-sample kernels, which shares this checker's arrays."""
        return InputState(
            pipeline.resampler.state,
            pipeline.derived_state,
            self._selection_mask.state,
            self.state,
            np.full(pipeline.column_count, np.nan, np.float32),
        )

    def validate_clock(self) -> None:
        """Raise `DataError` if most sampling intervals so far are too long."""
        if self.state.record[0]["slow_interval_excess"] > 0:
            raise DataError(self._describe_fault(-1, input_check.FAULT_TOO_SLOW))

    def validate_shot(self) -> None:
        """Refuse a shot of which no row was scored, or fewer than were invalid."""
        record = self.state.record[0]
        counts = self.state.fault_counts[1]
        tolerated_count = record["scored_row_count"]
        if counts.sum() == counts[:, input_check.FAULT_MISSING].sum():
            # A dropout may fill most of a record that is only the start of a shot.
            tolerated_count = max(tolerated_count, self._profile.median_row_count / 4)
        if record["scored_row_count"] and record["invalid_row_count"] <= tolerated_count:
            return
        self.validate_clock()
        if counts.any():
            column, fault = np.unravel_index(counts.argmax(), counts.shape)
            raise DataError(self._describe_fault(int(column), int(fault)))
        if self._is_start_of_shot():
            return
        if record["plasma_row_count"]:
            raise DataError("the shot has no flat-top. Check flat_top.tolerance")
        if record["row_count"] > record["empty_row_count"]:
            raise DataError(
                f"no plasma: signal ip peaks at {record['peak_current_a']:.4g} A, below "
                f"min_current_a={self._config.plasma_threshold_a:g}. {_UNIT_ADVICE}"
            )
        raise DataError("no grid row has a value of any signal. Check the columns and the times")

    def list_warnings(self) -> list[str]:
        """Describe each fault that made rows invalid or degraded."""
        row_count = self.state.record[0]["row_count"]
        return [
            f"{self.state.fault_counts[is_invalid, column, fault]:,} of {row_count:,} rows are "
            f"{'empty' if is_invalid else 'degraded'}: {self._describe_fault(column, fault)}"
            for is_invalid, column, fault in np.argwhere(self.state.fault_counts)[::-1]
        ]

    def _is_start_of_shot(self) -> bool:
        """Return whether a record without scored rows looks like the start of a training shot."""
        record = self.state.record[0]
        has_limit = self.state.record_limits[0]["max_pre_plasma_length"] < input_check.NO_LIMIT
        is_short = (
            record["empty_row_count"] < record["row_count"] < self._profile.median_row_count / 2
        )
        return bool(is_short and (has_limit or record["plasma_row_count"]))

    def _describe_fault(self, column: int, fault: int) -> str:
        step_ms = 1e3 * self._profile.sampling_step_s
        if fault == input_check.FAULT_TOO_SLOW:
            return (
                f"samples are too far apart: the model needs them every {step_ms:.3g} ms. "
                f"{_CLOCK_ADVICE}"
            )
        if fault == input_check.FAULT_TOO_FAST:
            limit = self.state.record_limits[0]["max_row_sample_count"]
            return (
                f"over {limit:,.0f} samples fall in one step of {self._config.dt_ms:g} ms, far "
                f"more than in any training shot. {_CLOCK_ADVICE}"
            )
        name = self._signal_names[column]
        limits = self.state.signal_limits[column]
        if fault == input_check.FAULT_MISSING:
            suffix = ", and the model depends on it" if limits["is_required"] else ""
            return f"signal {name} is missing{suffix}"
        if fault == input_check.FAULT_CONSTANT:
            return f"signal {name} stays constant for longer than in any training shot"
        peak = self.state.signals[column]["peak_magnitude"]
        if column == self.state.record_limits[0]["current_column"]:
            peak = self.state.record[0]["peak_current_a"]
        lowest, highest = self._profile.get_magnitude_range(column)
        training_range = f"it peaks at {lowest:.3g} to {highest:.3g} in the training shots"
        is_large = fault == input_check.FAULT_TOO_LARGE
        if not is_large and peak >= limits["min_magnitude"]:
            return (
                f"signal {name} is unusually small in a part of the shot, although {training_range}"
            )
        return (
            f"signal {name} is too {'large' if is_large else 'small'}: it reaches {peak:.3g}, and "
            f"{training_range}. {_UNIT_ADVICE}"
        )
