"""The ELM paper's comparisons, ablations and sweeps on a study's own shots."""

from collections.abc import Iterator
from pathlib import Path

from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.comparison.experiments import Experiments
from fusion_core.elm.comparison.tables import TABLE_BUILDERS
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.kgf.backbones import BACKBONES
from fusion_core.errors import validate_choices
from fusion_core.parallel import ParallelMap, map_sequential
from fusion_core.tasks.comparison import ComparisonOptions, ComparisonTable


def compare_models(
    dataset: Dataset,
    config: ElmTrainingConfig,
    options: ComparisonOptions,
    cache_directory: Path,
    parallel_map: ParallelMap = map_sequential,
) -> Iterator[ComparisonTable]:
    """Yield each table when it is complete. A rerun resumes from the fits in `cache_directory`."""
    table_names = validate_choices("part", options.parts, TABLE_BUILDERS)
    backbone_names = []
    if options.models:
        backbone_names = validate_choices("backbone", options.models, BACKBONES.list_names())
    experiments = Experiments.from_options(dataset, config, options, cache_directory, parallel_map)
    for name in table_names:
        yield TABLE_BUILDERS[name](experiments, backbone_names)
