from types import SimpleNamespace

import pytest
import torch

from fusion_core.elm.nn.devices import select_device_type, use_deterministic_training
from fusion_core.elm.nn.trainer import fit_module
from tests.support.networks import create_training_module, get_topology


def set_slurm_variables(monkeypatch, node_count, task_count):
    variables = {"JOB_ID": 1, "JOB_NAME": "fusion", "PROCID": 0, "LOCALID": 0, "NODEID": 0}
    variables |= {"NNODES": node_count, "NTASKS": task_count}
    variables |= {"NTASKS_PER_NODE": task_count // node_count}
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


def test_resumed_training_equals_uninterrupted_training(tmp_path):
    def interrupt_third_epoch(completed_count, total_count):
        if completed_count > 6:
            raise MemoryError

    expected = create_training_module(dropout=0.1)
    fit_module(expected)
    interrupted = create_training_module(dropout=0.1)
    interrupted.report_progress = interrupt_third_epoch
    with pytest.raises(MemoryError):
        fit_module(interrupted, tmp_path / "last.ckpt")
    progress = []
    resumed = create_training_module(dropout=0.1)
    resumed.report_progress = lambda *counts: progress.append(counts)
    fit_module(resumed, tmp_path / "last.ckpt")
    assert progress == [(9, 9)]
    assert resumed.epoch_losses == expected.epoch_losses
    assert resumed.epoch_scores == expected.epoch_scores
    torch.testing.assert_close(resumed.state_dict(), expected.state_dict(), atol=0, rtol=0)


def test_early_stopping_restores_the_best_epoch():
    module = create_training_module(40, learning_rate=0.05, early_stopping_epoch_count=2)
    fit_module(module)
    scores = [score.macro_f1 for score in module.epoch_scores]
    assert len(scores) == module.best_epoch + 3 < 40
    assert scores[module.best_epoch] == max(scores[1:])
    torch.testing.assert_close(module.network.state_dict(), module.best_weights, atol=0, rtol=0)
    assert {score.sample_count for score in module.epoch_scores} == {7 * 16}


def test_learning_rate_warms_up_and_decays():
    module = create_training_module(100)
    factors = module.compute_learning_rate_factor(torch.arange(300) / 300)
    assert factors.argmax() == 14
    assert factors[[0, 150, 299]].tolist() == pytest.approx([1 / 15, 0.5, 0], abs=1e-3)


def test_loss_and_gradient_read_no_tensor_value_on_the_host():
    module = create_training_module().to("meta")
    module.trainer = SimpleNamespace(global_rank=0, world_size=1)
    module.move_data(module.device)
    module.compute_loss(module.step_index).backward()
    assert all(parameter.grad.is_meta for parameter in module.parameters())


@pytest.mark.parametrize("task_count", [1, 4, 8])
def test_single_node_starts_its_own_processes_under_slurm(monkeypatch, task_count):
    set_slurm_variables(monkeypatch, 1, task_count)
    assert get_topology(devices=4) == (4, False)


@pytest.mark.parametrize("devices", [4, "auto"])
def test_multiple_nodes_use_the_tasks_of_srun(monkeypatch, devices):
    set_slurm_variables(monkeypatch, 2, 8)
    assert get_topology(devices=devices, node_count=2) == (8, True)


@pytest.mark.parametrize(
    ("accelerator", "has_gpu", "work", "expected"),
    [
        ("auto", True, 1e8, "cpu"),
        ("auto", True, 1e13, "cuda"),
        ("auto", False, 1e13, "cpu"),
        ("cpu", True, 1e13, "cpu"),
        ("gpu", True, 1e8, "cuda"),
    ],
)
def test_auto_selects_the_gpu_only_for_large_work(
    monkeypatch, accelerator, has_gpu, work, expected
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert select_device_type(accelerator, work) == expected


def test_deterministic_mode_is_restored(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    with use_deterministic_training():
        assert torch.are_deterministic_algorithms_enabled()
        assert torch.backends.cuda.matmul.allow_tf32
    assert not torch.are_deterministic_algorithms_enabled()
    assert not torch.backends.cuda.matmul.allow_tf32
