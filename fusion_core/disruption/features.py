"""Causal features: each channel's value and its statistics over trailing windows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fusion_core.arrays import FloatArray, IntArray, safe_divide
from fusion_core.disruption.classifiers.base import WindowShape
from fusion_core.disruption.config import DisruptionTrainingConfig
from fusion_core.disruption.feature_kernels import (
    ACCUMULATOR_DTYPE,
    CHANNEL_DTYPE,
    PHYSICS_DTYPE,
    WINDOW_DTYPE,
    FeatureState,
    update_feature_block,
)
from fusion_core.errors import UsageError
from fusion_core.features.base import FEATURES, Feature
from fusion_core.physics.formulas import compute_edge_safety_factor, compute_greenwald_density

# A block of features fits in the processor's cache.
_BLOCK_VALUE_COUNT = 1 << 17
_DENOMINATOR_STEPS = 10


def compute_greenwald_fraction(
    n_e: FloatArray, ip_a: FloatArray, minor_radius_m: float
) -> FloatArray:
    return safe_divide(n_e, compute_greenwald_density(ip_a, minor_radius_m))


# Each physics channel's formula, and its arguments: two signals, then radii. A formula is
# proportional to the signals' ratio, and None stands for their difference.
_PHYSICS: dict[str, tuple[Callable[..., FloatArray] | None, tuple[str, ...]]] = {
    "ip_error": (None, ("ip", "ip_prog")),
    "radiated_fraction": (safe_divide, ("p_rad", "p_input")),
    "greenwald_fraction": (compute_greenwald_fraction, ("n_e", "ip", "minor_radius_m")),
    "q_edge": (compute_edge_safety_factor, ("bt", "ip", "minor_radius_m", "major_radius_m")),
}


class PhysicsChannel(NamedTuple):
    """`factor * first / second` or, with a NaN `factor`, `first - second`."""

    name: str
    first: str
    second: str
    factor: float


@dataclass(frozen=True)
class FeatureExtractor:
    """The channels are the inputs, the outputs of `plugins`, and the physics channels."""

    input_names: tuple[str, ...]
    plugins: tuple[Feature, ...]
    physics: tuple[PhysicsChannel, ...]
    window_steps: tuple[float, ...]
    window_shape: WindowShape
    denominator_steps: float

    @classmethod
    def from_config(
        cls,
        config: DisruptionTrainingConfig,
        signal_names: Sequence[str],
        window_shape: WindowShape,
    ) -> Self:
        input_names = (*signal_names, *config.derived_signals)
        radii = config.model_dump(include={"minor_radius_m", "major_radius_m"}, exclude_none=True)
        window_steps = sorted(max(1.0, duration_s / config.dt_s) for duration_s in config.history_s)
        if window_shape == "rectangular":
            window_steps = [round(steps) for steps in window_steps]
        extractor = cls(
            input_names,
            tuple(FEATURES.get_entry(name)(config.dt_s) for name in config.features),
            tuple(_list_physics_channels(input_names, radii)),
            tuple(window_steps),
            window_shape,
            # On a coarse grid, ten steps would be longer than a precursor.
            float(np.clip(_DENOMINATOR_STEPS / config.dt_ms, 3, _DENOMINATOR_STEPS)),
        )
        validate_plugins(config, input_names)
        return extractor

    @property
    def channels(self) -> tuple[str, ...]:
        plugin_names = (name for plugin in self.plugins for name in plugin.get_feature_names())
        return *self.input_names, *plugin_names, *(channel.name for channel in self.physics)

    @property
    def feature_names(self) -> tuple[str, ...]:
        windows = range(len(self.window_steps))
        suffixes = ["", *(f".{kind}_{k}" for k in windows for kind in ("deviation", "std"))]
        if self.window_shape == "exponential":
            suffixes += [f".trend_{k}" for k in windows[:-1]]
        return tuple(channel + suffix for channel in self.channels for suffix in suffixes)

    def create_state(self) -> FeatureState:
        physics = np.zeros(len(self.physics), PHYSICS_DTYPE)
        physics["first"] = [self.input_names.index(channel.first) for channel in self.physics]
        physics["second"] = [self.input_names.index(channel.second) for channel in self.physics]
        physics["factor"] = [channel.factor for channel in self.physics]
        physics["rate"] = 1 / self.denominator_steps
        windows = np.array([(steps, 1 / steps) for steps in self.window_steps], WINDOW_DTYPE)
        history_length = windows["length"].max(initial=0) * (self.window_shape == "rectangular")
        channel_count = len(self.channels)
        return FeatureState(
            physics,
            windows,
            np.zeros(channel_count, CHANNEL_DTYPE),
            np.zeros((channel_count, len(windows)), ACCUMULATOR_DTYPE),
            np.zeros((channel_count, history_length), np.float32),
        )

    def extract_rows(self, rows: FloatArray, indices: IntArray) -> FloatArray:
        """Return the features of one shot at `indices`, which may have any shape and order."""
        unique_indices, inverse = np.unique(indices, return_inverse=True)
        selected = []
        start = 0
        for block in FeatureStream(self).generate_blocks(rows[: indices.max(initial=0) + 1]):
            first, last = np.searchsorted(unique_indices, [start, start + len(block)])
            selected.append(block[unique_indices[first:last] - start])
            start += len(block)
        return np.concatenate(selected)[inverse]


class FeatureStream:
    """Computes the features of one shot's scored rows, block by block."""

    def __init__(self, extractor: FeatureExtractor) -> None:
        self._input_names = extractor.input_names
        self._feature_count = len(extractor.feature_names)
        self._state = extractor.create_state()
        self._plugins = [(plugin, plugin.create_state()) for plugin in extractor.plugins]

    def push(self, rows: FloatArray) -> FloatArray:
        """Return the float32 features of the next `rows`, which start with the input columns."""
        blocks = [rows[:, : len(self._input_names)]]
        for plugin, state in self._plugins:
            columns = [self._input_names.index(name) for name in plugin.required_signals]
            blocks.append(plugin.transform_block(rows[:, columns].astype(np.float64), state))
        inputs = np.ascontiguousarray(np.hstack(blocks), np.float32)
        features = np.empty((len(rows), self._feature_count), np.float32)
        update_feature_block(self._state, inputs, features)
        return features

    def generate_blocks(self, rows: FloatArray) -> Iterator[FloatArray]:
        """Yield the features of `rows` in blocks, of which there is at least one."""
        block_size = max(1, _BLOCK_VALUE_COUNT // self._feature_count)
        for start in range(0, len(rows), block_size):
            yield self.push(rows[start : start + block_size])
        if not len(rows):
            yield np.empty((0, self._feature_count), np.float32)


def validate_plugins(config: DisruptionTrainingConfig, input_names: Sequence[str]) -> None:
    """Raise `UsageError` if a plugin feature lacks an input or repeats a channel name."""
    channel_names = {*input_names, *_PHYSICS}
    for name in config.features:
        plugin = FEATURES.get_entry(name)(config.dt_s)
        if missing := [signal for signal in plugin.required_signals if signal not in input_names]:
            raise UsageError(f"feature {name} requires signal {missing[0]}, which is not defined.")
        for output_name in plugin.get_feature_names():
            if output_name in channel_names:
                raise UsageError(f"feature {name} repeats the channel name {output_name}.")
            channel_names.add(output_name)


def _list_physics_channels(
    input_names: Sequence[str], radii: Mapping[str, float]
) -> Iterator[PhysicsChannel]:
    available = {*input_names, *radii}
    for name, (formula, arguments) in _PHYSICS.items():
        if available >= set(arguments) and name not in available:
            factor = formula(1.0, 1.0, *map(radii.get, arguments[2:])) if formula else np.nan
            yield PhysicsChannel(name, arguments[0], arguments[1], float(factor))
