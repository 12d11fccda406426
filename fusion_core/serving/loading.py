"""Load a stored model of any task."""

from pathlib import Path
from typing import TYPE_CHECKING

from fusion_core.models.metadata import METADATA_FILE, ModelProvenance
from fusion_core.serving.champion import Champion
from fusion_core.task_registry import get_task

if TYPE_CHECKING:
    from fusion_core.models.base import Model


def load_model(directory: str | Path) -> Model:
    """Load a model directory, an export, or `champions/<study>`. No stored code is executed."""
    model_directory = Path(directory)
    if champion := Champion.load_current(model_directory):
        model_directory /= champion.run
    task_name = ModelProvenance.load(model_directory / METADATA_FILE).task
    return get_task(task_name).load_model(model_directory)
