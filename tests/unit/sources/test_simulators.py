import numpy as np
import pytest
from sklearn.metrics import roc_curve

from fusion_core.config.device import DeviceConfig
from fusion_core.sources.simulators import east, golem
from tests.support.ingestion import Store


@pytest.fixture(scope="module")
def golem_shots():
    return [golem.simulate_shot(number, 0) for number in range(1, 188)]


def ingest_simulated_shots(directory, model, shot_count):
    device = DeviceConfig(source={"kind": "simulated", "model": model, "shots": shot_count})
    return Store(directory).ingest_device(device).usable_shots


def test_golem_has_the_shot_and_signal_counts_of_the_paper(golem_shots):
    assert sum(shot.outcome.disruptive for shot in golem_shots) == 70
    assert len(golem_shots[0].signals) == 9


@pytest.mark.parametrize("sign", [1, -1])
def test_no_threshold_on_one_signal_separates_golem_shots(golem_shots, sign):
    is_disruptive = [shot.outcome.disruptive for shot in golem_shots]
    for name in golem_shots[0].signals:
        samples = [s.signals[name][s.time < (s.outcome.t_disrupt or 1)] for s in golem_shots]
        peaks = [np.fmax.reduce(sign * values, initial=-1e30) for values in samples]
        false_positive_rates, true_positive_rates, _ = roc_curve(is_disruptive, peaks)
        assert (true_positive_rates - false_positive_rates).max() < 0.9, name


def test_east_has_the_channels_and_class_imbalance_of_the_paper():
    shots = [east.simulate_shot(number, 0) for number in range(1, 61)]
    fractions = np.bincount(np.concatenate([shot.states for shot in shots])) / (60 * 8700)
    assert len(shots[0].signals) == 18
    assert fractions[1] == pytest.approx(0.75, abs=0.04)
    assert fractions[3] == pytest.approx(0.014, abs=0.004)


@pytest.mark.parametrize("model", ["golem", "east"])
def test_more_shots_change_no_existing_shot(tmp_path, model):
    expected = ingest_simulated_shots(tmp_path / "three", model, 3)
    records = ingest_simulated_shots(tmp_path / "five", model, 5)
    assert len(records) == 5
    assert {shot: records[shot] for shot in expected} == expected
