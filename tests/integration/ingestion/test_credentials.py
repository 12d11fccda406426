import base64

import pytest

from fusion_core.config.secrets import redact_urls
from tests.support.ingestion import FileStore
from tests.support.servers import run_http_server

SECRET = "FAKE-SECRET"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at https://user:p@ss@host/a failed", "at https://host/a failed"),
        (
            "http://host/a.csv?v=2&X-Amz-Signature=abc",
            "http://host/a.csv?v=2&X-Amz-Signature=REDACTED",
        ),
        ("ssh://user@host", "ssh://user@host"),
        ("tcp://user:password@host", "tcp://user@host"),
        ("/data/a@b/shot_?.csv", "/data/a@b/shot_?.csv"),
    ],
)
def test_credentials_are_removed_from_urls(text, expected):
    assert redact_urls(text) == redact_urls(expected) == expected


def test_credentials_reach_the_server_and_no_stored_file(tmp_path, caplog):
    store = FileStore(tmp_path)
    store.write_text("labels.csv", "shot,t_disrupt\n1,0.35\n9,\n")
    with run_http_server(tmp_path) as server:
        url = server.url.replace("//", f"//user:{SECRET}@")
        device = store.create_device(
            source={"kind": "files", "path": f"{url}/files/"},
            disruptions={"file": f"{url}/labels.csv?token={SECRET}"},
            connection={"retries": 0, "options": {"headers": {"X-Key": SECRET}}},
        )
        index = store.ingest_device(device)
        assert f"/labels.csv?token={SECRET}" in server.request_counts
        server.select_fault = lambda path, attempt: "500"
        store.ingest_device(device)
    assert list(index.usable_shots) == [1, 2, 3]
    assert index.outcomes[1].t_disrupt == 0.35
    assert server.authorizations == {
        "Basic " + base64.b64encode(f"user:{SECRET}".encode()).decode()
    }
    assert len(store.manifest.errors) == 2
    assert SECRET not in device.model_dump_json() + str(device.model_dump()) + caplog.text
    for path in tmp_path.rglob("*"):
        assert SECRET not in path.name
        assert path.is_dir() or SECRET.encode() not in path.read_bytes(), path
