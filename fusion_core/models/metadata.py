"""model.json: what a model is, how its input is read, and which shots it was made from."""

from typing import Any

from pydantic import ConfigDict, Field, model_validator

from fusion_core.config.study import ResamplingConfig
from fusion_core.shots.store import DataSchema
from fusion_core.storage.documents import Document

METADATA_FILE = "model.json"
_FORMAT_1_GAP_STEPS = 50


class ModelProvenance(Document):
    """The part of model.json that can be read without knowing the task's configuration.

    For each component, `fitted_on` lists the shots that it was fitted on, and `tuned_on` those
    that only set a threshold, calibration or choice.
    """

    model_config = ConfigDict(extra="ignore")

    format: int = 2
    task: str
    data_schema: DataSchema = Field(alias="origin")
    fitted_on: dict[str, tuple[int, ...]]
    tuned_on: dict[str, tuple[int, ...]]


class ModelMetadata(ModelProvenance):
    """Each task's metadata narrows `study` and adds its own fields."""

    study: ResamplingConfig

    @model_validator(mode="before")
    @classmethod
    def _migrate_format_1(cls, document: Any) -> Any:
        """A model of format 1 was trained with every gap bridged for 50 steps."""
        if not isinstance(document, dict) or document.get("format") != 1:
            return document
        study = document.get("study")
        if isinstance(study, dict) and not study.get("max_gap_ms"):
            max_gap_ms = _FORMAT_1_GAP_STEPS * study.get("dt_ms", 1)
            return document | {"study": study | {"max_gap_ms": max_gap_ms}}
        return document
