import numpy as np
import polars as pl
import pytest

from fusion_core.config.device import DeviceConfig
from fusion_core.datasets.selection import DEVICE_OFFSET
from fusion_core.disruption.config import DisruptionStudyConfig
from fusion_core.elm.config import ElmStudyConfig
from fusion_core.errors import DataError
from tests.support import factories


def create_device(directory, numbers=range(1, 25), seed=0, **changes):
    factories.write_golem_files(directory, numbers, seed)
    return DeviceConfig(**factories.create_golem_device(directory) | changes)


def create_study(**changes):
    return DisruptionStudyConfig(device="d", **factories.ALARM_CONFIG | changes)


def test_shots_are_filtered_by_their_metadata(tmp_path):
    path = tmp_path / "metadata.csv"
    path.write_text("shot,Intentional,kW\n1,TRUE,5\n2,no,5\n3,0,50\n4,,5\n")
    device = create_device(tmp_path / "files", range(1, 6), metadata={"file": str(path)})

    def select_shots(**where):
        return list(factories.create_selection(tmp_path, device, create_study(where=where)).shots)

    assert select_shots(intentional=False) == [2, 3]
    assert select_shots(intentional=False, kW={"max": 10}) == [2]
    with pytest.raises(DataError, match="Did you mean intentional"):
        select_shots(intentionl=False)


def test_too_few_shots_and_one_class_have_different_errors(tmp_path):
    device = factories.create_simulated_device("golem", 6)
    selection = factories.create_selection(tmp_path, device, create_study())
    with pytest.raises(DataError, match="too few shots to split"):
        selection.compute_strata("disruption")
    disruptive_shots = [shot for shot, s in selection.shots.items() if s.outcome.disruptive]
    with pytest.raises(DataError, match="one class only"):
        selection.exclude_shots(disruptive_shots).compute_strata("disruption")


def test_other_device_with_the_same_numbers_is_the_whole_test_split(tmp_path):
    device = create_device(tmp_path / "own_files")
    other_device = create_device(tmp_path / "other_files", range(1, 9), seed=1)
    study = create_study(test_on="other")
    dataset = factories.create_dataset(tmp_path, device, study, other=other_device)
    assert dataset.list_shots("test") == [DEVICE_OFFSET + number for number in range(1, 9)]
    assert dataset.list_shots("train", "validation") == list(range(1, 25))
    assert not np.array_equal(dataset[1].values, dataset[DEVICE_OFFSET + 1].values)
    assert dataset.read_native_shot(DEVICE_OFFSET + 1).number == DEVICE_OFFSET + 1


def test_copy_in_another_device_is_found(tmp_path):
    device = create_device(tmp_path / "own_files", range(1, 4))
    other_device = create_device(tmp_path / "other_files", [3, 4])
    study = create_study(also_train_on=["other"])
    selection = factories.create_selection(tmp_path, device, study, other=other_device)
    assert selection.find_copies(tmp_path) == {DEVICE_OFFSET + 3: 3}
    assert selection.find_copies(tmp_path, [DEVICE_OFFSET + 3]) == {3: DEVICE_OFFSET + 3}


def test_flat_top_excludes_the_ramps(tmp_path):
    for number in range(1, 13):
        generator = np.random.default_rng(number)
        disruption_time_s = 1.9 if number < 6 else 2.5 if number == 6 else np.nan
        time_s = np.arange(3000) / 1e3
        current_a = np.interp(time_s, [0, 1, 2, 3], [0, 1e6, 1e6, 0]) * generator.uniform(1, 2)
        columns = {
            "time": time_s,
            "ip": np.where(time_s > disruption_time_s, 0, current_a),
            "z": generator.normal(size=3000).cumsum(),
            "left": disruption_time_s - time_s,
        }
        pl.DataFrame(columns).write_parquet(tmp_path / f"{number}.parquet")
    block = factories.create_golem_device(tmp_path / "*.parquet")
    device = DeviceConfig(**block | {"signals": {"ip": {}, "z": {}}})
    study = DisruptionStudyConfig(device="d", flat_top={})
    dataset = factories.create_dataset(tmp_path, device, study)
    selected_times_s = time_s[dataset[12].values[:, -1] > 0]
    assert selected_times_s[[0, -1]] == pytest.approx([1.1, 2], abs=0.02)
    assert "outside the flat-top" in dataset.index.shards[6].error_message


def test_corrected_state_intervals_reach_the_dataset(tmp_path):
    factories.write_east_files(tmp_path / "files", (1, 2, 3))
    path = tmp_path / "states.csv"
    block = factories.create_east_device(tmp_path / "files")
    device = DeviceConfig(**block | {"states": {"file": str(path), "classes": factories.CLASSES}})
    for code, expected_state in (("2.99999999998", 2), ("Large_ELM", 3)):
        rows = "".join(f"{shot},1.0,1.2,1\n{shot},1.2,1.25,{code}\n" for shot in (1, 2, 3))
        path.write_text(f"shot,start,end,state\n{rows}")
        labels = factories.create_dataset(tmp_path, device, ElmStudyConfig(device="d"))[2].values
        assert labels[labels[:, -1] >= 0, -1].tolist() == [0] * 200 + [expected_state] * 50
