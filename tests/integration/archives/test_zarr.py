import numpy as np
import pytest
import s3fs
import xarray

from fusion_core.config.device import DeviceConfig
from fusion_core.sources.conformance import check_source
from fusion_core.sources.file_client import FileClient
from tests.support.ingestion import FileStore, Store, create_preset_device
from tests.support.servers import S3_ENVIRONMENT, run_http_server, run_s3_server

SLOW_TIME = np.arange(400) / 1e3
FAST_TIME = np.arange(2000) / 5e3
D_ALPHA_NAME = "filter_spectrometer_dalpha_voltage"


def write_store(path, seed, zarr_format=3):
    """Write a simulated shot in FAIR-MAST's layout, and return its samples by signal."""
    rng = np.random.default_rng(seed)
    current = 6e5 * np.sin(np.pi * SLOW_TIME / 0.4) + rng.normal(size=400)
    d_alpha = rng.random((3, 2000))
    groups = {
        "summary": xarray.Dataset({"ip": ("time", current)}, {"time": SLOW_TIME}),
        "spectrometer_visible": xarray.Dataset(
            {D_ALPHA_NAME: (("channel", "time"), d_alpha)}, {"time": FAST_TIME}
        ),
    }
    xarray.DataTree.from_dict(groups).to_zarr(path, zarr_format=zarr_format, consolidated=False)
    return {"ip": (SLOW_TIME, current), "d_alpha": (FAST_TIME, d_alpha[2])}


def assert_device_gives_shots(directory, device, expected_shots):
    store = Store(directory)
    index = store.ingest_device(device)
    assert list(index.usable_shots) == list(expected_shots)
    for number, signals in expected_shots.items():
        for name, samples in signals.items():
            np.testing.assert_array_equal(store.load_shot(number).get_finite_samples(name), samples)
        assert index.conversions[number].quality_flags["wmhd"] == "has no values"
        assert index.detections[number].verdict == "normal"


def corrupt_chunks(array_directory):
    for path in (array_directory / "c").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:50])


@pytest.fixture
def expected_shots(tmp_path):
    formats = {30420: 3, 30422: 2}
    return {n: write_store(tmp_path / "shots" / f"{n}.zarr", n, f) for n, f in formats.items()}


@pytest.fixture
def bucket(monkeypatch):
    for name, value in S3_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    with run_s3_server() as endpoint:
        filesystem = s3fs.S3FileSystem(endpoint_url=endpoint, skip_instance_cache=True)
        filesystem.mkdirs("mast", exist_ok=True)
        yield filesystem, {"options": {"endpoint_url": endpoint}}
        filesystem.rm("mast", recursive=True)


def test_stores_of_both_formats_are_read_from_disk_and_http(tmp_path, expected_shots):
    with run_http_server(tmp_path) as server:
        for name, url in (("disk", tmp_path / "shots"), ("http", f"{server.url}/shots")):
            device = create_preset_device("mast", url, "30420-latest")
            assert_device_gives_shots(tmp_path / name, device, expected_shots)
    check_source(create_preset_device("mast", tmp_path / "shots", "30420"))


def test_public_bucket_is_read_without_the_keys_of_the_environment(
    tmp_path, expected_shots, bucket
):
    filesystem, connection = bucket
    filesystem.put(str(tmp_path / "shots"), "mast/level2/shots", recursive=True, ACL="public-read")
    url = "s3://mast/level2/shots"
    device = create_preset_device("mast", url, "30420,30422", connection=connection)
    assert FileClient.from_device(device, tmp_path).resolve_filesystem(url)[0].anon
    assert_device_gives_shots(tmp_path, device, expected_shots)


def test_mast_preset_names_the_public_endpoint():
    connection = create_preset_device("mast", "s3://mast/level2/shots", "1").connection
    assert connection.options == {"endpoint_url": "https://s3.echo.stfc.ac.uk", "anon": True}


def test_tables_are_read_from_s3_and_http(tmp_path, bucket):
    filesystem, connection = bucket
    local_store = FileStore(tmp_path)
    (local_store.source_directory / "4.xyz").write_text("no table")
    expected = local_store.run_ingestion()
    filesystem.put(str(local_store.source_directory), "mast/files", recursive=True)
    with run_http_server(tmp_path) as server:
        for name, url in (("s3", "s3://mast/files"), ("http", f"{server.url}/files/")):
            device = local_store.create_device(
                source={"kind": "files", "path": url}, connection=connection if name == "s3" else {}
            )
            assert Store(tmp_path / name).ingest_device(device) == expected


def test_signal_is_read_on_its_own_time_axis_and_in_its_stated_unit(tmp_path):
    mirnov = np.random.default_rng(0).normal(size=(2, 2000))
    variables = {
        "ip": ("time", np.linspace(1, 600, 400), {"units": "kA"}),
        "field": (("channel", "time_mirnov"), mirnov),
    }
    axes = {"time": SLOW_TIME, "time_mirnov": ("time_mirnov", 1e3 * FAST_TIME, {"units": "ms"})}
    path = tmp_path / "shots/1.zarr"
    xarray.Dataset(variables, axes).to_zarr(path, group="magnetics", consolidated=False)
    device = DeviceConfig(
        source={"kind": "zarr", "url": str(path.parent), "shots": 1},
        signals={"ip": {"column": "magnetics/ip"}, "mirnov": {"column": "magnetics/field[1]"}},
    )
    store = Store(tmp_path)
    assert store.ingest_device(device).conversions[1].peak_current == 6e5
    samples = store.load_shot(1).get_finite_samples("mirnov")
    np.testing.assert_allclose(samples, (FAST_TIME, mirnov[1]))


def test_corrupt_chunk_is_no_outage_and_a_failed_request_is(tmp_path):
    for number in range(1, 8):
        write_store(tmp_path / f"shots/{number}.zarr", number)
    for number in range(1, 5):
        corrupt_chunks(tmp_path / f"shots/{number}.zarr/spectrometer_visible" / D_ALPHA_NAME)
    corrupt_chunks(tmp_path / "shots/5.zarr/summary/ip")
    store = Store(tmp_path)
    with run_http_server(tmp_path) as server:
        server.select_fault = lambda path, _: "500" if "7.zarr/summary/ip/c" in path else None
        url = f"{server.url}/shots"
        index = store.ingest_device(
            create_preset_device("mast", url, "1-7", connection={"retries": 0})
        )
    assert list(index.usable_shots) == [1, 2, 3, 4, 6]
    assert index.conversions[1].quality_flags["d_alpha"] == "has no values"
    assert "summary/ip" in index.quarantine["5"]
    (message,) = store.manifest.errors
    assert "HTTP 500. Shot 7 will be requested again" in message
