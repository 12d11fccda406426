"""The `elm` section of params.yaml as a `Task`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion_core.config.device import DeviceConfig, TableSchema
from fusion_core.config.study import LabelKind
from fusion_core.elm.config import (
    ElmDatasetConfig,
    ElmEvaluationConfig,
    ElmKnowledgeConfig,
    ElmStudyConfig,
    ElmTrainingConfig,
)
from fusion_core.elm.kgf.backbones import BACKBONES
from fusion_core.errors import format_suggestion
from fusion_core.progress import log
from fusion_core.tasks.base import LabelSuggestion, StageContext, Task

if TYPE_CHECKING:
    import optuna
    import polars as pl

    from fusion_core.datasets.dataset import Dataset
    from fusion_core.elm.scoring import StateModel
    from fusion_core.metrics.bootstrap import BootstrapMetrics
    from fusion_core.preprocessing.resampling import ResampledShot
    from fusion_core.reporting.timelines import Timeline
    from fusion_core.shots.shot import Shot
    from fusion_core.tasks.comparison import ComparisonOptions, ComparisonTable
    from fusion_core.tasks.evaluation import EvaluationResult


class ElmTask(Task[ElmStudyConfig, "StateModel"]):
    name = "elm"
    description = "Recognizes plasma states"
    label_kind = LabelKind.STATE
    config_type = ElmStudyConfig
    stage_config_types = {
        "dataset": ElmDatasetConfig,
        "knowledge": ElmKnowledgeConfig,
        "train": ElmTrainingConfig,
        "evaluate": ElmEvaluationConfig,
    }
    preparation_stages = ("knowledge",)
    plot_axes = {"loss": "epoch", "learning": "epoch", "calibration": "confidence"}
    fingerprint_distributions = (
        "faiss-cpu",
        "faiss-gpu",
        "lightgbm",
        "numba",
        "numpy",
        "pytorch-lightning",
        "scikit-learn",
        "scipy",
        "torch",
        "torch-geometric",
    )

    def validate_devices(self, config: ElmStudyConfig, devices: Mapping[str, DeviceConfig]) -> None:
        roles = config.definitions.roles
        for name, device in devices.items():
            signals = device.table_schema.signals
            for role, signal in config.roles.items():
                if role not in roles:
                    raise ValueError(f"there is no role {role}. {format_suggestion(role, roles)}")
                if signal not in signals:
                    raise ValueError(
                        f"device {name} has no signal {signal}. "
                        f"{format_suggestion(signal, signals)}"
                    )

    def list_plugin_fingerprints(self, config: ElmStudyConfig) -> list[str]:
        return [BACKBONES.compute_fingerprint(config.backbone)]

    def run_preparation(
        self, stage: str, dataset: Dataset, config: ElmKnowledgeConfig, context: StageContext
    ) -> None:
        """Build the KGF-ELM's knowledge base. An ensemble fits its knowledge per fold instead."""
        directory = context.preparation_directories[stage]
        directory.mkdir(parents=True, exist_ok=True)
        if config.model == "ensemble":
            return
        from fusion_core.datasets.splits import TRAIN
        from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase

        training_shots = dataset.list_shots(TRAIN)
        knowledge = KnowledgeBase.from_shots(context.study_name, dataset, training_shots, config)
        knowledge.save(directory)
        edges = knowledge.schema.edges
        log.info(
            f"{context.study_name}: {len(knowledge.case_index.keys):,} cases from "
            f"{len(knowledge.schema.construction_shots)} shots, which contradict "
            f"{sum(edge.contradicted for edge in edges)} of the graph's {len(edges)} edges"
        )

    def preprocess_shot(
        self, shot: Shot, config: ElmDatasetConfig, table_schema: TableSchema
    ) -> ResampledShot:
        from fusion_core.elm.ensemble import preprocessing as ensemble_preprocessing
        from fusion_core.elm.kgf import preprocessing as kgf_preprocessing

        module = ensemble_preprocessing if config.model == "ensemble" else kgf_preprocessing
        return module.preprocess_shot(shot, config, table_schema)

    def train_model(
        self, dataset: Dataset, config: ElmTrainingConfig, context: StageContext
    ) -> StateModel | None:
        checkpoint_path = context.cache_directory and context.cache_directory / "last.ckpt"
        if config.model == "kgf":
            return _train_kgf_model(dataset, config, context, checkpoint_path)
        from fusion_core.datasets.cross_fitting import create_training_plan
        from fusion_core.elm.ensemble.training import MIN_VALIDATION_SHOT_COUNT, train_model

        plan = create_training_plan(dataset, MIN_VALIDATION_SHOT_COUNT)
        return train_model(context.study_name, dataset, config, plan, checkpoint_path)

    def load_model(self, model_directory: Path) -> StateModel:
        from fusion_core.elm.ensemble.model import ARRAYS_FILE, EnsembleModel

        if (model_directory / ARRAYS_FILE).exists():
            return EnsembleModel.load(model_directory)
        from fusion_core.elm.kgf.model import KgfModel

        return KgfModel.load(model_directory)

    def compute_metrics(
        self, assignments: Iterable[tuple[StateModel, Shot]], config: ElmTrainingConfig
    ) -> BootstrapMetrics:
        from fusion_core.elm.scoring import compute_gate_metrics

        return compute_gate_metrics(assignments)

    def evaluate_model(
        self,
        model: StateModel,
        dataset: Dataset,
        config: ElmEvaluationConfig,
        context: StageContext,
    ) -> EvaluationResult:
        from fusion_core.elm.evaluation import evaluate_model

        return evaluate_model(context.study_name, model, dataset, config.every_window)

    def compare_models(
        self,
        dataset: Dataset,
        config: ElmStudyConfig,
        options: ComparisonOptions,
        context: StageContext,
    ) -> Iterable[ComparisonTable]:
        from fusion_core.elm.comparison import compare_models

        assert context.cache_directory is not None
        return compare_models(
            dataset, config, options, context.cache_directory, context.parallel_map
        )

    def count_gpus(self, config: ElmStudyConfig) -> int:
        import torch

        return 0 if config.accelerator == "cpu" else torch.cuda.device_count()

    def suggest_settings(self, trial: optuna.Trial, config: ElmStudyConfig) -> dict[str, Any]:
        if config.model == "kgf":
            return {
                "learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True),
                "dropout": trial.suggest_float("dropout", 0, 0.3),
                "level_jitter": trial.suggest_float("level_jitter", 0, 1.5),
            }
        params = {
            "tree_depth": trial.suggest_int("tree_depth", 2, 6),
            "network_width": trial.suggest_int("network_width", 16, 64, step=16),
            "network_learning_rate": trial.suggest_float(
                "network_learning_rate", 0.004, 0.04, log=True
            ),
            "class_balance": trial.suggest_float("class_balance", 0, 1),
        }
        return {"model_params": config.model_params | params}

    def suggest_labels(
        self, model: StateModel, shot: Shot, device: DeviceConfig
    ) -> LabelSuggestion:
        from fusion_core.elm.label_suggestion import suggest_labels

        return suggest_labels(model, shot, device)

    def summarize_predictions(
        self, model: StateModel, predictions: pl.DataFrame
    ) -> dict[str, float]:
        """Return the fraction of rows in each state."""
        return {
            name: int((predictions["state"] == name).sum()) / len(predictions)
            for name in model.metadata.data_schema.classes
        }

    def create_timeline(
        self, model: StateModel, shot: ResampledShot, *, causal: bool = False
    ) -> Timeline:
        from fusion_core.elm.plots import create_timeline

        return create_timeline(model, shot, causal=causal)

    def find_similar_shots(self, model: StateModel, shot: ResampledShot) -> dict[int, float] | None:
        from fusion_core.elm.ensemble.explanation import compute_shot_similarities
        from fusion_core.elm.ensemble.model import EnsembleModel

        if isinstance(model, EnsembleModel):
            return compute_shot_similarities(model, shot)
        return model.knowledge.find_similar_shots(shot)


def _train_kgf_model(
    dataset: Dataset, config: ElmTrainingConfig, context: StageContext, checkpoint_path: Path | None
) -> StateModel | None:
    from fusion_core.datasets.splits import TRAIN
    from fusion_core.elm.kgf.training import train_kgf_model
    from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase

    return train_kgf_model(
        context.study_name,
        dataset,
        KnowledgeBase.load(context.preparation_directories["knowledge"]),
        config,
        dataset.list_shots(TRAIN),
        checkpoint_path,
    )
