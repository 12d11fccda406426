"""Train the sequence network with Lightning, on balanced batches with hard negatives."""

import logging
import threading
import warnings
from typing import Any

import numpy as np
import pytorch_lightning as lightning
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from fusion_core.disruption.nn.network import SequenceNetwork

_POSITIVE_COUNT_PER_HORIZON = 32
_NEGATIVE_COUNT = 192
_MINING_INTERVAL_STEPS = 50
# Negatives are drawn in proportion to their current probability plus this value.
_MIN_SAMPLING_WEIGHT = 0.02
_INPUT_NOISE = 0.2
_CHANNEL_DROPOUT = 0.1
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.1
# torch's seed and thread count, and Python's warning filters, are global.
_TRAINING_LOCK = threading.Lock()


class SequenceTraining(lightning.LightningModule):
    """A batch is a step number. The module draws the step's rows itself."""

    def __init__(
        self,
        network: SequenceNetwork,
        positives: list[Tensor],
        negatives: Tensor,
        channel_count: int,
    ) -> None:
        super().__init__()
        self.network = network
        self.positives = positives
        self.negatives = negatives
        self.channel_count = channel_count
        self.negative_indices = torch.empty(0)

    def training_step(self, step: int) -> Tensor:
        if step % _MINING_INTERVAL_STEPS == 0:
            self._mine_negatives()
        blocks = [
            rows[torch.randint(len(rows), (_POSITIVE_COUNT_PER_HORIZON,))]
            for rows in self.positives
        ]
        negatives = self.negatives[self.negative_indices[step % _MINING_INTERVAL_STEPS]]
        sequences = torch.cat([*blocks, negatives])
        labels = torch.arange(len(sequences)) < len(sequences) - len(negatives)
        logits = self.network(self._augment_sequences(sequences))
        return binary_cross_entropy_with_logits(logits, labels.float())

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(
            self.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
        )
        step_count = self.trainer.max_steps
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(1.0, 2 * (1 - step / step_count))
        )
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    @torch.no_grad()
    def _mine_negatives(self) -> None:
        weights = self.network(self.negatives).sigmoid() + _MIN_SAMPLING_WEIGHT
        indices = weights.multinomial(_MINING_INTERVAL_STEPS * _NEGATIVE_COUNT, replacement=True)
        self.negative_indices = indices.view(_MINING_INTERVAL_STEPS, _NEGATIVE_COUNT)

    def _augment_sequences(self, sequences: Tensor) -> Tensor:
        """Offset each feature, and drop whole channels as if they were missing."""
        row_count, _, feature_count = sequences.shape
        noisy = sequences + _INPUT_NOISE * torch.randn(row_count, 1, feature_count)
        is_present = torch.rand(row_count, 1, self.channel_count, 1) > _CHANNEL_DROPOUT
        return (noisy.unflatten(2, (self.channel_count, -1)) * is_present).flatten(2)


def train_network(
    positives: list[np.ndarray],
    negatives: np.ndarray,
    *,
    channel_count: int,
    hidden_size: int,
    step_count: int,
    seed: int,
) -> SequenceNetwork:
    """Fit on float32 arrays (rows, taps, features). `positives` has one array per horizon."""
    with _TRAINING_LOCK, torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
        torch.manual_seed(seed)
        network = SequenceNetwork(negatives.shape[2], negatives.shape[1], hidden_size)
        tensors = [torch.from_numpy(rows) for rows in positives]
        training = SequenceTraining(network, tensors, torch.from_numpy(negatives), channel_count)
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_steps=step_count,
            barebones=True,
            # The network is too small to distribute, even inside a cluster's job.
            plugins=LightningEnvironment(),
        )
        thread_count = torch.get_num_threads()
        # One thread is the fastest at this size, and makes the weights independent of the cores.
        torch.set_num_threads(1)
        try:
            trainer.fit(training, range(step_count))
        finally:
            torch.set_num_threads(thread_count)
    return network
