"""A small state study on simulated shots that are sampled faster than its grid."""

from fusion_core.config.device import DeviceConfig
from fusion_core.elm.config import ElmStudyConfig
from fusion_core.task_registry import get_task
from fusion_core.tasks.base import StageContext
from tests.support.factories import create_dataset, create_east_device, write_east_files

ENSEMBLE_PARAMS = {
    "tree_rounds": 5,
    "network_steps": 8,
    "network_width": 8,
    "sequences_per_step": 8,
}


def create_ensemble_config(model_params=None, **settings):
    params = ENSEMBLE_PARAMS | (model_params or {})
    return ElmStudyConfig(device="d", dt_ms=4, model_params=params, **settings)


def create_state_dataset(directory, config, shot_numbers=range(1, 9)):
    write_east_files(directory / "files", shot_numbers)
    device = DeviceConfig(**create_east_device(directory / "files"))
    return create_dataset(directory, device, config)


def train_state_model(dataset, config):
    config = dataset.apply_leak_remedy(config)
    return get_task("elm").train_model(dataset.exclude_test_shots(), config, StageContext("study"))
