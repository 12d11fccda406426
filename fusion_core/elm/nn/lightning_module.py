"""The training module of a windowed network: batches, gate schedule and early stopping."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fusion_core.elm.nn.devices import INFERENCE_BATCH_SIZES
from fusion_core.elm.nn.losses import KgfLoss
from fusion_core.elm.nn.network import Network
from fusion_core.elm.nn.trainer import ProgressCallback, TrainerConfig, TrainingModule
from fusion_core.elm.nn.window_dataset import WindowDataset


@dataclass(frozen=True)
class OptimizationConfig:
    """`batch_size` is the global one. `learning_rate=None` selects the backbone's default."""

    batch_size: int = 192
    learning_rate: float | None = None
    # Training stops after this many epochs without improvement; None keeps the last epoch.
    early_stopping_epoch_count: int | None = None
    closed_gate_epoch_count: int = 2
    level_jitter: float = 0.0


class EpochScore(NamedTuple):
    macro_f1: float
    sample_count: int


class KgfTrainingModule(TrainingModule):
    """Leaves the weights of `best_epoch` in `network`."""

    def __init__(
        self,
        config: TrainerConfig,
        optimization: OptimizationConfig,
        network: Network,
        loss: KgfLoss,
        training_windows: WindowDataset,
        stopping_windows: WindowDataset | None = None,
        report_progress: ProgressCallback | None = None,
    ) -> None:
        super().__init__(config, report_progress)
        self.optimization = optimization
        self.network = network
        self.loss = loss
        self.training_windows = training_windows
        self.stopping_windows = stopping_windows
        self.is_capturable = network.backbone.is_capturable
        self.epoch_scores: list[EpochScore] = []
        self.best_weights: dict[str, Tensor] = {}

    @property
    def best_epoch(self) -> int:
        """The epoch to keep. Epochs with closed gates count only while there are no others."""
        last_epoch = len(self.epoch_scores) - 1
        if self.optimization.early_stopping_epoch_count is None:
            return last_epoch
        first_epoch = min(self.optimization.closed_gate_epoch_count, last_epoch)
        epochs = range(first_epoch, last_epoch + 1)
        return max(epochs, key=lambda epoch: self.epoch_scores[epoch].macro_f1)

    def move_data(self, device: torch.device) -> None:
        self.training_windows = self.training_windows.move_to(device)
        if self.stopping_windows is not None:
            self.stopping_windows = self.stopping_windows.move_to(device)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        learning_rate = self.optimization.learning_rate or self.network.backbone.learning_rate
        return torch.optim.AdamW(self.parameters(), learning_rate, fused=True)

    def compute_loss(self, step_index: Tensor) -> Tensor:
        batch_size = self.optimization.batch_size
        rank_rows = slice(self.global_rank, None, self.trainer.world_size)
        offsets = torch.arange(batch_size, device=self.device)[rank_rows]
        window_indices = (step_index * batch_size + offsets) % len(self.training_windows)
        signals, labels, features = self.training_windows.gather_batch(window_indices)
        # Shots differ most in their signal levels, so a random offset prevents memorization.
        jitter = torch.randn(batch_size, 1, signals.shape[2], device=self.device)
        signals.add_(jitter[rank_rows], alpha=self.optimization.level_jitter)
        return self.loss(self.network(signals, features), labels)

    def on_train_start(self) -> None:
        super().on_train_start()
        self._apply_early_stopping()

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        if (fusion := self.network.knowledge_fusion) is not None:
            closed_epoch_count = self.optimization.closed_gate_epoch_count
            fusion.gates_enabled.fill_(self.current_epoch >= closed_epoch_count)

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        confusion = self._compute_confusion_matrix()
        class_f1 = 2 * confusion.diag() / (confusion.sum(0) + confusion.sum(1))
        macro_f1 = class_f1.nanmean().nan_to_num().item()
        self.epoch_scores.append(EpochScore(macro_f1, int(confusion.sum())))
        if self.best_epoch == self.current_epoch:
            weights = self.network.state_dict()
            self.best_weights = {name: tensor.clone() for name, tensor in weights.items()}
        self._apply_early_stopping()

    def teardown(self, stage: str) -> None:
        self.network.load_state_dict(self.best_weights)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["epoch_scores"] = [list(score) for score in self.epoch_scores]
        checkpoint["best_weights"] = self.best_weights

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.epoch_scores = [EpochScore(*score) for score in checkpoint["epoch_scores"]]
        self.best_weights = checkpoint["best_weights"]

    @torch.no_grad()
    def _compute_confusion_matrix(self) -> Tensor:
        """Count each sample once. Lightning's validation loop pads the ranks to equal sizes."""
        class_count = self.network.config.class_count
        counts = torch.zeros(class_count**2, dtype=torch.long, device=self.device)
        if self.stopping_windows is not None:
            self.network.eval()
            for signals, labels, features in self.stopping_windows.iterate_batches(
                INFERENCE_BATCH_SIZES[self.device.type], self.global_rank, self.trainer.world_size
            ):
                cells = labels * class_count + self.network(signals, features).logits.argmax(-1)
                counts += cells[labels >= 0].bincount(minlength=class_count**2)
            self.network.train()
        counts = self.trainer.strategy.reduce(counts, reduce_op="sum")
        return counts.view(class_count, class_count).cpu().double()

    def _apply_early_stopping(self) -> None:
        if self.epoch_scores:
            epochs_since_best = len(self.epoch_scores) - 1 - self.best_epoch
            if epochs_since_best == self.optimization.early_stopping_epoch_count:
                self.trainer.should_stop = True
