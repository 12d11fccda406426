import re
from contextlib import closing
from http.client import HTTPConnection

import h5py
import numpy as np
import polars as pl
import pytest

from fusion_web.uploads import MAX_UPLOAD_BYTES
from tests.support.web import AUTHORIZATION, TOKEN


@pytest.mark.parametrize("authorization", ["", "Bearer wrong", f"Basic {TOKEN}", "Bearer \xe9"])
def test_every_operation_needs_the_token(client, authorization):
    paths = client.get(client.base_url.join("/openapi.json")).json()["paths"]
    assert len(paths) > 15
    for path, operations in paths.items():
        url = client.base_url.join(re.sub(r"{\w+}", "1", path))
        for method in operations:
            headers = {"Authorization": authorization.encode("latin-1")}
            assert client.request(method, url, headers=headers).status_code == 401, (method, path)


def test_no_response_allows_another_origin(client):
    headers = {"Origin": "http://127.0.0.1:1", "Access-Control-Request-Method": "PUT"}
    for method in ("GET", "OPTIONS"):
        response = client.request(method, "status", headers=headers)
        assert not any(name.startswith("access-control") for name in response.headers)
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "url",
    [
        "/static/%2e%2e/app.py",
        "/reporting/..%2fhtml.py",
        "devices/%2e%2e/shots",
        "devices/%2e%2e/shots/1/labels",
        "studies/%2e%2e/metrics",
        "devices/golem/shots?study=../alarm",
        "devices/golem/shots/1/figure?study=../alarm",
    ],
)
def test_names_cannot_leave_their_directory(client, url):
    assert client.get(client.base_url.join(url)).status_code == 404


def test_upload_name_cannot_choose_the_directory(client, tmp_path):
    target_path = tmp_path / "target.csv"
    response = client.post("studies/alarm/predict", files={"file": (str(target_path), b"a,b\n1,2")})
    assert response.status_code == 422
    assert response.json()["detail"].startswith("target.csv")
    assert not target_path.exists()


def test_upload_cannot_link_to_another_file(client, trained, tmp_path):
    table = pl.read_parquet(next((trained.driver.root / "files").glob("*.parquet")))
    with h5py.File(tmp_path / "1.h5", "w") as file, h5py.File(tmp_path / "2.h5", "w") as links:
        for column in table:
            file[column.name] = np.asarray(column)
            links[column.name] = h5py.ExternalLink(str(tmp_path / "1.h5"), column.name)
    responses = [
        client.post("studies/alarm/predict", files={"file": (path.name, path.read_bytes())})
        for path in sorted(tmp_path.glob("*.h5"))
    ]
    assert [response.status_code for response in responses] == [200, 422]


def test_oversized_upload_is_refused_by_its_header(client):
    headers = AUTHORIZATION | {"Content-Length": str(MAX_UPLOAD_BYTES + 1)}
    with closing(HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
        connection.request("POST", "/api/v1/studies/alarm/predict", headers=headers)
        response = connection.getresponse()
        assert response.status == 413
        assert b"256 MiB" in response.read()
