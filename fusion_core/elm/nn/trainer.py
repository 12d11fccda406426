"""Training under Lightning on a CPU, a GPU, or several of either.

A step gathers its own batch from device-resident tensors and never synchronizes with the host, so
on CUDA the whole step, from the gather to the optimizer, is replayed as one graph.
"""

import logging
import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as lightning
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor

from fusion_core.elm.nn.allocator import retain_freed_memory
from fusion_core.elm.nn.devices import CapturedFunction, DeviceType, use_deterministic_training

type ProgressCallback = Callable[[int, int], None]

# Lightning's per-batch hooks take longer than a replayed step, so one batch is this many steps.
_STEPS_PER_LIGHTNING_BATCH = 16


@dataclass(frozen=True)
class TrainerConfig:
    """`devices` is a process count per node, a tuple of GPU indices, or "auto" for every GPU."""

    epoch_count: int
    steps_per_epoch: int
    seed: int = 0
    device_type: DeviceType = "cpu"
    devices: int | str | tuple[int, ...] = 1
    node_count: int = 1
    max_gradient_norm: float | None = None

    @property
    def step_count(self) -> int:
        return self.epoch_count * self.steps_per_epoch


class TrainingModule(lightning.LightningModule, ABC):
    """Subclasses implement `move_data`, `compute_loss` and `configure_optimizers`.

    Each step sets every parameter group's "lr" to a 0-d device tensor. The random state is seeded
    per epoch and equally on all ranks, so resuming from a checkpoint changes no result.
    """

    # False if `compute_loss` has data-dependent shapes or control flow.
    is_capturable = True

    def __init__(
        self, config: TrainerConfig, report_progress: ProgressCallback | None = None
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.config = config
        self.report_progress = report_progress
        self.epoch_losses: list[float] = []
        self.step_index = torch.nn.Buffer(torch.zeros(1, dtype=torch.long), persistent=False)
        self.loss_sum = torch.nn.Buffer(torch.zeros(()), persistent=False)
        self._captured_step: CapturedFunction | None = None

    @abstractmethod
    def move_data(self, device: torch.device) -> None:
        """Move the tensors that `compute_loss` gathers from to `device`."""

    @abstractmethod
    def compute_loss(self, step_index: Tensor) -> Tensor:
        """Return this rank's loss at `step_index`, an int64 device tensor of shape (1,)."""

    def compute_learning_rate_factor(self, progress: Tensor) -> Tensor:
        """Return a 5% linear warm-up times a cosine decay, for `progress` in [0, 1)."""
        warmup = ((progress + 1 / self.config.step_count) / 0.05).clamp(max=1)
        return warmup * (1 + (math.pi * progress).cos()) / 2

    def run_step(self) -> None:
        """Update the parameters once, and advance `step_index`."""
        self.zero_grad()
        loss = self.compute_loss(self.step_index)
        self.manual_backward(loss)
        if self.config.max_gradient_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.config.max_gradient_norm)
        factor = self.compute_learning_rate_factor(self.step_index[0] / self.config.step_count)
        for optimizer in self.trainer.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
            optimizer.step()
        self.loss_sum.add_(loss.detach())
        self.step_index.add_(1)

    def on_train_start(self) -> None:
        self.move_data(self.device)
        is_captured = self.device.type == "cuda" and self.is_capturable
        self._captured_step = CapturedFunction(self.run_step) if is_captured else None
        for optimizer in self.trainer.optimizers:
            for group in optimizer.param_groups:
                group["capturable"] = is_captured

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(self.config.seed * 10_007 + self.current_epoch)
        self.step_index.fill_(self.current_epoch * self.config.steps_per_epoch)
        self.loss_sum.zero_()

    def training_step(self, step_range: list[int]) -> None:
        first_step, end_step = step_range
        run_step = self._captured_step or self.run_step
        for _ in range(first_step, end_step):
            run_step()
        if self.report_progress and self.global_rank == 0:
            completed_count = self.current_epoch * self.config.steps_per_epoch + end_step
            self.report_progress(completed_count, self.config.step_count)

    def on_train_epoch_end(self) -> None:
        self.epoch_losses.append(self.loss_sum.item() / self.config.steps_per_epoch)

    def on_train_end(self) -> None:
        self.zero_grad()
        self._captured_step = None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["epoch_losses"] = self.epoch_losses

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.epoch_losses = checkpoint["epoch_losses"]


