import pytest

from fusion_core.elm.config import ElmStudyConfig
from fusion_core.elm.kgf.training import train_kgf_model
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from tests.support.factories import STATES_CONFIG, create_dataset, create_simulated_device


@pytest.fixture(scope="session")
def config():
    return ElmStudyConfig(device="d", construction_shots=4, **STATES_CONFIG)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory, config):
    device = create_simulated_device("east", 12)
    return create_dataset(tmp_path_factory.mktemp("east"), device, config)


@pytest.fixture(scope="session")
def knowledge(dataset, config):
    return KnowledgeBase.from_shots("study", dataset, dataset.list_shots("train"), config)


@pytest.fixture(scope="session")
def train_variant(dataset, knowledge, config):
    def train_with_overrides(**overrides):
        variant = dataset.apply_leak_remedy(config).model_copy(update=overrides)
        return train_kgf_model("study", dataset, knowledge, variant, dataset.list_shots("train"))

    return train_with_overrides


@pytest.fixture(scope="session")
def model(train_variant):
    return train_variant(epochs=4, windows_per_epoch=1024)


@pytest.fixture(scope="session")
def crosslinear_model(train_variant):
    return train_variant(backbone="crosslinear", width=32, neighbours=3, epochs=2)
