"""Build a preset's dataset in a scratch workspace, through the real pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fusion_core.datasets.dataset import Dataset
from fusion_core.params import Params
from pipelines.execution.stage_runner import open_stage_runner
from pipelines.workspace.creation import create_workspace


@contextmanager
def open_preset_dataset(
    study: str, preset: str | None = None, data: Path | None = None
) -> Iterator[tuple[Dataset, Params]]:
    with (
        TemporaryDirectory() as directory,
        open_stage_runner(create_workspace(Path(directory), preset, data)) as runner,
    ):
        runner.update_dataset(study)
        yield runner.workspace.open_dataset(study), runner.params