def fit_module(module: TrainingModule, checkpoint_path: Path | None = None) -> None:
    """Train `module`, resuming from `checkpoint_path` if it exists, and leave it on the CPU."""
    retain_freed_memory()
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    config = module.config
    resume_path = checkpoint_path if checkpoint_path and checkpoint_path.exists() else None
    numerical_mode = use_deterministic_training() if config.device_type == "cuda" else nullcontext()
    with warnings.catch_warnings(), numerical_mode:
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        warnings.filterwarnings("ignore", message=".*capturable=True.*")
        trainer = create_trainer(config, checkpoint_path)
        # DDP times its first 10 forward calls with CUDA events, which a capture must not include.
        is_distributed = isinstance(trainer.strategy, DDPStrategy)
        batches = _StepRanges(config, 1 if is_distributed else _STEPS_PER_LIGHTNING_BATCH)
        trainer.fit(module, batches, ckpt_path=resume_path, weights_only=True)
    module.cpu().eval()


def create_trainer(config: TrainerConfig, checkpoint_path: Path | None = None) -> lightning.Trainer:
    devices = _resolve_devices(config)
    process_count = config.node_count * (devices if isinstance(devices, int) else len(devices))
    is_distributed = process_count > 1 or "TORCHELASTIC_RUN_ID" in os.environ
    plugins: list[Any] = [_AtomicCheckpointIO()]
    if config.node_count == 1 and "TORCHELASTIC_RUN_ID" not in os.environ:
        # Lightning would read SLURM_NTASKS and wait for tasks that srun never started.
        plugins.append(LightningEnvironment())
    return lightning.Trainer(
        accelerator=config.device_type,
        devices=devices,
        num_nodes=config.node_count,
        strategy=DDPStrategy(broadcast_buffers=False) if is_distributed else "auto",
        max_epochs=config.epoch_count,
        callbacks=_EpochCheckpoint(checkpoint_path) if checkpoint_path else None,
        plugins=plugins,
        enable_checkpointing=checkpoint_path is not None,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )


def _resolve_devices(config: TrainerConfig) -> int | list[int]:
    """Return the GPU indices or the process count of one node."""
    if isinstance(config.devices, tuple):
        return list(config.devices) if config.device_type == "cuda" else len(config.devices)
    if isinstance(config.devices, int):
        return config.devices
    launched_count = os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_NTASKS")
    if config.node_count > 1 and launched_count:
        return max(1, int(launched_count) // config.node_count)
    return torch.cuda.device_count() if config.device_type == "cuda" else 1


@dataclass(frozen=True)
class _StepRanges:
    """Lightning's batches: the first and end index, within the epoch, of each group of steps."""

    config: TrainerConfig
    group_size: int

    def __len__(self) -> int:
        return math.ceil(self.config.steps_per_epoch / self.group_size)

    def __iter__(self) -> Iterator[list[int]]:
        for first_step in range(0, self.config.steps_per_epoch, self.group_size):
            yield [first_step, min(first_step + self.group_size, self.config.steps_per_epoch)]


class _EpochCheckpoint(Checkpoint):
    """Saves after each epoch. `ModelCheckpoint` needs `global_step`, which replays leave at 0."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(
        self, trainer: lightning.Trainer, pl_module: lightning.LightningModule
    ) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)


class _AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's writer moves the file from another file system, so a kill can truncate it."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        temporary_path = Path(path).with_suffix(".partial")
        temporary_path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(checkpoint, temporary_path)
        temporary_path.replace(path)
