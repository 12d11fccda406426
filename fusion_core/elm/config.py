"""The settings of a state study."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fusion_core.config.base import Config, Name
from fusion_core.config.study import (
    PositiveFloat,
    PromotionConfig,
    ResamplingConfig,
    SelectionConfig,
)
from fusion_core.elm.definitions import Definitions, load_builtin_definitions
from fusion_core.elm.kgf.backbones import BACKBONES

Ablation = Literal[
    "feature_fusion",
    "decision_fusion",
    "reliability",
    "evidence",
    "prototypes",
    "graph",
    "retrieval",
]
Pathway = Literal["trees", "network", "physics", "graph", "retrieval"]

# Only the windowed KGF-ELM reads these keys, so setting one selects it.
KGF_KEYS = (
    *("relative_to_start", "window", "construction_shots", "cases", "backbone", "patch", "width"),
    *("dropout", "standardise_windows", "guided", "without", "neighbours", "decision_scale"),
    *("closed_epochs", "epochs", "patience", "windows_per_epoch", "batch_size", "learning_rate"),
    *("level_jitter", "every_window"),
)


class EnsembleParams(Config):
    """The `model_params` of `model: ensemble`."""

    pathways: tuple[Pathway, ...] = ("trees", "network")
    tree_rounds: int = Field(80, ge=1, le=5000)
    tree_depth: int = Field(4, ge=1, le=10)
    network_steps: int = Field(240, ge=1, le=1_000_000)
    network_width: int = Field(32, ge=4, le=512, multiple_of=4)
    sequences_per_step: int = Field(32, ge=1, le=4096)
    network_learning_rate: PositiveFloat = 0.02
    class_balance: float = Field(0.0, ge=0, le=1)

    @field_validator("pathways")
    @classmethod
    def _validate_pathways(cls, pathways: tuple[Pathway, ...]) -> tuple[Pathway, ...]:
        if not {"trees", "network"} & set(pathways):
            raise ValueError("pathways must include trees or network.")
        return pathways


class ElmDatasetConfig(ResamplingConfig):
    model: Literal["ensemble", "kgf"] = "ensemble"
    relative_to_start: bool = False
    roles: dict[str, Name] = {}
    definitions: Definitions = Field(default_factory=load_builtin_definitions)

    @model_validator(mode="before")
    @classmethod
    def _select_model(cls, block: Any) -> Any:
        if isinstance(block, dict) and "model" not in block and block.keys() & KGF_KEYS:
            return block | {"model": "kgf"}
        return block

    @model_validator(mode="after")
    def _reject_unused_keys(self) -> Self:
        fields = type(self).model_fields
        for key in KGF_KEYS if self.model == "ensemble" else ():
            if key in fields and getattr(self, key) != fields[key].default:
                raise ValueError(f"{key} is a setting of model: kgf, not of model: ensemble.")
        return self

    @field_validator("definitions", mode="before")
    @classmethod
    def _read_definitions(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str):
            return Definitions.from_yaml(Path(info.context or "") / Path(value).expanduser())
        return value


class ElmKnowledgeConfig(ElmDatasetConfig):
    window: int = Field(100, ge=2, le=4096)
    construction_shots: int = Field(100, ge=1)
    cases: int = Field(2000, ge=32, le=1_000_000)
    seed: int = Field(0, ge=0, lt=2**31)


class ElmTrainingConfig(ElmKnowledgeConfig):
    backbone: Annotated[str, AfterValidator(BACKBONES.validate_name)] = "compact"
    patch: int = Field(20, ge=1, le=4096)
    width: int | None = Field(None, ge=32, le=2048, multiple_of=32)
    dropout: float = Field(0.1, ge=0, lt=1)
    standardise_windows: bool | None = None
    guided: bool = True
    without: tuple[Ablation, ...] = ()
    neighbours: int = Field(5, ge=1, le=100)
    decision_scale: float = Field(0.5, ge=0)
    closed_epochs: int = Field(2, ge=0)
    epochs: int = Field(12, ge=1, le=10_000)
    patience: int | None = Field(4, ge=1)
    windows_per_epoch: int = Field(6144, ge=1, le=100_000_000)
    batch_size: int = Field(64, ge=1, le=65_536)
    learning_rate: PositiveFloat | None = None
    level_jitter: float = Field(0.7, ge=0)
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    devices: Annotated[int, Field(ge=1, le=64)] | Literal["auto"] = "auto"
    nodes: int = Field(1, ge=1)
    model_params: dict[str, JsonValue] = {}

    @property
    def ensemble_params(self) -> EnsembleParams:
        return EnsembleParams.model_validate(self.model_params)

    @field_validator("model_params")
    @classmethod
    def _validate_model_params(cls, params: Any, info: ValidationInfo) -> Any:
        if info.data.get("model") == "ensemble":
            EnsembleParams.model_validate(params)
        return params

    @property
    def standardised(self) -> bool:
        """The published backbones standardise each window; `compact` must not look ahead."""
        if self.standardise_windows is None:
            return self.backbone != "compact"
        return self.standardise_windows

    @model_validator(mode="after")
    def _validate_training(self) -> Self:
        if {"evidence", "prototypes", "graph", "retrieval"} <= set(self.without):
            raise ValueError("without removes every knowledge pathway. Set guided: false instead.")
        key = "batch_size" if self.model == "kgf" else "sequences_per_step"
        batch_size = getattr(self if self.model == "kgf" else self.ensemble_params, key)
        if self.devices != "auto" and batch_size < self.devices * self.nodes:
            raise ValueError(
                f"{key}={batch_size} is less than devices * nodes = {self.devices * self.nodes}."
            )
        return self


class ElmEvaluationConfig(Config):
    every_window: bool = False


class ElmPromotionConfig(PromotionConfig):
    metric: Literal["macro_f1", "macro_recall", "macro_auc", "accuracy", "kappa"] = "macro_f1"


class ElmStudyConfig(ElmTrainingConfig, ElmEvaluationConfig, SelectionConfig):
    """An entry under `elm`."""

    promotion: ElmPromotionConfig = ElmPromotionConfig()
