import os
import subprocess
import sys

import pytest
import torch

from fusion_core.elm.nn.trainer import fit_module
from tests.support import networks

PLATFORM_LIBRARIES = ["polars", "pyarrow", "numba", "faiss", "sklearn", "pydantic", "safetensors"]


@pytest.mark.slow
def test_two_processes_in_a_slurm_job_equal_one_process(tmp_path):
    environment = os.environ | {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "fusion"}
    command = [sys.executable, "-m", networks.__name__, "2", tmp_path / "result.pt"]
    subprocess.run(command, env=environment, check=True, timeout=600)
    weights, scores, world_size = torch.load(tmp_path / "result.pt")
    expected = networks.create_training_module()
    fit_module(expected)
    assert world_size == 2
    assert scores == [pytest.approx(list(score), abs=0.02) for score in expected.epoch_scores]
    torch.testing.assert_close(weights, expected.network.state_dict(), atol=2e-4, rtol=0)


@pytest.mark.slow
def test_networks_import_without_the_platform_libraries():
    code = f"import sys; sys.modules.update(dict.fromkeys({PLATFORM_LIBRARIES})); "
    code += "import fusion_core.elm.nn.inference, fusion_core.elm.nn.lightning_module"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
