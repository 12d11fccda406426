"""A small guided network with random windows. As a script: train it and save its weights."""

import sys
from pathlib import Path

import torch

from fusion_core.elm.nn.backbones import BUILTIN_BACKBONES
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.lightning_module import KgfTrainingModule, OptimizationConfig
from fusion_core.elm.nn.losses import KgfLoss
from fusion_core.elm.nn.network import Network
from fusion_core.elm.nn.random_inputs import create_random_knowledge, create_random_windows
from fusion_core.elm.nn.trainer import TrainerConfig, create_trainer, fit_module


def create_training_module(epoch_count=3, devices=1, dropout=0.0, **optimization):
    torch.manual_seed(0)
    config = NetworkConfig(16, 3, 4, width=32, patch_length=8, dropout=dropout)
    knowledge = create_random_knowledge()
    defaults = {"batch_size": 10, "closed_gate_epoch_count": 1, "level_jitter": 0.3}
    return KgfTrainingModule(
        TrainerConfig(epoch_count, steps_per_epoch=3, devices=devices),
        OptimizationConfig(**defaults | optimization),
        Network(config, BUILTIN_BACKBONES["itransformer"](config, layer_count=1), knowledge),
        KgfLoss(torch.ones(4), knowledge.rare_class_mask),
        create_random_windows(config, 64),
        create_random_windows(config, 7),
    )


def get_topology(**config):
    """Return the world size, and whether Lightning expects a launcher to start the processes."""
    trainer = create_trainer(TrainerConfig(1, 1, **config))
    environment = getattr(trainer.strategy, "cluster_environment", None)
    process_count = trainer.num_devices * trainer.num_nodes
    return process_count, bool(environment and environment.creates_processes_externally)


if __name__ == "__main__":
    module = create_training_module(devices=int(sys.argv[1]))
    fit_module(module)
    if module.global_rank == 0:
        scores = [list(score) for score in module.epoch_scores]
        result = (module.network.state_dict(), scores, module.trainer.world_size)
        torch.save(result, Path(sys.argv[2]))
