import re
from pathlib import Path

import pytest
from pydantic import ValidationError

from fusion_core.config.device import DeviceConfig
from fusion_core.plugins import load_plugin_file
from fusion_core.sources.conformance import check_source
from tests.support.ingestion import FileStore, Store, create_table

PLUGIN = """
import numpy as np

from fusion_core.config.source import ArchiveSourceConfig
from fusion_core.plugins import register
from fusion_core.readers.time_series import TimeSeries
from fusion_core.sources.archives.base import ArchiveSource


class NoiseConfig(ArchiveSourceConfig):
    length: int


@register("sources", "noise")
class NoiseSource(ArchiveSource):
    config_type = NoiseConfig

    def get_latest_shot_number(self):
        return 3

    def fetch_signal(self, shot, item):
        values = np.random.default_rng(shot).random(self.config.length)
        return TimeSeries.from_arrays(np.arange(len(values)) / 1e3, values)
"""
SOURCE = {"kind": "noise", "url": "unused", "shots": "1-latest", "length": 50}


@pytest.fixture
def load_plugin(tmp_path):
    path = tmp_path / "plugin.py"

    def write_and_load(text):
        path.write_text(text)
        load_plugin_file(path)

    yield write_and_load
    write_and_load("")


def create_plugin_device(**changes):
    return DeviceConfig(source=SOURCE | changes, signals={"ip": {}})


def test_built_in_sources_conform(tmp_path):
    check_source(FileStore(tmp_path).create_device())
    check_source(DeviceConfig(source={"kind": "simulated", "model": "golem", "shots": 2}))


def test_documented_plugin_conforms(tmp_path, load_plugin):
    page = (Path(__file__).parents[3] / "docs/data.md").read_text()
    load_plugin(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (directory := tmp_path / "archive/7").mkdir(parents=True)
    create_table(7).select("t", "I").write_csv(directory / "ip.txt", include_header=False)
    source = {"kind": "lab-archive", "url": str(directory.parent), "shots": "1-latest"}
    check_source(DeviceConfig(source=source, signals={"ip": {}}))


def test_plugin_source_is_ingested_and_converted_again_when_it_changes(tmp_path, load_plugin):
    load_plugin(PLUGIN)
    check_source(device := create_plugin_device())
    assert DeviceConfig.model_validate_json(device.model_dump_json()) == device
    store = Store(tmp_path)
    assert list(store.ingest_device(device).usable_shots) == [1, 2, 3]
    load_plugin(f"{PLUGIN}\n    def derive_signals(self, series):\n        return series.copy()\n")
    identities = store.get_file_identities()
    store.ingest_device(create_plugin_device())
    assert store.get_file_identities()[1] != identities[1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"kind": "nois"}, "Did you mean noise"), ({"length": "x"}, r"source\.length")],
)
def test_source_block_is_validated_by_its_kind(load_plugin, changes, message):
    load_plugin(PLUGIN)
    with pytest.raises(ValidationError, match=message):
        create_plugin_device(**changes)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("def read_shots(self, entries): return iter([])", "read_shots yields shots"),
        ("def compute_fingerprint(self): return str(id(self))", "fingerprint is not stable"),
        (
            "def discover_shots(self, m): return super().discover_shots(type(m)(kind=m.kind))",
            "removes a shot",
        ),
    ],
)
def test_check_source_fails_for_a_broken_source(load_plugin, method, message):
    load_plugin(f"{PLUGIN}\n    {method}\n")
    with pytest.raises(AssertionError, match=message):
        check_source(create_plugin_device())
