"""The input check and the acquisition check on real discharges."""

from dataclasses import replace

import numpy as np
import pytest
from ruamel.yaml import YAML

from fusion_core.config.device import DeviceConfig
from fusion_core.datasets.cross_fitting import create_training_plan
from fusion_core.errors import DataError
from fusion_core.leakage.acquisition import load_acquisition_report
from fusion_core.leakage.findings import compute_two_sided_auc
from fusion_core.models.input_check import STATUS_FIRST_INVALID, STATUS_OK
from fusion_core.models.input_checker import InputChecker
from fusion_core.models.input_profile import InputProfile
from fusion_core.preprocessing.resampling import add_sample_counts
from fusion_core.task_registry import get_task
from pipelines.workspace.presets import render_preset
from tests.support import factories


class PresetStudy:
    """A preset's dataset, with the input limits of its first fold's training shots."""

    def __init__(self, directory, preset, data_path):
        params = YAML(typ="safe").load(render_preset(preset, str(data_path), None))
        self.task = get_task("disruption" if "disruption" in params else "elm")
        config = self.task.config_type(**next(iter(params[self.task.name].values())))
        device = DeviceConfig(**params["devices"][preset])
        self.directory = directory
        self.dataset = factories.create_dataset(directory, device, config)
        self.config = self.dataset.apply_leak_remedy(config)
        self.names = list(device.signals)
        shots = create_training_plan(self.dataset).folds[0].training_shots
        required = np.isin(self.names, ["ip", "d_alpha"])
        self.profile = InputProfile.from_dataset(self.dataset, shots, self.config, required)

    def check_resampled(self, shot):
        checker = InputChecker(self.profile, self.config, self.names)
        statuses = checker.push(shot.values, shot.sample_counts)
        checker.validate_shot()
        return statuses

    def check_native(self, shot):
        schema = self.dataset.data_schema.table_schema
        resampled = self.task.preprocess_shot(shot, self.config, schema)
        return self.check_resampled(add_sample_counts(resampled, self.config, shot.time))

    def assert_all_shots_accepted(self):
        shots = self.dataset.list_shots("train", "validation", "test")
        statuses = np.concatenate([self.check_resampled(self.dataset[shot]) for shot in shots])
        assert np.mean(statuses >= STATUS_FIRST_INVALID) < 1e-3
        assert np.mean(statuses == STATUS_OK) > 0.9


@pytest.fixture(scope="module")
def jet(real_data, tmp_path_factory):
    return PresetStudy(tmp_path_factory.mktemp("jet"), "jet", real_data / "jet")


@pytest.mark.parametrize(
    ("preset", "data_name"),
    [("tcv", "tcv-regimes"), ("tcv-lhd", "tcv-lhd"), ("compass", "compass")],
)
def test_no_real_state_shot_is_refused(real_data, tmp_path, preset, data_name):
    study = PresetStudy(tmp_path, preset, real_data / data_name)
    study.assert_all_shots_accepted()
    assert load_acquisition_report(study.dataset.directory).remedy.findings == ()


@pytest.mark.slow
def test_no_real_jet_shot_is_refused(jet):
    jet.assert_all_shots_accepted()
    statuses = jet.check_native(factories.read_stored_shot(jet.directory, 97745, "jet"))
    assert statuses.max() < STATUS_FIRST_INVALID


@pytest.mark.slow
@pytest.mark.parametrize(("name", "factor"), [("ece_core", 1e-3), ("ip", 1e3), ("z", 1e3)])
def test_jet_signal_in_another_unit_is_refused(jet, name, factor):
    shot = jet.dataset.read_native_shot(jet.dataset.list_shots("test")[-1])
    shot = replace(shot, signals=shot.signals | {name: factor * shot.signals[name]})
    with pytest.raises(DataError, match=f"signal {name} is too"):
        jet.check_native(shot)


@pytest.mark.slow
def test_jet_equilibrium_update_rate_is_kept_from_models(jet):
    assert jet.config.hold_ms == {"li": 50, "q95": 50, "z": 50}
    assert jet.config.ignored_signals == ()
    shots = jet.dataset.list_shots("train", "validation")
    is_disruptive = np.array([jet.dataset[shot].outcome.disruptive for shot in shots])

    def compute_update_interval(values):
        return np.median(np.diff(np.flatnonzero(np.diff(values))))

    native_series = (jet.dataset.read_native_shot(shot).signals["li"] for shot in shots)
    native_intervals = np.array([compute_update_interval(values) for values in native_series])
    assert compute_two_sided_auc(native_intervals, is_disruptive) > 0.95
    column = jet.names.index("li")
    assert {compute_update_interval(jet.dataset[shot].values[:, column]) for shot in shots} == {50}
