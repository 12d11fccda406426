"""The package as users install it, and the README's commands as they type them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.support import scenarios
from tests.support.servers import run_http_server
from tests.support.workspace import SCRIPTS, WorkspaceDriver, create_environment

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
LOG_LINE_PREFIXES = ("discovering shots", "golem: ", "east: ", "alarm: ", "states: ")
UNSUPPORTED_PYTHON_VERSIONS = ("3.12", "3.15")


def run_uv(*arguments):
    subprocess.run([SCRIPTS / "uv", "--quiet", *arguments], check=True, cwd="/")


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_uv("build", "--wheel", "--python", sys.executable, "--out-dir", directory, ROOT)
    (path,) = directory.glob("*.whl")
    return path


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_new_environment_without_constraints_runs_unactivated(request, tmp_path, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this copy has no git history")
    package = request.getfixturevalue("wheel_path") if source == "wheel" else f"git+{ROOT.as_uri()}"
    environment_directory = tmp_path / "my env é"
    run_uv("venv", "--python", sys.executable, environment_directory)
    run_uv("pip", "install", "--python", environment_directory, package)
    driver = WorkspaceDriver(tmp_path / "my lab é")

    def run_installed(*arguments, driver=driver, **options):
        program = environment_directory / "bin" / "fusion"
        return driver.run_program(program, *arguments, PYTHONPATH="", **options)

    run_installed("init", driver.root, driver=WorkspaceDriver(tmp_path))
    assert "sim-golem-alarm" in driver.workspace.load_params().studies
    driver.set_params(devices={}, disruption={}, elm={})
    scenarios.add_alarm_study(driver)
    # Both sources resolve to the same libraries, so one of them is enough for torch.
    if source == "wheel":
        scenarios.add_states_study(driver)
    result = run_installed("run")
    assert result.stdout.count(" promoted") == len(driver.workspace.load_params().studies)
    assert all(line.startswith(LOG_LINE_PREFIXES) for line in result.stderr.splitlines())
    assert "Runs kept whole: 0001-" in run_installed("gc").stdout
    (tmp_path / "1.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    assert "[hdf5]" in run_installed("inspect", tmp_path / "1.h5", exit_code=1).stderr


@pytest.mark.parametrize("python_version", UNSUPPORTED_PYTHON_VERSIONS)
def test_unsupported_interpreter_gets_one_message(wheel_path, tmp_path, python_version):
    options = ("--python-version", python_version, "--only-binary=:all:", "--dest", tmp_path)
    run_uv("venv", "--seed", "--python", sys.executable, tmp_path / "env")
    command = [tmp_path / "env/bin/pip", "download", "--quiet", *options, wheel_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    (message,) = (line for line in result.stderr.splitlines() if line.startswith("ERROR"))
    assert result.returncode == 1
    assert f"'fusion-platform' requires a different Python: {python_version}" in message
    assert ">=3.14" in message


@pytest.mark.parametrize(
    "placeholder", ["path/to/jet", "path/to/shots", "http://golem.fjfi.cvut.cz"]
)
def test_readme_commands(tmp_path, real_data, placeholder):
    scripts = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (script,) = (script for script in scripts if placeholder in script)
    shots = ",".join(map(str, pl.read_csv(real_data / "golem/verdicts.csv")["shot"]))
    with run_http_server(real_data / "golem") as server:
        local_paths = {"path/to/jet": real_data / "jet", "path/to/shots": real_data / "cmod"}
        script = script.replace(placeholder, str(local_paths.get(placeholder, server.url)))
        script = re.sub(r"--shots \d+-\d+", f"--shots {shots}", script, count=1)
        script = re.sub(r"--shots \d+-\d+ --out", "--shots 51848-51849 --out", script)
        script = re.sub(r"^fusion (serve|schedule).*", "", script, flags=re.MULTILINE)
        assert not re.search(r"://(?!127\.0\.0\.1)", script)
        env = create_environment(PATH=os.pathsep.join([str(SCRIPTS), os.environ["PATH"]]))
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, check=True)
    assert list(tmp_path.glob("*/reports/0001-*.html"))
