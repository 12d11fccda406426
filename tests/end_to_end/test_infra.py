"""The files in infra/."""

import json
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.support.workspace import create_environment

ROOT = Path(__file__).parents[2]
SECRET_NAMES = ("POSTGRES_PASSWORD", "PREFECT_AUTH", "S3_ACCESS_KEY", "S3_SECRET_KEY")


def render_compose_config(secret_names):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.call([*program, "version"]):
        pytest.skip("Docker Compose is not installed")
    env = create_environment(WORKSPACE="/srv/lab", **dict.fromkeys(secret_names, "secret"))
    command = [*program, "-f", ROOT / "infra" / "compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_compose_file_is_valid_and_publishes_on_loopback_only():
    result = render_compose_config(SECRET_NAMES)
    assert result.returncode == 0, result.stderr
    services = json.loads(result.stdout)["services"].values()
    hosts = [port["host_ip"] for service in services for port in service.get("ports", ())]
    assert hosts == ["127.0.0.1", "127.0.0.1"]


@pytest.mark.parametrize("secret_name", SECRET_NAMES)
def test_no_secret_has_a_default(secret_name):
    result = render_compose_config(set(SECRET_NAMES) - {secret_name})
    assert result.returncode != 0
    assert f"set {secret_name}" in result.stderr


def test_image_has_the_projects_python_and_every_packaged_file():
    python_version = (ROOT / ".python-version").read_text().strip()
    assert f"FROM python:{python_version}-slim" in (ROOT / "infra" / "Dockerfile").read_text()
    build_config = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    templates = (ROOT / "pipelines" / "workspace" / "template").iterdir()
    required_paths = [
        *build_config["targets"]["wheel"]["packages"],
        *(path.resolve().relative_to(ROOT) for path in templates if path.is_symlink()),
    ]
    ignore_rules = (ROOT / "infra" / "Dockerfile.dockerignore").read_text().splitlines()
    assert {f"!{path}" for path in required_paths} <= set(ignore_rules)
