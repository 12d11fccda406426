"""params.yaml: task sections, plugin files, and errors that name the key."""

import pytest

from fusion_core.errors import UsageError
from fusion_core.params import Params

VALID_PARAMS = """\
devices:
  tcv:
    source: {kind: files, path: shots}
    signals: {ip: {unit: kA}}
    states: {column: mode, classes: {1: l_mode, 2: large_elm}}
elm:
  tcv-states: {device: tcv, seed: 1}
"""
TASK_PLUGIN = """
from fusion_core.elm.task import ElmTask
from fusion_core.plugins import register

@register("tasks", "regimes")
class RegimeTask(ElmTask):
    name = "regimes"
"""


def load_params(directory, text):
    (directory / "params.yaml").write_bytes(text.encode())
    return Params.from_yaml(directory / "params.yaml")


@pytest.mark.parametrize(
    "text", ["\ufeff" + VALID_PARAMS, VALID_PARAMS.replace("\n", "\r\n"), "# a\n\n" + VALID_PARAMS]
)
def test_file_saved_by_another_editor_gives_equal_params(tmp_path, text):
    assert load_params(tmp_path, text) == load_params(tmp_path, VALID_PARAMS)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed", "sede", "elm.tcv-states.sede is not a setting. Did you mean seed"),
        ("path:", "paht:", "devices.tcv.source.paht is not a setting. Did you mean path"),
        ("elm:\n", "elms:\n", "elms is not a setting. Did you mean elm"),
        ("device: tcv", "device: tvc", "elm.tcv-states: there is no device tvc"),
        ("seed: 1", "dt_ms: -1", "dt_ms: Input should be greater than 0"),
        ("seed: 1", "derived_signals: {a: ip / q95}", "tcv-states: derived_signals.a: .*q95"),
        ("seed: 1", "roles: {d_alpha: absent}", "device tcv has no signal absent"),
        ("kA", "kAA", "kAA is not a known unit. Did you mean kA"),
        ("{ip: {unit: kA}}", "{ip: {column: MODE}}", "would leak the label"),
        ("tcv-states", "a;b", "a name starts with a letter"),
        ("l_mode", "'=1+1'", "a name starts with a letter"),
        ("{ip:", "{'=cmd':", "a name starts with a letter"),
        ("elm:\n", "schedule: {timezone: Europe/Prag}\nelm:\n", "Did you mean Europe/Prague"),
        ("elm:\n", "disruption:\nelm:\n", "DVC cannot read an empty section"),
        ("elm:\n", "disruption: {d: {device: tcv}}\nelm:\n", "has no disruption labels"),
        ("elm:\n", "disruption: {tcv-states: {device: tcv}}\nelm:\n", "both disruption and elm"),
        ("elm:\n", "plugins: a.py\nelm:\n", "plugins must be a list of files"),
        ("elm:\n", "plugins: [absent.py]\nelm:\n", "absent.py is not an existing .py file"),
        ("  tcv:", "\ttcv:", "line 2 is not valid YAML"),
    ],
)
def test_error_names_the_key(tmp_path, old, new, message):
    with pytest.raises(UsageError, match=message):
        load_params(tmp_path, VALID_PARAMS.replace(old, new))


def test_unknown_study_suggests_the_nearest_name(tmp_path):
    with pytest.raises(UsageError, match="Did you mean tcv-states"):
        load_params(tmp_path, VALID_PARAMS).select_studies(["tcv-state"])


def test_plugin_file_defines_a_section(tmp_path):
    (tmp_path / "my_task.py").write_text(TASK_PLUGIN)
    text = VALID_PARAMS + "plugins: [my_task.py]\nregimes: {mine: {device: tcv}}\n"
    params = load_params(tmp_path, text)
    assert list(params.studies) == ["tcv-states", "mine"]
    assert params.get_study_task("mine").name == "regimes"
    with pytest.raises(UsageError, match=r"regimes\.mine\.devic is not a setting"):
        load_params(tmp_path, text.replace("{mine: {device", "{mine: {devic"))
