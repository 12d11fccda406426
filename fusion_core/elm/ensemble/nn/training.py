"""Train the networks of all members in one Lightning run, each on its own sequences."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from fusion_core.elm.ensemble.nn.muon import Muon
from fusion_core.elm.ensemble.nn.network import StateNetwork
from fusion_core.elm.nn.trainer import TrainerConfig, TrainingModule

_WEIGHT_DECAY = 0.05
_WARMUP_FRACTION = 0.05
_DECAY_FRACTION = 0.7
_GAIN_JITTER = 0.2
_LEVEL_JITTER = 0.5
_FUTURE_LOSS_WEIGHT = 0.3
_LABEL_SMOOTHING = 0.03
_FEATURE_LIMIT = 8.0


class TrainingData(NamedTuple):
    """`features` (sequences, T, 2, F) are raw, and `labels` (sequences, T) are -1 if unlabeled.

    `batches` (steps, members, B) indexes the sequences. `normalization` is that of `FeatureSpec`.
    Per feature: `channels` is its signal, and the two masks say how augmentation changes it.
    Per signal: `dropout_rates` is the probability that a sequence is shown without it.
    """

    features: Tensor
    labels: Tensor
    batches: Tensor
    normalization: Tensor
    channels: Tensor
    is_level: Tensor
    scales_with_gain: Tensor
    dropout_rates: Tensor


class EnsembleModule(TrainingModule):
    def __init__(
        self,
        config: TrainerConfig,
        data: TrainingData,
        width: int,
        class_count: int,
        learning_rate: float,
        report_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        super().__init__(config, report_progress)
        self.data = data
        self.learning_rate = learning_rate
        torch.manual_seed(config.seed)
        self.networks = nn.ModuleList(
            StateNetwork(data.features.shape[-1], width, class_count)
            for _ in range(data.batches.shape[1])
        )

    def export_weights(self) -> list[list[list[np.ndarray]]]:
        return [cast(StateNetwork, network).export_weights() for network in self.networks]

    def move_data(self, device: torch.device) -> None:
        self.data = TrainingData(*(tensor.to(device) for tensor in self.data))

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        matrices: list[Tensor] = []
        other_parameters: list[Tensor] = []
        for name, parameter in self.named_parameters():
            is_hidden_matrix = parameter.ndim == 2 and ".head." not in name
            (matrices if is_hidden_matrix else other_parameters).append(parameter)
        adam = torch.optim.AdamW(
            other_parameters,
            self.learning_rate / 2,
            betas=(0.9, 0.98),
            weight_decay=_WEIGHT_DECAY,
            fused=True,
        )
        return [adam, Muon(matrices, self.learning_rate, _WEIGHT_DECAY)]

    def compute_learning_rate_factor(self, progress: Tensor) -> Tensor:
        warmup = 0.1 + progress / _WARMUP_FRACTION
        return torch.minimum(warmup, (1 - progress) / _DECAY_FRACTION).clamp(max=1)

    def compute_loss(self, step_index: Tensor) -> Tensor:
        batches = self.data.batches.index_select(0, step_index)[0]
        batches = batches[:, self.global_rank :: self.trainer.world_size]
        losses = [
            _compute_member_loss(network(self._augment_batch(batch)), self.data.labels[batch].T)
            for network, batch in zip(self.networks, batches, strict=True)
        ]
        return torch.stack(losses).mean()

    def _augment_batch(self, batch: Tensor) -> Tensor:
        """Return normalized (2, T, B, F) features, with each signal's contrast and level varied."""
        data = self.data
        center, gain, offset, factor = data.normalization
        shape = (len(batch), len(data.dropout_rates))
        noise = torch.randn((2, *shape), device=self.device)[..., data.channels]
        is_present = torch.rand(shape, device=self.device) >= data.dropout_rates
        feature_noise = torch.randn(noise.shape[1:], device=self.device)
        gain = gain * torch.exp(_GAIN_JITTER * (noise[0] + feature_noise) * data.scales_with_gain)
        shift = _LEVEL_JITTER * noise[1] * data.is_level - center * gain
        factor = factor * is_present[:, data.channels]
        features = data.features.index_select(0, batch).permute(2, 1, 0, 3).contiguous()
        features.mul_(gain).add_(shift)
        features = features.abs().add_(1).log_().copysign_(features)
        return (
            features.sub_(offset).mul_(factor).nan_to_num_().clamp_(-_FEATURE_LIMIT, _FEATURE_LIMIT)
        )


def _compute_member_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy of each output, plus that of the causal to the offline output.

    The offline probabilities are soft targets that carry less of the labels' timing noise.
    """
    causal, offline, future = logits.log_softmax(1)
    classes = torch.arange(logits.shape[1], device=logits.device)
    is_labeled = labels >= 0
    is_target = labels == classes[:, None, None]
    targets = (1 - _LABEL_SMOOTHING) * is_target + _LABEL_SMOOTHING / len(classes) * is_labeled
    label_term = targets * (causal + offline + _FUTURE_LOSS_WEIGHT * future)
    distillation_term = is_labeled * offline.detach().exp() * causal
    return -(label_term + distillation_term).sum() / is_labeled.sum().clamp(min=1)
