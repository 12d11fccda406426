"""Train a KGF-ELM model. Its epoch is selected on a part of the training shots."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from fusion_core.arrays import BoolArray, IntArray
from fusion_core.datasets.cross_fitting import select_early_stopping_shots
from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.events.parameters import ElmDetector
from fusion_core.elm.events.training import fit_elm_detector
from fusion_core.elm.kgf import windowing
from fusion_core.elm.kgf.model import EpochRecord, KgfMetadata, KgfModel
from fusion_core.elm.kgf.network_factory import (
    build_network,
    build_window_encoder,
    find_rare_classes,
)
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from fusion_core.elm.labels import count_classes, get_labels
from fusion_core.elm.nn.devices import select_device_type
from fusion_core.elm.nn.lightning_module import KgfTrainingModule, OptimizationConfig
from fusion_core.elm.nn.losses import KgfLoss
from fusion_core.elm.nn.network import Network
from fusion_core.elm.nn.trainer import TrainerConfig, fit_module
from fusion_core.elm.nn.window_dataset import WindowDataset
from fusion_core.elm.roles import map_roles_to_signals
from fusion_core.errors import DataError, UsageError
from fusion_core.models.input_profile import InputProfile
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.progress import report_progress
from fusion_core.storage.hashing import hash_text

# Beyond this count, later epochs reuse windows.
_MAX_SAMPLED_WINDOW_COUNT = 500_000
# Scoring more shots would take longer per epoch than the training steps.
_MAX_STOPPING_SHOT_COUNT = 128
_PROBE_SHOT_COUNT = 3
_PROBE_WINDOW_COUNT = 40
# A signal is required if masking it changes more than this fraction of the predicted states.
_MAX_CHANGED_FRACTION = 0.05


class _ShotDivision(NamedTuple):
    """The shots of the training steps with their label counts, and the early-stopping shots."""

    class_counts_by_shot: dict[int, IntArray]
    stopping_shots: list[int]

    @property
    def class_counts(self) -> IntArray:
        return np.sum(list(self.class_counts_by_shot.values()), axis=0)


def train_kgf_model(
    study_name: str,
    dataset: Dataset,
    knowledge: KnowledgeBase,
    config: ElmTrainingConfig,
    training_shots: Sequence[int],
    checkpoint_path: Path | None = None,
) -> KgfModel | None:
    """Read only `training_shots`. In a distributed run, ranks other than 0 return None."""
    classes = dataset.data_schema.classes
    shots = _divide_shots(dataset, config, training_shots)
    rare_classes = find_rare_classes(shots.class_counts, classes)
    torch.manual_seed(config.seed)
    network = build_network(config, knowledge, rare_classes, config.model_params)
    scratch_directory = checkpoint_path and checkpoint_path.parent
    module = KgfTrainingModule(
        _create_trainer_config(config, network),
        _create_optimization_config(config, stops_early=bool(shots.stopping_shots)),
        network,
        _create_loss(shots.class_counts, [name in rare_classes for name in classes]),
        *_create_windows(study_name, dataset, knowledge, config, shots, scratch_directory),
        partial(report_progress, f"{study_name}: training"),
    )
    fit_module(module, checkpoint_path)
    if module.global_rank:
        return None
    metadata = _create_metadata(config, knowledge, shots, module)
    detector = _fit_elm_detector(dataset, config, training_shots)
    metadata = metadata.model_copy(update={"elm_detector": detector})
    all_required = np.ones(len(dataset.data_schema.table_schema.signals), bool)
    profile = InputProfile.from_dataset(dataset, training_shots, config, all_required)
    model = KgfModel(metadata, profile, knowledge, network)
    probe_shots = (shots.stopping_shots or training_shots)[:_PROBE_SHOT_COUNT]
    is_required = _find_required_signals(model, [dataset[shot] for shot in probe_shots])
    return replace(model, input_profile=profile.restrict_required(is_required))


def _divide_shots(
    dataset: Dataset, config: ElmTrainingConfig, training_shots: Sequence[int]
) -> _ShotDivision:
    """Reserve early-stopping shots, unless that would remove a class from the training steps."""
    class_count = len(dataset.data_schema.classes)
    counts = {
        shot: count_classes(get_labels(dataset[shot]), class_count) for shot in training_shots
    }
    undivided = _ShotDivision(counts, [])
    present_class_count = np.count_nonzero(undivided.class_counts)
    if present_class_count < 2:
        raise DataError(
            "one class only: the training shots have fewer than 2 states on the grid of "
            f"dt_ms={config.dt_ms:g}. Add shots with other states, or lower dt_ms."
        )
    if config.patience is None:
        return undivided
    _, candidates = select_early_stopping_shots(dataset, training_shots)
    stopping_shots = sorted(sorted(candidates, key=hash_text)[:_MAX_STOPPING_SHOT_COUNT])
    fitting_counts = {shot: counts[shot] for shot in counts if shot not in stopping_shots}
    divided = _ShotDivision(fitting_counts, stopping_shots)
    return divided if np.count_nonzero(divided.class_counts) == present_class_count else undivided


def _create_metadata(
    config: ElmTrainingConfig,
    knowledge: KnowledgeBase,
    shots: _ShotDivision,
    module: KgfTrainingModule,
) -> KgfMetadata:
    data_schema = knowledge.schema.data_schema
    epochs = zip(module.epoch_losses, module.epoch_scores, strict=True)
    return KgfMetadata(
        task="elm",
        data_schema=data_schema,
        fitted_on={
            "scaler, prototypes and case memory": knowledge.schema.construction_shots,
            "network and class weights": tuple(shots.class_counts_by_shot),
            "epoch selection": tuple(shots.stopping_shots),
        },
        tuned_on={},
        study=config,
        rare_classes=find_rare_classes(shots.class_counts, data_schema.classes),
        class_counts=shots.class_counts.tolist(),
        epochs=tuple(EpochRecord(loss=loss, **score._asdict()) for loss, score in epochs),
        kept_epoch=module.best_epoch,
        backbone_params=config.model_params,
    )


def _create_trainer_config(config: ElmTrainingConfig, network: Network) -> TrainerConfig:
    requested_count = 1 if config.devices == "auto" else config.devices
    # The backward pass costs twice the forward pass.
    work = 3 * network.estimate_multiply_adds(config.epochs * config.windows_per_epoch)
    # A request for several devices refers to GPUs wherever there are any.
    is_distributed = requested_count * config.nodes > 1
    device_type = select_device_type(config.accelerator, np.inf if is_distributed else work)
    gpu_count = torch.cuda.device_count()
    if device_type == "cuda" and gpu_count < requested_count:
        raise UsageError(
            f"accelerator={config.accelerator} and devices={config.devices} need "
            f"{requested_count} CUDA device(s), and this node has {gpu_count}."
        )
    return TrainerConfig(
        epoch_count=config.epochs,
        steps_per_epoch=-(-config.windows_per_epoch // config.batch_size),
        seed=config.seed,
        device_type=device_type,
        devices=config.devices,
        node_count=config.nodes,
    )


def _create_optimization_config(config: ElmTrainingConfig, stops_early: bool) -> OptimizationConfig:
    return OptimizationConfig(
        batch_size=config.batch_size,
        learning_rate=config.learning_rate,
        early_stopping_epoch_count=config.patience if stops_early else None,
        closed_gate_epoch_count=config.closed_epochs,
        level_jitter=config.level_jitter,
    )


def _create_loss(class_counts: IntArray, is_rare: list[bool]) -> KgfLoss:
    # Sampling leaves the square root of the class imbalance, and these weights its fourth root.
    class_weights = np.maximum(class_counts / class_counts.sum(), 1e-4) ** -0.25
    return KgfLoss(torch.tensor(class_weights).float(), torch.tensor(is_rare).float())


def _create_windows(
    study_name: str,
    dataset: Dataset,
    knowledge: KnowledgeBase,
    config: ElmTrainingConfig,
    shots: _ShotDivision,
    scratch_directory: Path | None,
) -> tuple[WindowDataset, WindowDataset | None]:
    """Return the training windows and the early-stopping windows."""
    encoder = build_window_encoder(config, knowledge)
    window_count = min(config.epochs * config.windows_per_epoch, _MAX_SAMPLED_WINDOW_COUNT)
    rng = np.random.default_rng(config.seed)
    parts = windowing.sample_windows(
        study_name, dataset, encoder, shots.class_counts_by_shot, window_count, rng
    )
    windows = windowing.concatenate_windows(parts, scratch_directory).shuffle_windows(config.seed)
    if not shots.stopping_shots:
        return windows, None
    tiles = windowing.tile_windows(dataset, encoder, shots.stopping_shots)
    return windows, windowing.concatenate_windows(tiles, scratch_directory)


def _fit_elm_detector(
    dataset: Dataset, config: ElmTrainingConfig, training_shots: Sequence[int]
) -> ElmDetector | None:
    """Fit on D-alpha alone, because this model has no out-of-fold state predictions."""
    signal_by_role = map_roles_to_signals(config, dataset.data_schema.table_schema.signals)
    signal_name = signal_by_role.get(config.definitions.burst_role)
    if signal_name is None or dataset.shot_reader is None:
        return None
    shots = map(dataset.read_native_shot, dataset.exclude_adopted(training_shots))
    return fit_elm_detector(((shot, None) for shot in shots), signal_name)


def _find_required_signals(model: KgfModel, shots: Sequence[ResampledShot]) -> BoolArray:
    """Mark the signals whose masking, with that of their evidence, changes many states."""
    config = model.metadata.study
    signal_by_role = map_roles_to_signals(config, model.signals)
    evidence_sources = [signal_by_role.get(e.role) for e in config.definitions.evidence.values()]
    column_sources = [*model.input_names, *evidence_sources, None]
    stride = max(config.window, *(len(shot.values) // _PROBE_WINDOW_COUNT for shot in shots))

    def predict_states(masked_signal: str) -> IntArray:
        is_masked = np.array([source == masked_signal for source in column_sources])
        states = []
        for shot in shots:
            masked = replace(shot, values=np.where(is_masked, np.float32("nan"), shot.values))
            for _, output in model.run_windows(masked, np.arange(0, len(shot.values), stride)):
                states.append(output.logits.argmax(-1).cpu().numpy())
        return np.concatenate(states)

    reference = predict_states("")
    changed_fractions = [(predict_states(name) != reference).mean() for name in model.signals]
    return np.array(changed_fractions) > _MAX_CHANGED_FRACTION
