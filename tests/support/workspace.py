"""Drive a workspace: in this process without Prefect, or through the installed commands."""

import json
import os
import shutil
import subprocess
import sysconfig
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path

from ruamel.yaml import YAML

from fusion_cli.main import main
from fusion_core.datasets.splits import SplitAssignment
from fusion_core.storage.hashing import hash_file
from pipelines.execution.stage_runner import open_stage_runner
from pipelines.runs.records import load_run_records
from pipelines.workflow.context import WorkflowContext
from pipelines.workflow.nightly import run_workspace
from pipelines.workflow.steps import run_step
from pipelines.workspace.creation import create_workspace
from pipelines.workspace.git import run_git
from pipelines.workspace.paths import Workspace

SCRIPTS = Path(sysconfig.get_path("scripts"))
COMMAND_TIMEOUT_S = 1800


def create_environment(**variables):
    """Return the environment of a user without an activated virtual environment or Prefect."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PREFECT_", "PYTEST_"))
    }
    search_path = [part for part in inherited["PATH"].split(os.pathsep) if Path(part) != SCRIPTS]
    # Test processes share the cores, on which spinning OpenMP threads starve each other.
    return inherited | {"PATH": os.pathsep.join(search_path), "OMP_NUM_THREADS": "1"} | variables


def parse_executed_stages(output):
    return [line.split("'")[1] for line in output.splitlines() if line.startswith("Running stage")]


@dataclass(frozen=True)
class WorkspaceDriver:
    """With `prefect_url`, commands use that server rather than start the embedded one."""

    root: Path
    prefect_url: str | None = None

    @classmethod
    def from_params(cls, root, params, prefect_url=None):
        create_workspace(root)
        YAML(typ="safe").dump(params, root / "params.yaml")
        return cls(root, prefect_url)

    @property
    def workspace(self):
        return Workspace(self.root)

    def copy_workspace(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return replace(self, root=root)

    def run_nightly(self, *studies, failing=()):
        """Run the nightly workflow without Prefect. Exactly the subjects `failing` must fail."""
        record = run_workspace(self.workspace, studies)
        assert set(record.failures) == set(failing), record.failures
        return record

    def run_step(self, step, *names):
        """Run one step without Prefect, and return the failures."""
        with open_stage_runner(self.workspace) as runner:
            context = WorkflowContext(runner)
            run_step(context, step, names)
        return context.failures

    def call_cli(self, *arguments, exit_code=0):
        """Run a `fusion` command that starts no flow, in this process."""
        arguments = [*map(str, arguments)]
        with (
            chdir(self.root),
            redirect_stdout(StringIO()) as stdout,
            redirect_stderr(StringIO()) as stderr,
        ):
            actual_exit_code = main(arguments)
        assert actual_exit_code == exit_code, stdout.getvalue() + stderr.getvalue()
        return subprocess.CompletedProcess(
            arguments, exit_code, stdout.getvalue(), stderr.getvalue()
        )

    def create_environment(self, **variables):
        server_variables = {"PREFECT_API_URL": self.prefect_url} if self.prefect_url else {}
        return create_environment(**server_variables, **variables)

    def run_program(self, program, *arguments, exit_code=0, **variables):
        result = subprocess.run(
            [SCRIPTS / program, *map(str, arguments)],
            cwd=self.root,
            env=self.create_environment(**variables),
            capture_output=True,
            text=True,
            check=False,
            timeout=COMMAND_TIMEOUT_S,
        )
        assert result.returncode == exit_code, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    def run_fusion(self, *arguments, **options):
        return self.run_program("fusion", *arguments, **options)

    def run_dvc_repro(self, *arguments):
        """Run `dvc repro`, and return the stages that it executed."""
        return parse_executed_stages(self.run_program("dvc", "repro", *arguments).stdout)

    def run_git(self, *arguments):
        return run_git(self.workspace, *map(str, arguments))

    def read_json(self, command):
        return json.loads(self.call_cli(command, "--json").stdout)

    def load_split(self, study):
        return SplitAssignment.load(self.workspace.get_split_path(study))

    def load_last_run(self):
        return load_run_records(self.workspace)[-1]

    def get_statuses(self):
        return {name: study.status for name, study in self.load_last_run().studies.items()}

    def find_champion(self, study):
        return self.workspace.find_champion(study)

    def list_executed_stages(self):
        """Return the stages that the last session executed."""
        return parse_executed_stages((self.root / ".fusion" / "dvc.log").read_text())

    def set_params(self, **sections):
        yaml = YAML(typ="safe")
        path = self.workspace.params_path
        yaml.dump(yaml.load(path) | sections, path)

    def update_params(self, section, name, **changes):
        entries = YAML(typ="safe").load(self.workspace.params_path).get(section, {})
        self.set_params(**{section: entries | {name: entries.get(name, {}) | changes}})

    def hash_files(self, *directories):
        paths = (path for directory in directories for path in (self.root / directory).rglob("*"))
        return {
            self.workspace.get_relative_path(path): hash_file(path)
            for path in paths
            if path.is_file()
        }
