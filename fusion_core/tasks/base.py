"""The interface between a learning task and the pipeline, the gate, the report and the commands.

`params.yaml` is validated through the task classes, so a task's module imports only its
configuration at module level. Its methods import the heavy modules.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fusion_core.config.base import Config
from fusion_core.config.device import DeviceConfig, TableSchema
from fusion_core.config.study import LabelKind, SelectionConfig
from fusion_core.errors import UsageError
from fusion_core.parallel import ParallelMap, map_threaded

if TYPE_CHECKING:
    import polars as pl
    from optuna import Trial

    from fusion_core.datasets.dataset import Dataset
    from fusion_core.metrics.bootstrap import BootstrapMetrics
    from fusion_core.models.base import Model
    from fusion_core.preprocessing.resampling import ResampledShot
    from fusion_core.reporting.charts import Chart
    from fusion_core.reporting.timelines import Timeline
    from fusion_core.shots.shot import Shot
    from fusion_core.tasks.comparison import ComparisonOptions, ComparisonTable
    from fusion_core.tasks.evaluation import EvaluationResult


@dataclass(frozen=True)
class StageContext:
    """The resources of one stage of one study.

    `preparation_directories` has the output of each of `Task.preparation_stages`.
    `cache_directory` is unique to the stage's inputs, so a checkpoint in it is safe to resume.
    """

    study_name: str
    cache_directory: Path | None = None
    preparation_directories: Mapping[str, Path] = field(default_factory=dict)
    parallel_map: ParallelMap = map_threaded


@dataclass(frozen=True)
class LabelSuggestion:
    """One shot's rows of a label table in the device's format; `uncertainty` is in [0, 1]."""

    uncertainty: float
    labels: pl.DataFrame


class Task[ConfigT: SelectionConfig, ModelT: Model](ABC):
    """A stateless description of one kind of study.

    `config_type` validates a study in `params.yaml`. A stage receives only the base class of it
    that `stage_config_types` names, so it cannot read a key that DVC does not track for it.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    label_kind: ClassVar[LabelKind]
    config_type: ClassVar[type[SelectionConfig]]
    # Keys: "dataset", "train", optionally "evaluate", and each of `preparation_stages`.
    stage_config_types: ClassVar[Mapping[str, type[Config]]]
    # Stages between "dataset" and "train". Each writes data/<stage>/<study>/.
    preparation_stages: ClassVar[tuple[str, ...]] = ()
    # The x column of each table in `EvaluationResult.plots`, for `dvc plots`.
    plot_axes: ClassVar[Mapping[str, str]] = {}
    # Distributions whose versions affect the results.
    fingerprint_distributions: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def preprocess_shot(self, shot: Shot, config: Any, table_schema: TableSchema) -> ResampledShot:
        """Resample a labeled shot with the "dataset" config, or raise `DataError` to omit it."""

    @abstractmethod
    def train_model(self, dataset: Dataset, config: Any, context: StageContext) -> ModelT | None:
        """Fit on the development shots. Ranks other than 0 of a distributed run return None."""

    @abstractmethod
    def load_model(self, model_directory: Path) -> ModelT:
        """Load what `Model.save` wrote."""

    @abstractmethod
    def compute_metrics(
        self, assignments: Iterable[tuple[ModelT, Shot]], config: Any
    ) -> BootstrapMetrics:
        """Score each labeled shot with the model paired with it, under the "train" `config`."""

    @abstractmethod
    def evaluate_model(
        self, model: ModelT, dataset: Dataset, config: Any, context: StageContext
    ) -> EvaluationResult:
        """Compute a study's reported metrics. `config` is None without an "evaluate" config."""

    def validate_devices(self, config: ConfigT, devices: Mapping[str, DeviceConfig]) -> None:
        """Raise `ValueError` if `config` cannot be used with `devices`, its own being the first."""
        return

    def list_plugin_fingerprints(self, config: ConfigT) -> list[str]:
        """Return `Registry.compute_fingerprint` of each registry entry that `config` selects."""
        return []

    def run_preparation(
        self, stage: str, dataset: Dataset, config: Any, context: StageContext
    ) -> None:
        """Write `context.preparation_directories[stage]`."""
        raise self._create_unsupported_error(f"a {stage} stage")

    def compare_models(
        self, dataset: Dataset, config: ConfigT, options: ComparisonOptions, context: StageContext
    ) -> Iterable[ComparisonTable]:
        """Return the tables of `fusion compare`."""
        raise self._create_unsupported_error("model comparison")

    def count_gpus(self, config: ConfigT) -> int:
        """Return how many GPUs the fits of `compare_models` can be divided among."""
        return 0

    def suggest_settings(self, trial: Trial, config: ConfigT) -> dict[str, Any]:
        """Return one trial of `fusion tune`, as keys of the "train" config in params.yaml."""
        raise self._create_unsupported_error("a search space")

    def suggest_labels(self, model: ModelT, shot: Shot, device: DeviceConfig) -> LabelSuggestion:
        """Return model-labelled rows for `fusion review`."""
        raise self._create_unsupported_error("label suggestion")

    def summarize_predictions(self, model: ModelT, predictions: pl.DataFrame) -> dict[str, float]:
        """Return fractions that describe one shot's predictions, for the drift report."""
        return {}

    def plot_shot(self, model: ModelT, shot: ResampledShot, *, causal: bool = False) -> Chart:
        """Return `create_timeline` as a self-contained chart."""
        return self.create_timeline(model, shot, causal=causal).to_chart()

    def create_timeline(
        self, model: ModelT, shot: ResampledShot, *, causal: bool = False
    ) -> Timeline:
        """Plot one shot. The default has a panel for each numeric output and each signal."""
        from fusion_core.tasks.default_timeline import create_default_timeline

        return create_default_timeline(model, shot, causal=causal)

    def find_similar_shots(self, model: ModelT, shot: ResampledShot) -> dict[int, float] | None:
        """Return a similarity in [0, 1] for each training shot that the model retrieves.

        With None, the web app compares the shots' signals instead.
        """
        return None

    def _create_unsupported_error(self, operation: str) -> UsageError:
        return UsageError(f"task {self.name} does not implement {operation}.")
