import pytest

from fusion_core.disruption.config import DisruptionStudyConfig
from fusion_core.disruption.training import train_model
from tests.support.factories import ALARM_CONFIG, create_dataset, create_simulated_device


@pytest.fixture(scope="session")
def config():
    return DisruptionStudyConfig(device="d", **ALARM_CONFIG)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory, config):
    device = create_simulated_device("golem", 70)
    return create_dataset(tmp_path_factory.mktemp("golem"), device, config)


@pytest.fixture(scope="session")
def train_variant(dataset, config):
    def train(**changes):
        variant = dataset.apply_leak_remedy(config.model_copy(update=changes))
        return train_model("study", dataset.exclude_test_shots(), variant)

    return train


@pytest.fixture(scope="session")
def model(train_variant):
    return train_variant(minor_radius_m=0.085)
