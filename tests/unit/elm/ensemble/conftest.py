import pytest

from tests.support.states import create_ensemble_config, create_state_dataset, train_state_model


@pytest.fixture(scope="package")
def config():
    return create_ensemble_config()


@pytest.fixture(scope="package")
def dataset(tmp_path_factory, config):
    return create_state_dataset(tmp_path_factory.mktemp("ensemble"), config)


@pytest.fixture(scope="package")
def model(dataset, config):
    return train_state_model(dataset, config)


@pytest.fixture(scope="package")
def test_shot(dataset):
    return dataset.read_native_shot(dataset.list_shots("test")[0])
