"""The `disruption` section of params.yaml as a `Task`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion_core.config.device import DeviceConfig, TableSchema
from fusion_core.config.study import LabelKind
from fusion_core.disruption.classifiers.registry import CLASSIFIERS
from fusion_core.disruption.config import (
    DisruptionDatasetConfig,
    DisruptionStudyConfig,
    DisruptionTrainingConfig,
)
from fusion_core.errors import UsageError
from fusion_core.features.base import FEATURES
from fusion_core.tasks.base import LabelSuggestion, StageContext, Task

if TYPE_CHECKING:
    import polars as pl
    from optuna import Trial

    from fusion_core.datasets.dataset import Dataset
    from fusion_core.disruption.model import DisruptionModel
    from fusion_core.metrics.bootstrap import BootstrapMetrics
    from fusion_core.preprocessing.resampling import ResampledShot
    from fusion_core.reporting.timelines import Timeline
    from fusion_core.shots.shot import Shot
    from fusion_core.tasks.comparison import ComparisonOptions, ComparisonTable
    from fusion_core.tasks.evaluation import EvaluationResult


class DisruptionTask(Task[DisruptionStudyConfig, "DisruptionModel"]):
    name = "disruption"
    description = "Predicts disruptions"
    label_kind = LabelKind.EVENT
    config_type = DisruptionStudyConfig
    stage_config_types = {"dataset": DisruptionDatasetConfig, "train": DisruptionTrainingConfig}
    plot_axes = {
        "shot_roc": "false alarm rate",
        "warning_time": "warning in ms",
        "row_roc": "false positive rate",
        "row_precision_recall": "recall",
    }
    fingerprint_distributions = (
        "lightgbm",
        "lightning",
        "numba",
        "numpy",
        "scikit-learn",
        "scipy",
        "torch",
    )

    def validate_devices(
        self, config: DisruptionStudyConfig, devices: Mapping[str, DeviceConfig]
    ) -> None:
        for name, device in devices.items():
            if config.min_current_a and "ip" not in device.table_schema.signals:
                raise ValueError(f"min_current_a needs a signal named ip. Add it to device {name}.")
        if config.features:
            from fusion_core.disruption.features import validate_plugins

            signal_names = devices[config.device].table_schema.signals
            try:
                validate_plugins(config, [*signal_names, *config.derived_signals])
            except UsageError as error:
                raise ValueError(str(error)) from error

    def list_plugin_fingerprints(self, config: DisruptionStudyConfig) -> list[str]:
        features = map(FEATURES.compute_fingerprint, config.features)
        return [CLASSIFIERS.compute_fingerprint(config.model), *features]

    def preprocess_shot(
        self, shot: Shot, config: DisruptionDatasetConfig, table_schema: TableSchema
    ) -> ResampledShot:
        from fusion_core.disruption.preprocessing import preprocess_shot

        return preprocess_shot(shot, config, table_schema)

    def train_model(
        self, dataset: Dataset, config: DisruptionTrainingConfig, context: StageContext
    ) -> DisruptionModel:
        from fusion_core.disruption.training import train_model

        return train_model(context.study_name, dataset, config)

    def load_model(self, model_directory: Path) -> DisruptionModel:
        from fusion_core.disruption.model import DisruptionModel

        return DisruptionModel.load(model_directory)

    def compute_metrics(
        self, assignments: Iterable[tuple[DisruptionModel, Shot]], config: DisruptionTrainingConfig
    ) -> BootstrapMetrics:
        from fusion_core.disruption.shot_results import compute_metrics

        return compute_metrics(assignments, config)

    def evaluate_model(
        self, model: DisruptionModel, dataset: Dataset, config: None, context: StageContext
    ) -> EvaluationResult:
        from fusion_core.disruption.evaluation import evaluate_model

        return evaluate_model(context.study_name, model, dataset)

    def compare_models(
        self,
        dataset: Dataset,
        config: DisruptionStudyConfig,
        options: ComparisonOptions,
        context: StageContext,
    ) -> Iterable[ComparisonTable]:
        from fusion_core.disruption.comparison import compare_models

        if options.parts:
            raise UsageError("--parts is for ELM studies. Choose rows with --models.")
        return compare_models(
            dataset, dataset.apply_leak_remedy(config), options, context.parallel_map
        )

    def suggest_labels(
        self, model: DisruptionModel, shot: Shot, device: DeviceConfig
    ) -> LabelSuggestion:
        from fusion_core.disruption.label_suggestion import suggest_labels

        return suggest_labels(model, shot, device)

    def summarize_predictions(
        self, model: DisruptionModel, predictions: pl.DataFrame
    ) -> dict[str, float]:
        return {"alarmed": float(predictions["alarm"][-1])}

    def create_timeline(
        self, model: DisruptionModel, shot: ResampledShot, *, causal: bool = False
    ) -> Timeline:
        from fusion_core.disruption.plots import create_timeline

        return create_timeline(model, shot, causal=causal)

    def suggest_settings(self, trial: Trial, config: DisruptionStudyConfig) -> dict[str, Any]:
        from fusion_core.disruption.search_space import suggest_settings

        return suggest_settings(trial, config)
