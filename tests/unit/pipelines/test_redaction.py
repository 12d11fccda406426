import pytest
from ruamel.yaml import YAML

from pipelines.workspace.paths import Workspace
from pipelines.workspace.redaction import Redactor, redact_dvc_config

PARAMS = """\
devices:
  first:
    source: {kind: files, path: "https://name:FAKE-0@127.0.0.1/shots?token=FAKE-1"}
    connection:
      options: &options
        anon: false
        port: 22
        password: 90210555
        client_kwargs: {endpoint_url: "http://127.0.0.1", aws_secret_access_key: FAKE-22}
        headers: {Authorization: Bearer FAKE-3}
        auth: [name, FAKE-44]
  second:
    connection: {options: *options}
  third:
    connection:
      options: {<<: *options, secret: FAKE-55}
"""


def create_redactor(directory, text):
    (directory / "params.yaml").write_text(text)
    return Redactor.from_workspace(Workspace(directory))


def test_secret_options_are_removed_and_public_ones_stay(tmp_path):
    text = create_redactor(tmp_path, PARAMS).params_text
    assert "FAKE" not in text
    assert "90210555" not in text
    expected_options = {
        "anon": False,
        "port": 22,
        "client_kwargs": {"endpoint_url": "http://127.0.0.1"},
        "headers": {},
    }
    for device in YAML(typ="safe").load(text)["devices"].values():
        assert device["connection"]["options"] == expected_options


def test_messages_are_masked(tmp_path):
    message = "denied for FAKE-22 and FAKE-55 at https://name:FAKE-0@127.0.0.1/shots, port 22"
    expected = "denied for REDACTED and REDACTED at https://127.0.0.1/shots, port 22"
    assert create_redactor(tmp_path, PARAMS).redact_text(message) == expected


@pytest.mark.parametrize("text", ["# options\ndevices:   {}\n", "devices: {a: {connection: 3}}\n"])
def test_params_without_secrets_stay_verbatim(tmp_path, text):
    assert create_redactor(tmp_path, text).params_text == text


def test_dvc_config_loses_only_credentials():
    public_text = "['remote \"store\"']\n    url = ssh://name@127.0.0.1/store\n    port = 22\n"
    secret_text = "    password = FAKE\n    access_key_id = FAKE\n    session_token = FAKE\n"
    assert redact_dvc_config(public_text + secret_text) == public_text
