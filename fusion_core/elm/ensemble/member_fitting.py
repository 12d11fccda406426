"""Fit the members' trees and networks, each on its own training shots."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fusion_core.arrays import FloatArray
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.ensemble.feature_spec import get_feature_channels
from fusion_core.elm.ensemble.features import FeatureSpec, mark_features, normalize_block
from fusion_core.elm.ensemble.members import Members, stack_arrays
from fusion_core.elm.ensemble.network import EncoderWeights, MergerWeights
from fusion_core.elm.ensemble.nn.training import EnsembleModule, TrainingData
from fusion_core.elm.ensemble.sampling import SEQUENCE_LENGTH, SequenceSet
from fusion_core.elm.ensemble.trees import Forest, convert_booster, fit_booster
from fusion_core.elm.nn.devices import select_device_type
from fusion_core.elm.nn.trainer import TrainerConfig, fit_module
from fusion_core.parallel import count_threads
from fusion_core.progress import report_progress, track_progress

_EPOCH_COUNT = 8
_MAX_TREE_ROW_COUNT = 40_000
_MAX_TREE_VALUE_COUNT = 4_000_000
_TREE_DROPOUT_FACTOR = 0.3
# Fewer members share the steps that this many would take.
_REFERENCE_MEMBER_COUNT = 5


@dataclass(frozen=True)
class MemberFitter:
    """`dropout_rates` is, per signal, the fraction of the network's sequences that lack it."""

    study_name: str
    config: ElmTrainingConfig
    spec: FeatureSpec
    sequences: SequenceSet
    member_shots: Sequence[Sequence[int]]
    class_count: int
    dropout_rates: FloatArray

    def fit_members(self, checkpoint_path: Path | None) -> tuple[Members, list[float]] | None:
        """Return the members and each epoch's loss, or None on a rank other than 0."""
        member_indices = range(len(self.member_shots))
        # The network's operations are too small for several threads, so the trees get the rest.
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        executor = ThreadPoolExecutor(max(1, count_threads() - 1))
        try:
            futures = [executor.submit(self._fit_forests, index) for index in member_indices]
            module = self._create_module()
            if "network" in self.config.ensemble_params.pathways:
                fit_module(module, checkpoint_path)
            if module.global_rank:
                return None
            forests = [f.result() for f in track_progress(futures, f"{self.study_name}: trees")]
        finally:
            executor.shutdown(cancel_futures=True)
            torch.set_num_threads(thread_count)
        causal_forests, offline_forests = zip(*forests, strict=True)
        past, future, merger = zip(*module.export_weights(), strict=True)
        members = Members(
            Forest(*stack_arrays(causal_forests)),
            Forest(*stack_arrays(offline_forests)),
            EncoderWeights(*stack_arrays(past)),
            EncoderWeights(*stack_arrays(future)),
            MergerWeights(*stack_arrays(merger)),
        )
        return members, module.epoch_losses

    def _fit_forests(self, member_index: int) -> list[Forest]:
        """Return one member's causal and offline forests."""
        params = self.config.ensemble_params
        rng = np.random.default_rng([self.config.seed, member_index])
        feature_count = self.sequences.features.shape[-1]
        sequence_indices = self.sequences.find_sequences(self.member_shots[member_index])
        positions, steps = np.nonzero(self.sequences.labels[sequence_indices] >= 0)
        row_count = min(_MAX_TREE_ROW_COUNT, _MAX_TREE_VALUE_COUNT // feature_count, len(steps))
        selection = rng.choice(len(steps), row_count, replace=False)
        rows = sequence_indices[positions[selection]], steps[selection]
        features = self.sequences.features[rows]
        normalize_block(self.spec.normalization, features.reshape(-1, feature_count))
        draws = rng.random((row_count, 1, len(self.dropout_rates)))
        is_present = draws >= _TREE_DROPOUT_FACTOR * self.dropout_rates
        features *= is_present[..., get_feature_channels(self.spec)]
        round_count = params.tree_rounds if "trees" in params.pathways else 1
        fit = partial(
            fit_booster,
            labels=self.sequences.labels[rows],
            class_count=self.class_count,
            round_count=round_count,
            depth=params.tree_depth,
            seed=int(rng.integers(2**31)),
        )
        return [
            convert_booster(fit(inputs), round_count * self.class_count, params.tree_depth)
            for inputs in (features[:, 0].copy(), features.reshape(row_count, -1))
        ]

    def _create_module(self) -> EnsembleModule:
        config = self.config
        params = config.ensemble_params
        member_count = len(self.member_shots)
        step_count = params.network_steps * max(1, _REFERENCE_MEMBER_COUNT // member_count)
        epoch_count = min(_EPOCH_COUNT, step_count)
        steps_per_epoch = -(-step_count // epoch_count)
        data = self._create_training_data(epoch_count * steps_per_epoch, params.sequences_per_step)
        width = params.network_width
        weight_count = width * (2 * data.features.shape[-1] + 34 * width)
        multiply_add_count = 3 * weight_count * data.batches.numel() * SEQUENCE_LENGTH
        device_type = select_device_type(config.accelerator, multiply_add_count)
        # A step is too small to gain from several GPUs, unless the user asks for them.
        devices = 1 if config.devices == "auto" and config.nodes == 1 else config.devices
        return EnsembleModule(
            TrainerConfig(
                epoch_count, steps_per_epoch, config.seed, device_type, devices, config.nodes
            ),
            data,
            width,
            self.class_count,
            params.network_learning_rate,
            partial(report_progress, f"{self.study_name}: training"),
        )

    def _create_training_data(self, step_count: int, batch_size: int) -> TrainingData:
        rng = np.random.default_rng(self.config.seed)
        draw_count = step_count * batch_size
        batches = []
        for shots in self.member_shots:
            indices = self.sequences.find_sequences(shots)
            passes = [rng.permutation(indices) for _ in range(-(-draw_count // len(indices)))]
            batches.append(np.concatenate(passes)[:draw_count].reshape(step_count, batch_size))
        arrays = (
            self.sequences.features,
            self.sequences.labels,
            np.stack(batches, axis=1),
            self.spec.normalization,
            get_feature_channels(self.spec),
            mark_features(self.spec, ("level",)),
            ~mark_features(self.spec, ("level", "polarity", "duty")),
            self.dropout_rates.astype(np.float32),
        )
        return TrainingData(*map(torch.from_numpy, arrays))
