"""Device selection, numerical modes, and CUDA graph capture."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import torch

type DeviceType = Literal["cpu", "cuda"]

INFERENCE_BATCH_SIZES = {"cpu": 192, "cuda": 2048}
# Creating a CUDA context and loading its libraries takes as long as this much work on a CPU.
_MIN_GPU_MULTIPLY_ADD_COUNT = 1e11
# DistributedDataParallel needs 11 eager iterations before a capture.
_WARMUP_CALL_COUNT = 11


def select_device_type(accelerator: str, multiply_add_count: float) -> DeviceType:
    """Resolve `accelerator`. "auto" selects CUDA if the work outweighs its start-up time.

    The choice depends on no timing, so one machine always makes the same choice.
    """
    if accelerator == "auto":
        is_large = multiply_add_count >= _MIN_GPU_MULTIPLY_ADD_COUNT
        return "cuda" if is_large and torch.cuda.is_available() else "cpu"
    return "cuda" if accelerator == "gpu" else "cpu"


@contextmanager
def use_full_precision() -> Iterator[None]:
    """Make CUDA inference deterministic and float32 throughout, so that it agrees with the CPU."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@contextmanager
def use_deterministic_training() -> Iterator[None]:
    """Select deterministic CUDA kernels and TF32 matrix products."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    previous_allow_tf32 = torch.backends.cuda.matmul.allow_tf32
    torch.use_deterministic_algorithms(True)
    # The fill adds a kernel to every allocation, and no module reads uninitialized memory.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = previous_allow_tf32
        torch.use_deterministic_algorithms(was_deterministic)


class CapturedFunction:
    """Runs `function` eagerly for the first calls, and as a replayed CUDA graph from then on.

    `function` must read and write device tensors in place, with fixed shapes and without host
    synchronization. Each call has the effect of exactly one call of `function`.
    """

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()
        self._call_count = 0

    def __call__(self) -> None:
        self._call_count += 1
        if self._call_count <= _WARMUP_CALL_COUNT:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._function()
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._call_count == _WARMUP_CALL_COUNT + 1:
            # "thread_local" lets NCCL's watchdog thread call CUDA during the capture.
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._function()
        self._graph.replay()
