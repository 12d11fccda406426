import json

from fusion_core.config.study import LabelKind, ResamplingConfig
from fusion_core.tasks.base import Task

from .config import ScreeningStudyConfig, ScreeningTrainingConfig


class ScreeningTask(Task):
    name = "screening"
    description = "Flags shots that disrupt"
    label_kind = LabelKind.EVENT
    config_type = ScreeningStudyConfig
    stage_config_types = {
        "dataset": ResamplingConfig,
        "peaks": ScreeningTrainingConfig,
        "train": ScreeningTrainingConfig,
    }
    preparation_stages = ("peaks",)

    def validate_devices(self, config, devices):
        if config.signal not in devices[config.device].table_schema.signals:
            raise ValueError(f"device {config.device} has no signal {config.signal}.")

    def preprocess_shot(self, shot, config, table_schema):
        from .model import resample_shot

        return resample_shot(shot, config, list(table_schema.signals))

    def run_preparation(self, stage, dataset, config, context):
        from .model import compute_running_peak

        column = list(dataset.data_schema.table_schema.signals).index(config.signal)
        shots = [dataset[number] for number in dataset.list_shots("train")]
        rows = [
            (float(compute_running_peak(shot, column)[-1]), shot.outcome.disruptive)
            for shot in shots
        ]
        (context.preparation_directories[stage] / "peaks.json").write_text(json.dumps(rows))

    def train_model(self, dataset, config, context):
        import numpy as np

        from fusion_core.models.input_profile import InputProfile

        from .model import ScreeningMetadata, ScreeningModel, compute_balanced_accuracy

        rows = json.loads((context.preparation_directories["peaks"] / "peaks.json").read_text())
        peaks, labels = map(np.array, zip(*rows, strict=True))
        shots = dataset.list_shots("train")
        metadata = ScreeningMetadata(
            task=self.name,
            data_schema=dataset.data_schema,
            fitted_on={"threshold": shots},
            tuned_on={},
            study=config,
            threshold=max(
                peaks, key=lambda peak: compute_balanced_accuracy(peaks > peak, labels, 1)
            ),
        )
        signal_names = np.array(list(dataset.data_schema.table_schema.signals))
        profile = InputProfile.from_dataset(dataset, shots, config, signal_names == config.signal)
        return ScreeningModel(metadata, profile)

    def load_model(self, model_directory):
        from .model import ScreeningModel

        return ScreeningModel.load(model_directory)

    def compute_metrics(self, assignments, config):
        from .model import compute_metrics

        return compute_metrics((model, model.resample_shot(shot)) for model, shot in assignments)

    def evaluate_model(self, model, dataset, config, context):
        from fusion_core.metrics.estimates import MetricsBySplit, get_data_kind
        from fusion_core.reporting.charts import StudyCharts
        from fusion_core.tasks.evaluation import EvaluationResult

        from .model import METRIC, compute_metrics

        data_kind = get_data_kind(dataset.data_schema.simulated)
        splits = {
            name: compute_metrics(
                (model, dataset[shot]) for shot in dataset.list_shots(name)
            ).estimates
            for name in ("validation", "test")
        }
        metrics = MetricsBySplit(data=data_kind, baselines="Flagging no shot.", splits=splits)
        return EvaluationResult(metrics, (METRIC,), {}, {}, StudyCharts(data=data_kind))
