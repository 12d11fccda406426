"""Start multi-node training through a cluster launcher."""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

from fusion_core.config.base import Config
from fusion_core.errors import FusionError, UsageError
from pipelines.logs.forwarding import OWNER_VARIABLE

_LAUNCHER_VARIABLE = "FUSION_LAUNCHER"


def delegate_to_launcher(config: Config, study_name: str, task_name: str) -> bool:
    """Run the train stage on every node through the launcher, and return whether it was run.

    With `nodes: 1` the trainer starts its own processes, whatever the allocation's task count.
    """
    node_count = getattr(config, "nodes", 1)
    if node_count == 1:
        return False
    launcher = shlex.split(os.environ.pop(_LAUNCHER_VARIABLE, ""))
    if not launcher:
        if not {"WORLD_SIZE", "SLURM_STEP_ID"} & os.environ.keys():
            raise UsageError(
                f"nodes={node_count} requires {_LAUNCHER_VARIABLE} to be set to srun or a torchrun "
                "command."
            )
        return False
    stage_script = Path(sysconfig.get_path("scripts")) / "fusion-stage"
    environment = {key: value for key, value in os.environ.items() if key != OWNER_VARIABLE}
    command = [*launcher, str(stage_script), "train", study_name, task_name]
    if exit_code := subprocess.call(command, env=environment):
        raise FusionError(f"{launcher[0]} exited with code {exit_code}. See .fusion/dvc.log")
    return True
